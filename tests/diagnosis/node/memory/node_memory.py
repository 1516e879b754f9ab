"""A node of 10 GB, whose actors' sizes are functions of time."""

from rayvitals import events, facts
from rayvitals.causes import Cause
from rayvitals.memory import LimitKind, TreeMemory, Usage
from tests.diagnosis.node.story import PID, Story, T, killed, log, probe, started

GB = 10**9
LIMIT = 10 * GB


def ramp(start, end, seconds, after=0):
    return lambda t: start + (end - start) * min(max(t - after, 0) / seconds, 1)


def sawtooth(low, high, period, leak_an_hour=0):
    return lambda t: low + (high - low) * (t % period) / period + leak_an_hour * t / 3600


def flat(size):
    return lambda t: size


class MemoryStory(Story):
    def __init__(self, shared=None, outside=None, **options):
        super().__init__(**options)
        self.shared, self.outside = shared or flat(0), outside or flat(0.5)
        self.actors, self.pids, self.t = {}, iter(range(PID, PID + 999)), 0

    def actor(self, name, size, read=None):
        pid = next(self.pids)
        at = T + self.t - 2
        self.tell(*started(pid, at), probe(facts.Named, pid, at + 1, name=name, is_actor=True), wait=0)
        self.actors[pid] = (size, read or flat(0))
        return pid

    def sample(self):
        sizes = [(pid, size(self.t), read(self.t)) for pid, (size, read) in self.actors.items()]
        trees = [TreeMemory(pid, int(size * GB), read=int(read * GB)) for pid, size, read in sizes]
        trees.sort(key=lambda tree: -tree.private)
        private, shared = sum(tree.private for tree in trees), int(self.shared(self.t) * GB)
        usage = Usage(
            LimitKind.RAY_THRESHOLD, LIMIT, private + shared + int(self.outside(self.t) * GB), shared
        )
        told = {"usage": usage, "trees": tuple(trees), "private": private}
        self.tell(facts.MemorySampled(time=T + self.t, source="memory", **told), wait=0)
        return usage

    def run(self, seconds, step=5):
        """Stops early if the memory runs out."""
        end = self.t + seconds
        while self.sample().room > 0 and self.t < end:
            self.t += step
        return self

    def kill(self, pid, by="ray", after=1, size=None):
        self.t += after
        held, time = self.actors.pop(pid)[0](self.t), T + self.t
        if by == "ray":
            memory = int((size or held) * GB)
            why = log(facts.Dismissed, pid, time, cause=Cause.RAY_OOM_KILL, text="Killing", memory=memory)
        else:
            why = facts.OomKill(time=time, source="oom_counters", text="the counter rose")
        self.tell(why, *killed(pid, time), wait=0)
        self.t += 0.1
        self.sample()
        self.until(time + 0.5)
        return self

    @property
    def warnings(self):
        return [event for event in self.of(events.MemoryForecast) if event.seconds is not None]
