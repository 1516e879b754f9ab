from dataclasses import replace

from rayvitals.sinks.otel.group_traces import GroupTraces
from rayvitals.sinks.otel.records import incident_attributes, worker_span
from tests.sinks.sample_events import rank, report, routine_exit, worker

WHOSE = {"submission_id": "train-a", "workload": "Trainer", "labels": {"team": "a"}}
ATTRIBUTES = {
    "ray.job.submission_id": "train-a",
    "rayvitals.workload": "Trainer",
    "ray.job.metadata.team": "a",
}


def test_every_span_and_log_record_says_whose_it_is():
    process, traces = replace(worker(), **WHOSE), GroupTraces()
    spans = [worker_span(replace(routine_exit(), process=process))]
    spans += [*traces.change(rank(0, "ok", process=process, seconds=1), 0), *traces.unfinished()]
    assert [span.name for span in spans] == ["ray.worker", "collective.rendezvous", "collective.setup"]
    for attributes in (*(span.attributes for span in spans), incident_attributes(report(**WHOSE).incident)):
        assert attributes.items() >= ATTRIBUTES.items()
