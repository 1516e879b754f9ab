"""All four signals, through a real Prometheus and an OTLP receiver that we did not write."""

import pytest

from rayvitals.events import WorkerExited
from tests.harness.cluster import Cluster
from tests.harness.otlp import OtlpReceiver
from tests.harness.prometheus import Prometheus
from tests.harness.waiting import wait_for

JOB = """
import os, signal, torch
from rayvitals.faults import injections

def fails(running):
    try:
        ray.get(running)
    except ray.exceptions.RayError:
        return
    raise AssertionError

Victim = ray.remote(num_cpus=0)(injections.Victim)
crashes, signalled, *ranks = [Victim.remote() for _ in range(4)]
fails(crashes.do.remote(injections.segfault))
os.kill(ray.get(signalled.pid.remote()), signal.SIGTERM)
ray.get([actor.do.remote(injections.join_group, rank, 2, 29511) for rank, actor in enumerate(ranks)])
fails(ranks[0].do.remote(lambda: torch.zeros(1, device="cuda")))
"""


@pytest.fixture(scope="module")
def ran():
    with Cluster() as cluster, OtlpReceiver(cluster.folder) as otlp:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": otlp.http_endpoint, "OTEL_METRIC_EXPORT_INTERVAL": "1000"}
        cluster.start(env=env, dashboard=True)
        discovery = cluster.temp_dir / "prom_metrics_service_discovery.json"
        wait_for(discovery.exists, "Ray's discovery file")
        scrape = {
            "job_name": "ray",
            "file_sd_configs": [{"files": [str(discovery)], "refresh_interval": "1s"}],
        }
        with Prometheus(cluster.folder, [scrape]) as prometheus:
            cluster.drive(JOB)
            yield cluster, prometheus, otlp


@pytest.mark.parametrize(
    "promql",
    [
        "sum(rayvitals_worker_spawns_total) >= 4",
        "sum(rayvitals_worker_start_seconds_count) >= 4",
        'rayvitals_worker_exits_total{outcome="failed", reason="native_crash"} == 1',
        'sum(rayvitals_worker_exits_total{outcome="routine"}) >= 2',
        'rayvitals_signals_received_total{signal="SIGTERM", component="worker", sender="external"} == 1',
        'rayvitals_device_init_failures_total{vendor="nvidia", cause="device_not_visible"} == 1',
        'rayvitals_device_init_seconds_count{outcome="failed"} == 1',
        'rayvitals_collective_setup_seconds_count{backend="gloo", phase="rendezvous", outcome="ok"} == 2',
        'rayvitals_collective_setup_seconds_count{backend="gloo", phase="model_wrap", outcome="ok"} == 2',
        'rayvitals_node_info{ray_version!="", torch_version!=""} and on (SessionName, ip) ray_node_cpu_count',
        "sum(rayvitals_incidents_total) == 3",
        "rayvitals_up == 1",
    ],
)
def test_prometheus_finds_it_through_rays_own_discovery(ran, promql):
    assert len(wait_for(lambda: ran[1].query(promql), promql)) == 1


def spans(otlp, name, count):
    def named():
        found = [span for span in otlp.spans() if span["name"] == name]
        return found if len(found) >= count else None

    return wait_for(named, f"{count} spans named {name}")


def test_a_workers_span_has_its_cause_its_signals_and_its_children(ran):
    cluster, _, otlp = ran
    workers = {span["span_id"]: span for span in spans(otlp, "ray.worker", 4)}
    for child in (*spans(otlp, "device.init", 1), *spans(otlp, "ray.worker.start", 4)):
        if child["trace_id"] in {exit.process.life_id for exit in cluster.records(WorkerExited)}:
            parent = wait_for(
                lambda c=child: [s for s in otlp.spans() if s["span_id"] == c["parent_span_id"]], "a parent"
            )
            assert (parent[0]["name"], parent[0]["trace_id"]) == ("ray.worker", child["trace_id"])
    failed = {span["attributes"].get("error.type"): span for span in workers.values() if span["error"]}
    assert set(failed) == {"native_crash", "terminated"}
    assert len(failed["terminated"]["events"]) == 1


def test_a_group_is_one_trace_whose_ranks_link_to_their_workers(ran):
    otlp = ran[2]
    (root,) = spans(otlp, "collective.setup", 1)
    phases = spans(otlp, "collective.rendezvous", 2) + spans(otlp, "collective.model_wrap", 2)
    assert [(span["trace_id"], span["parent_span_id"]) for span in phases] == [
        (root["trace_id"], root["span_id"])
    ] * 4
    linked = {span["links"][0]["span_id"] for span in phases}
    wait_for(
        lambda: linked <= {span["span_id"] for span in spans(otlp, "ray.worker", 4)}, "the linked workers"
    )
    assert len(linked) == 2


def test_each_incident_is_a_log_record_in_its_trace_and_metrics_are_pushed(ran):
    cluster, _, otlp = ran
    traces = {incident["trace_id"] for incident in cluster.explain()["incidents"]}
    assert len(traces) == 3
    wait_for(lambda: {record["trace_id"] for record in otlp.logs()} == traces, "the log records")
    wait_for(
        lambda: any("worker_spawns" in point["name"] and point["value"] >= 4 for point in otlp.metrics()),
        "metrics",
    )


def test_explain_says_that_the_job_outlived_its_faults(ran):
    text = ran[0].rayvitals("explain").stdout
    assert text.index("succeeded") < text.index("native_crash (recovered)")
    assert "Root cause" not in text


def test_an_incidents_report_gives_the_cause_then_the_evidence_then_the_advice(ran):
    report = ran[0].session_dir / f"logs/rayvitals/incident-{ran[0].incident(cause='native_crash').id}.txt"
    wait_for(report.exists, "the report")
    text = report.read_text()
    assert text.index("native_crash") < text.index("Evidence") < text.index("What to do")
