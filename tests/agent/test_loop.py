"""When the loop wakes. What it does then is tested on a stand-in node, in tests/e2e/agent."""

import os

import pytest

from rayvitals.agent.checkpoint import Checkpoint
from rayvitals.agent.loop import Loop
from rayvitals.diagnosis.node.engine import Diagnosis
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sources.source import Source
from tests.sinks.sample_events import NODE


class Chatty(Source):
    """Its descriptor is always readable, and it gives these answers in turn."""

    name = "chatty"

    def __init__(self, descriptor, answers):
        self.descriptor, self.answers = descriptor, iter(answers)

    def fileno(self):
        return self.descriptor

    def has_news(self):
        return next(self.answers)


@pytest.fixture
def waiting():
    def wait(answers, at_most):
        source = Chatty(null.fileno(), answers)
        loop = Loop([source], Diagnosis(NODE, 60), Metrics(NODE), [], Checkpoint(None, "node"), print)
        loop.wait(at_most)
        return list(source.answers)

    with open(os.devnull) as null:
        yield wait


def test_it_sleeps_on_until_a_readable_source_has_news(waiting):
    assert waiting([False, False, True, "not asked"], at_most=3600) == ["not asked"]


def test_a_flood_of_no_news_is_looked_at_in_batches_and_does_not_put_off_the_next_tick(waiting):
    assert len(waiting([False] * 100, at_most=0.3)) > 90


def test_a_source_that_fails_to_answer_wakes_it(waiting):
    assert waiting([], at_most=3600) == []
