"""The ranks of a collective group, and which of them the others waited for.

Nodes' clocks are never compared. Every rank makes the same setup calls in the same order, so one
rank's n-th call of a phase is matched with the others' n-th, and only their lengths are compared.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from rayvitals.causes import Phase
from rayvitals.events import RankChanged, RankState
from rayvitals.incident import Evidence, Incident
from rayvitals.node import Node

MAX_STEPS = 256
#: A rank was the late one if the others waited this many times as long as it did.
LATE_FACTOR = 4
MAX_NAMED = 4


@dataclass(frozen=True)
class Call:
    """One rank's time inside one setup call."""

    began: float
    state: RankState
    seconds: float | None = None


@dataclass(slots=True)
class Member:
    rank: int
    node: Node
    pid: int | None = None
    world_size: int = 0
    ended: bool = False
    #: Where it was while the others waited.
    stack: str | None = None
    settings: dict[str, str] | None = None
    _seen: float = float("-inf")
    _stack_seen: float = float("-inf")
    _steps: dict[tuple[float, Phase, RankState], float | None] = field(default_factory=dict)

    def add(self, node: Node, event: RankChanged) -> None:
        self.world_size = max(self.world_size, event.world_size)
        ended = event.state is RankState.ENDED
        if (event.time, ended) >= (self._seen, self.ended):
            self._seen, self.ended, self.node, self.pid = event.time, ended, node, event.process.pid
        if event.state is RankState.JOINED:
            if event.stack and event.time >= self._stack_seen:
                self._stack_seen, self.stack = event.time, event.stack
        elif event.phase and not ended and len(self._steps) < MAX_STEPS:
            self._steps[event.time, event.phase, event.state] = event.seconds
        if event.state is RankState.WAITING and not self.settings:
            self.settings = event.settings

    def calls(self, phase: Phase) -> list[Call]:
        calls: list[Call] = []
        for (time, of_phase, state), seconds in sorted(self._steps.items(), key=lambda step: step[0][0]):
            if of_phase is not phase:
                continue
            if not calls or calls[-1].state is not RankState.WAITING:
                calls.append(Call(time - (seconds or 0), state, seconds))
            elif state is not RankState.WAITING:
                calls[-1] = replace(calls[-1], state=state, seconds=seconds)
        return calls


@dataclass(frozen=True)
class Absence:
    ranks: tuple[int, ...]
    sentence: str
    evidence: tuple[Evidence, ...] = ()


def place(node: Node) -> str:
    return f"{node.host} ({node.ip})" if node.host != node.ip else node.host


def own_call(incident: Incident, members: Mapping[int, Member]) -> tuple[int, Call] | None:
    """The call that the incident is about, and how many of that phase came before it."""
    member = members.get(incident.rank) if incident.rank is not None else None
    calls = member.calls(incident.phase) if member and incident.phase else []
    if not calls:
        return None
    # The incident and its rank's calls were timed by one clock.
    begun = [n for n, call in enumerate(calls) if incident.time is None or call.began <= incident.time + 0.01]
    index = begun[-1] if begun else 0
    return index, calls[index]


def find_absence(incident: Incident, members: Mapping[int, Member]) -> Absence | None:
    """Who kept the incident's rank waiting, as far as these members tell."""
    own = own_call(incident, members)
    if own is None or incident.phase is None:
        return None
    index, call = own
    made = {rank: member.calls(incident.phase) for rank, member in members.items()}
    arrived = {rank: calls[index] for rank, calls in made.items() if len(calls) > index}
    if call.state is RankState.OK:
        return _late(members, arrived, call.seconds or 0)
    if absent := [members[rank] for rank in sorted(members) if rank not in arrived]:
        verb = "ended without reaching" if all(member.ended for member in absent) else "did not reach"
        return _naming(absent, f"{verb} {incident.phase}")
    failed = [members[rank] for rank in sorted(arrived) if arrived[rank].state is RankState.FAILED]
    if failed and call.state is RankState.WAITING:
        return _naming(failed, f"dropped out of {incident.phase}")
    world_size = min(max(member.world_size for member in members.values()), 1_000_000)
    if unseen := tuple(rank for rank in range(world_size) if rank not in members):
        return Absence(
            unseen,
            f"There is no record of {_ranks(unseen)} of {world_size}: never started, "
            "or on a node whose journal was not read.",
        )
    return None


def _late(members: Mapping[int, Member], arrived: Mapping[int, Call], waited: float) -> Absence | None:
    waits = {rank: call.seconds for rank, call in arrived.items() if call.seconds is not None}
    late = [rank for rank in sorted(waits) if waits[rank] * LATE_FACTOR < waited]
    if not late:
        return None
    delay = max(waits.values()) - min(waits.values())
    return _naming([members[rank] for rank in late], f"came {delay:.0f} s late")


def _naming(members: list[Member], what: str) -> Absence:
    ranks = tuple(member.rank for member in members)
    places = list(dict.fromkeys(place(member.node) for member in members))
    evidence = []
    for member in members[:MAX_NAMED]:
        line = f"Rank {member.rank} (pid {member.pid}) on {place(member.node)} {what}."
        evidence.append(Evidence("ranks", f"{line} It was at:\n{member.stack}" if member.stack else line))
    return Absence(ranks, f"The wait was for {_ranks(ranks)} on {few(places)}, which {what}.", (*evidence,))


def _ranks(ranks: tuple[int, ...]) -> str:
    return f"rank{'s' if len(ranks) > 1 else ''} {few(map(str, ranks))}"


def few(names: Iterable[str]) -> str:
    listed = list(names)
    rest = len(listed) - MAX_NAMED
    return ", ".join(listed[:MAX_NAMED]) + (f" and {rest} more" if rest > 0 else "")
