"""Which rank a blocked group waits for. `late_ranks` in dashboards/promql.j2 decides the same way.

A node sees only its own ranks: one that waits may wait for a checkpoint elsewhere, and one that is idle may
be between two phases. So each node says only how its ranks stand, and whoever sees enough of them decides.
A rank that is not seen counts as working, so a partial view may miss a hang but does not invent one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rayvitals.causes import Label
from rayvitals.events import Process
from rayvitals.incident import Child
from rayvitals.node import Node
from rayvitals.rank_pause import Activity, GroupProgress, RankPause


class Standing(Label):
    """How an overdue rank stands towards one of its groups: the `state` of rayvitals_collective_calls."""

    #: It waits in this group and in none that reaches beyond it, and does nothing else.
    BLOCKED = "blocked"
    BLOCKED_IN_SUBGROUP = "blocked_in_subgroup"
    #: It waits in this group, but that may not be all that holds it up.
    WAITING = "waiting"
    WAITING_ELSEWHERE = "waiting_elsewhere"
    IDLE = "idle"
    SILENT = "silent"
    STOPPED = "stopped"


_OUTSIDE_A_CALL = {Activity.SILENT: Standing.SILENT, Activity.STOPPED: Standing.STOPPED}


def standing(pause: RankPause, progress: GroupProgress) -> Standing:
    if pause.activity is Activity.BLOCKED and progress.holds_waits:
        return Standing.BLOCKED if progress.waits else Standing.BLOCKED_IN_SUBGROUP
    if pause.activity in (Activity.BLOCKED, Activity.WAITING):
        return Standing.WAITING if progress.waits else Standing.WAITING_ELSEWHERE
    return _OUTSIDE_A_CALL.get(pause.activity, Standing.IDLE)


@dataclass(frozen=True, eq=False)
class Rank:
    node: Node
    process: Process
    pause: RankPause
    child: Child | None = None

    @property
    def pid(self) -> int:
        """Its own, where `process` is the worker that started it."""
        return self.child.pid if self.child else self.process.pid


class Member(NamedTuple):
    rank: Rank
    progress: GroupProgress
    standing: Standing


class Link(NamedTuple):
    """A rank that is held up, the group that it waits in, and whom it waits for there."""

    rank: Rank
    progress: GroupProgress
    awaited: Rank


@dataclass(frozen=True)
class Hang:
    world: str
    #: The ranks that do not come, lowest first. Empty if every rank of a group is blocked.
    late: tuple[Member, ...]
    #: That group's ranks, in that case.
    blocked: tuple[Member, ...]
    #: Whether the late ranks were found by their counts, rather than by ruling the others out.
    is_counted: bool
    #: Everyone else who is held up, directly or through other groups, nearest first.
    held_up: tuple[Link, ...]


def find_hangs(ranks: Iterable[Rank]) -> list[Hang]:
    """At most one for each world. The ranks' pauses must all be going on at one time."""
    everyone = list(ranks)
    worlds: dict[str, dict[str, dict[int, Member]]] = defaultdict(lambda: defaultdict(dict))
    for rank in sorted(everyone, key=lambda rank: rank.pause.since):
        for progress in rank.pause.groups if rank.pause.overdue else ():
            member = Member(rank, progress, standing(rank.pause, progress))
            worlds[progress.world][progress.group][progress.world_rank] = member
    found = (
        _hang(world, [[*members.values()] for _, members in sorted(groups.items())], everyone)
        for world, groups in sorted(worlds.items())
    )
    return [hang for hang in found if hang]


def _hang(world: str, groups: list[list[Member]], everyone: list[Rank]) -> Hang | None:
    rules: tuple[Callable[[list[Member]], Iterator[Member]], ...] = (_behind, _silent, _not_waiting)
    for rule in rules:
        if found := {each.progress.world_rank: each for group in groups for each in rule(group)}:
            late = tuple(member for _, member in sorted(found.items()))
            return Hang(world, late, (), rule is _behind, _held_up_by(late, everyone))
    if whole := [
        group for group in groups if _all_are(group, Standing.BLOCKED, Standing.BLOCKED_IN_SUBGROUP)
    ]:
        smallest = min(whole, key=len)
        blocked = tuple(sorted(smallest, key=lambda member: member.progress.world_rank))
        return Hang(world, (), blocked, False, _held_up_by(blocked, everyone))
    return None


def _behind(group: list[Member]) -> Iterator[Member]:
    """It has not begun the call in which another waits. A stopped one holds that call up even from inside."""
    waits = [each.progress for each in group if each.standing in (Standing.BLOCKED, Standing.WAITING)]
    furthest = max((wait.calls for wait in waits if wait.peer is None), default=-1)
    peers = {wait.peer for wait in waits}
    for member in group:
        if member.standing in (Standing.IDLE, Standing.STOPPED):
            may_equal = member.standing is Standing.STOPPED
            if member.progress.calls < furthest + may_equal or member.progress.world_rank in peers:
                yield member


def _silent(group: list[Member]) -> Iterator[Member]:
    """A rank may hold the GIL while it waits for a device, so it is blamed only if no other can be."""
    if _stands_still(group) and any(each.standing in (Standing.BLOCKED, Standing.WAITING) for each in group):
        yield from (each for each in group if each.standing in (Standing.SILENT, Standing.STOPPED))


def _not_waiting(group: list[Member]) -> Iterator[Member]:
    """gloo counts sends and receives too, so after uneven ones a late rank's count need not be the lowest."""
    waits_for_anyone = (
        each.progress.peer in (None, -1) for each in group if each.standing is Standing.BLOCKED
    )
    if _stands_still(group) and any(waits_for_anyone):
        yield from (each for each in group if each.standing is Standing.IDLE)


def _stands_still(group: list[Member]) -> bool:
    """No rank of it works, and none leads on to another group."""
    return _all_are(group, *set(Standing) - {Standing.BLOCKED_IN_SUBGROUP, Standing.WAITING_ELSEWHERE})


def _all_are(group: list[Member], *standings: Standing) -> bool:
    return len(group) == group[0].progress.size and all(member.standing in standings for member in group)


def _held_up_by(members: Iterable[Member], everyone: list[Rank]) -> tuple[Link, ...]:
    waiting: dict[str, list[tuple[Rank, GroupProgress]]] = defaultdict(list)
    for rank in everyone:
        for wait in rank.pause.waits:
            waiting[wait.group].append((rank, wait))
    reached = [member.rank for member in members]
    known, links = set(reached), []
    for awaited in reached:
        for progress in awaited.pause.groups:
            others = waiting.pop(progress.group, [])
            for rank, wait in others:
                if rank not in known and wait.peer in (None, -1, progress.world_rank):
                    known.add(rank)
                    reached.append(rank)
                    links.append(Link(rank, wait, awaited))
            waiting[progress.group] = [(rank, wait) for rank, wait in others if rank not in known]
    return tuple(links)
