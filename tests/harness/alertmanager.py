"""A real Alertmanager on a free loopback port, with our inhibit rules and a webhook."""

import json
import threading
import urllib.request
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml

from rayvitals.dashboards.folder import PACKAGE
from tests.harness.peer import running
from tests.harness.prometheus import PROGRAMS
from tests.harness.waiting import free_port


def _launcher():
    """Debian's build reads its templates from /usr/share, so it gets ours in a mount namespace."""
    script = 'mount --bind "$0" /usr/share && exec "$@"'
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, PROGRAMS.parent / "share"]
    return [*unshare, PROGRAMS / "prometheus-alertmanager"]


class Alertmanager:
    def __init__(self, folder, teams=()):
        """An alert whose `team` label is one of `teams` goes to that team's own webhook."""
        self.port = free_port()
        #: Each alert that reached any webhook, as Alertmanager sent it.
        self.delivered = delivered = []
        self.delivered_to = delivered_to = {team: [] for team in teams}
        self._folder = Path(folder)
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        class Webhook(BaseHTTPRequestHandler):
            def do_POST(self):
                alerts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]
                if team := self.path.strip("/"):
                    delivered_to[team].extend(alerts)
                delivered.extend(alerts)
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._webhook = HTTPServer(("127.0.0.1", 0), Webhook)

    def __enter__(self):
        address = f"http://127.0.0.1:{self._webhook.server_port}"
        hooks = {"hook": address} | {team: f"{address}/{team}" for team in self.delivered_to}
        routes = [{"receiver": team, "matchers": [f'team="{team}"']} for team in self.delivered_to]
        at_once = {"group_by": ["..."], "group_wait": "1s", "group_interval": "1s"}
        settings = {
            "route": {"receiver": "hook", "routes": routes, **at_once},
            "receivers": [
                {"name": name, "webhook_configs": [{"url": url, "send_resolved": False}]}
                for name, url in hooks.items()
            ],
            **yaml.safe_load((PACKAGE / "inhibit.yml").read_text()),
        }
        self._folder.mkdir(parents=True, exist_ok=True)
        config = self._folder / "alertmanager.yml"
        config.write_text(yaml.safe_dump(settings))
        command = [
            *_launcher(),
            f"--config.file={config}",
            f"--storage.path={self._folder / 'alertmanager-data'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
            "--cluster.listen-address=",
        ]
        with ExitStack() as stack:
            threading.Thread(target=self._webhook.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(self._webhook.server_close)
            stack.callback(self._webhook.shutdown)
            stack.enter_context(
                running(command, self._folder / "alertmanager.log", lambda: self._ask("/-/ready"))
            )
            self._stop = stack.pop_all().close
        return self

    def __exit__(self, *_):
        self._stop()

    def alerts(self):
        """Those that fire now, inhibited or not."""
        return json.loads(self._ask("/api/v2/alerts"))

    def send(self, label_sets):
        self._ask("/api/v2/alerts", json.dumps([{"labels": labels} for labels in label_sets]).encode())

    def _ask(self, path, body=None):
        url = f"http://127.0.0.1:{self.port}{path}"
        with self._opener.open(
            urllib.request.Request(url, body, {"Content-Type": "application/json"}), timeout=10
        ) as reply:
            return reply.read()
