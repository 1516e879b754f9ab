"""Ray's job API, over HTTP as `ray job` and KubeRay use it."""

import json
import time
import urllib.request

from tests.harness.waiting import wait_for

ENDED = ("SUCCEEDED", "FAILED", "STOPPED")


class JobApi:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def submit(self, name, entrypoint, **options):
        self._ask("", {"submission_id": name, "entrypoint": entrypoint, **options})

    def stop(self, name):
        self._ask(f"{name}/stop", {})

    def output(self, name):
        return self._ask(f"{name}/logs")["logs"]

    def wait(self, name, timeout=240):
        """Returns the status with which it ended."""

        def ending():
            # Asking more often would take the jobs' CPU.
            time.sleep(0.3)
            return (status := self._ask(name)["status"]) in ENDED and status.lower()

        return wait_for(ending, f"job {name} to end", timeout)

    def _ask(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f"{self.url}/api/jobs/{path}", data, {"Content-Type": "application/json"}
        )
        with self._opener.open(request, timeout=60) as reply:
            return json.load(reply)
