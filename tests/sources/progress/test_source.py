"""The source on files as the probe writes them, with a clock that the test moves."""

import json
import os
import signal
import subprocess
import sys
import zlib

import pytest

from rayvitals import facts
from rayvitals.causes import Component, Phase
from rayvitals.diagnosis.node.state import ProcessRecord
from rayvitals.node import Node
from rayvitals.rank_pause import Activity, Ending
from rayvitals.settings import Settings
from rayvitals.sources.progress import effort, rank
from rayvitals.sources.progress.source import RankProgress
from rayvitals.system import layout
from tests.harness.waiting import wait_for

START, THRESHOLD = 1000.0, 120
WORLD = ["0", "192.0.2.1:29500", None, 2, 1]
IN_ALL_REDUCE = [[0, "all_reduce", None, True]]


class Watched:
    """By default the rank's process is out of sight, as it is for a sidecar."""

    def __init__(self, folder, pid=77, is_visible=False):
        self.node = Node("s", "node", "192.0.2.1", "host", str(folder), raylet_pid=1 if is_visible else None)
        self.file = folder / layout.WORK / layout.PROGRESS / layout.progress_name("node", pid)
        self.file.parent.mkdir(parents=True)
        self.now, self.cursors, self.facts = START, {}, []
        self.since, self.calls, self.cpu, self.io = START, 5, 0.0, 0
        self.processes = {pid: ProcessRecord("life", pid, Component.WORKER, START, START)}
        self.restart()
        setup = {
            "address": "",
            "rank": 1,
            "world_size": 2,
            "phase": Phase.RENDEZVOUS,
            "seconds": 0,
            "ok": True,
        }
        self.source.notice(facts.SetupEnded(time=START, source="probe", pid=pid, **setup))

    def restart(self):
        settings = Settings(hang_seconds=THRESHOLD, disabled=frozenset({"stacks"}))
        self.source = RankProgress(self.node, settings, self.cursors, self.processes, lambda: self.now)
        self.poll()

    def write(self, **fields):
        reading = {"time": self.now, "since": self.since, "calls": [[self.calls, 0]], "groups": [WORLD]}
        body = json.dumps(reading | fields).encode()
        with open(os.open(self.file, os.O_WRONLY | os.O_CREAT), "wb") as file:
            file.write(b"%08x %b\nthe tail of a longer reading\n" % (zlib.crc32(body), body))

    def poll(self):
        self.facts += self.source.poll(self.now)

    def stands(self, seconds, cpu=0.01, io=200, **fields):
        """Each second it uses this much, which by default is what an idle Ray worker does."""
        for _ in range(seconds):
            self.now, self.cpu, self.io = self.now + 1, self.cpu + cpu, self.io + io
            self.write(**{"cpu": self.cpu, "io": self.io, "stack": "train.py:7 in step"} | fields)
            self.poll()
        return self

    def moves(self, seconds=1):
        for _ in range(seconds):
            self.now, self.since, self.calls = self.now + 1, self.now + 1, self.calls + 1
            self.write()
            self.poll()
        return self

    def is_silent(self, seconds):
        for _ in range(seconds):
            self.now += 1
            self.poll()
        return self

    @property
    def told(self):
        return [fact for fact in self.facts if isinstance(fact, facts.RankPaused)]

    @property
    def state(self):
        return self.told[-1].pause.activity, self.told[-1].pause.overdue


@pytest.fixture
def watched(tmp_path):
    return Watched(tmp_path)


def test_a_rank_that_goes_on_making_calls_gives_no_facts(watched):
    assert watched.moves(100).stands(2).moves(100).told == []


def test_a_wait_is_told_within_seconds_is_overdue_at_the_threshold_and_ends_with_the_next_call(watched):
    assert watched.stands(3, waits=IN_ALL_REDUCE).state == (Activity.BLOCKED, False)
    assert watched.stands(THRESHOLD - 4, waits=IN_ALL_REDUCE).state == (Activity.BLOCKED, False)
    assert watched.stands(1, waits=IN_ALL_REDUCE).state == (Activity.BLOCKED, True)
    last = watched.stands(1000, waits=IN_ALL_REDUCE).moves().told[-1].pause
    assert (len(watched.told), last.ending, last.moved_in) == (3, Ending.WENT_ON, (last.groups[0].group,))


@pytest.mark.parametrize("use", [{"cpu": 0.1}, {"cpu": 8}, {"io": 50_000}])
def test_a_rank_that_computes_or_writes_is_never_overdue(watched, use):
    assert watched.stands(1000, **use).state == (Activity.WORKING, False)
    assert not any(fact.pause.overdue for fact in watched.told)


def test_work_in_bursts_or_at_new_places_counts(watched):
    for _ in range(5):
        watched.stands(100).stands(1, io=5_000_000)
    for _ in range(5):
        watched.stands(100, new_place=watched.now)
    assert not any(fact.pause.overdue for fact in watched.told)


def test_the_threshold_counts_from_the_last_work_and_a_garbage_collection_is_none(watched):
    watched.stands(300, cpu=2).stands(60).stands(1, cpu=0.8)
    assert watched.stands(THRESHOLD - 62).state == (Activity.IDLE, False)
    assert watched.stands(1).state == (Activity.IDLE, True)


@pytest.mark.parametrize(("on_device", "activity"), [(False, Activity.WAITING), (True, Activity.BLOCKED)])
def test_a_busy_wait_may_be_a_transfer_unless_it_spins_on_a_device(watched, on_device, activity):
    assert watched.stands(THRESHOLD, cpu=1, waits=IN_ALL_REDUCE, on_device=on_device).state == (
        activity,
        True,
    )


def test_a_reading_that_is_not_renewed_is_a_silent_rank_and_its_wait_no_longer_counts(watched):
    assert watched.stands(5, waits=IN_ALL_REDUCE).is_silent(THRESHOLD).state == (Activity.SILENT, True)
    assert watched.told[-1].pause.waits == ()


@pytest.mark.parametrize(("cpu", "overdue"), [(0.01, True), (9, False)])
def test_a_rank_that_lets_go_of_the_gil_now_and_then_stays_silent_and_is_overdue_unless_it_computes(
    watched, cpu, overdue
):
    watched.stands(1)
    for _ in range(THRESHOLD // 10 + 1):
        watched.is_silent(9).stands(1, cpu=cpu)
    assert watched.state == (Activity.SILENT, overdue)
    assert len(watched.told) == 1 + overdue


def test_after_the_job_was_suspended_a_wait_counts_anew(watched):
    watched.stands(5, waits=IN_ALL_REDUCE).is_silent(600).stands(2, waits=IN_ALL_REDUCE)
    assert watched.state == (Activity.BLOCKED, False)
    assert watched.stands(THRESHOLD, waits=IN_ALL_REDUCE).state == (Activity.BLOCKED, True)


def test_time_in_which_the_agent_was_frozen_too_makes_nothing_overdue(watched):
    watched.stands(5).now += 3600
    assert not watched.is_silent(4).told[-1].pause.overdue


def test_a_rank_that_has_left_is_overdue_without_a_heartbeat_and_is_later_forgotten(watched):
    watched.write(left=True)
    assert watched.is_silent(THRESHOLD + 1).state == (Activity.LEFT, True)
    assert watched.is_silent(int(rank.LEFT_SECONDS) + 1).told[-1].pause.ending is Ending.WENT_ON


def test_a_job_that_pauses_in_every_step_does_not_fill_the_journal(watched):
    for _ in range(100):
        watched.moves().stands(9)
    assert 10 <= len({fact.pause.since for fact in watched.told if fact.kept}) <= 14
    assert watched.moves().stands(THRESHOLD // 2).told[-1].kept


def test_a_restarted_agent_finds_a_hang_still_overdue_and_notices_one_that_has_ended(watched):
    watched.stands(THRESHOLD + 5).restart()
    assert [fact.pause.overdue for fact in watched.stands(5).told[-2:]] == [True, True]
    watched.since = watched.now
    watched.write()
    watched.restart()
    assert (type(watched.facts[-1]), watched.facts[-1].since) == (facts.RankSeen, watched.now)


def test_groups_with_the_same_ranks_are_one_and_the_call_says_in_which(watched):
    groups = [WORLD, *([name, WORLD[1], [1, 4], 2, 1] for name in "12")]
    watched.stands(3, groups=groups, calls=[[5, 0], [7, 0], [2, 0]], waits=[[2, "barrier", None, True]])
    world, pair = watched.told[-1].pause.groups
    assert (pair.calls, pair.rank, pair.world, pair.call) == (9, 0, world.group, "barrier of torch's group 2")
    assert (world.waits, world.holds_waits) == (False, True)


@pytest.mark.parametrize(
    "damage",
    [{"calls": "many"}, {"calls": []}, {"groups": [["0", "a", [5], 1, 0]]}, {"groups": 3}, {"time": -1}],
)
def test_an_unsound_reading_is_counted_once_and_the_next_is_read(watched, damage):
    watched.stands(10, **damage)
    assert [fact.count for fact in watched.facts if isinstance(fact, facts.RecordsDropped)] == [1]
    assert watched.stands(1).state == (Activity.IDLE, False)


def test_a_reading_that_is_torn_is_passed_over(watched):
    watched.stands(5).file.write_bytes(watched.file.read_bytes().replace(b"[[5", b"[[6"))
    assert len(watched.is_silent(1).stands(1).told) == 1


def test_a_probe_that_stops_watching_ends_the_pause_and_a_judged_rank_leaves_no_file(watched):
    watched.stands(5).file.unlink()
    assert isinstance(watched.is_silent(1).facts[-1], facts.RankSeen)
    watched.stands(1).source.forget(77)
    assert not watched.file.exists()


def test_a_rank_that_diagnosis_no_longer_knows_is_no_longer_read(watched):
    watched.stands(1).processes.clear()
    assert (watched.is_silent(20).told, watched.file.exists(), watched.source.wait_seconds()) == (
        [],
        False,
        None,
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_stopped_process_is_told_from_one_that_holds_the_gil(tmp_path):
    with subprocess.Popen(["sleep", "600"]) as process:
        try:
            watched = Watched(tmp_path, process.pid, is_visible=True).moves()
            wait_for(lambda: watched.is_silent(1).told, "the pause")
            assert watched.state == (Activity.SILENT, False)
            process.send_signal(signal.SIGSTOP)
            wait_for(lambda: effort.is_stopped(process.pid), "the stop")
            assert watched.is_silent(THRESHOLD).state == (Activity.STOPPED, True)
            process.send_signal(signal.SIGCONT)
            wait_for(lambda: not effort.is_stopped(process.pid), "it to run again")
            assert watched.is_silent(2).state == (Activity.STOPPED, True)
            assert watched.is_silent(10).state == (Activity.SILENT, True)
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_work_of_a_living_grandchild_is_seen_from_outside():
    code = "import os, sys; os.read(0, 1); os.write(2, bytes(9_000_000)); print(flush=True); os.read(0, 1)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["sh", "-c", '"$@"; :', "-", sys.executable, "-c", code], **pipes) as shell:
        before = effort.seen_from_outside(os.getpid(), 0)
        os.write(shell.stdin.fileno(), b"x")
        shell.stdout.readline()
        assert effort.seen_from_outside(os.getpid(), 1).io_bytes - before.io_bytes >= 9_000_000
