"""Hangs that only the journals of several nodes show. Each rank has a node and a clock of its own."""

import random
from dataclasses import replace

import pytest

from rayvitals.causes import Cause, Role
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.verdict import conclude
from rayvitals.events import PauseKept
from rayvitals.rank_pause import Ending
from tests.explain.journal_builder import Journal
from tests.harness.paused_ranks import (
    ALL,
    LATE_RANKS,
    SESSION,
    WORLD,
    blocked,
    idle,
    left,
    receives,
    working,
)

THRESHOLD = 120


class Job:
    def __init__(self, size):
        self.journals = [
            Journal(rank, skew=7919.0 * (-1) ** rank * rank, session=SESSION) for rank in range(size)
        ]
        self._latest = {}

    def pauses(self, rank, paused, since=0, at=None):
        journal = self.journals[rank]
        pause = paused.pause(rank, len(self.journals), journal.epoch + since)
        return self._note(rank, pause, since + (THRESHOLD if paused.overdue else 4) if at is None else at)

    def all_pause(self, *ranks, since=0):
        for rank, paused in enumerate(ranks):
            if paused:
                self.pauses(rank, paused, since)
        return self

    def goes_on(self, rank, at, moved=True):
        pause = self._latest[rank]
        moved_in = tuple(each.group for each in pause.groups if moved)
        return self._note(rank, replace(pause, ending=Ending.WENT_ON, moved_in=moved_in), at)

    def all_go_on(self, at):
        for rank in self._latest:
            self.goes_on(rank, at)
        return self

    def is_killed(self, rank, at):
        return self._note(rank, replace(self._latest[rank], ending=Ending.PROCESS_ENDED), at)

    def fails(self, rank, cause, at):
        self.journals[rank].incident(f"error{rank}", cause, at, pid=100 + rank, rank=rank, group=WORLD)
        return self

    def times_out(self, rank, at):
        return self.fails(rank, Cause.COLLECTIVE_TIMEOUT, at).goes_on(rank, at + 1, moved=False)

    def incidents(self):
        return self.verdict().incidents

    def verdict(self):
        """Records may be read in any order, and twice."""
        records = [(journal.node, event) for journal in self.journals for event in journal.records[1:]] * 2
        random.Random(1).shuffle(records)
        history = History()
        for node, event in records:
            history.add(history.add_node(node), event)
        return conclude(history)

    def story(self):
        """The root's cause, rank and recovery, and the causes and ranks of its cascades."""
        if not (found := self.incidents()):
            return None
        root, *rest = found
        assert root.role is Role.ROOT
        assert all(each.role is Role.CASCADE and each.caused_by for each in rest)
        return root.cause, root.rank, root.recovered, sorted((each.cause, each.rank) for each in rest)

    def _note(self, rank, pause, at):
        journal, self._latest[rank] = self.journals[rank], pause
        journal.records.append(
            PauseKept(time=journal.epoch + at, process=journal.process(100 + rank), pause=pause)
        )
        return self


HANG, TIMEOUT = Cause.COLLECTIVE_HANG, Cause.COLLECTIVE_TIMEOUT


def job_of(*ranks):
    return Job(len(ranks)).all_pause(*ranks)


@pytest.mark.parametrize("name", LATE_RANKS)
def test_there_is_one_root_and_it_is_about_the_late_rank(name):
    ranks, late = LATE_RANKS[name]
    roots = [each for each in job_of(*ranks).incidents() if each.role is Role.ROOT]
    if late == ALL:
        assert ["are blocked" in root.summary for root in roots] == [True]
    else:
        assert [(root.cause, root.rank, root.host) for root in roots] == [
            (HANG, rank, f"node-{rank}") for rank in late[:1]
        ]
        assert all(f"Also late: rank {rank}." in roots[0].summary for rank in late[1:])


def test_the_root_has_the_late_ranks_stack_and_the_waiters_are_its_cascades():
    job = job_of(blocked(6), blocked(6), idle(5, stack="/job/data.py:88 in fetch"))
    assert job.story() == (HANG, 2, False, [(HANG, 0), (HANG, 1)])
    root = job.incidents()[0]
    assert root.summary == (
        "Rank 2 (pid 102) on node-2 does not come to all_reduce: it stands still at "
        "/job/data.py:88 in fetch. Ranks 0 and 1 wait."
    )
    assert (root.where, root.evidence[0].text) == (
        "/job/data.py:88 in fetch",
        "Rank 2 is at:\n/job/data.py:88 in fetch",
    )


def test_the_chain_through_subgroups_is_told():
    found = job_of(*LATE_RANKS["a chain of subgroups"][0]).incidents()
    assert "Rank 0 waits for rank 1, which waits for rank 2." in [line.text for line in found[0].evidence]
    assert sorted(each.rank for each in found[1:]) == [0, 1]


@pytest.mark.parametrize(
    ("ranks", "odd", "words"),
    [
        (
            [blocked(6), blocked(6)],
            None,
            "the same all_reduce, so suspect the link between node-0 and node-1.",
        ),
        (
            [blocked(6), blocked(6, call="barrier")],
            None,
            "different collectives: rank 0 in all_reduce; rank 1 in barrier.",
        ),
        (
            [blocked(6), blocked(6, call="barrier"), blocked(6)],
            1,
            "Rank 1 (pid 101) on node-1 is the odd one out.",
        ),
        (
            [blocked(6, call=None), blocked(8, call=None)],
            None,
            "Unless their stacks show different collectives, suspect",
        ),
        (LATE_RANKS["subgroups wait for each other in a circle"][0], None, "in different collectives"),
    ],
)
def test_if_all_are_blocked_no_rank_is_blamed_without_evidence(ranks, odd, words):
    root, *cascades = job_of(*ranks).incidents()
    assert (root.rank, root.host) == (odd, odd and f"node-{odd}")
    assert words in root.summary
    assert sorted(each.rank for each in cascades) == [rank for rank in range(len(ranks)) if rank != odd]


def test_a_hang_that_ends_is_recovered_under_the_same_id():
    job = job_of(blocked(6), idle(5))
    before = job.incidents()[0].id
    job.all_go_on(300).all_pause(idle(6), idle(6), since=301)
    assert job.story() == (HANG, 1, True, [(HANG, 0)])
    assert job.incidents()[0].id == before


def test_a_chain_that_ends_is_recovered():
    job = job_of(*LATE_RANKS["a chain of subgroups"][0]).all_go_on(300)
    assert job.story() == (HANG, 2, True, [(HANG, 0), (HANG, 1)])


def test_a_second_hang_is_a_second_incident():
    job = job_of(blocked(6), idle(5)).all_go_on(300).all_pause(idle(70), blocked(71), since=400)
    roots = [(each.rank, each.recovered) for each in job.incidents() if each.role is Role.ROOT]
    assert roots == [(0, False), (1, True)]


def test_a_hung_job_that_is_killed_keeps_its_hang():
    job = job_of(blocked(6), idle(5)).is_killed(0, 300).is_killed(1, 300)
    assert job.story() == (HANG, 1, False, [(HANG, 0)])


def test_a_checkpoint_and_then_a_rest_are_no_hang_afterwards():
    job = job_of(blocked(6), working(5)).all_go_on(300).all_pause(idle(6), idle(6), since=301)
    assert job.story() is None
    assert job.all_go_on(900).story() is None


def test_a_rest_and_then_a_checkpoint_are_no_hang_then_or_afterwards():
    job = job_of(idle(5), idle(5)).goes_on(0, 500).pauses(0, blocked(6, overdue=False), since=500)
    job.pauses(1, working(5), at=502).pauses(0, blocked(6), since=500)
    assert job.story() is None
    assert job.all_go_on(900).story() is None


def test_a_rest_and_then_validation_in_a_subgroup_are_no_hang_then_or_afterwards():
    job = (
        job_of(idle(5), idle(5)).goes_on(0, 500).goes_on(1, 500, moved=False).pauses(0, blocked(6), since=500)
    )
    assert job.story() is None
    assert job.goes_on(0, 900).story() is None


@pytest.mark.parametrize(
    ("late", "words"),
    [
        (idle(5, overdue=False), "stands still"),
        (working(5), "was still working"),
        (left(5, overdue=False), "has left"),
    ],
)
def test_if_torch_times_out_first_the_late_rank_is_still_the_root(late, words):
    job = job_of(blocked(6, overdue=False), blocked(6, overdue=False), late).times_out(0, 30).times_out(1, 30)
    job.pauses(0, idle(6, overdue=False), since=31)
    assert job.story() == (HANG, 2, False, [(TIMEOUT, 0), (TIMEOUT, 1)])
    assert words in job.incidents()[0].summary
    assert job.goes_on(2, 60).fails(2, Cause.COLLECTIVE_PEER_LOST, 60).story()[:3] == (HANG, 2, False)


def test_a_receive_that_times_out_is_traced_to_its_sender():
    job = job_of(replace(receives(40, peer=1), overdue=False), idle(90, overdue=False)).times_out(0, 30)
    assert job.story() == (HANG, 1, False, [(TIMEOUT, 0)])


def test_a_timeout_stays_the_root_if_nothing_shows_who_was_late():
    job = job_of(blocked(6, overdue=False), None).times_out(0, 30)
    assert job.story() == (TIMEOUT, 0, False, [])


def test_the_error_with_which_a_rank_left_its_loop_is_the_root():
    job = job_of(blocked(6), idle(5, stack="")).fails(1, Cause.DEVICE_OOM, 0.5)
    assert job.story() == (Cause.DEVICE_OOM, 1, False, [(HANG, 0), (HANG, 1)])


def test_an_error_long_before_is_not():
    job = job_of(blocked(6), idle(5, stack="")).fails(1, Cause.APPLICATION_ERROR, -500)
    root = job.incidents()[0]
    assert (root.cause, root.rank, root.role) == (HANG, 1, Role.ROOT)


def test_a_rank_that_died_early_in_the_wait_explains_the_timeout_without_a_hang():
    job = job_of(blocked(6, overdue=False), working(5)).is_killed(1, 10).fails(1, Cause.KERNEL_OOM_KILL, 10)
    assert job.times_out(0, 100).story() == (Cause.KERNEL_OOM_KILL, 1, False, [(TIMEOUT, 0)])


def test_a_timeout_that_repeats_is_not_held_against_an_earlier_wait():
    """The incident of a run that is retried spans the waits of all its attempts."""
    job = job_of(blocked(6, overdue=False), idle(5, overdue=False)).all_go_on(10)
    job.pauses(0, blocked(60, overdue=False), since=50).goes_on(0, 81, moved=False)
    job.journals[0].incident(
        "again", TIMEOUT, -900, pid=7, pids=(7, 100), last_time=job.journals[0].epoch + 80
    )
    assert [each.cause for each in job.incidents()] == [TIMEOUT]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (working(5), "Rank 1 on node-1 is working, and was seen at /job/train.py:7 in step."),
        (None, "on nodes that were not read"),
        (idle(5, overdue=False), "No other rank has been idle for as long."),
    ],
)
def test_a_long_wait_that_is_no_hang_is_a_note_while_it_lasts(other, words):
    job = job_of(blocked(6), other)
    (note,) = job.verdict().notes
    assert note.text.startswith(f"In group {WORLD}, rank 0 has been blocked for at least 120 s. ")
    assert words in note.text
    assert job.all_go_on(300).verdict().notes == job_of(blocked(6), idle(5)).verdict().notes == ()
