"""Turns what journals and consoles say into one verdict."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rayvitals.causes import JobStatus
from rayvitals.diagnosis.cluster.bad_node import blame
from rayvitals.diagnosis.cluster.full_nodes import add_to_lost_nodes, full_node_notes
from rayvitals.diagnosis.cluster.history import History, Worker
from rayvitals.diagnosis.cluster.incident_graph import IncidentGraph
from rayvitals.diagnosis.cluster.job import Job, JobIndex
from rayvitals.diagnosis.cluster.linking import combine, link
from rayvitals.diagnosis.cluster.long_waits import long_waits
from rayvitals.diagnosis.cluster.notes import Note, crash_loops, node_differences
from rayvitals.diagnosis.cluster.outcomes import add_endings, find_jobs, mark_recovered
from rayvitals.diagnosis.cluster.root import best_first
from rayvitals.diagnosis.cluster.standstills import add_standstills
from rayvitals.incident import Evidence, Incident
from rayvitals.masking import mask


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Its text is already masked."""

    #: The best root comes first.
    incidents: tuple[Incident, ...] = ()
    #: The newest comes first.
    jobs: tuple[Job, ...] = ()
    notes: tuple[Note, ...] = ()
    lives: tuple[Worker, ...] = ()
    nodes_read: int = 0

    @property
    def root(self) -> Incident | None:
        """The incident that best explains the input."""
        return next(filter(matters, self.incidents), None)

    @property
    def cause(self) -> str:
        return self.root.cause if self.root else "none"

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


def matters(incident: Incident) -> bool:
    """A death or a host's fault that an agent saw is worth knowing of even if the job went on."""
    return not incident.recovered or (incident.session is not None and incident.alerts)


def in_order(incidents: Iterable[Incident], jobs: Sequence[Job]) -> tuple[Incident, ...]:
    """What ended a job or holds it up comes first, from the newest job to the oldest."""
    roots = [job.root for job in jobs if job.root and job.status is not JobStatus.UNKNOWN]
    rest = sorted(best_first(incidents), key=lambda incident: not matters(incident))
    return tuple({incident.id: incident for incident in (*roots, *rest)}.values())


def conclude(history: History, consoles: Sequence[Sequence[Incident]] = ()) -> Verdict:
    separate = combine(history, consoles)
    graph, index = IncidentGraph(separate), JobIndex(history)
    endings = add_endings(graph, index)
    link(graph, history, index)
    add_to_lost_nodes(graph, history)
    mark_recovered(graph, index, endings)
    standing = add_standstills(graph, history, index)
    for incident in graph.settled():
        graph.update(masked(index.with_owner(incident)))
    jobs = find_jobs(graph, index, endings, history.groups.values())
    incidents = in_order(graph.incidents.values(), jobs)
    followers = {incident.id for incident in incidents if incident.caused_by}
    unexplained = [incident for incident in separate if incident.id not in followers]
    notes = (
        *long_waits(graph, history),
        *standing,
        *blame(unexplained, history),
        *crash_loops(jobs),
        *full_node_notes(history),
        *node_differences(history),
    )
    return Verdict(
        incidents=incidents,
        jobs=tuple(jobs),
        notes=tuple(replace(note, text=mask(note.text)) for note in dict.fromkeys(notes)),
        lives=tuple(history.workers.values()),
        nodes_read=len(history.nodes),
    )


def masked(incident: Incident) -> Incident:
    sender = incident.sender
    return replace(
        incident,
        name=incident.name and mask(incident.name),
        workload=incident.workload and mask(incident.workload),
        where=incident.where and mask(incident.where),
        labels={name: mask(value) for name, value in incident.labels.items()},
        sender=sender and replace(sender, name=sender.name and mask(sender.name)),
        summary=mask(incident.summary),
        advice=mask(incident.advice),
        evidence=tuple(Evidence(mask(item.source), mask(item.text)) for item in incident.evidence),
    )
