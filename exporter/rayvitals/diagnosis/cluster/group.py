"""A collective group, and which of its ranks the others waited for.

Nodes' clocks are never compared. Every rank makes the same setup calls in the same order, so one
rank's n-th call is matched with the others' n-th, and only their lengths are compared.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from rayvitals.causes import Phase
from rayvitals.diagnosis.missing_rank import Progress, find_missing
from rayvitals.events import RankChanged, RankState
from rayvitals.incident import Evidence, Incident
from rayvitals.node import Node

MAX_STEPS = 256
#: A rank may have been the late one if another waited this many times as long as it did.
LATE_FACTOR = 4
MAX_NAMED = 4


@dataclass(frozen=True)
class Call:
    """One rank's time inside one setup call."""

    phase: Phase
    began: float
    state: RankState
    seconds: float = 0.0
    #: How many calls the rank had come through before.
    earlier: int = 0
    #: How long its previous call took, and the time since that, or since the rank joined.
    previous_seconds: float = 0.0
    gap: float = 0.0

    @property
    def progress(self) -> Progress:
        return Progress(self.earlier + 1 if self.state is RankState.OK else self.earlier, self.state)


@dataclass(slots=True)
class Member:
    rank: int
    node: Node
    pid: int | None = None
    world_size: int = 0
    backend: str = "unknown"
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
        if event.state is RankState.OK:
            self.backend = event.backend
        if event.state is RankState.JOINED:
            if event.stack and event.time >= self._stack_seen:
                self._stack_seen, self.stack = event.time, event.stack
        elif event.phase and not ended and len(self._steps) < MAX_STEPS:
            self._steps[event.time, event.phase, event.state] = event.seconds
        if event.state is RankState.WAITING and not self.settings:
            self.settings = event.settings

    def calls(self) -> list[Call]:
        calls: list[Call] = []
        previous = Call(Phase.RENDEZVOUS, self.joined, RankState.JOINED)
        for call in sorted(
            (each for phase in Phase for each in self._calls_in(phase)), key=lambda c: c.began
        ):
            gap = max(0.0, call.began - previous.began - previous.seconds)
            previous = replace(
                call, earlier=previous.progress.completed, previous_seconds=previous.seconds, gap=gap
            )
            calls.append(previous)
        return calls

    def _calls_in(self, phase: Phase) -> list[Call]:
        calls: list[Call] = []
        for (time, of_phase, state), seconds in sorted(self._steps.items(), key=lambda step: step[0][0]):
            if of_phase is not phase:
                continue
            if not calls or calls[-1].state is not RankState.WAITING:
                calls.append(Call(phase, time - (seconds or 0), state, seconds or 0))
            elif state is not RankState.WAITING:
                calls[-1] = replace(calls[-1], state=state, seconds=seconds or 0)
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
        call = self._call_of(incident)
        return call is not None and call.state is RankState.FAILED and call.seconds < 1

    def absence(self, incident: Incident) -> Absence | None:
        """The ranks that kept the incident's rank waiting."""
        call = self._call_of(incident)
        if call is None or incident.rank is None:
            return None
        if call.state is RankState.OK:
            return self._lateness(self.members[incident.rank], call)
        latest = {rank: calls[-1] for rank, member in self.members.items() if (calls := member.calls())}
        latest[incident.rank] = call
        missing = find_missing({r: latest[r].progress if r in latest else Progress() for r in self.members})
        held_up = (each for each in latest.values() if each.progress.is_held_up)
        phase = min(held_up, key=lambda each: (each.earlier, each is not call)).phase
        if absent := [self.members[rank] for rank in missing.absent]:
            verb = "ended without reaching" if all(member.ended for member in absent) else "did not reach"
            return _naming(absent, f"{verb} {phase}")
        # Ranks that failed in the same call as this one did were no more at fault than it.
        if missing.dropped_out and incident.rank not in missing.dropped_out:
            return _naming([self.members[rank] for rank in missing.dropped_out], f"dropped out of {phase}")
        if unseen := self._unseen():
            doubt = "never started, or on a node whose journal was not read"
            return Absence(unseen, f"There is no record of {_ranks(unseen)} of {self._size()}: {doubt}.")
        return None

    def _lateness(self, waiter: Member, wait: Call) -> Absence | None:
        """After a wait that ended well. A late rank's own call was short, but so are some others'."""
        calls = {
            rank: call
            for rank, member in sorted(self.members.items())
            for call in member.calls()
            if call.earlier == wait.earlier and call.state is RankState.OK
        }
        short = {rank: call for rank, call in calls.items() if call.seconds * LATE_FACTOR < wait.seconds}
        long_time = wait.seconds / 2
        slow = [rank for rank, call in short.items() if call.gap - wait.gap >= long_time]
        # One that came straight from a long wait in the call before was held up like the rest.
        late = [
            rank
            for rank, call in short.items()
            if rank in slow or call.previous_seconds - wait.previous_seconds < long_time
        ]
        # Only rank 0 waits in the rendezvous of a backend that connects lazily, as NCCL does.
        if calls.keys() - short.keys() == {0} and wait.phase is Phase.RENDEZVOUS and waiter.backend != "gloo":
            last_on_node = {
                self.members[r].node: calls[r].began for r in sorted(late, key=lambda r: calls[r].began)
            }
            last_on_node[waiter.node] = wait.began + wait.seconds
            late = [
                rank for rank in late if last_on_node[self.members[rank].node] - calls[rank].began < long_time
            ]
            shown = [rank for rank in late if rank in slow or self.members[rank].node == waiter.node]
            if late and not shown and len(suspects := tuple(sorted((*late, *self._unseen())))) > 1:
                return Absence((), f"The records do not show which of {_ranks(suspects)} came late.")
            late = shown or late
        if not late:
            return None
        delay = max(call.seconds for call in calls.values()) - min(calls[rank].seconds for rank in late)
        return _naming([self.members[rank] for rank in late], f"came {delay:.0f} s late")

    def _size(self) -> int:
        return min(max(member.world_size for member in self.members.values()), 1_000_000)

    def _unseen(self) -> tuple[int, ...]:
        return tuple(rank for rank in range(self._size()) if rank not in self.members)

    def _call_of(self, incident: Incident) -> Call | None:
        member = self.members.get(incident.rank) if incident.rank is not None else None
        calls = [call for call in member.calls() if call.phase is incident.phase] if member else []
        # The incident and its rank's calls were timed by one clock.
        until = math.inf if incident.time is None else incident.time + 0.01
        return next((call for call in reversed(calls) if call.began <= until), calls[0] if calls else None)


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
