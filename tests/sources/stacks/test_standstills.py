from collections import Counter

from rayvitals.causes import Component
from rayvitals.diagnosis.node.state import Moment, ProcessRecord
from rayvitals.sources.stacks.signs import Signs
from rayvitals.sources.stacks.stack import Obstacle, Stack, Thread
from rayvitals.sources.stacks.standstills import Standstills

RAY = ("/env/site-packages/ray/_private/worker.py", 1, "get")
HOUR = 3600


def at(line, *inner):
    return Thread("MainThread", (*inner, ("/job/rollout.py", line, "run")))


class Node:
    """Plays the agent's loop, a tick a second, with the default period."""

    def __init__(self, workers=1):
        self.processes = {pid: ProcessRecord(f"{pid}", pid, Component.WORKER, 0, 0) for pid in range(workers)}
        self.now, self.looks, self.facts = 0, Counter(), []
        self.thread, self.output, self.obstacle = lambda: at(88), lambda: 0, None
        self.loops, self.title = False, lambda: "ray::Rollout.run"
        self.start_agent()

    def start_agent(self):
        self.watch = Standstills(30)

    def run(self, seconds):
        for _ in range(seconds):
            self.now += 1
            now = Moment(self.now, self.now)
            if self.now % 30 == 1:
                signs = dict.fromkeys(self.processes, Signs(self.title(), self.output()))
                self.facts += self.watch.check(self.processes, signs, now)
            if (pid := self.watch.next_to_look_at(now)) is not None:
                self.looks[pid] += 1
                threads = () if self.obstacle else (self.thread(),)
                moves = self.loops and self.watch.line_to_confirm(pid) is not None
                self.facts += self.watch.look(Stack(pid, threads, self.obstacle, moves=moves), now)
        return self.facts


def test_a_process_at_one_line_is_noted_within_two_minutes_and_then_rarely_looked_at():
    node = Node()
    assert node.run(80) == []
    (first,) = node.run(40)
    assert (first.where, first.looks, first.waits_for_ray) == ("/job/rollout.py:88 in run", 3, False)
    last = node.run(HOUR)[-1]
    assert last.since == first.since and node.now - last.last_look <= 240 and node.looks[0] < 20


def test_a_process_that_prints_is_never_looked_at():
    node = Node()
    node.output = lambda: node.now // 20
    assert (node.run(HOUR), node.looks) == ([], {})


def test_a_silent_process_that_moves_is_not_noted():
    node = Node()
    node.thread = lambda: at(node.looks[0] % 2)
    assert node.run(HOUR) == [] and node.looks[0] < 20


def test_a_loop_that_is_at_one_line_at_every_short_look_is_not_noted():
    node = Node()
    node.loops = True
    assert node.run(HOUR) == []


def test_output_or_another_line_ends_a_standstill():
    for change in ({"output": lambda: 1}, {"thread": lambda: at(89)}):
        node = Node()
        noted = node.run(120)[-1]
        vars(node).update(change)
        ending = node.run(240)[1]
        assert ending.moved and (ending.since, ending.last_look) == (noted.since, noted.last_look)


def test_calls_to_an_actors_other_methods_do_not_end_it():
    node = Node()
    since = node.run(120)[-1].since
    node.title = lambda: f"ray::Rollout.poll{node.now}"
    assert {(fact.since, fact.moved) for fact in node.run(HOUR)} == {(since, False)}


def test_a_restarted_agent_goes_on_with_what_was_noted():
    node = Node()
    node.processes[0].standstill = noted = node.run(120)[-1]
    node.start_agent()
    later = node.run(40)[-1]
    assert (later.since, later.looks) == (noted.since, noted.looks + 1)


def test_a_wait_inside_ray_is_marked():
    node = Node()
    node.thread = lambda: at(88, RAY)
    assert node.run(120)[0].waits_for_ray


def test_idle_actors_and_refused_processes_cost_a_look_in_two_minutes_in_all():
    for change in ({"thread": lambda: Thread("MainThread", (RAY,))}, {"obstacle": Obstacle.REFUSED}):
        node = Node(workers=100)
        vars(node).update(change)
        node.run(300)
        first_round = node.looks.total()
        assert node.run(HOUR) == [] and len(node.looks) == 100 and node.looks.total() - first_round <= 30


def test_a_crowded_node_is_looked_at_slowly_but_in_full():
    node = Node(workers=200)
    assert node.run(150)
    assert {fact.pid for fact in node.run(HOUR)} == set(node.processes)
    assert node.looks.total() <= node.now / 2
