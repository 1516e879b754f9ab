"""From the GCS's answers to incidents, metrics, spans and the console, as a sidecar on the head sees them."""

import time
from contextlib import closing

import grpc
import pytest

from rayvitals import events, facts
from rayvitals.diagnosis.node.engine import Diagnosis
from rayvitals.diagnosis.node.state import Moment
from rayvitals.node import Node
from rayvitals.settings import Settings
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.otel.records import worker_span
from rayvitals.sources.gcs import source
from rayvitals.sources.gcs.source import PendingWork
from tests.harness.waiting import wait_for
from tests.sinks.metrics.test_sink import samples
from tests.sources.gcs.stand_in import Tables, serving

SETTINGS = Settings(pending_seconds=0.1)


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "SHORTEST_PAUSE", 0.02)
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    (tmp_path / "session/logs").mkdir(parents=True)
    return Node("session", "node", "192.0.2.1", "host", str(tmp_path / "session"), "2.61.0")


def make_head(tmp_path, address):
    (tmp_path / "session/logs/gcs_server.out").touch()
    (tmp_path / "ray_current_cluster").write_text(address)


def waiting(metrics):
    return [each.labels["reason"] for each in samples(metrics) if "pending_since" in each.name]


def test_one_incident_follows_the_wait_across_a_restart_and_a_change_of_reason(node, tmp_path):
    gcs, cursors, diagnosis, metrics, told = Tables(), {}, Diagnosis(node, 60), Metrics(node), []

    def shows(reasons):
        now = time.time()
        told.extend(concluded := diagnosis.step(list(pending.poll(now)), Moment(now, now)))
        diagnosis.raise_deferred_error()
        metrics.handle(concluded)
        return waiting(metrics) == reasons

    gcs.wait(kind="infeasible", TPU=2)
    with serving(gcs.answer) as address:
        make_head(tmp_path, address)
        with closing(PendingWork(node, SETTINGS, cursors)) as pending:
            wait_for(lambda: shows(["no_such_resource"]), "the report")
        saved, metrics = metrics.save(), Metrics(node)
        metrics.restore(saved)
        assert waiting(metrics) == ["no_such_resource"]
        gcs.nodes[0]["resources_total"] = {"TPU": 1}
        with closing(PendingWork(node, SETTINGS, cursors)) as pending:
            wait_for(lambda: shows(["too_big"]), "the new reason")
            gcs.demands = []
            wait_for(lambda: shows([]), "the end of the wait")
    reports = [each for each in told if isinstance(each, events.IncidentReported)]
    assert [(each.added, each.incident.recovered) for each in reports] == [(1, False), (0, False), (0, True)]
    assert "no node has more than 1 TPU" in reports[-1].incident.summary
    assert cursors == {}
    root, child = filter(None, map(worker_span, told))
    assert root.trace_id == child.trace_id == reports[0].incident.trace_id
    assert (root.name, root.has_parent, child.has_parent) == ("ray.pending", False, True)
    [(name, _, details)] = root.events
    assert (name, details["rayvitals.pending.reason"]) == ("unschedulable", "no_such_resource")


def test_another_node_asks_nothing(node):
    with closing(PendingWork(node, SETTINGS, {})) as pending:
        (report,) = pending.poll(0)
    assert report.state == "unavailable" and "head" in report.detail


def test_without_the_token_it_says_so_and_pages_nobody(node, tmp_path):
    with serving(lambda _, __, context: context.abort(grpc.StatusCode.UNAUTHENTICATED, "no")) as address:
        make_head(tmp_path, address)
        with closing(PendingWork(node, SETTINGS, {})) as pending:
            (report,) = wait_for(lambda: [each for each in pending.poll(0) if each.detail], "the report")
    assert isinstance(report, facts.SourceReport)
    assert report.state == "unavailable" and "RAY_AUTH_TOKEN" in report.detail
