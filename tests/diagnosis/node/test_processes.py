from dataclasses import replace

import pytest

from rayvitals import events, facts
from rayvitals.causes import Cause, Component, Routine
from rayvitals.facts import ExitType
from tests.diagnosis.node.endings import ROUTINE
from tests.diagnosis.node.story import (
    DRIVER,
    PID,
    START,
    Story,
    T,
    began,
    crashed,
    ended,
    goodbye,
    killed,
    raised,
    started,
)


def later(told, seconds):
    return [replace(fact, time=fact.time + seconds) for fact in told]


def test_a_worker_that_several_sources_announce_is_spawned_and_ready_once():
    story = Story(PID)
    (ready,) = story.of(events.WorkerReady)
    assert (len(story.of(events.WorkerSpawned)), ready.time - ready.process.started) == (1, 0.5)


@pytest.mark.parametrize("gap", [0.1, 60.0], ids=["before_the_verdict", "after_it"])
@pytest.mark.parametrize("announced_id", [True, False], ids=["new_ray", "old_ray"])
def test_a_reused_pid_is_another_life_with_its_own_ending(gap, announced_id):
    again = started(time=T + gap, worker_id="second")
    again[:2] = [replace(fact, worker_id="second" if announced_id else None) for fact in again[:2]]
    story = Story(PID).tell(*crashed(), *again, *later(ROUTINE["idle"][1], 100))
    assert (story.outcomes, story.causes) == ([Cause.NATIVE_CRASH, Routine.IDLE], [Cause.NATIVE_CRASH])
    assert len({event.process.life_id for event in story.of(events.WorkerSpawned)}) == 2


def test_a_late_line_about_a_pids_earlier_owner_is_not_taken_for_the_new_ones():
    stale = replace(goodbye(ExitType.INTENDED_SYSTEM_EXIT, "it was idle", time=T + 20), worker_id=f"w{PID}")
    told = [*killed(), *started(time=T + 10, worker_id="second"), stale, *killed(time=T + 30)]
    assert Story(PID).tell(*told).outcomes == [Cause.KILLED] * 2


def test_an_oom_kill_of_a_pids_earlier_owner_explains_nothing():
    old = facts.OomKill(source="kernel", time=START - 100, victim_pid=PID, text="Killed process 100")
    assert Story(PID).tell(old, *killed()).causes == [Cause.KILLED]


def test_a_log_that_is_read_again_starts_no_second_life():
    story = Story(PID).tell(*killed()).tell(*started(), *killed())
    assert (len(story.of(events.WorkerSpawned)), story.outcomes) == (1, [Cause.KILLED])


def test_a_driver_that_connects_again_can_fail_in_its_second_life():
    first = goodbye(ExitType.INTENDED_USER_EXIT, "Shutdown by ray.shutdown().", DRIVER)
    again = started(DRIVER, T + 1, Component.DRIVER, "second")
    (incident,) = Story().tell(first, *again, ended(DRIVER, T + 9, signal="SIGKILL")).incidents
    assert (incident.cause, incident.worker_id) == (Cause.KILLED, "second")


def test_nothing_is_kept_of_a_worker_once_it_is_judged():
    story = Story(PID).tell(began(0, T - 1), raised(), *killed())
    state = story.diagnosis.state
    assert PID not in [*state.processes, *state.pids_by_worker_id.values(), *state.waiting_pids]
    assert story.diagnosis.next_due() is None


def test_a_worker_whose_verdict_raises_is_still_counted_as_ended(monkeypatch):
    monkeypatch.setattr("rayvitals.diagnosis.node.deaths.judge_worker", lambda *_: 1 / 0)
    story = Story(PID)
    with pytest.raises(ZeroDivisionError):
        story.tell(*killed())
    assert story.outcomes == [Cause.UNKNOWN]
