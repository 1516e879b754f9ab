"""Names that a job chose, as labels that are short and safe in an alert, a link or a command."""

import re
from collections.abc import Mapping

from rayvitals.diagnosis.identifiers import digest
from rayvitals.sinks.metrics import catalog

LONGEST_VALUE = 80
LONGEST_NAME = 40
MOST_LABELS = 8

#: Ours, and those that Prometheus, Kubernetes' discovery and the rules add.
_TAKEN = {
    *catalog.INCIDENT.labels,
    *catalog.PENDING_SINCE.labels,
    *catalog.MEMORY_EXHAUSTION.labels,
    *("SessionName", "ip", "host", "group", "phase", "world", "world_rank", "peer", "le", "quantile"),
    *("job", "instance", "alertname", "alertstate", "severity"),
    *("ray_io_cluster", "namespace", "pod", "container", "endpoint", "service"),
}
_UNSAFE_IN_TEXT = re.compile(r"[^\w .:@/+,=-]")
_UNSAFE_IN_COMMAND = re.compile(r"^\W|[^\w.:@/+,=-]")


def safe_text(text: str | None) -> str:
    # Python's <module> and <lambda> read well enough without their brackets.
    return _UNSAFE_IN_TEXT.sub("_", re.sub("[<>]", "", text or "")[:LONGEST_VALUE])


def safe_place(where: str | None) -> str:
    """Without the folder, which under a runtime env is longer than a label."""
    return safe_text(re.sub(r"^.*[/\\](?=[^/\\]+:\d+)", "", where or ""))


def safe_job(name: str | None) -> str:
    """A name that had to change ends in `~` and a hash, so that it stays distinct and is not pasted."""
    name = name or ""
    safe = _UNSAFE_IN_COMMAND.sub("_", name[:LONGEST_VALUE])
    return name if safe == name else f"{safe[: LONGEST_VALUE - 7]}~{digest(ascii(name), length=6)}"


def own_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """The job's metadata. A key that is taken, or that starts with no letter, gets `job_` in front."""
    found: dict[str, str] = {}
    for key in sorted(labels)[:MOST_LABELS]:
        name = re.sub(r"[^A-Za-z0-9_]", "_", key[:LONGEST_NAME])
        while name in _TAKEN or name in found or not name[:1].isalpha():
            name = f"job_{name}"
        found[name] = safe_text(labels[key])
    return found
