"""Hangs that one node can name, because it holds the late rank and one that waits for it."""

from dataclasses import replace

import msgspec
import pytest

from rayvitals import events, facts
from rayvitals.causes import Cause, Role
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.verdict import conclude
from rayvitals.diagnosis.node.state import State
from rayvitals.rank_pause import Ending
from rayvitals.sinks.otel.hang_spans import hang_span
from tests.diagnosis.node.story import NODE, PID, Story, T, killed, of_rank, raised
from tests.harness.paused_ranks import ALL, LATE_RANKS, SESSION, blocked, idle, left, working

HANG = Cause.COLLECTIVE_HANG


class Job(Story):
    def __init__(self, *ranks):
        super().__init__(*range(PID, PID + len(ranks)), node=replace(NODE, session=SESSION))
        self.size, self.latest = len(ranks), {}
        self.tell(
            *(of_rank(facts.RankJoined, rank, T - 10, world_size=self.size) for rank in range(self.size))
        )
        self.pause(*ranks)

    def pause(self, *ranks):
        since = max(T, self.now)
        changed = {rank: paused.pause(rank, self.size, since) for rank, paused in enumerate(ranks) if paused}
        self.latest |= changed
        self.step([self._fact(rank, pause, since + 120) for rank, pause in changed.items()], since + 120)
        return self

    def go_on(self, *ranks, moved=True):
        for rank in ranks:
            pause = self.latest[rank]
            moved_in = tuple(each.group for each in pause.groups if moved)
            self.tell(
                self._fact(rank, replace(pause, ending=Ending.WENT_ON, moved_in=moved_in), self.now + 1)
            )
        return self

    @property
    def summary(self):
        return [(each.cause, each.role, each.rank, each.recovered) for each in self.incidents]

    def _fact(self, rank, pause, time):
        return facts.RankPaused(time=time, source="progress", pid=PID + rank, pause=pause, kept=True)


@pytest.mark.parametrize("name", LATE_RANKS)
def test_a_node_that_holds_every_rank_decides_as_the_cluster_does_and_under_the_same_ids(name):
    ranks, late = LATE_RANKS[name]
    job, history = Job(*ranks), History()
    roots = [each.rank for each in job.incidents if each.role is Role.ROOT]
    assert len(roots) == 1 if late == ALL else roots == late[:1]
    for event in job.of(events.PauseKept):
        history.add(job.diagnosis.node, event)
    assert {each.id for each in conclude(history).incidents} == {each.id for each in job.incidents}


def test_a_hang_is_reported_once_and_a_rank_that_blocks_later_joins_it():
    job = Job(blocked(6), None, idle(5)).pause(None, blocked(6))
    assert [(event.incident.rank, event.incident.caused_by) for event in job.of(events.IncidentReported)] == [
        (2, None),
        (0, job.incidents[0].id),
        (1, job.incidents[0].id),
    ]


@pytest.mark.parametrize(("waiter_moves", "late_moves"), [(True, True), (False, True), (True, False)])
def test_it_is_recovered_once_the_wait_is_over_and_a_rank_has_made_another_call(waiter_moves, late_moves):
    job = Job(blocked(6), idle(5)).go_on(1, moved=late_moves)
    assert not job.incidents[0].recovered
    job.go_on(0, moved=waiter_moves)
    assert job.summary == [(HANG, Role.ROOT, 1, True), (HANG, Role.CASCADE, 0, True)]
    assert job.pause(idle(9), blocked(10)).summary[2:] == [
        (HANG, Role.ROOT, 0, False),
        (HANG, Role.CASCADE, 1, False),
    ]


def test_a_late_rank_that_leaves_the_group_instead_mends_nothing():
    job = Job(blocked(6), idle(5)).go_on(1).pause(None, left(5))
    assert job.summary == [(HANG, Role.ROOT, 1, False), (HANG, Role.CASCADE, 0, False)]


def test_a_timeout_follows_from_the_hang_and_a_rank_that_comes_after_it_mends_nothing():
    job = Job(blocked(6), idle(5))
    job.tell(raised(Cause.COLLECTIVE_TIMEOUT, time=job.now + 480)).go_on(0, moved=False).go_on(1)
    assert job.summary[::2] == [
        (HANG, Role.ROOT, 1, False),
        (Cause.COLLECTIVE_TIMEOUT, Role.CASCADE, 0, False),
    ]


def test_a_rank_that_is_killed_ends_its_pause_and_leaves_the_hang_unrecovered():
    job = Job(blocked(6), idle(5))
    job.tell(*killed(PID + 1, job.now + 1)).go_on(0)
    assert job.of(events.PauseKept)[-2].pause.ending is Ending.PROCESS_ENDED
    assert not job.incidents[0].recovered


def test_an_agent_that_restarts_still_recovers_the_hang():
    job = Job(blocked(6), idle(5))
    job.diagnosis.state = msgspec.json.decode(msgspec.json.encode(job.diagnosis.state), type=State)
    job.tell(
        *(
            facts.RankSeen(time=job.now + 9, source="progress", pid=PID + rank, since=job.now)
            for rank in (0, 1)
        )
    )
    assert [each.recovered for each in job.incidents] == [True, True]


def test_only_a_named_hang_is_a_failed_span_and_all_are_in_the_incidents_trace():
    job = Job(blocked(6), idle(5), working(5))
    spans = [*filter(None, map(hang_span, job.events))]
    assert [(span.name, span.events[0][0], span.error) for span in spans] == [
        ("collective.blocked", "blocked", None),
        ("collective.idle", "idle", None),
        ("collective.hang", "collective_hang", HANG),
    ]
    assert {span.trace_id for span in spans} == {job.incidents[0].trace_id}


@pytest.mark.parametrize("size", [0, 1])
def test_a_group_with_more_ranks_than_it_claims_is_not_wholly_blocked(size):
    job = Job(None, None)
    job.size = size
    waiting = [blocked(6, call=None, peer=0)] * size
    assert job.pause(*waiting, idle(6)).summary == []
