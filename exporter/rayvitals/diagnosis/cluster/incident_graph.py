"""A set of incidents, in which one can be marked as the consequence of another, or merged into it."""

from collections.abc import Iterable
from dataclasses import replace

from rayvitals.causes import Cause, Role
from rayvitals.incident import Evidence, Incident

MAX_EVIDENCE = 16
MAX_REPEATS_NAMED = 64


def groups_of(incident: Incident) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (incident.group, *incident.groups))))


def pids_of(incident: Incident) -> tuple[int, ...]:
    return tuple(dict.fromkeys(filter(None, (incident.pid, *incident.pids))))


class IncidentGraph:
    def __init__(self, incidents: Iterable[Incident]) -> None:
        self.incidents = {incident.id: incident for incident in incidents}
        self._joined: dict[str, str] = {}

    def find(self, incident_id: str | None) -> Incident | None:
        """The incident that now stands for this id."""
        while incident_id in self._joined:
            incident_id = self._joined[incident_id]
        return self.incidents.get(incident_id) if incident_id else None

    def origin(self, incident: Incident) -> Incident:
        """The first cause in the chain that led to the incident."""
        passed = {incident.id}
        while (cause := self.find(incident.caused_by)) and cause.id not in passed:
            passed.add(cause.id)
            incident = cause
        return incident

    def update(self, incident: Incident) -> None:
        self.incidents[incident.id] = incident

    def follow(self, incident: Incident, root: Incident) -> None:
        if self.origin(root).id != incident.id:
            self.update(replace(incident, role=Role.CASCADE, caused_by=root.id))

    def join(self, kept: Incident, other: Incident) -> None:
        """Merges two reports of one failure."""
        kept = self.incidents[kept.id]
        self._joined[other.id] = kept.id
        del self.incidents[other.id]
        evidence = tuple(dict.fromkeys((*kept.evidence, *other.evidence)))
        self.update(replace(kept, evidence=evidence[: max(MAX_EVIDENCE, len(kept.evidence))]))

    def learn_cause(self, known: Incident, told: Incident) -> None:
        """Gives an unexplained failure the cause that another report of it names."""
        if known.cause is Cause.UNKNOWN and told.cause is not Cause.UNKNOWN:
            learned = replace(self.incidents[known.id], cause=told.cause, certainty=told.certainty)
            self.update(replace(learned, summary=told.summary, advice=told.advice))

    def repeat(self, kept: Incident, other: Incident) -> None:
        """Counts `other` as the same failure in another process."""
        who = f"pid {other.pid}" if other.rank is None else f"rank {other.rank}"
        also = Evidence("ranks", f"Also in {who} on {other.host or other.node or 'an unnamed node'}.")
        self.join(kept, replace(other, evidence=(also,)))
        kept = self.incidents[kept.id]
        times = [time for one in (kept, other) for time in (one.time, one.last_time) if time is not None]
        self.update(
            replace(
                kept,
                count=kept.count + other.count,
                time=min(times, default=None),
                last_time=max(times, default=None),
                pids=(*pids_of(kept), *pids_of(other))[-MAX_REPEATS_NAMED:],
                groups=tuple(dict.fromkeys((*groups_of(kept), *groups_of(other))))[-MAX_REPEATS_NAMED:],
            )
        )

    def settled(self) -> list[Incident]:
        """Every incident, with `caused_by` naming one of the others or nothing."""
        settled = []
        for incident in self.incidents.values():
            cause = self.find(incident.caused_by)
            caused_by = cause.id if cause and cause.id != incident.id else None
            role = Role.CASCADE if incident.cause is Cause.COLLECTIVE_PEER_LOST else incident.role
            settled.append(replace(incident, caused_by=caused_by, role=role))
        return settled
