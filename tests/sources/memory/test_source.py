"""When the source looks at processes. Its readings are tested beside this."""

from rayvitals import events, facts
from rayvitals.causes import Cause
from rayvitals.memory import LimitKind, Usage
from rayvitals.sources.memory.source import MemorySource

GB = 10**9


class Node:
    """Stands for the limits and the trees, on a node of 10 GB."""

    def __init__(self, used, cursors=None):
        self.used, self.now, self.asked = used, 0, None
        self.source = MemorySource(self, self, {} if cursors is None else cursors, lambda: self.now)
        assert self.scans(1) == 1

    def refresh(self):
        pass

    def tightest(self, *threshold):
        self.asked = threshold
        return Usage(LimitKind.HOST, 10 * GB, int(self.used * GB), 0)

    def scan(self, pids):
        return (), 0

    def scans(self, seconds, growth=0.0):
        told = []
        for _ in range(seconds):
            self.now, self.used = self.now + 1, self.used + growth
            told += self.source.poll(self.now)
        return sum(isinstance(fact, facts.MemorySampled) for fact in told)


def test_no_process_is_looked_at_while_memory_stands_still():
    assert Node(used=8).scans(3600) == 0


def test_the_fuller_and_faster_it_gets_the_more_often_they_are():
    assert Node(used=1).scans(120, growth=0.003) == 4
    assert Node(used=6).scans(120, growth=0.003) == 24
    assert Node(used=9).scans(3, growth=0.3) == 3


def test_scans_go_on_until_a_warning_has_ended():
    node = Node(used=8)
    node.source.learn([events.MemoryForecast(time=0, seconds=60, limit_kind=LimitKind.HOST)])
    assert node.scans(10) == 2
    node.source.learn([events.MemoryForecast(time=0, seconds=None, limit_kind=LimitKind.HOST)])
    assert node.scans(10) == 0


def test_a_kill_for_memory_brings_a_scan_at_once():
    node = Node(used=1)
    node.source.notice(facts.Dismissed(time=0, source="ray_logs", cause=Cause.RAY_OOM_KILL, text=""))
    assert (node.source.wait_seconds(), node.scans(1), node.source.wait_seconds()) == (0, 1, None)


def test_a_restarted_agent_still_knows_rays_threshold():
    cursors = {}
    Node(1, cursors).source.notice(
        facts.MemoryThresholdSeen(time=0, source="ray_logs", threshold=9, total=10)
    )
    assert Node(1, cursors).asked == (9, 10)


def test_a_warning_is_not_left_standing_once_a_kill_has_freed_the_memory():
    node = Node(used=1)
    node.source.learn([events.MemoryForecast(time=0, seconds=1, limit_kind=LimitKind.HOST)])
    assert node.scans(18) == 3


def test_only_a_node_that_is_over_half_full_wakes_the_agent_for_a_reading():
    roomy, tight = Node(used=1), Node(used=6)
    assert roomy.source.wait_seconds() is None
    assert tight.source.wait_seconds() < 1
