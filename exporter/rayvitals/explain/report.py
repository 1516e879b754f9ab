"""The answer that every output format is made from. Its text is already masked."""

from dataclasses import dataclass
from datetime import datetime, timezone

from rayvitals.causes import Certainty
from rayvitals.diagnosis.cluster.notes import Note as Note
from rayvitals.diagnosis.cluster.verdict import Verdict
from rayvitals.incident import Incident

MAX_PROBLEMS = 20
MAX_LINE = 400


class Problems:
    """What could not be read. `fatal` means that the user did not get what they asked for."""

    def __init__(self) -> None:
        self.fatal = self.rejected = False
        self.count = self._unlisted = 0
        self._messages: list[str] = []

    def add(self, message: str, *, fatal: bool = False) -> None:
        self.fatal |= fatal
        self.count += 1
        if len(self._messages) >= MAX_PROBLEMS and not fatal:
            self._unlisted += 1
        elif message not in self._messages:
            self._messages.append(message)

    def reject(self, message: str) -> None:
        """For binary or damaged input, which is fatal only if nothing else could be read."""
        self.rejected = True
        self.add(message)

    def messages(self) -> list[str]:
        return [*self._messages, *([f"and {self._unlisted} more problems"] if self._unlisted else [])]


@dataclass(frozen=True)
class UnreadNode:
    node: str
    node_id: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Report(Verdict):
    """A verdict, and how the reading of its inputs went."""

    files_read: int = 0
    unread_nodes: tuple[UnreadNode, ...] = ()
    #: What was skipped or could not be read, and why.
    problems: tuple[str, ...] = ()
    #: False if an input that was asked for could not be read.
    readable: bool = True


def iso_time(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    try:
        time = datetime.fromtimestamp(seconds, timezone.utc)
    except (OverflowError, OSError, ValueError):
        return None
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def label(incident: Incident, *, counted: bool = True) -> str:
    """'killed x3 (inferred) (recovered)'."""
    times = f" x{incident.count}" if counted and incident.count > 1 else ""
    inferred = " (inferred)" if incident.certainty is Certainty.INFERRED else ""
    return f"{incident.cause}{times}{inferred}{' (recovered)' if incident.recovered else ''}"


def one_line(incident: Incident) -> str:
    where = f" [{place}]" if (place := whereabouts(incident)) else ""
    return f"{label(incident)}: {incident.summary[:MAX_LINE]}{where}"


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
