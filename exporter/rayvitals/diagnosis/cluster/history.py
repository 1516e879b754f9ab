"""What the journals of any number of nodes add up to.

Records come in any order and any number of times, so each is filed under a key, never counted.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from rayvitals import events
from rayvitals.causes import Cause, JobStatus, Routine
from rayvitals.diagnosis.cluster.group import Group, Member
from rayvitals.diagnosis.cluster.pauses import PauseRecord
from rayvitals.incident import Incident
from rayvitals.node import Node

MAX_INCIDENTS = 20_000
MAX_WORKERS = 100_000
MAX_DEVICE_USERS = 200_000
MAX_STANDSTILLS = 50_000
MAX_RANKS = 50_000
MAX_PAUSES = 100_000
MAX_JOB_RECORDS = 200_000


@dataclass(frozen=True, slots=True)
class Worker:
    node: Node
    pid: int
    name: str | None
    started: float
    ended: float | None = None
    outcome: Routine | Cause | None = None
    incident_id: str | None = None
    job_id: str | None = None
    submission_id: str | None = None


class Revision(NamedTuple):
    """Orders the states of one incident: the greater is the newer."""

    occurrences: int
    #: An amendment can be dated before the report that it corrects.
    amended: bool
    time: float
    recovered: bool


class Reported(NamedTuple):
    incident: Incident
    #: The node whose journal holds it, which for a lost node is the head.
    by: Node
    revision: Revision


class JobRecord(NamedTuple):
    change: events.JobChanged
    #: The driver's node, if it is known.
    node: Node
    #: True if it is from Ray's list of jobs, which knows less than an agent.
    listed: bool = False
    #: What Ray's own message says of a listed job's failure.
    told: Incident | None = None


@dataclass
class History:
    nodes: dict[tuple[str, str], Node] = field(default_factory=dict)
    reported: dict[str, Reported] = field(default_factory=dict)
    jobs: dict[tuple[object, ...], JobRecord] = field(default_factory=dict)
    #: What each node last said of its memory.
    memory: dict[Node, events.MemoryFilled] = field(default_factory=dict)
    workers: dict[str, Worker] = field(default_factory=dict)
    #: By process: its node, and the causes for which its device failed to initialise.
    device_users: dict[str, tuple[Node, tuple[Cause, ...]]] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    #: The latest word on each, by its process and its start.
    standstills: dict[tuple[str, float], tuple[Node, events.Standstill]] = field(default_factory=dict)
    #: By process and start.
    pauses: dict[tuple[str, float], PauseRecord] = field(default_factory=dict)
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
            case events.JobChanged():
                self.add_job(JobRecord(event, node))
            case events.WorkerSpawned(process=process) if process.life_id not in self.workers:
                self._add_worker(node, process)
            case events.WorkerExited(process=process):
                self._add_worker(node, process, event.time, event.cause or event.routine, event.incident_id)
            case events.DeviceInitTimed() | events.DeviceInitFailed():
                self._add_device_user(node, event.process.life_id, event.cause)
            case events.RankChanged():
                self._add_rank(node, event)
            case events.Standstill():
                self._add_standstill(node, event)
            case events.PauseChanged():
                self._add_pause(node, event)
            case events.MemoryFilled() if event.time >= self.memory.get(node, event).time:
                self.memory[node] = event
            case events.VersionsChanged():
                self._add_versions(node, event.time, event.versions)

    def add_job(self, record: JobRecord) -> None:
        change = record.change
        is_end = change.status is not JobStatus.RUNNING
        key = (record.node.session, change.submission_id, change.job_id, is_end, record.listed)
        if known := self.jobs.get(key):
            if change.time >= known.change.time:
                self.jobs[key] = record
        elif self._has_room("jobs", len(self.jobs), MAX_JOB_RECORDS):
            self.jobs[key] = record

    def _add_incident(self, node: Node, event: events.IncidentReported) -> None:
        incident = event.incident
        revision = Revision(incident.count, not event.added, event.time, incident.recovered)
        if known := self.reported.get(incident.id):
            if revision < known.revision:
                return
        else:
            # A flood of exceptions in user code must leave room for the faults.
            limit = MAX_INCIDENTS // 2 if incident.cause is Cause.APPLICATION_ERROR else MAX_INCIDENTS
            if not self._has_room("incidents", len(self.reported), limit):
                return
        self.reported[incident.id] = Reported(incident, node, revision)

    def _add_worker(
        self,
        node: Node,
        process: events.Process,
        ended: float | None = None,
        outcome: Routine | Cause | None = None,
        incident_id: str | None = None,
    ) -> None:
        limit = MAX_WORKERS if isinstance(outcome, Cause) else MAX_WORKERS * 4 // 5
        if process.life_id in self.workers or self._has_room("workers", len(self.workers), limit):
            self.workers[process.life_id] = Worker(
                node=node,
                pid=process.pid,
                name=process.name,
                started=process.started,
                ended=ended,
                outcome=outcome,
                incident_id=incident_id,
                job_id=process.job_id,
                submission_id=process.submission_id,
            )

    def _add_device_user(self, node: Node, life_id: str, cause: Cause | None) -> None:
        known = life_id in self.device_users
        if known or self._has_room("device initialisations", len(self.device_users), MAX_DEVICE_USERS):
            _, failures = self.device_users.get(life_id, (node, ()))
            self.device_users[life_id] = (node, (*{*failures, cause},) if cause else failures)

    def _add_rank(self, node: Node, event: events.RankChanged) -> None:
        group = self.groups.get(event.group) or Group(event.group, node.session, event.process.job_id)
        if event.rank not in group.members:
            if not self._has_room("ranks", self._ranks, MAX_RANKS):
                return
            self._ranks += 1
            self.groups[group.name] = group
            group.members[event.rank] = Member(event.rank, node)
        group.members[event.rank].add(node, event)
        self._add_versions(node, event.time, event.versions)

    def _add_standstill(self, node: Node, event: events.Standstill) -> None:
        key = (event.process.life_id, event.since)
        if known := self.standstills.get(key):
            if event.time >= known[1].time:
                self.standstills[key] = (node, event)
        elif self._has_room("standstills", len(self.standstills), MAX_STANDSTILLS):
            self.standstills[key] = (node, event)

    def _add_pause(self, node: Node, event: events.PauseChanged) -> None:
        key = (event.whose, event.pause.since)
        # A flood of short pauses must leave room for a hang.
        limit = MAX_PAUSES if event.pause.overdue else MAX_PAUSES // 2
        if key in self.pauses or self._has_room("pauses of ranks", len(self.pauses), limit):
            self.pauses.setdefault(key, PauseRecord(node, event.process, event.child, event.whose)).add(event)

    def _add_versions(self, node: Node, time: float, versions: dict[str, str]) -> None:
        known = self.versions.setdefault(node, {})
        for library, version in versions.items():
            if version:
                known[library] = max(known.get(library, (time, version)), (time, version))

    def _has_room(self, what: str, held: int, limit: int) -> bool:
        if held >= limit:
            self.overflowed.add(what)
        return held < limit
