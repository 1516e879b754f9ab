"""The series with a `group` label, which would otherwise grow with every trial and retry."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from rayvitals.causes import Phase
from rayvitals.diagnosis.missing_rank import Progress
from rayvitals.events import RankChanged, RankState
from rayvitals.sinks.metrics import catalog
from rayvitals.sinks.metrics.series import Series, tidy

EXPIRY_SECONDS = 300
#: Subgroups that are set up, and groups that are over, are shown while the series number no more than this.
USUAL_SERIES = 48
#: Groups in the middle of setup may go up to this, since a hang must be visible. So may live worlds: on
#: the node of the rank that the others wait for, nothing shows that there is a hang.
MOST_SERIES = 512
MOST_RANKS = 1024
_LARGEST_WORLD = 10**7

_ENDED, _IDLE, _JOINING, _WAITING = range(4)
_URGENCY = {RankState.ENDED: _ENDED, RankState.JOINED: _JOINING, RankState.WAITING: _WAITING}


@dataclass(frozen=True)
class Member:
    life_id: str
    state: RankState
    phase: Phase | None
    #: Not compared, so that hearing the same state again does not move it.
    since: float = field(compare=False)
    #: None if an agent that did not count calls saw it join.
    progress: Progress | None = None

    def series_count(self) -> int:
        return 1 + (self.state is RankState.WAITING) + bool(self.progress and self.progress.begun)


@dataclass
class Group:
    name: str
    world_size: int
    members: dict[int, Member] = field(default_factory=dict)
    #: Whether it has been counted as dropped.
    dropped: bool = False
    subgroup: bool = False

    def urgency(self) -> int:
        return max(_URGENCY.get(member.state, _IDLE) for member in self.members.values())

    def priority(self) -> tuple[bool, bool, int]:
        urgency = self.urgency()
        return urgency == _WAITING, urgency != _ENDED and not self.subgroup, urgency

    def cap(self) -> int:
        _, is_live_world, urgency = self.priority()
        return MOST_SERIES if is_live_world or urgency >= _JOINING else USUAL_SERIES

    def series_count(self) -> int:
        return 1 + sum(member.series_count() for member in self.members.values())


class GroupSeries:
    def __init__(self, groups: Iterable[Group] = ()) -> None:
        #: The most recently changed comes last.
        self.groups = {group.name: group for group in groups if group.members}

    def change(self, event: RankChanged) -> None:
        if not (0 <= event.rank < _LARGEST_WORLD and 0 <= event.world_size < _LARGEST_WORLD):
            return
        name = tidy(event.group[:32])
        group = self.groups.get(name) or Group(name, event.world_size)
        known = group.members.get(event.rank)
        member = Member(event.process.life_id, event.state, event.phase, event.time, _progress(known, event))
        taken_over = known and known.state is not RankState.ENDED and known.life_id != member.life_id
        # A retry may take over a rank before the end of its last holder is heard of.
        if taken_over and event.state in (RankState.FAILED, RankState.ENDED):
            return
        group.world_size, group.subgroup = event.world_size, event.subgroup
        if member != known and (known or len(group.members) < (MOST_SERIES - 1) // 3):
            group.members[event.rank] = member
        self.groups.pop(name, None)
        self.groups[name] = group

    def trim(self, now: float) -> int:
        """Applies the caps. Returns how many live groups newly lost their series."""
        ranked = self._ranked(now)
        shown = {group.name for group in _within_cap(ranked)}
        dropped = ranks = 0
        for group in ranked:
            if group.name not in shown and not group.dropped and group.urgency() != _ENDED:
                group.dropped = True
                dropped += 1
            # Hidden groups are remembered, to come back whole when one of their ranks waits again.
            ranks += len(group.members)
            if ranks > MOST_RANKS:
                del self.groups[group.name]
        return dropped

    def read(self, now: float) -> list[Series]:
        sizes, members, waiting = map(Series, (catalog.WORLD_SIZE, catalog.MEMBER, catalog.WAITING_SINCE))
        calls = Series(catalog.SETUP_CALLS)
        for group in _within_cap(self._ranked(now)):
            sizes.set(group.name, value=group.world_size)
            for rank, member in group.members.items():
                members.set(group.name, rank, value=1)
                if member.state is RankState.WAITING:
                    waiting.set(group.name, rank, member.phase or Phase.RENDEZVOUS, value=member.since)
                if member.progress and member.progress.begun:
                    calls.set(group.name, rank, member.progress.state, value=member.progress.begun)
        return [sizes, members, waiting, calls]

    def _ranked(self, now: float) -> list[Group]:
        """Forgets what has expired. The most urgent comes first, and among equals the latest."""
        for group in list(self.groups.values()):
            for rank, member in list(group.members.items()):
                if member.state is RankState.ENDED and now - member.since >= EXPIRY_SECONDS:
                    del group.members[rank]
            if not group.members:
                del self.groups[group.name]
        return sorted(self.groups.values(), key=Group.priority)[::-1]


def _progress(known: Member | None, event: RankChanged) -> Progress | None:
    """The count starts again when another process takes the rank, or the same one joins anew."""
    goes_on = known and known.life_id == event.process.life_id and known.state is not RankState.ENDED
    before = known.progress if known and goes_on else Progress()
    if before is None or event.state in (RankState.JOINED, RankState.ENDED):
        return before
    return Progress(before.completed + 1 if event.state is RankState.OK else before.completed, event.state)


def _within_cap(ranked: list[Group]) -> list[Group]:
    shown: list[Group] = []
    count = 0
    for group in ranked:
        count += group.series_count()
        if shown and count > group.cap():
            break
        shown.append(group)
    return shown
