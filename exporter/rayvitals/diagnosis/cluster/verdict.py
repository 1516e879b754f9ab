"""Turns what journals and consoles say into one verdict."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rayvitals.diagnosis.cluster.bad_node import blame
from rayvitals.diagnosis.cluster.history import History, Worker
from rayvitals.diagnosis.cluster.incident_graph import IncidentGraph
from rayvitals.diagnosis.cluster.job import Job, find_jobs
from rayvitals.diagnosis.cluster.linking import combine, link
from rayvitals.diagnosis.cluster.notes import Note, crash_loops, node_differences
from rayvitals.diagnosis.cluster.root import best_first
from rayvitals.incident import Evidence, Incident
from rayvitals.masking import mask


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Its text is already masked."""

    #: The best root comes first.
    incidents: tuple[Incident, ...] = ()
    jobs: tuple[Job, ...] = ()
    notes: tuple[Note, ...] = ()
    lives: tuple[Worker, ...] = ()
    nodes_read: int = 0

    @property
    def cause(self) -> str:
        return self.incidents[0].cause if self.incidents else "none"

    def failures(self) -> list[tuple[Incident, list[Incident]]]:
        """Each incident that follows from no other, with all that followed from it."""
        graph = IncidentGraph(self.incidents)
        followers: dict[str, list[Incident]] = defaultdict(list)
        heads = []
        for incident in self.incidents:
            origin = graph.origin(incident)
            if origin is incident or origin.caused_by:
                heads.append(incident)
            else:
                followers[origin.id].append(incident)
        return [(head, followers[head.id]) for head in heads]


def conclude(history: History, consoles: Sequence[Sequence[Incident]] = ()) -> Verdict:
    separate = combine(history, consoles)
    incidents = best_first(map(_masked, link(separate, history)))
    jobs = find_jobs(incidents, history.groups.values())
    followers = {incident.id for incident in incidents if incident.caused_by}
    unexplained = [incident for incident in separate if incident.id not in followers]
    notes = (*blame(unexplained, history), *crash_loops(jobs), *node_differences(history))
    return Verdict(
        incidents=tuple(incidents),
        jobs=tuple(jobs),
        notes=tuple(replace(note, text=mask(note.text)) for note in dict.fromkeys(notes)),
        lives=tuple(history.workers.values()),
        nodes_read=len(history.nodes),
    )


def _masked(incident: Incident) -> Incident:
    sender = incident.sender
    return replace(
        incident,
        name=incident.name and mask(incident.name),
        sender=sender and replace(sender, name=sender.name and mask(sender.name)),
        summary=mask(incident.summary),
        advice=mask(incident.advice),
        evidence=tuple(Evidence(mask(item.source), mask(item.text)) for item in incident.evidence),
    )
