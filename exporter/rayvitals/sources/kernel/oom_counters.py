"""The kernel's counts of OOM kills in the cgroups of Ray's processes. Anyone may read them."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from rayvitals import facts
from rayvitals.causes import Component, SourceState
from rayvitals.facts import Fact
from rayvitals.masking import printable
from rayvitals.sources.kernel.cgroups import MemoryCgroup, cgroup_of, counter
from rayvitals.sources.source import Source

#: The least time between readings, unless a process has just died.
READ_SECONDS = 1.8


class OomCounters(Source):
    """The host's count includes other pods and jobs, so it is used only where no cgroup counts."""

    name = "oom_counters"

    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._watched: set[MemoryCgroup] = set()
        self._counts: dict[MemoryCgroup, int] = {}
        self._watch("self")
        self._host_count = self._read_host()
        self._next_read = 0.0
        self._after_a_death = False
        self._reported = False

    def wait_seconds(self) -> float | None:
        return 0.0 if self._after_a_death else None

    def notice(self, fact: Fact) -> None:
        # A driver may run in another job step or login session. Workers stay with their raylet.
        if isinstance(fact, facts.ProcessStarted) and fact.pid and fact.component is not Component.WORKER:
            self._watch(fact.pid)
        elif isinstance(fact, facts.OomKill | facts.ChildFoundDead) and fact.source != self.name:
            # A rise is put down to a death by its time, which is that of the reading.
            self._after_a_death = True

    def process_ended(self, pid: int) -> None:
        self._after_a_death = True

    def poll(self, now: float) -> Iterator[Fact]:
        if not self._reported:
            self._reported = True
            counts = self._watched or self._host_count is not None
            state = SourceState.OK if counts else SourceState.UNAVAILABLE
            detail = "" if counts else "this system does not count OOM kills"
            yield facts.SourceReport(time=now, source=self.name, state=state, detail=detail)
        after_a_death, self._after_a_death = self._after_a_death, False
        if time.monotonic() < self._next_read and not after_a_death:
            return
        self._next_read = time.monotonic() + READ_SECONDS
        before, self._host_count = self._host_count, self._read_host()
        host_rise = (self._host_count or 0) - (before or 0)
        if not self._watched and host_rise > 0:
            yield self._kill(now, host_rise, "the host's oom_kill counter rose")
        elif host_rise or ((after_a_death or self._host_count is None) and self._rose_at_the_top()):
            yield from self._kills_in_cgroups(now)

    def _rose_at_the_top(self) -> bool:
        return any((top.oom_kills() or 0) > self._counts[top] for top in self._watched)

    def _read_host(self) -> int | None:
        return counter("oom_kill", self._root / "proc/vmstat")

    def _watch(self, pid: int | str) -> None:
        cgroup = cgroup_of(pid, self._root)
        if cgroup is None or (top := cgroup.whole_node()) in self._counts or top.oom_kills() is None:
            return
        self._forget_removed()
        self._watched.add(top)
        self._counts = {each: each.oom_kills() or 0 for each in top.walk()} | self._counts

    def _forget_removed(self) -> None:
        self._counts = {each: count for each, count in self._counts.items() if each.folder.exists()}
        self._watched &= self._counts.keys()

    def _kills_in_cgroups(self, now: float) -> Iterator[Fact]:
        counts = {each: each.oom_kills() or 0 for top in self._watched for each in top.walk()}
        rises = {each: count - self._counts.get(each, 0) for each, count in counts.items()}
        self._counts |= counts
        self._forget_removed()
        risen = [each for each, rise in rises.items() if rise > 0]
        innermost = [each for each in risen if not any(each.folder in o.folder.parents for o in risen)]
        if innermost:
            count = max(sum(rises[each] for each in innermost), *rises.values())
            yield self._kill(now, count, f"the cgroup's oom_kill counter rose; {_usage(innermost[0])}")

    def _kill(self, now: float, count: int, what: str) -> Fact:
        host = psutil.virtual_memory()
        text = f"{what}; the host uses {_size(host.total - host.available)} of {_size(host.total)}"
        # The names of cgroups and processes may be any bytes.
        text = printable(f"{text}; biggest processes left: {_biggest()}")
        return facts.OomKill(time=now, source=self.name, count=count, text=text)


def _usage(cgroup: MemoryCgroup) -> str:
    limit = f"limit {_size(limit_bytes)}" if (limit_bytes := cgroup.limit()) else "no limit"
    return f"cgroup {cgroup.folder.name}: peak usage {_size(cgroup.peak() or 0)}, {limit}"


def _biggest() -> str:
    sizes = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            sizes.append((process.memory_info().rss, pid, process.name()))
    return ", ".join(f"{name} (pid {pid}) {_size(rss)}" for rss, pid, name in sorted(sizes, reverse=True)[:5])


def _size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"
