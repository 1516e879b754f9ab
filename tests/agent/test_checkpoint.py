import pytest

from rayvitals import facts
from rayvitals.agent.checkpoint import TICK_BYTES, Checkpoint
from rayvitals.agent.loop import Loop
from rayvitals.diagnosis.node.engine import Diagnosis
from rayvitals.diagnosis.node.state import Moment, State
from rayvitals.events import Dropped
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.sink import Sink
from rayvitals.system.private_files import Folder
from tests.sinks.sample_events import NODE

NOW = Moment(1.0, 100.0)
FACT = facts.LastOutput(time=1.0, source="test", pid=7, text="words")


@pytest.fixture
def folder(tmp_path):
    with Folder.open(tmp_path) as opened:
        yield opened


@pytest.fixture
def checkpoint(folder):
    made = Checkpoint(folder, "n")
    made.write_copy(State(launcher_pid=3), None, NOW)
    yield made
    made.close()


def reread(folder):
    checkpoint = Checkpoint(folder, "n")
    copy, ticks = checkpoint.read_copy(), list(checkpoint.read_ticks())
    checkpoint.close()
    return copy and copy.diagnosis, ticks, dict(checkpoint.cursors)


def test_the_copy_the_ticks_and_the_cursors_come_back(folder, checkpoint):
    checkpoint.cursors.update(kept=2**100, dropped=1)
    checkpoint.write_tick([FACT], NOW)
    del checkpoint.cursors["dropped"]
    checkpoint.write_tick([], NOW, last=True)
    assert reread(folder) == (
        State(launcher_pid=3),
        [([FACT], NOW, False), ([], NOW, True)],
        {"kept": 2**100},
    )


def test_wherever_it_is_torn_facts_and_their_cursors_go_together(folder, checkpoint):
    for number in (1, 2):
        checkpoint.cursors["log"] = number
        checkpoint.write_tick([FACT], NOW)
    path = folder.path / "state-n.jsonl"
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        _, ticks, cursors = reread(folder)
        assert len(ticks) == cursors.get("log", 0) == max(0, whole[:size].count(b"\n") - 1)


def test_no_tick_follows_one_that_could_not_be_written(folder, checkpoint):
    with pytest.raises(UnicodeError):
        checkpoint.write_tick([facts.LastOutput(time=1.0, source="test", text="\udc80")], NOW)
    checkpoint.write_tick([FACT], NOW)
    assert reread(folder)[1] == []
    assert checkpoint.wants_a_copy(NOW, lambda: False)


def test_a_copy_waits_for_the_sinks_but_not_for_ever(checkpoint):
    big, answers = facts.LastOutput(time=1.0, source="test", text="x" * TICK_BYTES), []
    for _ in range(4):
        checkpoint.write_tick([big], NOW)
        answers.append(
            (checkpoint.wants_a_copy(NOW, lambda: True), checkpoint.wants_a_copy(NOW, lambda: False))
        )
    assert answers == [(True, False)] * 3 + [(True, True)]


def test_what_a_sink_dropped_is_still_counted_after_a_restart(folder, checkpoint):
    class Dropping(Sink):
        name = "dropping"

        def feedback(self):
            return [Dropped(time=1.0, kind="otel_spans", count=3)]

    Loop([], Diagnosis(NODE, 60), Metrics(NODE), [Dropping()], checkpoint, print, lambda: NOW).tick()
    ((news, now, _),) = reread(folder)[1]
    assert Diagnosis(NODE, 60).step(news, now) == [Dropped(time=1.0, kind="otel_spans", count=3)]
