"""The short phrases that every readable output uses for an incident."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime, timezone

from rayvitals.causes import Cause, Certainty, Component, Role
from rayvitals.incident import Incident
from rayvitals.settings.sources import SourceName

MAX_LINE = 400
_EVIDENCE_HEADINGS: dict[str, str] = {
    SourceName.PROBE: "Recorded inside the process",
    SourceName.WORKER_OUTPUT: "From the worker's output",
    SourceName.RAY_LOGS: "From Ray's logs",
    SourceName.EXIT_STATUS: "How the process ended",
    SourceName.KERNEL: "From the kernel's log",
    SourceName.TRACEFS: "From the kernel's tracing",
    SourceName.DEVICES: "From the devices' driver",
    SourceName.STACKS: "From the process's stack",
    SourceName.PROGRESS: "From the ranks' progress",
    SourceName.MEMORY: "From the node's memory use",
    SourceName.GCS: "From Ray's scheduler",
    SourceName.CHILDREN: "From the worker's child processes",
    SourceName.PROCESSES: "From the node's process list",
    SourceName.OOM_COUNTERS: "From the kernel's count of OOM kills",
    "ranks": "From the group's ranks",
    "journal": "From the node's journal",
}


def iso_time(seconds: float | None, zone_known: bool = True) -> str | None:
    if seconds is None:
        return None
    try:
        time = datetime.fromtimestamp(seconds, timezone.utc)
    except (OverflowError, OSError, ValueError):
        return None
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z" if zone_known else "")


def times_of(incident: Incident) -> tuple[str | None, str | None]:
    """The first and the last."""
    return iso_time(incident.time, incident.zone_known), iso_time(incident.last_time, incident.zone_known)


def label(incident: Incident, *, counted: bool = True) -> str:
    """'killed x3 (inferred) (recovered)'."""
    times = f" x{incident.count}" if counted and incident.count > 1 else ""
    inferred = " (inferred)" if incident.certainty is Certainty.INFERRED else ""
    return f"{incident.cause}{times}{inferred}{' (recovered)' if incident.recovered else ''}"


def title_of(incident: Incident, usual: str) -> str:
    if incident.role is Role.CASCADE:
        return "Followed from a failure that is not in this input"
    return "The job went on after" if incident.recovered else usual


def one_line(incident: Incident) -> str:
    where = f" [{place}]" if (place := whereabouts(incident)) else ""
    return f"{label(incident)}: {incident.summary[:MAX_LINE]}{where}"


def whereabouts(incident: Incident) -> str:
    """'rank 3, worker RayTrainWorker, pid 412, on node-b (192.0.2.4)', with as much as is known."""
    if incident.cause is Cause.UNSCHEDULABLE and incident.component is Component.NODE:
        # The head only reports it. The work is on no node.
        return "in the cluster's queue"
    node, child = incident.host or incident.node, incident.child
    if incident.host and incident.node and incident.host != incident.node:
        node = f"{incident.host} ({incident.node})"
    parts = (
        incident.rank is not None and f"rank {incident.rank}",
        " ".join(filter(None, (incident.component, incident.name))),
        incident.pid is not None and f"pid {incident.pid}",
        child and " ".join(filter(None, ("child", child.name, f"(pid {child.pid})"))),
        node and f"on {node}",
        incident.device is not None and f"device {incident.device}",
        incident.phase and f"during {incident.phase}",
    )
    return ", ".join(part for part in parts if part)


def circumstances(incident: Incident) -> str:
    """How it ended, how often and when."""
    sender = incident.sender
    sent_by = sender and " ".join(filter(None, (sender.name, f"(pid {sender.pid})" if sender.pid else None)))
    first, last = times_of(incident)
    parts = (
        incident.signal and incident.signal + (f" from {sent_by}" if sent_by else ""),
        incident.exit_code is not None and f"exit code {incident.exit_code}",
        incident.count > 1 and f"{incident.count} times",
        f"{first} to {last}" if first and last and last != first else first,
    )
    return ", ".join(part for part in parts if part)


def ownership(incident: Incident) -> str:
    """'job nightly-7 (team=search), workload train_ranker'."""
    job = incident.submission_id or incident.job_id
    labels = f" ({listed_labels(incident.labels)})" if incident.labels else ""
    parts = (job and f"job {job}{labels}", incident.workload and f"workload {incident.workload}")
    return ", ".join(part for part in parts if part)


def evidence_heading(source: str) -> str:
    """Any other source is an input that the user gave, such as a log file, and goes by its own name."""
    return _EVIDENCE_HEADINGS.get(source) or f"From {source}"


def listed_labels(labels: Mapping[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in labels.items())


def explain_command(source: str, job: str | None) -> str:
    """`source` is a path, or '--cluster'."""
    narrowed = [f"--job={job}"] if job and job.startswith("-") else ["--job", job] if job else []
    return shlex.join(["rayvitals", "explain", source, *narrowed])


def tally(incidents: Iterable[Incident]) -> str:
    counts = Counter[str]()
    for incident in incidents:
        counts[incident.cause] += incident.count
    return ", ".join(f"{count} {cause}" for cause, count in counts.most_common())


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
