import random

import pytest

from rayvitals.causes import Cause
from rayvitals.diagnosis.cluster.bad_node import compare_hosts
from rayvitals.diagnosis.cluster.notes import NoteKind
from rayvitals.incident import Incident
from tests.explain.journal_builder import Journal, report_of


def verdicts(*journals):
    return [(note.kind, note.hosts) for note in report_of(*journals).notes]


def test_five_of_fifteen_trials_failing_on_one_node_names_it():
    nodes = Journal(1).device_inits(ok=7, failed=0), Journal(2).device_inits(ok=3, failed=5)
    assert verdicts(*nodes) == [(NoteKind.BAD_NODE, ("node-2",))]


def test_a_host_is_followed_across_its_pods():
    pods = [Journal(n, host="gpu-7").device_inits(ok=0, failed=1) for n in range(2, 7)]
    assert verdicts(Journal(1).device_inits(ok=9, failed=0), *pods) == [(NoteKind.BAD_NODE, ("gpu-7",))]


def test_one_failure_blames_nobody_however_often_its_journal_is_given():
    nodes = Journal(1).device_inits(ok=5, failed=0), Journal(2).device_inits(ok=4, failed=1)
    assert verdicts(*nodes * 20) == []


def test_when_every_node_fails_the_image_or_job_is_blamed():
    nodes = [Journal(n).device_inits(ok=0, failed=4 * n) for n in (1, 2)]
    assert verdicts(*nodes) == [(NoteKind.ALL_NODES_FAIL, ("node-1", "node-2"))]


def false_alarm_rate(hosts, inits, failure_rate, trials):
    chance = random.Random(1)
    alarms = 0
    for _ in range(trials):
        made = [("s", f"h{n % hosts}", chance.random() < failure_rate) for n in range(hosts * inits)]
        alarms += any(note.kind is NoteKind.BAD_NODE for note in compare_hosts(made))
    return alarms / trials


@pytest.mark.parametrize(("hosts", "inits", "failure_rate"), [(2, 8, 0.5), (8, 20, 0.1), (100, 4, 0.3)])
def test_equal_hosts_are_rarely_named(hosts, inits, failure_rate):
    assert false_alarm_rate(hosts, inits, failure_rate, trials=1000) <= 0.05


@pytest.mark.exhaustive
@pytest.mark.parametrize("hosts", [2, 8, 100])
@pytest.mark.parametrize("inits", [4, 8, 50])
@pytest.mark.parametrize("failure_rate", [0.01, 0.1, 0.3, 0.5])
def test_the_false_alarm_rates_in_the_docs(hosts, inits, failure_rate):
    rate = false_alarm_rate(hosts, inits, failure_rate, trials=2000)
    print(f"{hosts} hosts, {inits} inits each, {failure_rate:.0%} fail: {rate:.2%}")
    assert rate <= 0.05


def test_failures_gather_only_where_there_is_another_node():
    crashing = Journal(2).incident("a", Cause.NATIVE_CRASH, count=4, pids=(1, 2, 3, 4))
    assert verdicts(crashing) == []
    assert verdicts(Journal(1), crashing) == [(NoteKind.FAILURES_GATHER, ("node-2",))]
    assert verdicts(Journal(1).incident("b", Cause.NATIVE_CRASH, count=3, pids=(1, 2, 3)), crashing) == []


@pytest.mark.parametrize(
    ("cause", "pids", "has_peer", "drain"),
    [
        (Cause.DEVICE_INIT_FAILED, (1, 2, 3), True, True),
        (Cause.NATIVE_CRASH, (1, 2, 3), True, True),
        (Cause.DEVICE_INIT_FAILED, (1,), True, False),
        (Cause.DEVICE_INIT_FAILED, (1, 2, 3), False, False),
        (Cause.TERMINATED, (1, 2, 3), True, False),
        (Cause.RAY_OOM_KILL, (1, 2, 3), True, False),
    ],
)
def test_draining_needs_several_processes_a_fault_of_hosts_and_a_fine_host(cause, pids, has_peer, drain):
    told = Incident(id="a", cause=cause, count=9, pids=pids, node="192.0.2.9", summary="", advice="")
    notes = report_of(*([Journal(1), Journal(2)] if has_peer else []), consoles=[[told]]).notes
    assert any("drain" in note.text for note in notes) == drain
