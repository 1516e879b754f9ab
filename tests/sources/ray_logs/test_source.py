"""Which of the log folder's files are read, and what is remembered of them."""

import os
import time

import pytest

from rayvitals import facts
from rayvitals.causes import Component
from rayvitals.sources.files.log_folder import LogFolder
from rayvitals.sources.output.source import WorkerOutput
from rayvitals.sources.ray_logs.source import RayLogs
from rayvitals.sources.rule_files import load_rulebook
from rayvitals.system.private_files import Folder
from tests.harness.stand_in import StandInNode, append

RULEBOOK = load_rulebook()[0]


class Readers:
    def __init__(self, node):
        self.node, self.cursors, self.logs = node, {}, None
        self.restart()

    def restart(self):
        self.close()
        self.logs = LogFolder(Folder.open(self.node.logs))
        self.sources = [
            RayLogs(self.node.node, self.logs, self.cursors, RULEBOOK, is_head=True),
            WorkerOutput(self.logs, self.cursors, RULEBOOK),
        ]

    def close(self):
        if self.logs is not None:
            self.sources[0].close()
            self.logs.watch.close()

    def tell(self, method, argument):
        for source in self.sources:
            getattr(source, method)(argument)

    def news(self, kind):
        found = []
        for source in self.sources * 2:
            for fact in list(source.poll(time.time())):
                self.tell("notice", fact)
                found.append(fact)
        return [fact for fact in found if isinstance(fact, kind)]

    def driver(self, pid, node_id=None, age=0):
        path = self.node.logs / f"python-core-driver-{pid:08x}ffff_{pid}.log"
        append(
            path,
            self.node.entry(pid, f"Initializing worker at address: a:1 node_id={node_id or self.node.id}"),
        )
        os.utime(path, (time.time() - age,) * 2)


@pytest.fixture
def readers(tmp_path):
    with StandInNode(tmp_path) as node:
        yield (made := Readers(node))
        made.close()


def test_only_our_raylets_workers_and_drivers_are_followed(readers):
    node, theirs = readers.node, "cd" * 28
    node.raylet_log = node.raylet_log.rename(node.logs / "raylet.1.out")
    node.announce(7)
    readers.driver(8)
    node.raylet_log = node.logs / "raylet.out"
    node.raylet_says(f"Setting node ID node_id={theirs}")
    node.announce(17)
    readers.driver(18, theirs)
    assert {fact.pid for fact in readers.news(facts.ProcessFact)} == {7, 8}


def test_nothing_is_remembered_of_a_judged_worker(readers):
    readers.news(facts.Fact)
    before = set(readers.cursors)
    readers.node.announce(7)
    assert [fact.pid for fact in readers.news(facts.Registered)] == [7]
    readers.tell("forget", 7)
    assert set(readers.cursors) == before


def test_finished_drivers_cost_bounded_memory_and_never_start_again(readers, monkeypatch):
    monkeypatch.setattr("rayvitals.sources.ray_logs.source.FINISHED_DRIVERS", 2)
    for pid in range(1, 21):
        readers.driver(pid, age=1000 - 10 * pid)
        assert [fact.pid for fact in readers.news(facts.ProcessStarted)] == [pid]
        readers.tell("forget", pid)
    assert len(readers.cursors) <= 6
    readers.driver(21, age=500)
    readers.restart()
    assert [fact.pid for fact in readers.news(facts.ProcessStarted)] == [21]


def test_a_dead_workers_unended_last_line_is_read(readers):
    append(readers.node.announce(7).err, "CUDA error: uncorrectable ECC error encountered")
    assert readers.news(facts.OutputMatched) == []
    readers.tell("process_ended", 7)
    assert [fact.finding.cause for fact in readers.news(facts.OutputMatched)] == ["device_hardware_fault"]


@pytest.mark.parametrize(("age", "said"), [(0, ["its last words"]), (60, [])])
def test_a_dead_daemons_output_counts_only_if_it_is_recent(readers, age, said):
    append(path := readers.node.logs / "log_monitor.err", "its last words\n")
    os.utime(path, (time.time() - age,) * 2)
    readers.tell(
        "notice", facts.ProcessStarted(time=1.0, source="test", pid=7, component=Component.LOG_MONITOR)
    )
    readers.tell("process_ended", 7)
    assert [fact.text for fact in readers.news(facts.LastOutput)] == said


def test_a_backlog_written_in_another_time_zone_is_dated_by_its_end(readers):
    node, began = readers.node, time.time()
    node.clock = lambda: time.time() - 8 * 3600
    node.spawn()
    append(node.raylet_log, node.entry(node.raylet_pid, "x" * 1000) * 1000)
    starts = readers.news(facts.ProcessStarted)
    assert starts and all(abs(start.time - began) < 600 for start in starts)


def test_what_rays_other_daemons_write_is_no_news(readers):
    readers.news(facts.Fact)
    readers.news(facts.Fact)
    append(readers.node.logs / "monitor.log", "No autoscaling is needed.\n")
    assert [source.has_news() for source in readers.sources] == [False, False]
    readers.node.announce(7)
    assert readers.sources[0].has_news()
    assert [fact.pid for fact in readers.news(facts.ProcessStarted)] == [7]
