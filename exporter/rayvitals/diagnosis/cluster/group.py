"""A collective group, and which of its ranks the others waited for.

Nodes' clocks are never compared. Every rank makes the same setup calls in the same order, so one
rank's n-th call of a phase is matched with the others' n-th, and only their lengths are compared.
"""

import math
from collections.abc import Iterable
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
    #: When it joined the group, and when it failed or left, by its own node's clock.
    joined: float = math.inf
    left: float = math.inf
    #: Where it was while the others waited.
    stack: str | None = None
    settings: dict[str, str] | None = None
    _seen: float = -math.inf
    _stack_seen: float = -math.inf
    _steps: dict[tuple[float, Phase, RankState], float | None] = field(default_factory=dict)

    def add(self, node: Node, event: RankChanged) -> None:
        self.world_size = max(self.world_size, event.world_size)
        self.joined = min(self.joined, event.time)
        if event.state in (RankState.FAILED, RankState.ENDED):
            self.left = min(self.left, event.time)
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


@dataclass
class Group:
    name: str
    session: str | None = None
    job_id: str | None = None
    #: By rank. Empty if only a console tells of the group.
    members: dict[int, Member] = field(default_factory=dict)

    def failed_at_once(self, incident: Incident) -> bool:
        """Whether the incident's rank hit an error of its own, such as a taken port, before it had waited."""
        _, call = self._call_of(incident)
        return call is not None and call.state is RankState.FAILED and (call.seconds or 0) < 1

    def absence(self, incident: Incident) -> Absence | None:
        """The ranks that kept the incident's rank waiting."""
        index, call = self._call_of(incident)
        if call is None or incident.phase is None:
            return None
        members = dict(sorted(self.members.items()))
        made = {rank: member.calls(incident.phase) for rank, member in members.items()}
        arrived = {rank: calls[index] for rank, calls in made.items() if len(calls) > index}
        if call.state is RankState.OK:
            waits = {rank: each.seconds for rank, each in arrived.items() if each.seconds is not None}
            late = [members[rank] for rank in waits if waits[rank] * LATE_FACTOR < (call.seconds or 0)]
            delay = max(waits.values(), default=0) - min(waits.values(), default=0)
            return _naming(late, f"came {delay:.0f} s late") if late else None
        if absent := [member for rank, member in members.items() if rank not in arrived]:
            verb = "ended without reaching" if all(member.ended for member in absent) else "did not reach"
            return _naming(absent, f"{verb} {incident.phase}")
        failed = [members[rank] for rank in arrived if arrived[rank].state is RankState.FAILED]
        if failed and call.state is RankState.WAITING:
            return _naming(failed, f"dropped out of {incident.phase}")
        world_size = min(max(member.world_size for member in members.values()), 1_000_000)
        if unseen := tuple(rank for rank in range(world_size) if rank not in members):
            doubt = "never started, or on a node whose journal was not read"
            return Absence(unseen, f"There is no record of {_ranks(unseen)} of {world_size}: {doubt}.")
        return None

    def _call_of(self, incident: Incident) -> tuple[int, Call | None]:
        """How many calls of the incident's phase its rank had made before, and the call that it is about."""
        member = self.members.get(incident.rank) if incident.rank is not None else None
        calls = member.calls(incident.phase) if member and incident.phase else []
        # The incident and its rank's calls were timed by one clock.
        until = math.inf if incident.time is None else incident.time + 0.01
        index = max((n for n, call in enumerate(calls) if call.began <= until), default=0)
        return index, calls[index] if calls else None


def _place(node: Node) -> str:
    return f"{node.host} ({node.ip})" if node.host != node.ip else node.host


def _naming(members: list[Member], what: str) -> Absence:
    ranks = tuple(member.rank for member in members)
    places = list(dict.fromkeys(_place(member.node) for member in members))
    evidence = []
    for member in members[:MAX_NAMED]:
        line = f"Rank {member.rank} (pid {member.pid}) on {_place(member.node)} {what}."
        evidence.append(Evidence("ranks", f"{line} It was at:\n{member.stack}" if member.stack else line))
    return Absence(ranks, f"The wait was for {_ranks(ranks)} on {few(places)}, which {what}.", (*evidence,))


def _ranks(ranks: tuple[int, ...]) -> str:
    return f"rank{'s' if len(ranks) > 1 else ''} {few(map(str, ranks))}"


def few(names: Iterable[str]) -> str:
    listed = list(names)
    rest = len(listed) - MAX_NAMED
    return ", ".join(listed[:MAX_NAMED]) + (f" and {rest} more" if rest > 0 else "")
