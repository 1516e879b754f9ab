"""Opens incidents, and folds repeats into them."""

from dataclasses import dataclass, field, replace
from typing import TypeVar

from rayvitals.causes import Cause, Component, Family, Kind, Role
from rayvitals.diagnosis.identifiers import digest, group_trace_id
from rayvitals.diagnosis.node import owners
from rayvitals.diagnosis.node.memory import kills
from rayvitals.diagnosis.node.state import Alike, Draft, Moment, ProcessRecord, State, remember
from rayvitals.events import Event, IncidentReported
from rayvitals.incident import Evidence, Incident
from rayvitals.masking import mask
from rayvitals.node import Node

#: Processes that fail alike, with no longer pause than this, add to one incident's count.
REPEAT_SECONDS = 600.0
#: torch gives up on a rank after half an hour, so an older failure cannot be why a rank waits.
WAIT_SECONDS = 2000.0
PEER_SECONDS = 2.0
REMEMBERED = 1000
LISTED = 64
EVIDENCE_LINES, EVIDENCE_LENGTH = 12, 2000

T = TypeVar("T")


@dataclass
class IncidentLog:
    """One step of diagnosis: the state, the time, and the events so far."""

    node: Node
    state: State
    now: Moment
    stall_seconds: float
    events: list[Event] = field(default_factory=list)

    def report(self, process: ProcessRecord | None, draft: Draft, time: float, count: int = 1) -> str:
        """Opens an incident or adds to the one that it repeats, and returns that incident's id."""
        if process is None or not kills.is_kill(draft):
            return self._open_or_repeat(process, draft, time, count)
        draft = kills.with_culprit(self.state, process, draft, time, self.now)
        incident_id = self._open_or_repeat(process, draft, time, count)
        if shortage := self.state.memory.shortage:
            shortage.incident_id = shortage.incident_id or incident_id
        if root := self.state.incident(draft.caused_by):
            self.amend(kills.with_victim(root, mask(subject(process))), time)
        return incident_id

    def _open_or_repeat(self, process: ProcessRecord | None, draft: Draft, time: float, count: int) -> str:
        new = self._complete(process, draft, time, count)
        is_rank = new.rank is not None and not draft.fold_at_once
        # Not the rank's number, which Train may change at each retry.
        place = () if draft.fold_at_once else (new.name, new.where, is_rank, new.phase, new.device)
        whose = (new.job_id, new.submission_id, new.component)
        how = (new.cause, new.role, new.signal, new.may_be_handled, draft.dedup_key)
        key = digest(*whose, *how, *place, length=16)
        if is_rank and self._holds_another_rank(key, new):
            key = digest(key, new.rank, length=16)
        alike = self.state.alike.pop(key, None)
        recent = alike is not None and self.now.steady - alike.last_steady <= REPEAT_SECONDS
        if alike is not None and recent and alike.latest_id in self.state.incidents:
            alike.last_steady = self.now.steady
            self.repeat(alike.latest_id, process, time, count, new.group)
        else:
            alike = Alike(new.id, self.now.steady)
            self._publish(new, process, time, added=count, first=True)
        remember(self.state.alike, key, alike, REMEMBERED)
        if new.group and new.role is Role.ROOT and new.cause is not Cause.COLLECTIVE_STALLED:
            self._note_root(new.group, alike.latest_id, time)
        return alike.latest_id

    def open(self, incident: Incident, process: ProcessRecord | None) -> None:
        """Publishes an incident that is complete, and repeats no other."""
        self._publish(incident, process, self.now.wall, added=1, first=True)
        if incident.group and incident.role is Role.ROOT:
            self._note_root(incident.group, incident.id, self.now.wall)

    def repeat(
        self, incident_id: str, process: ProcessRecord | None, time: float, count: int, group: str | None
    ) -> None:
        incident = self.state.incidents[incident_id]
        repeated = replace(
            incident,
            count=incident.count + count,
            last_time=max(time, incident.last_time or time),
            recovered=False,
            pids=_listed(incident.pids, incident.pid, process.identity().pid if process else None),
            groups=_listed(incident.groups, incident.group, group),
        )
        self._publish(repeated, process, time, added=count, first=False)

    def amend(self, incident: Incident, time: float) -> None:
        """Publishes a changed copy of a known incident."""
        if incident != self.state.incidents[incident.id]:
            self._publish(incident, None, time, added=0, first=False)

    def recover(self, incident_id: str | None, time: float) -> None:
        if incident := self.state.incident(incident_id):
            self.amend(replace(incident, recovered=True), time)

    def _holds_another_rank(self, key: str, new: Incident) -> bool:
        alike = self.state.alike.get(key)
        latest = self.state.incidents.get(alike.latest_id) if alike else None
        if latest is None or new.group not in (latest.group, *latest.groups):
            return False
        return latest.rank != new.rank or new.group != latest.group

    def _note_root(self, group: str, incident_id: str, time: float) -> None:
        root = self._root_of(group, time) or incident_id
        remember(self.state.group_roots, group, root, REMEMBERED)
        # A rank can say that it lost its peer before that peer's own failure has been read.
        for lost in [each for each in self.state.incidents.values() if each.group == group]:
            unexplained = lost.cause is Cause.COLLECTIVE_PEER_LOST and lost.caused_by is None
            if unexplained and time - (lost.last_time or 0) < PEER_SECONDS:
                self.amend(replace(lost, caused_by=root), time)

    def _root_of(self, group: str | None, time: float) -> str | None:
        root = self.state.incident(self.state.group_roots.get(group or ""))
        if group is None or root is None or root.recovered or time - (root.last_time or 0) > WAIT_SECONDS:
            return None
        setups = (each.began for _, each in self.state.members(group) if each.rank == root.rank)
        # If that rank has begun another setup, it has carried on or been replaced, and nobody waits for it.
        return None if any(began and began.time > (root.last_time or 0) for began in setups) else root.id

    def _complete(self, process: ProcessRecord | None, draft: Draft, time: float, count: int) -> Incident:
        node, cause = draft.other_node or self.node, draft.cause
        life_id = process.life_id if process else ""
        member = process.membership(draft.group) if process else None
        group = draft.group or (member.group if member else None)
        phase = draft.phase or (member.phase if member else None)
        only_waited = cause.family is Family.COLLECTIVE and cause.kind in (Kind.WAIT, Kind.LOSS)
        caused_by = draft.caused_by or (self._root_of(group, time) if only_waited else None)
        owner = draft.owner or (process.owner() if process else owners.of_job(self.state, draft.job_id))
        is_cascade = caused_by or draft.is_cascade or cause is Cause.COLLECTIVE_PEER_LOST
        return Incident(
            id=digest(self.node.node_id, life_id, cause, draft.dedup_key, time, length=16),
            caused_by=caused_by,
            time=time,
            last_time=time,
            cause=cause,
            role=Role.CASCADE if is_cascade else Role.ROOT,
            certainty=draft.certainty,
            count=count,
            session=node.session or None,
            node=node.ip or None,
            node_id=node.node_id or None,
            host=node.host or None,
            component=draft.component or (process.component if process else Component.NODE),
            pid=(process.worker_pid or process.pid) if process and process.pid else draft.pid,
            child=process.child if process else None,
            worker_id=process.worker_id if process else draft.worker_id,
            job_id=owner.job_id or draft.job_id,
            submission_id=owner.submission_id,
            labels=owner.labels,
            workload=draft.workload or (process.work(draft.name) if process else None),
            where=draft.where,
            may_be_handled=draft.may_be_handled,
            origin=draft.origin,
            name=draft.name or (process.name if process else None),
            group=group,
            rank=member.rank if member else None,
            phase=phase,
            device=draft.device,
            trace_id=group_trace_id(group) if group and phase else life_id or draft.trace_id,
            exit_code=draft.exit_code,
            signal=draft.signal,
            sender=draft.sender,
            summary=mask(draft.summary)[:EVIDENCE_LENGTH],
            advice=draft.advice or cause.advice,
            evidence=tidy(draft.evidence),
        )

    def _publish(
        self, incident: Incident, process: ProcessRecord | None, time: float, added: int, first: bool
    ) -> None:
        remember(self.state.incidents, incident.id, incident, REMEMBERED)
        identity = process.identity() if process else None
        self.events.append(
            IncidentReported(time=time, incident=incident, added=added, first=first, process=identity)
        )


def tidy(evidence: tuple[Evidence, ...]) -> tuple[Evidence, ...]:
    kept = [line for line in dict.fromkeys(evidence) if line.text.strip()][:EVIDENCE_LINES]
    return tuple(Evidence(line.source, mask(line.text)[:EVIDENCE_LENGTH]) for line in kept)


def subject(process: ProcessRecord, name: str | None = None) -> str:
    """The process, as the start of a sentence."""
    if process.child is not None:
        child = f"{process.pid} ({process.child.name})" if process.child.name else str(process.pid)
        worker = f"worker {process.worker_pid}" + (f" ({process.name})" if process.name else "")
        rank = process.membership()
        return f"Rank {rank.rank}, child {child} of {worker}," if rank else f"Child {child} of {worker}"
    if membership := process.membership():
        return f"Rank {membership.rank} (pid {process.pid})"
    name = name or process.name
    if process.component in (Component.WORKER, Component.DRIVER):
        return f"{process.component.value.capitalize()} {process.pid}" + (f" ({name})" if name else "")
    what = format_component(process.component)
    # Ray's JSON logs, read afterwards, name no pid.
    return f"The {what} (pid {process.pid})" if process.pid else f"The {what}"


def format_component(component: Component) -> str:
    return "GCS" if component is Component.GCS_SERVER else component.value.replace("_", " ")


def _listed(known: tuple[T, ...], first: T | None, new: T | None) -> tuple[T, ...]:
    return tuple(item for item in dict.fromkeys((*(known or (first,)), new)) if item is not None)[-LISTED:]
