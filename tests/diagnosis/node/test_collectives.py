import re
from dataclasses import replace

import pytest

from rayvitals import events, facts
from rayvitals.causes import Cause, Phase, Role
from rayvitals.events import RankState
from tests.diagnosis.node.story import (
    MODES,
    PID,
    STALL_SECONDS,
    Story,
    T,
    began,
    crashed,
    finished,
    killed,
    of_rank,
    raised,
    started,
)

RANKS = (PID, PID + 1, PID + 2)
WRAP = Phase.MODEL_WRAP


def met(time=T - 10):
    return [fact for rank in range(3) for fact in (began(rank, time), finished(rank, time + 1))]


def test_a_healthy_setup_raises_nothing_and_every_rank_names_the_same_group():
    story = Story(*RANKS).tell(*met(), of_rank(facts.RankLeft, 0), wait=3600)
    changes = story.of(events.RankChanged)
    assert story.incidents == []
    assert len({change.group for change in changes}) == 1
    assert [each.state for each in changes if each.rank == 0] == [
        RankState.WAITING,
        RankState.OK,
        RankState.ENDED,
    ]


def test_a_stall_is_one_incident_that_names_the_late_rank_and_recovers():
    late = of_rank(facts.RankJoined, 2, stack="data.py:9 in download")
    story = Story(*RANKS).tell(began(0), began(1), late, wait=STALL_SECONDS - 1)
    assert story.incidents == []
    (stall,) = story.until(T + STALL_SECONDS).incidents
    assert (stall.cause, stall.role, stall.recovered) == (Cause.COLLECTIVE_STALLED, Role.ROOT, False)
    assert "Rank 2" in stall.summary
    assert all(line in repr(stall.evidence) for line in ("train.py:5", "data.py:9"))
    assert not story.tell(began(2, T + 70), finished(0, T + 71)).incidents[0].recovered
    (stall,) = story.tell(finished(1, T + 73), finished(2, T + 73), wait=3600).incidents
    assert stall.recovered


def test_a_rank_that_is_through_the_rendezvous_is_not_called_missing():
    told = [began(0), began(1), finished(1, T + 1), of_rank(facts.RankJoined, 2)]
    (stall,) = Story(*RANKS).tell(*told, wait=STALL_SECONDS).incidents
    assert "Rank 2" in stall.summary
    assert "Rank 1" not in stall.summary


@pytest.mark.parametrize("first", [0, 1], ids=["rank 0 reports", "rank 1 reports"])
def test_under_nccl_only_the_rank_that_has_begun_no_call_is_missing(first):
    ahead = [began(1, T - 9), finished(1, T - 8), began(1, T + 1 - first, WRAP)]
    loading = [began(2, T - 9), finished(2, T - 8), of_rank(facts.RankJoined, 2, stack="data.py:9 in load")]
    told = [*ahead, *loading, began(0, T + first), of_rank(facts.RankJoined, 3)]
    stalls = Story(*RANKS, PID + 3).tell(*told, wait=2 * STALL_SECONDS).incidents
    assert stalls
    assert all(re.findall(r"Rank (\d) \(pid \d+\) on this", each.summary) == ["3"] for each in stalls)


def test_a_rank_that_is_late_for_a_second_rendezvous_such_as_the_barrier_is_missing():
    (stall,) = Story(*RANKS).tell(*met(), began(0), began(1), wait=STALL_SECONDS).incidents
    assert "Rank 2 (pid" in stall.summary


def at_work(rank, time):
    return replace(of_rank(facts.RankJoined, rank, stack="model.py:7 in init_weights"), time=time)


def test_ranks_that_are_all_at_work_in_a_constructor_are_no_stall_until_they_stop():
    story = Story(*RANKS).tell(*met(), *(began(rank, T, WRAP) for rank in range(3)))
    for time in range(10, 301, 10):
        story.tell(*(at_work(rank, T + time) for rank in range(3)), wait=0)
    assert story.until(T + 300 + STALL_SECONDS - 1).incidents == []
    assert story.until(T + 300 + STALL_SECONDS).causes == [Cause.COLLECTIVE_STALLED]


def test_a_wait_for_a_rank_that_is_at_work_in_the_constructor_shows_where_that_is():
    told = [*met(), *(began(rank, T, WRAP) for rank in range(3)), at_work(2, T + 50)]
    (stall,) = Story(*RANKS).tell(*told, wait=0).until(T + STALL_SECONDS).incidents
    assert "init_weights" in repr(stall.evidence)


def test_only_a_subgroups_events_say_that_it_is_one():
    story = Story(PID).tell(began(0), finished(0, T + 1), began(0, T + 2, ranks=(0, 1)))
    assert [each.subgroup for each in story.of(events.RankChanged)] == [False, False, True]


def test_an_agent_that_catches_up_reports_no_stall_for_a_wait_that_is_long_over():
    story = Story(*RANKS)
    story.step([began(0)], T + 600)
    story.step([finished(0, T + 1)], T + 600.1)
    assert story.until(T + 9000).incidents == []


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("lag", [-0.25, 0.0, 0.05, 20.0])
def test_the_rank_that_crashed_is_the_root_and_those_that_lost_it_are_cascades(lag, mode):
    lost = [finished(rank, T + lag, WRAP, Cause.COLLECTIVE_PEER_LOST) for rank in (0, 2)]
    wrapping = [began(rank, T - 1, WRAP) for rank in range(3)]
    story = Story(*RANKS, mode=mode).tell(*met(), *wrapping, *crashed(PID + 1), *lost)
    (root,) = (incident for incident in story.incidents if incident.role is Role.ROOT)
    assert (root.cause, root.rank, root.phase) == (Cause.COLLECTIVE_CRASH, 1, WRAP)
    assert [each.caused_by for each in story.incidents if each is not root] == [root.id] * 2


def test_a_lost_peer_is_a_cascade_even_if_its_root_is_on_another_node():
    (incident,) = Story(PID).tell(began(0), finished(0, T + 1, cause=Cause.COLLECTIVE_PEER_LOST)).incidents
    assert (incident.role, incident.caused_by) == (Role.CASCADE, None)


def test_a_stall_behind_a_rank_that_raised_is_that_ranks_cascade():
    told = [*met(), raised(pid=PID + 1, time=T - 1), began(0, T, WRAP)]
    root, stall = Story(*RANKS).tell(*told, wait=STALL_SECONDS).incidents
    assert stall.caused_by == root.id


@pytest.mark.parametrize(
    ("since", "time"), [([began(1, T, WRAP)], T), ([], T + 86400)], ids=["carried_on", "a_day_ago"]
)
def test_an_error_that_a_rank_got_over_does_not_hide_a_later_stall(since, time):
    told = [*met(), raised(pid=PID + 1, time=T - 5), *since, began(0, time, WRAP)]
    _, stall = Story(*RANKS).tell(*told, wait=STALL_SECONDS).incidents
    assert (stall.cause, stall.role) == (Cause.COLLECTIVE_STALLED, Role.ROOT)


def test_a_run_that_retries_for_ever_is_one_crash_loop_whatever_the_ranks_number():
    story = Story()
    for attempt in range(40):
        pid, time = PID + attempt, T + 15 * attempt
        story.tell(
            *started(pid, time - 5),
            began(attempt % 3, time - 1, pid=pid, address=f"a:{attempt}"),
            *crashed(pid, time),
        )
    (incident,) = story.incidents
    assert (incident.cause, incident.count, len(incident.groups)) == (Cause.COLLECTIVE_CRASH, 40, 40)


def test_a_backend_mismatch_says_which_backend_which_device_and_what_to_set():
    wrap = began(0, T, WRAP, model_device="npu", settings={"HCCL_IF_IP": "192.0.2.1"})
    failed = finished(0, T + 1, WRAP, Cause.COLLECTIVE_BACKEND_MISMATCH)
    (incident,) = Story(PID).tell(wrap, failed).incidents
    assert all(word in incident.summary for word in ("gloo", "npu"))
    assert "hccl" in incident.advice
    assert "HCCL_IF_IP=192.0.2.1" in repr(incident.evidence)


def test_a_rank_that_dies_waiting_stops_waiting():
    story = Story(PID).tell(began(0, T - 1), *killed(), wait=3600)
    assert story.causes == [Cause.KILLED]
    assert [each.state for each in story.of(events.RankChanged)] == [
        RankState.WAITING,
        RankState.FAILED,
        RankState.ENDED,
    ]


def test_a_failed_setup_that_the_job_tries_again_is_recovered():
    failed = [began(0), finished(0, T + 1, cause=Cause.COLLECTIVE_RENDEZVOUS_FAILED)]
    (incident,) = Story(PID).tell(*failed, began(0, T + 1.01), finished(0, T + 1.02)).incidents
    assert incident.recovered


def test_a_failure_that_repeats_in_another_process_is_recovered_by_that_one():
    story = Story(*RANKS)
    for attempt in range(2):
        place, time = {"pid": PID + attempt, "address": f"a:{attempt}"}, T + 5 * attempt
        story.tell(
            began(0, time, **place), finished(0, time + 1, cause=Cause.COLLECTIVE_RENDEZVOUS_FAILED, **place)
        )
    (incident,) = story.tell(began(0, T + 9, **place), finished(0, T + 10, **place)).incidents
    assert (incident.count, incident.recovered) == (2, True)
