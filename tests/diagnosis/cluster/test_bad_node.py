import random

import pytest

from rayvitals.causes import Cause
from rayvitals.diagnosis.cluster.bad_node import FALSE_ALARM_RATE, compare_hosts, fisher_tail
from rayvitals.diagnosis.cluster.notes import NoteKind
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


def test_equal_hosts_are_rarely_named():
    chance = random.Random(1)
    trials = [compare_hosts((f"h{n % 8}", chance.random() < 0.1) for n in range(160)) for _ in range(400)]
    alarms = sum(any(note.kind is NoteKind.BAD_NODE for note in notes) for notes in trials)
    assert alarms <= FALSE_ALARM_RATE * len(trials)


def test_the_tail_is_that_of_fishers_tea_tasting():
    assert [fisher_tail(right, 4, 4, 8) for right in (4, 3, 0)] == pytest.approx([1 / 70, 17 / 70, 1])


def test_failures_gather_only_where_there_is_another_node():
    crashing = Journal(2).incident("a", Cause.NATIVE_CRASH, count=4)
    assert verdicts(crashing) == []
    assert verdicts(Journal(1), crashing) == [(NoteKind.FAILURES_GATHER, ("node-2",))]
    assert verdicts(Journal(1).incident("b", Cause.NATIVE_CRASH, count=3), crashing) == []
