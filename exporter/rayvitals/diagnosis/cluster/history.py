"""What the journals of any number of nodes add up to.

Records come in any order and any number of times, so each is filed under a key, never counted.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from rayvitals import events
from rayvitals.causes import Cause, Routine
from rayvitals.diagnosis.cluster.ranks import Member
from rayvitals.incident import Incident
from rayvitals.node import Node

MAX_INCIDENTS = 20_000
MAX_LIVES = 100_000
MAX_DEVICE_USERS = 200_000
MAX_RANKS = 50_000


@dataclass(frozen=True, slots=True)
class Life:
    node: Node
    pid: int
    name: str | None
    started: float
    ended: float | None = None
    outcome: Routine | Cause | None = None
    incident_id: str | None = None


class Reported(NamedTuple):
    incident: Incident
    #: The node whose journal holds it, which for a lost node is the head.
    by: Node
    #: The greater of two is the newer state.
    progress: tuple[int, float, bool]


@dataclass
class History:
    nodes: dict[tuple[str, str], Node] = field(default_factory=dict)
    reported: dict[str, Reported] = field(default_factory=dict)
    lives: dict[str, Life] = field(default_factory=dict)
    #: By life id: the process's host, and whether its device ever failed to initialise.
    device_users: dict[str, tuple[str, bool]] = field(default_factory=dict)
    groups: dict[str, dict[int, Member]] = field(default_factory=dict)
    #: By node and library: when it was seen, and the version.
    versions: dict[Node, dict[str, tuple[float, str]]] = field(default_factory=dict)
    #: What was left out to keep memory bounded.
    overflowed: set[str] = field(default_factory=set)
    _ranks: int = 0

    def add_node(self, node: Node) -> Node:
        """Returns the one object that stands for this node from now on."""
        node = self.nodes.setdefault((node.session, node.node_id), node)
        if node.ray_version:
            self.versions.setdefault(node, {}).setdefault("ray", (0.0, node.ray_version))
        return node

    def add(self, node: Node, event: events.Event) -> None:
        match event:
            case events.IncidentReported():
                self._add_incident(node, event)
            case events.WorkerSpawned(process=process) if process.life_id not in self.lives:
                self._add_life(process.life_id, Life(node, process.pid, process.name, process.started))
            case events.WorkerExited(process=process):
                outcome = event.cause or event.routine
                life = Life(
                    node, process.pid, process.name, process.started, event.time, outcome, event.incident_id
                )
                self._add_life(process.life_id, life)
            case events.DeviceInitTimed() | events.DeviceInitFailed():
                self._add_device_user(node, event.process.life_id, event.cause)
            case events.RankChanged():
                self._add_rank(node, event)
            case events.VersionsChanged():
                self._add_versions(node, event.time, event.versions)

    def _add_incident(self, node: Node, event: events.IncidentReported) -> None:
        incident = event.incident
        progress = (incident.count, event.time, incident.recovered)
        if known := self.reported.get(incident.id):
            if progress < known.progress:
                return
        else:
            # A flood of exceptions in user code must leave room for the faults.
            limit = MAX_INCIDENTS // 2 if incident.cause is Cause.APPLICATION_ERROR else MAX_INCIDENTS
            if not self._has_room("incidents", len(self.reported), limit):
                return
        self.reported[incident.id] = Reported(incident, node, progress)

    def _add_life(self, life_id: str, life: Life) -> None:
        limit = MAX_LIVES if isinstance(life.outcome, Cause) else MAX_LIVES * 4 // 5
        if life_id in self.lives or self._has_room("worker lives", len(self.lives), limit):
            self.lives[life_id] = life

    def _add_device_user(self, node: Node, life_id: str, cause: Cause | None) -> None:
        # Forking after init is the job's doing, and says nothing about the host.
        if cause is Cause.DEVICE_FORKED:
            return
        known = self.device_users.get(life_id)
        if known or self._has_room("device initialisations", len(self.device_users), MAX_DEVICE_USERS):
            self.device_users[life_id] = (node.host, cause is not None or bool(known and known[1]))

    def _add_rank(self, node: Node, event: events.RankChanged) -> None:
        member = self.groups.get(event.group, {}).get(event.rank)
        if member is None:
            if not self._has_room("ranks", self._ranks, MAX_RANKS):
                return
            self._ranks += 1
            member = self.groups.setdefault(event.group, {})[event.rank] = Member(event.rank, node)
        member.add(node, event)
        self._add_versions(node, event.time, event.versions)

    def _add_versions(self, node: Node, time: float, versions: dict[str, str]) -> None:
        known = self.versions.setdefault(node, {})
        for library, version in versions.items():
            if version:
                known[library] = max(known.get(library, (time, version)), (time, version))

    def _has_room(self, what: str, held: int, limit: int) -> bool:
        if held >= limit:
            self.overflowed.add(what)
        return held < limit
