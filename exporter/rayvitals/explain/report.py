"""The answer that every output format is made from. Its text is already masked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from rayvitals.diagnosis.cluster.bad_node import blame
from rayvitals.diagnosis.cluster.history import History, Life
from rayvitals.diagnosis.cluster.incident_graph import Links
from rayvitals.diagnosis.cluster.linking import combine, link
from rayvitals.diagnosis.cluster.notes import Note, crash_loops, node_differences
from rayvitals.diagnosis.cluster.root import best_first
from rayvitals.incident import Evidence, Incident
from rayvitals.masking import mask


@dataclass(frozen=True)
class UnreadNode:
    node: str
    node_id: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Report:
    #: The best root comes first.
    incidents: tuple[Incident, ...] = ()
    notes: tuple[Note, ...] = ()
    lives: tuple[Life, ...] = ()
    #: How many nodes' journals, and how many files of any kind, were read.
    nodes_read: int = 0
    files_read: int = 0
    unread_nodes: tuple[UnreadNode, ...] = ()
    #: What was skipped or could not be read, and why.
    problems: tuple[str, ...] = ()
    #: False if an input that was asked for could not be read.
    readable: bool = True

    @property
    def cause(self) -> str:
        return self.incidents[0].cause if self.incidents else "none"

    def failures(self) -> list[tuple[Incident, list[Incident]]]:
        """Each incident that follows from no other, with all that followed from it."""
        links = Links(self.incidents)
        followers: dict[str, list[Incident]] = defaultdict(list)
        heads = []
        for incident in self.incidents:
            origin = links.origin(incident)
            if origin is incident or origin.caused_by:
                heads.append(incident)
            else:
                followers[origin.id].append(incident)
        return [(head, followers[head.id]) for head in heads]


def conclude(history: History, consoles: Sequence[Sequence[Incident]] = ()) -> Report:
    separate = combine(history, consoles)
    incidents = link(separate, history)
    # A lone console's reader saw the order of its lines, and has already put the root first.
    if history.reported or len(consoles) != 1:
        incidents = best_first(incidents)
    followers = {incident.id for incident in incidents if incident.caused_by}
    unexplained = [incident for incident in separate if incident.id not in followers]
    notes = (*blame(unexplained, history), *crash_loops(incidents), *node_differences(history))
    return Report(
        incidents=tuple(map(_masked, incidents)),
        notes=tuple(replace(note, text=mask(note.text)) for note in dict.fromkeys(notes)),
        lives=tuple(history.lives.values()),
        nodes_read=len(history.nodes),
    )


def iso_time(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    try:
        time = datetime.fromtimestamp(seconds, timezone.utc)
    except (OverflowError, OSError, ValueError):
        return None
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def whereabouts(incident: Incident) -> str:
    """'rank 3, worker RayTrainWorker, pid 412, on node-b (192.0.2.4)', with as much as is known."""
    node = incident.host or incident.node
    if incident.host and incident.node and incident.host != incident.node:
        node = f"{incident.host} ({incident.node})"
    parts = (
        incident.rank is not None and f"rank {incident.rank}",
        " ".join(filter(None, (incident.component, incident.name))),
        incident.pid is not None and f"pid {incident.pid}",
        node and f"on {node}",
        incident.device is not None and f"device {incident.device}",
        incident.phase and f"during {incident.phase}",
    )
    return ", ".join(part for part in parts if part)


def circumstances(incident: Incident) -> str:
    """How it ended, how often and when."""
    sender = incident.sender
    sent_by = sender and " ".join(filter(None, (sender.name, f"(pid {sender.pid})" if sender.pid else None)))
    first, last = iso_time(incident.time), iso_time(incident.last_time)
    parts = (
        incident.signal and incident.signal + (f" from {sent_by}" if sent_by else ""),
        incident.exit_code is not None and f"exit code {incident.exit_code}",
        incident.count > 1 and f"{incident.count} times",
        f"{first} to {last}" if first and last and last != first else first,
    )
    return ", ".join(part for part in parts if part)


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
