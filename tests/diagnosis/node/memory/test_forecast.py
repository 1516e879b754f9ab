import math
import random

import msgspec
import pytest

from rayvitals import events
from rayvitals.diagnosis.node.memory.trace import Trace
from rayvitals.diagnosis.node.state import State
from tests.diagnosis.node.memory.node_memory import MemoryStory, flat, ramp, sawtooth
from tests.diagnosis.node.story import T

HOUR = 3600


@pytest.mark.parametrize(("seconds", "step"), [(240, 5), (HOUR, 5), (24 * HOUR, 120)])
def test_a_leak_is_named_in_good_time_and_its_end_is_foreseen(seconds, step):
    story, noise = MemoryStory(), random.Random(1)
    story.actor("Model", lambda t: 3 + noise.uniform(0, 0.1))
    story.actor("FeatureCache", ramp(0.5, 6.5, seconds))
    first = story.run(seconds, step).warnings[0]
    left = seconds - (first.time - T)
    assert (first.grower, first.job) == ("FeatureCache", "01000000")
    assert left > seconds / 3
    assert first.seconds == pytest.approx(left, rel=0.15)


@pytest.mark.parametrize(
    "size",
    [
        pytest.param(sawtooth(1, 4, 90, leak_an_hour=5), id="under a sawtooth"),
        pytest.param(lambda t: 1 + t // 60 * 0.15, id="in steps"),
        pytest.param(lambda t: 1 + (t / 1200) ** 2, id="speeding up"),
    ],
)
def test_an_uneven_leak_is_foreseen_too(size):
    story = MemoryStory()
    story.actor("Learner", size)
    ahead = [story.t - (each.time - T) for each in story.run(2 * HOUR).warnings]
    assert ahead[0] > 600


def test_ranks_that_each_leak_a_little_are_one_grower():
    story = MemoryStory()
    story.actor("Logger", ramp(0.1, 1.5, HOUR))
    for _ in range(8):
        story.actor("Trainer", ramp(0.1, 1.1, HOUR))
    assert {each.grower for each in story.run(HOUR).warnings} == {"Trainer"}


def test_growth_outside_ray_is_not_blamed_on_a_worker():
    story = MemoryStory(outside=ramp(1, 8, 600))
    story.actor("Model", flat(2))
    assert {(each.grower, each.job) for each in story.run(600).warnings} == {("memory outside Ray", None)}


@pytest.mark.parametrize(
    ("size", "read"),
    [
        pytest.param(ramp(0.1, 8.8, 30), None, id="a model that is built in half a minute"),
        pytest.param(ramp(0.1, 6.5, 300), None, id="a buffer that fills to two thirds"),
        pytest.param(ramp(0.1, 8.3, 300), ramp(0, 8.2, 300), id="a model read in five minutes"),
        pytest.param(ramp(0.1, 8.3, 1500), ramp(0, 4.1, 1500), id="a model read slowly and widened"),
        pytest.param(sawtooth(2, 9, 20), None, id="a fast sawtooth"),
        pytest.param(sawtooth(2, 6.5, 300), None, id="a slow sawtooth"),
        pytest.param(lambda t: 8 - 7 * math.exp(-t / 40), None, id="a cache that warms up"),
        pytest.param(lambda t: 4 if t < 900 else 8.5, None, id="one step"),
    ],
)
def test_healthy_growth_raises_nothing(size, read):
    story = MemoryStory()
    story.actor("Model", size, read)
    assert story.run(HOUR).warnings == []


def test_only_the_first_tooth_of_a_slow_and_tall_sawtooth_looks_like_a_leak():
    story = MemoryStory()
    story.actor("Learner", sawtooth(2, 8.5, 300))
    assert {(each.time - T) // 300 for each in story.run(HOUR).warnings} == {0}


def test_an_object_store_that_fills_and_memory_that_changes_hands_raise_nothing():
    store, pipeline = MemoryStory(shared=ramp(0, 5, 900)), MemoryStory()
    store.actor("Reader", flat(4))
    pipeline.actor("Reader", ramp(7, 1, 900))
    pipeline.actor("Writer", ramp(1, 7, 900))
    assert store.run(1000).warnings == pipeline.run(1000).warnings == []


def test_the_warning_ends_with_the_growth():
    story = MemoryStory()
    story.actor("Buffer", ramp(1, 8, 300))
    *_, last = story.run(900).of(events.MemoryForecast)
    assert last.seconds is None
    assert 300 < last.time - T < 400


def test_a_leak_is_foreseen_again_after_its_process_was_killed_and_replaced():
    story = MemoryStory()
    first = story.actor("Cache", ramp(1, 9.6, 300))
    story.run(300).kill(first).events.clear()
    story.actor("Cache", ramp(1, 9.6, 300, after=story.t))
    assert story.run(300).warnings


def test_a_day_of_samples_stays_small_and_keeps_its_extremes():
    trace = Trace()
    for second in range(0, 24 * HOUR, 20):
        trace.add(second, {4000: 1, 8000: 99}.get(second, 50))
    assert len(trace.stretches) < 150
    assert (min(each.low for each in trace.stretches), trace.peak(-1, math.inf)) == (1, 99)


def test_the_history_is_bounded_and_outlives_a_restart():
    story = MemoryStory()
    for number in range(60):
        pid = story.actor(f"Trial{number}", flat(1))
        del story.run(10).actors[pid]
    state = story.diagnosis.state
    assert (len(state.memory.trees), len(state.memory.workloads)) == (40, 16)
    assert msgspec.json.decode(msgspec.json.encode(state), type=State).memory == state.memory
