"""A size over time, in about a hundred numbers: the older a stretch is, the more coarsely it is kept."""

from dataclasses import dataclass, field
from typing import NamedTuple

#: Two stretches become one when together they last less than this share of their age.
COARSENESS = 1 / 12
KEPT_SECONDS = 24 * 3600.0


class Stretch(NamedTuple):
    start: float
    end: float
    low: int
    high: int


@dataclass
class Trace:
    """Times are steady. It is never empty once `add` has been called."""

    stretches: list[Stretch] = field(default_factory=list)

    @property
    def latest(self) -> int:
        return self.stretches[-1].high

    @property
    def updated(self) -> float:
        return self.stretches[-1].end

    def add(self, time: float, size: int) -> None:
        kept: list[Stretch] = []
        for new in self.stretches:
            if kept and new.end - kept[-1].start < (time - new.end) * COARSENESS:
                old = kept[-1]
                kept[-1] = Stretch(old.start, new.end, min(old.low, new.low), max(old.high, new.high))
            elif time - KEPT_SECONDS < new.end <= time:
                kept.append(new)
        self.stretches = [*kept, Stretch(time, time, size, size)]

    def between(self, start: float, end: float) -> list[Stretch]:
        return [each for each in self.stretches if start < each.end <= end]

    def peak(self, start: float, end: float) -> int:
        return max((each.high for each in self.between(start, end)), default=0)

    def at(self, time: float) -> int:
        """The size at that time, or else when it was first seen."""
        earlier = (each for each in reversed(self.stretches) if each.start <= time)
        return next(earlier, self.stretches[0]).low

    def troughs(self, start: float, end: float, parts: int) -> list[Stretch] | None:
        """The lowest stretch in each of so many equal parts. None if a part has no sample."""
        length = (end - start) / parts
        lows: dict[int, Stretch] = {}
        for each in self.between(start, end):
            part = min(int((each.end - start) / length), parts - 1)
            if part not in lows or each.low < lows[part].low:
                lows[part] = each
        return list(lows.values()) if len(lows) == parts else None
