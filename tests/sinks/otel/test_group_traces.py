import pytest

from rayvitals.causes import Phase
from rayvitals.sinks.otel.group_traces import WRAP_WAIT_SECONDS, GroupTraces
from tests.sinks.sample_events import T, rank

WRAP = Phase.MODEL_WRAP
MET = [rank(0, "waiting", 1), rank(0, "ok", 3, seconds=2), rank(0, "waiting", 4, phase=WRAP)]


def roots(spans):
    return [(span.start - T, span.end - T, span.error) for span in spans if span.name == "collective.setup"]


def feed(traces, events):
    return [span for event in events for span in traces.change(event, 0)]


@pytest.mark.parametrize(
    ("events", "root"),
    [
        ([*MET, rank(0, "ok", 6, phase=WRAP, seconds=2)], (1, 6, None)),
        ([*MET, rank(0, "failed", 5, phase=WRAP, seconds=1)], (1, 5, "unknown")),
        ([*MET[:2], rank(0, "ended", 90)], (1, 3, None)),
        (
            [
                rank(1, "waiting", 0, phase=WRAP),
                *MET,
                rank(0, "ok", 6, phase=WRAP, seconds=2),
                rank(1, "ok", 7, phase=WRAP, seconds=7),
            ],
            (0, 7, None),
        ),
    ],
    ids=["wrapped", "died", "never wrapped", "slower neighbour"],
)
def test_the_root_is_sent_once_and_covers_the_phases(events, root):
    traces = GroupTraces()
    assert roots(feed(traces, events)) == [root]
    later = feed(traces, [rank(0, "ok", 99, phase=WRAP, seconds=1), rank(0, "ended", 100)])
    assert roots(later + traces.due(1e6) + traces.unfinished()) == []


def test_the_root_waits_only_so_long_for_a_wrap():
    traces = GroupTraces()
    assert roots(feed(traces, MET[:2]) + traces.due(WRAP_WAIT_SECONDS - 1)) == []
    assert roots(traces.due(WRAP_WAIT_SECONDS)) == [(1, 3, None)]


def test_the_root_stays_open_while_rank_0_is_in_a_phase():
    traces = GroupTraces()
    assert roots(feed(traces, MET) + traces.due(1e6)) == []
    assert roots(traces.unfinished()) == [(1, 4, None)]


def test_a_node_without_rank_0_sends_only_its_phases():
    traces = GroupTraces()
    spans = feed(traces, [rank(1, "failed", 2, seconds=1), rank(1, "ended", 3)]) + traces.unfinished()
    assert [span.name for span in spans] == ["collective.rendezvous"]
