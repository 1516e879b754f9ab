"""A real Prometheus on a free loopback port."""

import json
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import yaml

from tests.harness.peer import running
from tests.harness.waiting import free_port

PROGRAMS = Path(__file__).parents[2] / ".cache/debian/usr/bin"


def program(name):
    """The one that scripts/setup unpacked, else the one on the PATH."""
    return str(PROGRAMS / name) if (PROGRAMS / name).exists() else name


class Prometheus:
    """Scrapes, and evaluates rules, every second."""

    def __init__(self, folder, scrape_configs, rule_files=(), alertmanager_port=None):
        self._folder = Path(folder)
        self._address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}"
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": scrape_configs,
            "rule_files": [str(Path(path).resolve()) for path in rule_files],
        }
        if alertmanager_port:
            targets = [{"targets": [f"127.0.0.1:{alertmanager_port}"]}]
            self._config["alerting"] = {"alertmanagers": [{"static_configs": targets}]}

    def __enter__(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        config = self._folder / "prometheus.yml"
        config.write_text(yaml.safe_dump(self._config))
        command = [
            program("prometheus"),
            f"--config.file={config}",
            f"--storage.tsdb.path={self._folder / 'prometheus-data'}",
            f"--web.listen-address={self._address}",
        ]
        self._running = running(command, self._folder / "prometheus.log", self._answers)
        self._running.__enter__()
        return self

    def __exit__(self, *error):
        self._running.__exit__(*error)
        # A rule that fails is silent for every job, which a test of a healthy job would take for success.
        said = (self._folder / "prometheus.log").read_text().splitlines()
        assert [line for line in said if "Evaluating rule failed" in line and "cancel" not in line][:1] == []

    def query(self, promql):
        """Prometheus's own result: [{"metric": {label: value}, "value": [time, "number"]}, ...]."""
        form = urllib.parse.urlencode({"query": promql}).encode()
        try:
            with self._opener.open(f"{self.url}/api/v1/query", form, timeout=30) as reply:
                return json.load(reply)["data"]["result"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"Prometheus refused {promql}: {error.read().decode()}") from error

    def alerts(self):
        """Those that fire, each with its labels and annotations."""
        with self._opener.open(f"{self.url}/api/v1/alerts", timeout=30) as reply:
            return [alert for alert in json.load(reply)["data"]["alerts"] if alert["state"] == "firing"]

    def _answers(self):
        self._opener.open(f"{self.url}/-/ready", timeout=5).close()
