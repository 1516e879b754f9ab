import json

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from rayvitals.plugin.bridge import HEARTBEAT, SNAPSHOT_PREFIX, STALE_SECONDS, Bridge
from rayvitals.sinks.metrics import catalog
from tests.sinks.sample_events import Clock

LABELS = {"SessionName": "s", "ip": "192.0.2.4"}
NAME = "rayvitals_workers"


def snapshot(value=3, name=NAME, kind="gauge", labels=None):
    """In the format that every release sends and reads."""
    metrics = [[NAME, kind, "Help.", [[name, labels or {}, value]]]]
    return SNAPSHOT_PREFIX + json.dumps([LABELS, metrics]).encode() + b"\n"


def served(bridge):
    registry = CollectorRegistry(auto_describe=True)
    registry.register(bridge)
    generate_latest(registry)
    return registry.get_sample_value("rayvitals_up", LABELS), registry.get_sample_value(NAME, LABELS)


def test_up_follows_the_age_of_the_last_word_and_the_snapshot_stays():
    bridge = Bridge(clock := Clock())
    assert bridge.collect() == []
    bridge.receive(snapshot())
    assert served(bridge) == (1, 3)
    clock.now += STALE_SECONDS
    assert served(bridge) == (0, 3)
    bridge.receive(HEARTBEAT)
    assert served(bridge) == (1, 3)
    bridge.agent_ended()
    assert served(bridge) == (0, 3)


def test_an_agent_that_never_speaks_is_down_once_it_has_had_time_to_start():
    bridge = Bridge(clock := Clock())
    bridge.expect("s", "192.0.2.4")
    assert bridge.collect() == []
    clock.now += STALE_SECONDS
    assert served(bridge) == (0, None)


def test_an_agent_that_ends_without_speaking_is_down_at_once():
    bridge = Bridge()
    bridge.expect("s", "192.0.2.4")
    bridge.agent_ended()
    assert served(bridge) == (0, None)


def test_names_and_labels_may_hold_digits():
    bridge = Bridge()
    bridge.receive(snapshot(name="rayvitals_p99_seconds", labels={"ipv6": "no"}))
    assert b'rayvitals_p99_seconds{SessionName="s",ip="192.0.2.4",ipv6="no"} 3.0' in generate_latest(bridge)


def test_no_metric_has_a_digit_for_which_a_released_bridge_would_refuse_every_snapshot():
    names = [name for each in catalog.KEPT + catalog.DERIVED for name in (each.name, *each.labels)]
    assert [name for name in names if any(map(str.isdigit, name))] == []


BAD_LINES = {
    "torn": snapshot(9)[:-9],
    "binary": b"\xff\x00",
    "deep": SNAPSHOT_PREFIX + b"[" * 100_000,
    "not a number": snapshot("x"),
    "huge": snapshot(10**400),
    "not ours": snapshot(9, name="ray_tasks"),
    "unknown kind": snapshot(9, kind="odd"),
    "numeric label": snapshot(9, labels={"a": 1}),
    "surrogate": snapshot(9, labels={"a": "\udc80"}),
}


@pytest.mark.parametrize("fault", BAD_LINES)
def test_a_bad_line_leaves_the_last_snapshot_served(fault):
    bridge = Bridge()
    bridge.receive(snapshot())
    bridge.receive(BAD_LINES[fault])
    assert served(bridge) == (1, 3)
