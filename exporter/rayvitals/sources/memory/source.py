"""Watches the node's memory, and looks at its processes only when that has moved."""

import math
import time
from collections.abc import Callable, Iterator, Sequence

from rayvitals import events, facts
from rayvitals.causes import Cause, SourceState
from rayvitals.facts import Fact
from rayvitals.memory import NEARLY_FULL, Usage
from rayvitals.settings.sources import SourceName
from rayvitals.sources.memory.limits import Limits
from rayvitals.sources.memory.trees import Trees
from rayvitals.sources.source import Cursors, Source

#: The seconds between readings of the total, and between scans of the processes.
READ_SECONDS, SCAN_SECONDS = 0.9, 4.5
#: The same while less than half of the memory is used.
RELAXED_READ_SECONDS, RELAXED_SCAN_SECONDS = 2.9, 29.5
#: Shares of the limit. A smaller change needs no scan, and a jump needs one soon.
MOVE, RELAXED_MOVE, JUMP = 0.001, 0.005, 0.02
LEAST_MOVE = 4 << 20
#: However many processes there are, scans take at most this share of a core; ten times that in a rush.
CPU_SHARE = 0.002
LONGEST_PAUSE = 60.0
LIMITS_SECONDS = 60.0
THRESHOLD, TOTAL = "memory threshold", "memory total"


class MemorySource(Source):
    name = SourceName.MEMORY

    def __init__(
        self, limits: Limits, trees: Trees, cursors: Cursors, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._limits, self._trees, self._cursors, self._clock = limits, trees, cursors, clock
        self._pids: set[int] = set()
        self._works: bool | None = None
        self._last: Usage | None = None
        self._next_read = self._next_limits = 0.0
        self._scanned_at, self._scan_cost = -math.inf, 0.0
        self._after_kill = self._is_tight = self._is_forecast = self._is_nearly_full = False

    def wait_seconds(self) -> float | None:
        if self._after_kill:
            return 0.0
        return max(0.0, self._next_read - self._clock()) if self._is_tight else None

    def notice(self, fact: Fact) -> None:
        if isinstance(fact, facts.ProcessStarted) and fact.pid:
            self._pids.add(fact.pid)
        elif isinstance(fact, facts.MemoryThresholdSeen):
            # The raylet says it once, and a restarted agent does not read that line again.
            self._cursors[THRESHOLD], self._cursors[TOTAL] = fact.threshold, fact.total
        elif isinstance(fact, facts.OomKill) or (
            isinstance(fact, facts.Dismissed) and fact.cause is Cause.RAY_OOM_KILL
        ):
            # Whoever took the last of the memory may have done so since the last scan.
            self._after_kill = True

    def learn(self, concluded: Sequence[events.Event]) -> None:
        for event in concluded:
            if isinstance(event, events.MemoryForecast):
                self._is_forecast = event.seconds is not None
            elif isinstance(event, events.MemoryFilled):
                self._is_nearly_full = event.nearly_full

    def forget(self, pid: int) -> None:
        self._pids.discard(pid)

    def poll(self, now: float) -> Iterator[Fact]:
        steady, after_kill, self._after_kill = self._clock(), self._after_kill, False
        if steady < self._next_read and not after_kill:
            return
        if steady >= self._next_limits:
            self._next_limits = steady + LIMITS_SECONDS
            self._limits.refresh()
        usage = self._limits.tightest(self._cursors.get(THRESHOLD), self._cursors.get(TOTAL))
        self._is_tight = usage is not None and not _is_roomy(usage)
        self._next_read = steady + (READ_SECONDS if self._is_tight else RELAXED_READ_SECONDS)
        if self._works is not (works := usage is not None):
            self._works = works
            state, detail = (SourceState.OK, "") if works else (SourceState.UNAVAILABLE, "it needs Linux")
            yield facts.SourceReport(time=now, source=self.name, state=state, detail=detail)
        if usage and steady - self._scanned_at >= self._pause(usage, after_kill):
            began = time.thread_time()
            trees, private = self._trees.scan(self._pids)
            self._last, self._scanned_at, self._scan_cost = usage, steady, time.thread_time() - began
            yield facts.MemorySampled(time=now, source=self.name, usage=usage, trees=trees, private=private)

    def _pause(self, usage: Usage, after_kill: bool) -> float:
        """How long after the last scan the next is due."""
        if self._last is None:
            return 0.0
        if after_kill:
            return self._scan_cost * 10
        moved = abs(usage.room - self._last.room)
        jumped = moved > JUMP * usage.limit
        # Only a scan can end a warning, so they go on while there is one.
        warned = self._is_forecast or self._is_nearly_full
        least = (RELAXED_MOVE if _is_roomy(usage) else MOVE) * usage.limit
        if moved < max(least, LEAST_MOVE) and not warned:
            return math.inf
        if jumped and (usage.share >= NEARLY_FULL or moved > usage.room / 4):
            wanted = READ_SECONDS
        else:
            wanted = RELAXED_SCAN_SECONDS if _is_roomy(usage) and not (jumped or warned) else SCAN_SECONDS
        affordable = self._scan_cost / (CPU_SHARE * 10 if wanted == READ_SECONDS else CPU_SHARE)
        return max(wanted, min(affordable, LONGEST_PAUSE))


def _is_roomy(usage: Usage) -> bool:
    return usage.share <= 0.5
