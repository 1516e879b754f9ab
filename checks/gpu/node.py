"""The real agent on the stand-in node, and real processes with the real probe as its workers."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.harness.stand_in import JOB, StandInNode
from tests.harness.worker_script import worker_script

REPOSITORY = Path(__file__).parents[2]
HANG_SECONDS = 5
#: The parts of Ray that the probe hooks in a worker.
RAY = {
    "__init__.py": "",
    "exceptions.py": """
class RayTaskError(Exception):
    def __init__(self, function_name, traceback_str, cause, proctitle=None): ...
""",
    "_private/worker.py": """
import threading, types
global_worker = types.SimpleNamespace(connected=True, mode=1)
def connect(node):
    global_worker.worker_id = bytes.fromhex(node.flags["worker-id"])
    global_worker.current_job_id = bytes.fromhex(node.flags["job-id"])
def disconnect(): ...
""",
}
#: These would hide NCCL's timings, or the buffering that they must get through.
UNSET = ("RAY", "OTEL_", "NCCL_DEBUG", "PYTHONUNBUFFERED")
ONLY_THIS_HOST = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "NCCL_MNNVL_ENABLE": "0"}


class FailedError(Exception):
    """Says what was expected, and what happened instead."""


class Worker:
    def __init__(self, node):
        self._node, worker_id = node, os.urandom(28).hex()
        flags = {
            "temp-dir": node.session_dir.parent,
            "session-name": node.session_dir.name,
            "node-id": node.id,
            "worker-id": worker_id,
            "job-id": JOB,
        }
        self._process = subprocess.Popen(
            [sys.executable, node.script, *(f"--{name}={value}" for name, value in flags.items())],
            env=node.worker_env,
            cwd=node.session_dir,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.pid = self._process.pid
        node.raylet_says(f"Started worker process with pid {self.pid} worker_id={worker_id}")

    def begin(self, scene, *arguments):
        print(json.dumps([scene, *arguments]), file=self._process.stdin, flush=True)

    def answer(self):
        """It has a "result" or an "error"."""
        if not select.select([self._process.stdout], [], [], self._node.seconds_left())[0]:
            raise FailedError(f"Worker {self.pid} did not finish its task in time.")
        line = self._process.stdout.readline()
        return json.loads(line) if line else {"error": "The worker died."}

    def result(self):
        if "error" in (answer := self.answer()):
            raise FailedError(f"A task that should work failed. {answer['error']}")
        return answer["result"]

    def error(self):
        if "result" in (answer := self.answer()):
            raise FailedError("A task that should fail worked.")
        return answer["error"]

    def end(self):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        # A process that is stuck in the driver does not die.
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=5)


class GpuNode(StandInNode):
    def __init__(self, folder):
        super().__init__(folder, {"RAYVITALS_DISABLE": "", "RAYVITALS_HANG_SECONDS": str(HANG_SECONDS)})
        self.script = worker_script(folder, Path(__file__).with_name("worker.py").read_text())
        self.workers, self.deadline = [], 0.0
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(UNSET)}
        path = os.pathsep.join(filter(None, [str(REPOSITORY), inherited.get("PYTHONPATH")]))
        self.worker_env = (
            inherited | ONLY_THIS_HOST | {"RAYVITALS": "1", "NCCL_DEBUG": "INFO", "PYTHONPATH": path}
        )
        for name, text in RAY.items():
            module = self.script.parent / "ray" / name
            module.parent.mkdir(parents=True, exist_ok=True)
            module.write_text(text)

    def start(self, scene, *arguments):
        self.workers.append(worker := Worker(self))
        worker.begin(scene, *arguments)
        return worker

    def end_workers(self):
        while self.workers:
            self.workers.pop().end()

    def expect_working_hooks(self):
        """A hook fails if this release of torch differs from what the probe expects."""
        for worker in self.workers:
            for spool in self.spools.glob(f"{self.id}_{worker.pid}_*.jsonl"):
                if failed := [line for line in spool.read_text().splitlines() if '"hook_failed"' in line]:
                    raise FailedError(f"One of the probe's hooks failed: {failed[0]}")

    def seconds_left(self):
        return max(0.0, self.deadline - time.monotonic())

    def wait(self, condition, what, seconds=15):
        """Returns the condition's first true value."""
        give_up = time.monotonic() + min(seconds, self.seconds_left())
        while not (value := condition()):
            if time.monotonic() > give_up:
                said = " ".join(f"[{each.cause}] {each.summary}" for each in self.workers_incidents())
                raise FailedError(f"The agent did not report {what}. Its incidents: {said or 'none'}")
            time.sleep(0.1)
        return value

    def workers_incidents(self):
        pids = {worker.pid for worker in self.workers}
        return [each for each in self.incidents() if not pids.isdisjoint((each.pid, *each.pids))]

    def incident(self, cause, seconds=15):
        def find():
            return next((each for each in self.workers_incidents() if each.cause is cause), None)

        return self.wait(find, cause, seconds)

    def events(self, kind, worker):
        return [event for event in self.records(kind) if event.process.pid == worker.pid]
