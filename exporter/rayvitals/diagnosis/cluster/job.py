"""A job, the ids by which it is known, and its attempts to run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rayvitals.causes import JobStatus
from rayvitals.diagnosis.cluster.group import Group
from rayvitals.diagnosis.cluster.history import History, JobRecord
from rayvitals.diagnosis.cluster.incident_graph import groups_of
from rayvitals.events import JobChanged
from rayvitals.incident import Incident


@dataclass(frozen=True)
class Attempt:
    """One try at a distributed run: a group and its subgroups. A retry sets up new ones."""

    groups: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class Job:
    session: str | None
    #: Ray's job id. A submitted job whose entrypoint never connected to Ray has none.
    job_id: str | None
    submission_id: str | None = None
    status: JobStatus = JobStatus.UNKNOWN
    #: The entrypoint, or the driver's script.
    name: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    #: Seconds since the epoch.
    started: float | None = None
    ended: float | None = None
    exit_code: int | None = None
    #: What ended the job or holds it up. A failed job always has one.
    root: Incident | None = None
    #: The root comes first.
    incidents: tuple[Incident, ...] = ()
    #: Every Ray job id that it had, since an entrypoint may run several drivers.
    job_ids: tuple[str, ...] = ()
    #: By the name of each of its groups.
    attempts: Mapping[str, Attempt] = field(default_factory=dict)
    #: False unless an agent recorded how it ended. Until then the verdict may still change.
    settled: bool = False

    @property
    def id(self) -> str:
        """The name that its user knows it by."""
        return self.submission_id or self.job_id or ""

    @property
    def cause(self) -> str:
        return self.root.cause if self.root else "none"

    @property
    def time(self) -> float | None:
        """When it ended, else when it began, else when it last had an incident."""
        times = (each.last_time or each.time for each in self.incidents)
        return self.ended or self.started or max(filter(None, times), default=None)

    def attempts_hit_by(self, incident: Incident) -> set[Attempt]:
        return {self.attempts[group] for group in groups_of(incident) if group in self.attempts}


class JobKey(NamedTuple):
    """Exactly one of the two ids is set."""

    session: str | None
    submission_id: str | None
    job_id: str | None


class JobIndex:
    """Says which job an incident, group or record is of, whichever of the job's ids it carries."""

    def __init__(self, history: History) -> None:
        self._submissions: dict[tuple[str | None, str | None], str] = {}
        # A job's own records come last and win: a Serve replica can carry another job's Ray id.
        for incident, _, _ in history.reported.values():
            if incident.job_id and incident.submission_id:
                self._submissions[incident.session, incident.job_id] = incident.submission_id
        for change, node, *_ in history.jobs.values():
            self._submissions.pop((node.session or None, change.job_id), None)
        for change, node, *_ in history.jobs.values():
            if change.job_id and change.submission_id:
                self._submissions[node.session or None, change.job_id] = change.submission_id
        #: The record that knows best how each job stands comes last.
        self.records: dict[JobKey, list[JobRecord]] = {}
        for record in sorted(history.jobs.values(), key=_authority):
            if key := self.key(record.node.session, record.change.submission_id, record.change.job_id):
                self.records.setdefault(key, []).append(record)

    def key(self, session: str | None, submission_id: str | None, job_id: str | None) -> JobKey | None:
        session = session or None
        if submission_id := submission_id or self._submissions.get((session, job_id)):
            return JobKey(session, submission_id, None)
        return JobKey(session, None, job_id) if job_id else None

    def key_of(self, incident: Incident) -> JobKey | None:
        return self.key(incident.session, incident.submission_id, incident.job_id)

    def with_owner(self, incident: Incident) -> Incident:
        """A worker's node may know only Ray's id of the job."""
        if (key := self.key_of(incident)) is None:
            return incident
        recorded = (record.change.labels for record in self.records.get(key, ()))
        labels = incident.labels or next(filter(None, recorded), {})
        return replace(incident, submission_id=key.submission_id, labels=labels)

    def sort(self, incidents: Iterable[Incident]) -> dict[JobKey | None, list[Incident]]:
        by_job = defaultdict(list)
        for incident in incidents:
            by_job[self.key_of(incident)].append(incident)
        return by_job


def is_of(incident: Incident, job: JobChanged) -> bool:
    """For an agent, which sees one node's events one by one and has no index."""
    if incident.submission_id:
        return incident.submission_id == job.submission_id
    return job.job_id is not None and incident.job_id == job.job_id


def _authority(record: JobRecord) -> tuple[object, ...]:
    """A submission's status is its entrypoint's, which may outlast several drivers."""
    change = record.change
    has_ended = change.status not in (JobStatus.RUNNING, JobStatus.UNKNOWN)
    is_open = change.status is JobStatus.RUNNING
    return has_ended, not is_open, not record.listed, change.submission_id is not None, change.time


def find_attempts(incidents: Sequence[Incident], groups: Sequence[Group]) -> dict[str, Attempt]:
    """A group is a subgroup if one of its processes joined it while it was still in an earlier group."""
    parents = {name: name for incident in incidents for name in groups_of(incident)}
    outermost: dict[tuple[str, int | None], tuple[str, float]] = {}
    memberships = ((member, group.name) for group in groups for member in group.members.values())
    for member, name in sorted(memberships, key=lambda membership: membership[0].joined):
        process = (member.node.node_id, member.pid)
        if process not in outermost or outermost[process][1] <= member.joined:
            outermost[process] = (name, member.left)
        parents[name] = outermost[process][0]
    families = defaultdict(set)
    for name, parent in parents.items():
        families[parent].add(name)
    attempts = {parent: Attempt(frozenset(names)) for parent, names in families.items()}
    return {name: attempts[parent] for name, parent in parents.items()}
