"""A wrapper such as `uv run` forks the worker, so the raylet announces another pid than the worker's."""

import pytest

from rayvitals import events, facts
from rayvitals.causes import Cause, Component, Routine
from rayvitals.facts import ExitType
from tests.diagnosis.node.story import PID, START, Story, T, crashed, ended, goodbye, log, probe

WRAPPER = PID - 1


@pytest.fixture(params=["w1", None], ids=["newest", "oldest"])
def story(request):
    about = {"component": Component.WORKER, "worker_id": request.param}
    story = Story().tell(
        log(facts.ProcessStarted, WRAPPER, START + 1, **about),
        probe(facts.ProcessStarted, PID, START + 30, parent_pid=WRAPPER, **about),
        probe(facts.ProbeArmed, PID, START + 30, last_words=True),
        log(facts.Registered, PID, START + 31, worker_id="w1"),
    )
    story.worker_id = request.param
    return story


@pytest.mark.parametrize("lag", [-5.0, 0.0, 5.0])
def test_the_two_are_one_worker_whenever_the_wrapper_ends(story, lag):
    wrapper_ends = facts.ProcessEnded(
        source="exit_status", pid=WRAPPER, worker_id=story.worker_id, time=T + lag, exit_code=0
    )
    story.tell(goodbye(ExitType.INTENDED_SYSTEM_EXIT, "it was idle"), ended(code=0), wrapper_ends)
    (exited,) = story.of(events.WorkerExited)
    assert (len(story.of(events.WorkerSpawned)), story.incidents) == (1, [])
    assert (exited.process.pid, exited.routine, exited.time > T) == (PID, Routine.IDLE, True)


def test_a_crash_is_the_workers_own(story):
    (incident,) = story.tell(*crashed()).incidents
    assert (incident.cause, incident.pid) == (Cause.NATIVE_CRASH, PID)
