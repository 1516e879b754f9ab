"""Whether memory grows steadily enough to say when it will run out. docs/memory.md gives the reasons."""

from itertools import pairwise
from typing import NamedTuple

from rayvitals.diagnosis.node.memory.history import Holder, MemoryHistory
from rayvitals.diagnosis.node.memory.trace import Stretch, Trace
from rayvitals.memory import NEARLY_FULL, Usage

#: From a minute to eight and a half hours.
WINDOWS = tuple(60.0 * 2**power for power in range(10))
PARTS = 6
#: Healthy jobs often grow for less than this and then stop, so such growth counts only near the limit.
BRIEF_SECONDS = 600.0
LEAST_SHARE, LEAST_SHARE_IF_BRIEF = 0.5, 0.75
#: A forecast reaches at most this many windows ahead.
REACH, REACH_IF_BRIEF = 3, 1
#: Growth that has slowed to less than this share of its earlier speed is levelling off.
SLOWED = 0.75
LEAST_RISE = 0.005
LONGEST_LOAD_SECONDS = 2000.0
#: Bytes read for each byte gained by a process that loads a model, which it may widen or quantise.
LOAD_RATIO = (0.2, 4.0)


class Forecast(NamedTuple):
    seconds: float
    #: None if the growth is outside Ray's processes.
    grower: Holder | None


def forecast(history: MemoryHistory, now: float) -> Forecast | None:
    if (usage := history.usage) is None:
        return None
    found = (_over(history, usage, now - window, now) for window in WINDOWS)
    return min(filter(None, found), key=lambda each: each.seconds, default=None)


def _over(history: MemoryHistory, usage: Usage, start: float, now: float) -> Forecast | None:
    window = now - start
    # A sawtooth runs out at its peaks.
    room = max(-max(each.high for each in history.excess.between(now - window / 3, now)), 0)
    if 1 - room / usage.limit < (LEAST_SHARE_IF_BRIEF if window < BRIEF_SECONDS else LEAST_SHARE):
        return None
    if (troughs := history.excess.troughs(start, now, PARTS)) is None:
        return None
    may_be_loading = window < LONGEST_LOAD_SECONDS and usage.share < NEARLY_FULL
    rates: list[tuple[float, Holder | None]] = [
        (_steady_rate(history.outside, start, now, history.ran_out), None)
    ]
    for holder in history.workloads.values():
        if holder.private.updated == now and not (may_be_loading and _is_loading(holder, start)):
            rates.append((_steady_rate(holder.private, start, now, history.ran_out), holder))
    rate = sum(rate for rate, _ in rates)
    # Memory that only passes from one stage of a pipeline to the next fills nothing.
    node_fills = troughs[-1].low - troughs[0].low >= rate * window / 3
    reach = window * (REACH_IF_BRIEF if window < BRIEF_SECONDS else REACH)
    if not node_fills or rate * window < LEAST_RISE * usage.limit or room > rate * reach:
        return None
    return Forecast(room / rate, max(rates, key=lambda each: each[0])[1])


def _steady_rate(trace: Trace, start: float, now: float, survived_since: float) -> float:
    """In bytes a second, or 0 if the growth is not steady."""
    troughs, part_seconds = trace.troughs(start, now, PARTS), (now - start) / PARTS
    if troughs is None or (rise := troughs[-1].low - troughs[0].low) <= 0:
        return 0.0

    def slope(earlier: Stretch, later: Stretch) -> float:
        return (later.low - earlier.low) / max(later.start - earlier.start, part_seconds / 2)

    usual, late = slope(troughs[0], troughs[-1]), slope(troughs[-3], troughs[-1])
    is_even = all(usual / 4 <= slope(*pair) <= usual * 2.5 for pair in pairwise(troughs))
    # A long, gentle curve looks straight in one window, so the window before counts too.
    earlier_speed = (troughs[0].low - trace.at(2 * start - now)) / (now - start)
    levels_off = late < SLOWED * max(slope(troughs[0], troughs[2]), earlier_speed)
    last_gain = trace.peak(now - part_seconds, now) - trace.peak(start, now - part_seconds)
    has_stopped = last_gain < usual * part_seconds / 4
    # The rising edge of a sawtooth only goes back to where it has been before.
    earlier = max((each.high for each in trace.between(0, start) if each.start > survived_since), default=0)
    is_new_high = trace.peak(start, now) - earlier >= rise / 2
    return (usual + late) / 2 if is_even and is_new_high and not (levels_off or has_stopped) else 0.0


def _is_loading(holder: Holder, start: float) -> bool:
    gained, read = (trace.latest - trace.at(start) for trace in (holder.private, holder.read))
    return LOAD_RATIO[0] * gained <= read <= LOAD_RATIO[1] * gained
