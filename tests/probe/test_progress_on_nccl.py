"""The watch against a stand-in for torch's NCCL backend, whose names and behaviour follow torch's source.

There is no GPU here. tests/peers/test_hangs_without_ray.py runs the same code on real gloo.
"""

import json
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from rayvitals.probe.progress import groups, watch
from rayvitals.probe.records import Membership
from rayvitals.sources.progress import reading


class ProcessGroupNCCL:
    __module__ = "torch.distributed.distributed_c10d"

    def __init__(self, uid):
        self.uid, self.collectives, self.enqueued, self.completed = uid, 0, -1, -1

    def _get_sequence_number_for_group(self):
        return self.collectives

    def all_reduce(self, finishes=True):
        self.enqueued = self.collectives = self.collectives + 1
        self.completed = self.enqueued if finishes else self.completed


class ProcessGroup:
    _device_types = ("cuda",)

    def __init__(self, uid, size, rank=0):
        self.nccl, self.size, self.rank = ProcessGroupNCCL(uid), lambda: size, lambda: rank

    def _get_backend(self, device):
        return self.nccl


class Rank:
    """Rank 0 of 4, which is also in a pair. The test's thread stands still while another looks."""

    def __init__(self, folder, monkeypatch, recorder):
        self.world, self.pair, self.recorder, self.cpu = ProcessGroup(0, 4), ProcessGroup(1, 2), recorder, 0
        store = SimpleNamespace(host="192.0.2.1", port=29500)
        self.tables = SimpleNamespace(
            default_pg=self.world,
            pg_names={self.world: "0", self.pair: "1"},
            pg_map=dict.fromkeys((self.world, self.pair), ("nccl", store)),
            pg_group_ranks={self.pair: {0: 0, 2: 1}},
        )
        native = (
            SimpleNamespace() if recorder == "absent" else SimpleNamespace(_dump_nccl_trace_json=self.dump)
        )
        monkeypatch.setitem(
            sys.modules, groups.C10D, SimpleNamespace(_world=self.tables, ProcessGroup=ProcessGroup)
        )
        monkeypatch.setitem(sys.modules, "torch._C._distributed_c10d", native)
        monkeypatch.setattr(watch, "_jobs_cpu_seconds", lambda: self.cpu)
        self.file = folder / "progress"
        self.watch = watch.Watch(Membership(address="192.0.2.1:29500", rank=0), str(self.file))

    def dump(self, includeCollectives, onlyActive):
        assert not includeCollectives, "that would query CUDA events"
        rows = {
            str(each.uid): {
                "last_enqueued_collective": str(each.enqueued),
                "last_completed_collective": str(each.completed),
            }
            for each in (handle.nccl for handle in self.tables.pg_names)
            if each.enqueued >= 0 and self.recorder == "on"
        }
        return json.dumps({"pg_status": rows}).encode()

    def waits(self, spins=True):
        def look():
            try:
                # Until the test's thread is certain to have reached its wait.
                while sys._current_frames()[test].f_lineno != waiting_line:
                    time.sleep(0.001)
                for _ in range(3):
                    self.cpu += 1000 * spins
                    self.watch.look()
            finally:
                done.release()

        done, test = threading.Lock(), threading.get_ident()
        done.acquire()
        waiting_line = sys._getframe().f_lineno + 2
        threading.Thread(target=look).start()
        done.acquire()
        self.reading = reading.decode(self.file.read_bytes())
        return [(wait.group, wait.peer, wait.seen) for wait in self.reading.waits]


@pytest.fixture
def rank(request, tmp_path, monkeypatch):
    return Rank(tmp_path, monkeypatch, getattr(request, "param", "on"))


def test_the_recorder_tells_which_group_has_an_unfinished_collective(rank):
    rank.world.nccl.all_reduce()
    rank.pair.nccl.all_reduce(finishes=False)
    assert (rank.waits(), rank.reading.on_device) == ([(1, None, True)], True)


def test_a_rank_that_spins_with_nothing_unfinished_does_not_wait(rank):
    rank.world.nccl.all_reduce()
    assert rank.waits() == []


def test_an_unfinished_send_is_told_from_a_collective(rank):
    for _ in range(3):
        rank.world.nccl.all_reduce()
    rank.world.nccl.enqueued = 1
    assert rank.waits() == [(0, -1, True)]


@pytest.mark.parametrize("rank", ["off", "absent"], indirect=True)
def test_without_a_recorder_a_rank_that_spins_is_presumed_to_wait_in_the_groups_last_called(rank):
    rank.pair.nccl.all_reduce(finishes=False)
    assert rank.waits(spins=False) == []
    assert rank.waits() == [(1, None, False)]


@pytest.mark.parametrize("rank", ["off"], indirect=True)
def test_but_not_long_after_its_last_collective(rank, monkeypatch):
    monkeypatch.setattr(watch, "RUN_AHEAD_SECONDS", -1)
    rank.pair.nccl.all_reduce()
    assert rank.waits() == []


def test_a_group_with_a_store_of_its_own_is_another_world(rank):
    to_engine = ProcessGroup(2, 9)
    rank.tables.pg_names[to_engine] = "weights"
    rank.tables.pg_map[to_engine] = ("nccl", SimpleNamespace(host="192.0.2.1", port=4000))
    rank.waits()
    world, pair, other = reading.progress_of(rank.reading, "s", with_waits=True)
    assert (pair.world, other.world, other.size) == (world.group, other.group, 9)


def test_a_group_that_is_still_being_made_is_watched_from_the_next_look(rank):
    ranks = rank.tables.pg_group_ranks.pop(rank.pair)
    rank.watch.look()
    rank.tables.pg_group_ranks[rank.pair] = ranks
    rank.pair.nccl.all_reduce(finishes=False)
    assert rank.waits() == [(1, None, True)]
