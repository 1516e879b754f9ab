from dataclasses import replace

import pytest

from rayvitals.causes import Phase
from rayvitals.diagnosis.identifiers import group_trace_id
from rayvitals.sinks.metrics.sink import Metrics
from tests.harness.otlp import OtlpReceiver
from tests.harness.waiting import wait_for
from tests.sinks.otel.test_sink import opened
from tests.sinks.sample_events import NODE, Heard, T, one_of_each, rank, report, worker


def deliver(node, events, env):
    metrics = Metrics(node)
    sink = opened(env, node, metrics)
    metrics.handle(events)
    sink.handle(events)
    sink.close(30)
    assert Heard(sink).broken() == []
    return metrics


@pytest.fixture(scope="module", params=["http/protobuf", "grpc"])
def sent(request, tmp_path_factory):
    """Two nodes' agents, each with one rank of a group."""
    with OtlpReceiver(tmp_path_factory.mktemp("otlp")) as receiver:
        endpoint = receiver.grpc_endpoint if request.param == "grpc" else receiver.http_endpoint
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
            "OTEL_EXPORTER_OTLP_PROTOCOL": request.param,
            "OTEL_RESOURCE_ATTRIBUTES": "team=ml%20infra",
        }
        metrics = deliver(
            NODE, [*one_of_each(), rank(0, "failed", 8, phase=Phase.MODEL_WRAP, seconds=2)], env
        )
        repeats = [report("loop", count, name="a\udc80", pid=2**70) for count in range(1, 51)]
        other = replace(NODE, node_id="cd34", ip="192.0.2.5")
        deliver(other, [rank(1, "ok", 5, seconds=0.5), *repeats], env | {"OTEL_METRICS_EXPORTER": "none"})
        yield receiver, metrics


def test_a_workers_life_is_one_trace(sent):
    spans = {span["name"]: span for span in sent[0].spans() if span["trace_id"] == worker().life_id}
    life = spans.pop("ray.worker")
    assert (life["parent_span_id"], life["start"], life["end"], life["error"]) == (None, T, T + 8, True)
    assert life["attributes"]["error.type"] == "native_crash"
    assert life["events"][0]["attributes"]["rayvitals.sender.name"] == "bash"
    assert life["resource"]["team"] == "ml infra"
    parents = {name: span["parent_span_id"] for name, span in spans.items()}
    assert parents == {"ray.worker.start": life["span_id"], "device.init": life["span_id"]}


def test_a_group_is_one_trace_across_nodes_linked_to_its_workers(sent):
    spans = [span for span in sent[0].spans() if span["trace_id"] == group_trace_id("g1")]
    (root,) = [span for span in spans if span["name"] == "collective.setup"]
    phases = {(s["name"], s["attributes"]["rayvitals.collective.rank"]): s for s in spans if s is not root}
    assert set(phases) == {
        ("collective.rendezvous", 0),
        ("collective.rendezvous", 1),
        ("collective.model_wrap", 0),
    }
    assert {span["parent_span_id"] for span in phases.values()} == {root["span_id"]}
    assert (root["start"], root["end"], root["error"]) == (T + 4, T + 8, True)
    first = phases["collective.rendezvous", 0]
    (life,) = [span for span in sent[0].spans() if span["name"] == "ray.worker"]
    assert first["links"] == [{"trace_id": life["trace_id"], "span_id": life["span_id"]}]
    assert first["attributes"]["rayvitals.nccl.init_seconds.total"] == 0.75
    assert first["attributes"]["process.environment_variable.NCCL_DEBUG"] == "INFO"


def test_an_incident_is_a_log_record_in_its_trace(sent):
    (log,) = [log for log in sent[0].logs() if log["attributes"]["rayvitals.incident.id"] == "i1"]
    (life,) = [span for span in sent[0].spans() if span["name"] == "ray.worker"]
    assert (log["trace_id"], log["span_id"]) == (life["trace_id"], life["span_id"])
    assert (log["body"], log["severity"]) == ("A worker crashed.", "ERROR")
    assert log["attributes"]["rayvitals.incident.evidence"] == ["worker_output: *** SIGSEGV received"]


def test_repeats_are_coalesced_to_the_first_and_the_last(sent):
    logs = [
        log["attributes"] for log in sent[0].logs() if log["attributes"]["rayvitals.incident.id"] == "loop"
    ]
    assert sorted(log["rayvitals.incident.count"] for log in logs) == [1, 50]


def test_the_metrics_are_those_that_prometheus_scrapes(sent):
    receiver, metrics = sent
    pushed = {}
    for point in receiver.metrics():
        name, labels = point["name"], point["attributes"]
        # OTLP's translation to Prometheus: a counter ends in _total, and a histogram has three parts.
        if point["kind"] == "sum":
            name = name.removesuffix("_total") + "_total"
        if point["kind"] == "histogram":
            for index, bound in enumerate([*point["bounds"], "+Inf"]):
                key = frozenset((labels | {"le": str(bound)}).items())
                pushed[f"{name}_bucket", key] = sum(point["bucket_counts"][: index + 1])
            pushed[f"{name}_sum", frozenset(labels.items())] = point["sum"]
            name += "_count"
        pushed[name, frozenset(labels.items())] = point["value"]
    samples = [sample for family in metrics.collect() for sample in family.samples]
    assert pushed == {(sample.name, frozenset(sample.labels.items())): sample.value for sample in samples}


def test_metrics_are_pushed_at_each_interval(tmp_path):
    with OtlpReceiver(tmp_path) as receiver:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.http_endpoint, "OTEL_METRIC_EXPORT_INTERVAL": "200"}
        sink = opened(env)
        sink.handle([])
        wait_for(
            lambda: sum(point["name"] == "rayvitals_up" for point in receiver.metrics()) >= 3, "3 pushes"
        )
        sink.close(30)
