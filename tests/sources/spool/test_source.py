import os

import pytest

from rayvitals import facts
from rayvitals.causes import Component
from rayvitals.rules.matching import Rulebook
from rayvitals.sources.spool.source import MOST_BYTES, SWEEP_SECONDS, TROUBLE_SECONDS, Spools
from tests.harness.stand_in import StandInNode, append
from tests.sinks.sample_events import Clock

NO_SUCH_PID = 2**23


class Reader:
    def __init__(self, node, memory):
        self.node, self.memory, self.cursors, self.clock = node, memory, {}, Clock()
        self.spare = memory / node.spare.name
        self.start()

    def start(self):
        self.source = Spools(self.node.node, self.cursors, Rulebook([]), str(self.memory), self.clock)
        return self.names()

    def names(self):
        return [fact.name for fact in self.source.poll(1.0) if isinstance(fact, facts.Named)]

    def write(self, name, pid=7, segment=0, folder=None, owner=None):
        path = (folder or self.node.spools) / f"{owner or self.node.id}_{pid}_1_{segment}.jsonl"
        assert append(path, f'\n{{"kind": "named", "time": 1, "name": "{name}"}}\n')
        return path

    def tell_start(self, pid, component=Component.WORKER):
        self.source.notice(facts.ProcessStarted(time=1.0, source="test", pid=pid, component=component))


@pytest.fixture
def reader(tmp_path):
    (tmp_path / "memory").mkdir()
    with StandInNode(tmp_path) as node:
        yield (made := Reader(node, tmp_path / "memory"))
        made.source.close()


def test_segments_come_in_order_across_both_folders_and_go_once_read(reader):
    paths = [
        reader.write("a", segment=9),
        reader.write("b", 7, 10, reader.spare),
        reader.write("c", segment=11),
    ]
    assert reader.names() == ["a", "b", "c"]
    assert all(path.exists() for path in paths), "the checkpoint does not have their facts yet"
    assert reader.names() == []
    assert [path.exists() for path in paths] == [False, False, True]
    reader.source.forget(7)
    reader.names()
    assert (paths[2].exists(), reader.cursors) == (False, {})


def test_another_nodes_spool_is_left_alone(reader):
    path = reader.write("theirs", owner="cd" * 28)
    assert reader.names() == []
    reader.source.forget(7)
    assert (reader.names(), path.exists()) == ([], True)


def test_a_restart_repeats_nothing_and_misses_nothing(reader):
    reader.write("read", folder=reader.spare)
    reader.names()
    reader.write("unread", folder=reader.spare)
    reader.source.close()
    assert reader.start() == ["unread"]


def test_spools_and_cursors_of_no_life_go_once_their_process_has(reader):
    kept = [reader.write("running", os.getpid()), reader.write("not judged yet", NO_SUCH_PID)]
    reader.write("stray", NO_SUCH_PID + 1)
    deleted = reader.write("deleted just before a kill", NO_SUCH_PID + 2)
    reader.names()
    deleted.unlink()
    reader.source.close()
    reader.start()
    reader.tell_start(NO_SUCH_PID)
    for _ in range(3):
        reader.clock.now += SWEEP_SECONDS
        reader.names()
    assert set(reader.node.spools.iterdir()) == set(kept)
    assert len(reader.cursors) == len(kept)


def test_a_spool_past_any_probes_cap_is_skimmed_and_counted(reader):
    append(reader.write("lost"), b"\n" * MOST_BYTES)
    assert [fact.kind for fact in reader.source.poll(1.0)] == ["spool_bytes"]


def test_the_spare_folder_goes_with_the_node(reader):
    reader.write("a", folder=reader.spare)
    reader.tell_start(1, Component.RAYLET)
    reader.source.process_ended(1)
    reader.source.close()
    assert not reader.spare.exists()
    reader.start()


def test_only_spare_folders_that_are_empty_and_have_no_agent_are_cleared_away(reader, tmp_path):
    abandoned, unread = (reader.memory / f"rayvitals-session_{name}" for name in "ab")
    abandoned.mkdir()
    (unread / "record").mkdir(parents=True)
    with StandInNode(tmp_path / "other") as other:
        Reader(other, reader.memory).source.close()
    assert set(reader.memory.iterdir()) == {reader.spare, unread}


def test_a_hook_that_raised_outweighs_a_missing_one_until_its_process_is_long_gone(reader):
    def states():
        return [fact.state for fact in reader.source.poll(1.0) if isinstance(fact, facts.SourceReport)]

    def write(pid, fields):
        reader.tell_start(pid)
        append(reader.node.spools / f"{reader.node.id}_{pid}_1_0.jsonl", f'{{"time": 1, {fields}}}\n')

    write(7, '"kind": "hook_failed", "text": "torch.f", "reason": "KeyError()"')
    assert states() == ["broken"]
    write(8, '"kind": "hook_missing", "text": "torch.g"')
    reader.source.forget(7)
    assert states() == []
    reader.clock.now += TROUBLE_SECONDS + 1
    assert states() == ["unavailable"]
