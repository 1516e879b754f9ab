"""Says which processes hold the node's memory, and which one grew."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from rayvitals.diagnosis.node.memory.history import Holder, MemoryHistory
from rayvitals.diagnosis.node.memory.trace import Trace
from rayvitals.memory import LimitKind, Usage

#: The grower is whoever grew most while the node took the last fifth of its memory.
LAST_STRETCH = 0.2
#: It must account for this share of what the node gained then, and this share of the limit.
SHARE_OF_RISE, SHARE_OF_LIMIT = 1 / 3, 0.03
LISTED = 6
LIMITS = {
    LimitKind.RAY_THRESHOLD: "at which Ray kills workers",
    LimitKind.CGROUP: "that its cgroup allows",
    LimitKind.HOST: "that the host has",
}


class Account(NamedTuple):
    #: Whole sentences: the biggest first, then the grower.
    summary: str
    table: str
    #: Names the grower, or else the biggest, and stays the same while that does.
    culprit: str | None
    #: The same for the culprit's replacement too, so that a loop of kills is one incident.
    workload_key: str = ""
    advice: str | None = None


class Grower(NamedTuple):
    #: What tells it from the others, or the name of memory that has no holder.
    key: str
    trace: Trace
    #: Its size at the end, and when that was.
    size: int
    time: float
    holder: Holder | None = None


def account(history: MemoryHistory, usage: Usage, time: float, victim_job: str | None = None) -> Account:
    """As things stood at that steady time, but with any growth of Ray's processes since."""
    sampled = history.excess.between(-math.inf, time)
    since = sampled[-1].end if sampled else time
    holders = [each for each in history.trees.values() if each.private.updated >= since]
    holders.sort(key=lambda holder: -holder.private.peak(since - 0.001, math.inf))
    table = _table(history, usage, holders, since)
    if not holders:
        return Account("", table, None)
    grower, start = _grower(history, usage, holders, since)
    biggest = _candidate(holders[0], since)
    held = (
        f"The biggest of Ray's processes was {_name(holders[0], victim_job)}, with {size_of(biggest.size)}."
    )
    if grower is None:
        return Account(held, table, biggest.key, holders[0].whose.workload_key)
    if grower.holder is None:
        return Account(f"{held} {grower.key} {_growth(grower, start)}.", table, grower.key, grower.key)
    whose, name = grower.holder.whose, _name(grower.holder, victim_job)
    if grower.holder is holders[0]:
        summary = f"{name}, the biggest of Ray's processes, {_growth(grower, start)}."
    else:
        summary = f"{held} {name} {_growth(grower, start)}."
    advice = (
        f"Find out what {whose.name} keeps in memory, and bound it. If it needs that much, raise the limit "
        "or run less beside it."
    )
    return Account(summary, table, grower.key, whose.workload_key, advice)


def _candidate(holder: Holder, since: float) -> Grower:
    last = max(holder.private.between(since - 0.001, math.inf), key=lambda each: each.high)
    key = str(holder.trees[0].pid) if len(holder.trees) == 1 else holder.whose.workload_key
    return Grower(key, holder.private, last.high, last.end, holder)


def _grower(
    history: MemoryHistory, usage: Usage, holders: list[Holder], since: float
) -> tuple[Grower | None, float]:
    """Also the time at which the node's last rise began."""
    before = history.excess.between(-math.inf, since)
    if not before:
        return None, since
    emptier = [each for each in before if each.low < -LAST_STRETCH * usage.limit]
    base = emptier[-1] if emptier else min(reversed(before), key=lambda each: each.low)

    def gain(each: Grower) -> int:
        # A process that started during the rise has gained all that it holds.
        is_new = each.holder is not None and each.trace.stretches[0].start > base.end
        return each.size - (0 if is_new else each.trace.at(base.end))

    rest = (
        ("Shared memory (the object store and /dev/shm)", history.shared),
        ("Memory outside Ray", history.outside),
    )
    others = [Grower(name, trace, trace.at(since), since) for name, trace in rest]
    best = max([*(_candidate(holder, since) for holder in holders), *others], key=gain)
    team = max((_candidate(each, since) for each in _teams(history, holders)), key=gain, default=None)
    if team is not None and gain(team) > 1.5 * gain(best):
        best = team
    is_clear = gain(best) >= max(-base.low * SHARE_OF_RISE, usage.limit * SHARE_OF_LIMIT)
    return (best if is_clear else None), base.end


def _teams(history: MemoryHistory, holders: list[Holder]) -> Iterator[Holder]:
    """The workloads with several processes, counting those that have just been killed."""
    for key, workload in history.workloads.items():
        if len(trees := [each.trees[0] for each in holders if each.whose.workload_key == key]) > 1:
            yield replace(workload, trees=trees)


def _growth(grower: Grower, last_rise: float) -> str:
    """From where its own rise began, which is often before the node's last rise."""
    earlier = [each for each in grower.trace.stretches if each.end < grower.time]
    least = (grower.size - grower.trace.at(last_rise)) * 0.9
    starts = [each for each in earlier if grower.size - each.low >= least > 0]
    if not starts:
        return f"took {size_of(grower.size)} within {duration_of(grower.time - last_rise)}"
    # This is highest at the foot of the latest climb, and not at that of an earlier one beyond a plateau.
    foot = max(starts, key=lambda each: (grower.size - each.low) / math.sqrt(grower.time - each.end))
    before = size_of(foot.low, like=grower.size).partition(" ")[0]
    took = duration_of(grower.time - (foot.start + foot.end) / 2)
    return f"grew from {before} to {size_of(grower.size)} in {took}"


def _name(holder: Holder, victim_job: str | None = None) -> str:
    """Its job is named unless that goes without saying."""
    whose, trees = holder.whose, holder.trees
    job = f", job {whose.job}" if whose.job and whose.job != victim_job else ""
    if len(trees) > 1:
        return f"{whose.name} ({len(trees)} processes together{job})"
    count = trees[0].children
    children = f" and {count} {'child' if count == 1 else 'children'}" if count else ""
    return f"{whose.name} (pid {trees[0].pid}{children}{job})"


def fullness(usage: Usage, used: int | None = None) -> str:
    return (
        f"{size_of(usage.used if used is None else used)} of the {size_of(usage.limit)} {LIMITS[usage.kind]}"
    )


def _table(history: MemoryHistory, usage: Usage, holders: list[Holder], since: float) -> str:
    lines = [
        f"When last measured, the node used {fullness(usage, usage.limit + history.excess.at(since))}.",
        f"Of that, {size_of(history.shared.at(since))} was shared memory, and "
        f"{size_of(history.outside.at(since))} was outside Ray's processes.",
    ]
    for holder in holders[:LISTED]:
        private, shared = size_of(_candidate(holder, since).size), size_of(holder.trees[0].shared)
        lines.append(f"{_name(holder)}: {private} private, {shared} shared")
    return "\n".join(lines)


def size_of(size: int, like: int | None = None) -> str:
    return f"{size / 1e9:.1f} GB" if (like or size) >= 1e9 else f"{size / 1e6:.0f} MB"


def duration_of(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
