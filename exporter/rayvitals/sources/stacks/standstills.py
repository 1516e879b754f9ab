"""Finds busy processes that print nothing and are at the same line whenever they are looked at.

Output and titles cost microseconds to check, and a stack costs some 15 ms. So stacks are read only of silent
processes, one at a time, and ever more rarely once it is clear that a process moves, idles or stands.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from rayvitals import facts
from rayvitals.diagnosis.node.state import Moment, ProcessRecord
from rayvitals.probe.stacks import is_infrastructure
from rayvitals.settings.sources import SourceName
from rayvitals.sources.stacks.signs import Signs
from rayvitals.sources.stacks.stack import Stack

#: Looks in a row that must find the same line.
LOOKS = 3
#: These three are in periods: the longest pause between two looks at one process, the least between any
#: two looks, and the least before a look at an actor that had nothing to do last time.
LONGEST_PAUSE, SPACING, IDLE_SPACING = 8, 1 / 15, 4


@dataclass
class _Watched:
    life_id: str
    signs: Signs | None
    next_look: float
    pause: float
    was_idle: bool = False
    #: The run of looks that have found the same line.
    seen: facts.StoodStill | None = None


class Standstills:
    def __init__(self, period: float) -> None:
        self._period = period
        self._watched: dict[int, _Watched] = {}
        self._next_look = self._next_idle_look = 0.0

    def check(
        self, processes: Mapping[int, ProcessRecord], signs: Mapping[int, Signs], now: Moment
    ) -> Iterator[facts.Fact]:
        """Call it once a period. A process that has no signs is not looked at."""
        earlier, self._watched = self._watched, {}
        for pid, process in processes.items():
            known = earlier.get(pid)
            watched = _Watched(process.life_id, signs.get(pid), now.steady + self._period, self._period)
            if known is None or known.life_id != process.life_id:
                # A restarted agent goes on with what it had noted, unless the process is idle now.
                watched.seen = process.standstill
                if watched.signs is None:
                    yield from _moved(watched, now)
                    watched.seen = None
            elif known.signs == watched.signs:
                watched = known
            elif known.seen and known.signs and watched.signs and known.signs.output == watched.signs.output:
                # Only the title has changed. Train polls its workers, whose training thread stands on.
                watched = replace(known, signs=watched.signs)
            else:
                yield from _moved(known, now)
            self._watched[pid] = watched

    def next_to_look_at(self, now: Moment) -> int | None:
        if now.steady < self._next_look:
            return None
        self._next_look = now.steady + self._period * SPACING
        due = [
            # Confirming a line comes before a first look, so that a crowded node still notes something.
            (each.was_idle, not (each.seen and each.seen.looks < LOOKS), each.next_look, pid)
            for pid, each in self._watched.items()
            if each.signs is not None and each.next_look <= now.steady
        ]
        if not due:
            return None
        was_idle, _, _, pid = min(due)
        if was_idle:
            if now.steady < self._next_idle_look:
                return None
            self._next_idle_look = now.steady + self._period * IDLE_SPACING
        self._watched[pid].next_look = now.steady + self._period * LONGEST_PAUSE
        return pid

    def line_to_confirm(self, pid: int) -> str | None:
        """A healthy loop can spend most of its time at one line, so the deciding look is a longer one."""
        seen = self._watched[pid].seen
        return seen.where if seen is not None and seen.looks == LOOKS - 1 else None

    def look(self, stack: Stack, now: Moment) -> Iterator[facts.Fact]:
        watched = self._watched.get(stack.pid)
        if watched is None:
            return
        watched.was_idle = stack.where is None
        if stack.obstacle is not None:
            return
        earlier = watched.seen
        is_still_there = earlier is not None and earlier.where == stack.where and not stack.moves
        if earlier is not None and is_still_there:
            watched.seen = replace(earlier, time=now.wall, last_look=now.wall, looks=earlier.looks + 1)
        else:
            yield from _moved(watched, now)
            watched.seen = _first_look(stack, now)
        if watched.seen is not None and watched.seen.looks >= LOOKS:
            yield watched.seen
        is_settling = watched.seen is not None and watched.seen.looks < LOOKS
        if is_settling and (earlier is None or is_still_there):
            watched.pause = self._period
        else:
            watched.pause = min(2 * watched.pause, self._period * LONGEST_PAUSE)
        watched.next_look = now.steady + watched.pause


def _first_look(stack: Stack, now: Moment) -> facts.StoodStill | None:
    if stack.where is None:
        return None
    files = [file.replace("\\", "/") for file, _, _ in stack.job_threads[0].places]
    outside = next(index for index, file in enumerate(files) if not is_infrastructure(file))
    return facts.StoodStill(
        time=now.wall,
        source=SourceName.STACKS,
        pid=stack.pid,
        since=now.wall,
        last_look=now.wall,
        looks=1,
        where=stack.where,
        stack=stack.text,
        waits_for_ray=any("/ray/" in file for file in files[:outside]),
    )


def _moved(watched: _Watched, now: Moment) -> Iterator[facts.Fact]:
    if watched.seen is not None and watched.seen.looks >= LOOKS:
        yield replace(watched.seen, time=now.wall, moved=True)
