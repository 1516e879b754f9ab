from dataclasses import replace

import pytest

from rayvitals import events, facts
from rayvitals.causes import Phase
from rayvitals.events import RankState
from tests.diagnosis.node.story import PID, Story, T, began, finished

TIMINGS = {"total": 0.8}
RENDEZVOUS = [began(0, T), replace(finished(0, T + 0.1), seconds=0.1)]
WRAPPING = [began(0, T + 2, Phase.MODEL_WRAP), finished(0, T + 3, Phase.MODEL_WRAP)]


def line(time):
    return facts.NcclTimed(source="worker_output", pid=PID, time=time, timings=TIMINGS)


def timings(story):
    return [each.timings for each in story.of(events.RankChanged) if each.state is RankState.OK]


@pytest.mark.parametrize("dated", [T + 2.999, T + 3.02], ids=["as flushed", "by the job's next print"])
def test_the_timings_are_put_on_the_call_in_which_nccl_connected(dated):
    story = Story(PID)
    story.step([*RENDEZVOUS, *WRAPPING, line(dated)], T + 3.05)
    assert timings(story) == [{}, TIMINGS]


def test_timings_of_a_collective_between_two_calls_are_put_on_neither():
    assert timings(Story(PID).tell(*RENDEZVOUS, line(T + 1.9), *WRAPPING)) == [{}, {}]
