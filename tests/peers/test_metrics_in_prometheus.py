import subprocess
from contextlib import closing

from prometheus_client import generate_latest

from rayvitals.sinks.metrics.port import MetricsPort
from rayvitals.sinks.metrics.sink import Metrics
from tests.harness.prometheus import Prometheus, program
from tests.harness.waiting import wait_for
from tests.sinks.sample_events import NODE, one_of_each, rank


def test_promtool_objects_only_to_rays_session_label():
    metrics = Metrics(NODE)
    metrics.handle(one_of_each())
    command = [program("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=generate_latest(metrics), capture_output=True)
    complaints = {line.split(" ", 1)[1] for line in checked.stderr.decode().splitlines() if line}
    assert complaints == {"label names should be written in 'snake_case' not 'camelCase'"}


def test_one_query_names_the_missing_rank(tmp_path):
    metrics = Metrics(NODE)
    metrics.handle([rank(0, "waiting"), rank(1, "joined"), rank(0, "ok", group="fine")])
    waiting = "rayvitals_collective_waiting_since_timestamp_seconds"
    query = f"(rayvitals_collective_member unless on (group, rank) {waiting}) and on (group) {waiting}"
    with closing(MetricsPort(metrics, 0, "127.0.0.1")) as port:
        job = {"job_name": "rayvitals", "static_configs": [{"targets": [f"127.0.0.1:{port.port}"]}]}
        with Prometheus(tmp_path, [job]) as prometheus:
            (missing,) = wait_for(lambda: prometheus.query(query), "a scrape")
    assert (missing["metric"]["rank"], missing["metric"]["ip"]) == ("1", NODE.ip)
