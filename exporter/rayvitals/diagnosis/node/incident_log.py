"""Opens incidents, and folds repeats into them."""

from dataclasses import replace
from typing import Any

from rayvitals.causes import Cause, Component, Role
from rayvitals.diagnosis.identifiers import digest, group_trace_id
from rayvitals.diagnosis.node.state import Alike, Moment, ProcessRecord, State
from rayvitals.events import Event, IncidentReported
from rayvitals.incident import Evidence, Incident
from rayvitals.masking import mask
from rayvitals.node import Node

#: So many processes that fail alike each get an incident; later ones raise the last one's count.
SEPARATE = 5
REPEAT_SECONDS = 600.0
#: torch gives up on a rank after half an hour, so no wait is still due to an older failure.
WAIT_SECONDS = 2000.0
PEER_SECONDS = 2.0
REMEMBERED = 1000
LISTED = 64
EVIDENCE_LINES, EVIDENCE_LENGTH = 12, 2000
#: What a rank reports when it only waited for another.
WAITING_CAUSES = frozenset(
    {
        Cause.COLLECTIVE_PEER_LOST,
        Cause.COLLECTIVE_STALLED,
        Cause.COLLECTIVE_TIMEOUT,
        Cause.COLLECTIVE_RENDEZVOUS_FAILED,
    }
)


class IncidentLog:
    """One turn of diagnosis: the state, the time, and the events so far."""

    def __init__(self, node: Node, state: State, now: Moment) -> None:
        self.node = node
        self.state = state
        self.now = now
        self.events: list[Event] = []

    def report(
        self,
        process: ProcessRecord | None,
        *,
        time: float,
        cause: Cause,
        dedup_key: str = "",
        count: int = 1,
        fold_at_once: bool = False,
        **fields: Any,
    ) -> str:
        """Returns the incident's id. `dedup_key` is what else must be equal for this to be a repeat."""
        draft = self._draft(process, time, cause, dedup_key, count, fields)
        is_rank = draft.rank is not None and not fold_at_once
        # Not the rank's number, which Train may change at each retry.
        place = (draft.name, is_rank, draft.phase) if not fold_at_once else ()
        key = digest(
            cause, draft.role, draft.component, draft.job_id, draft.signal, dedup_key, *place, length=16
        )
        if is_rank and self._holds_another_rank(key, draft):
            key = digest(key, draft.rank, length=16)
        alike = self.state.alike.pop(key, None)
        if alike is None or self.now.steady - alike.last_steady > REPEAT_SECONDS:
            alike = Alike(draft.id, 0, 0.0)
        alike.last_steady = self.now.steady
        # A rank failing the same way again is a run that retries.
        separate = 1 if fold_at_once or is_rank else SEPARATE
        if alike.separate >= separate and alike.latest_id in self.state.incidents:
            self.repeat(alike.latest_id, process, time, count, draft.group)
        else:
            alike.latest_id, alike.separate = draft.id, alike.separate + 1
            self._publish(draft, process, time, added=count, first=True)
        _remember(self.state.alike, key, alike)
        if draft.group and draft.role is Role.ROOT and cause is not Cause.COLLECTIVE_STALLED:
            self._note_root(draft.group, alike.latest_id, time)
        return alike.latest_id

    def repeat(
        self, incident_id: str, process: ProcessRecord | None, time: float, count: int, group: str | None
    ) -> None:
        incident = self.state.incidents[incident_id]
        repeated = replace(
            incident,
            count=incident.count + count,
            last_time=max(time, incident.last_time or time),
            recovered=False,
            pids=_listed(incident.pids, incident.pid, process.pid if process else None),
            groups=_listed(incident.groups, incident.group, group),
        )
        self._publish(repeated, process, time, added=count, first=False)

    def amend(self, incident_id: str | None, time: float, **changes: Any) -> None:
        incident = self.state.incidents.get(incident_id or "")
        if incident is not None and (amended := replace(incident, **changes)) != incident:
            self._publish(amended, None, time, added=0, first=False)

    def _holds_another_rank(self, key: str, draft: Incident) -> bool:
        alike = self.state.alike.get(key)
        latest = self.state.incidents.get(alike.latest_id) if alike else None
        if latest is None or draft.group not in (latest.group, *latest.groups):
            return False
        return latest.rank != draft.rank or draft.group != latest.group

    def _note_root(self, group: str, incident_id: str, time: float) -> None:
        root = self._root_of(group, time) or incident_id
        _remember(self.state.group_roots, group, root)
        # A rank can say that it lost its peer before that peer's own failure has been read.
        for lost in [each for each in self.state.incidents.values() if each.group == group]:
            unexplained = lost.cause is Cause.COLLECTIVE_PEER_LOST and lost.caused_by is None
            if unexplained and time - (lost.last_time or 0) < PEER_SECONDS:
                self.amend(lost.id, time, caused_by=root)

    def _root_of(self, group: str | None, time: float) -> str | None:
        root = self.state.incidents.get(self.state.group_roots.get(group or "", ""))
        if group is None or root is None or root.recovered or time - (root.last_time or 0) > WAIT_SECONDS:
            return None
        memberships = (
            process.memberships[group]
            for process in self.state.processes.values()
            if group in process.memberships
        )
        setups = (
            membership.began
            for membership in memberships
            if membership.rank == root.rank and membership.began is not None
        )
        # That rank has carried on, or been replaced, so nobody waits on its account any more.
        return None if any(began.time > (root.last_time or 0) for began in setups) else root.id

    def _draft(
        self,
        process: ProcessRecord | None,
        time: float,
        cause: Cause,
        dedup_key: str,
        count: int,
        given: dict[str, Any],
    ) -> Incident:
        node = self.node
        place = {"session": node.session, "node": node.ip, "node_id": node.node_id, "host": node.host}
        fields: dict[str, Any] = {name: value or None for name, value in place.items()}
        fields["component"] = Component.NODE
        if process is not None:
            fields |= {
                "component": process.component,
                "pid": process.pid or None,
                "worker_id": process.worker_id,
            }
            fields |= {"job_id": process.job_id, "name": process.name, "trace_id": process.life_id}
            if membership := process.memberships.get(given.get("group") or "") or process.membership():
                fields |= {"group": membership.group, "rank": membership.rank}
                fields["phase"] = membership.began.phase if membership.waiting and membership.began else None
        fields |= {name: value for name, value in given.items() if value is not None or name == "host"}
        if fields.get("phase") and fields.get("group"):
            fields["trace_id"] = group_trace_id(fields["group"])
        if cause in WAITING_CAUSES and (root := self._root_of(fields.get("group"), time)):
            fields.setdefault("caused_by", root)
        if cause is Cause.COLLECTIVE_PEER_LOST or fields.get("caused_by"):
            fields["role"] = Role.CASCADE
        fields["summary"] = mask(fields["summary"])[:EVIDENCE_LENGTH]
        fields["evidence"] = tidy(fields.get("evidence", ()))
        own_id = digest(node.node_id, process.life_id if process else "", cause, dedup_key, time, length=16)
        return Incident(id=own_id, time=time, last_time=time, cause=cause, count=count, **fields)

    def _publish(
        self, incident: Incident, process: ProcessRecord | None, time: float, added: int, first: bool
    ) -> None:
        _remember(self.state.incidents, incident.id, incident)
        identity = process.identity() if process else None
        self.events.append(
            IncidentReported(time=time, incident=incident, added=added, first=first, process=identity)
        )


def tidy(evidence: tuple[Evidence, ...]) -> tuple[Evidence, ...]:
    kept = [line for line in dict.fromkeys(evidence) if line.text.strip()][:EVIDENCE_LINES]
    return tuple(Evidence(line.source, mask(line.text)[:EVIDENCE_LENGTH]) for line in kept)


def subject(process: ProcessRecord, name: str | None = None) -> str:
    """The process, as the start of a sentence."""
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


def _listed(known: tuple[Any, ...], first: Any, new: Any) -> tuple[Any, ...]:
    return tuple(item for item in dict.fromkeys((*(known or (first,)), new)) if item is not None)[-LISTED:]


def _remember(recent: dict[str, Any], key: str, value: Any) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > REMEMBERED:
        del recent[next(iter(recent))]
