"""What the probe says of jobs: whose a process is, how a submitted job ended, and whom an error names."""

import re
from collections.abc import Mapping, Sequence

from rayvitals import facts
from rayvitals.causes import JobStatus
from rayvitals.incident import Origin
from rayvitals.masking import excerpt, mask, printable
from rayvitals.probe import records, stacks
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.tracebacks import EXCEPTION, classify_traceback

NAME_LENGTH, LABEL_LENGTH = 200, 64
#: Ray adds this to the metadata of a submitted job's drivers.
SUBMISSION_KEY = "job_submission_id"
_TASK = re.compile(r"ray::([^\n]{1,300}?)(?:\(\))? \(pid=(\d{1,9}), ip=([\w.:]{1,45})")
_PID = re.compile(r"(?:^\s*pid|Worker PID): (\d{1,9})\b", re.MULTILINE)
_IP = re.compile(r"(?:^\s*ip:|Worker IP address:|at IP address) ([\w.:]{0,44}\w)", re.MULTILINE)
_WORKER_ID = re.compile(r"(?:[Ww]orker ID: |logs/\*)([0-9a-f]{56})")
_DEATH = re.compile(r"WorkerCrashedError|ActorUnavailableError|NodeDiedError|actor died unexpectedly")
_MEANT = re.compile(r"killed by `ray\.kill`|all references to the actor were removed|exit_actor\(\)")
_ACTOR_CLASS = re.compile(r"^\s*class_name: (.{1,300})", re.MULTILINE)


def clean(text: str, limit: int = NAME_LENGTH) -> str:
    """Text that a job chose, made fit for one line of a label or a report."""
    return " ".join(printable(mask(text)).split())[:limit]


def owner(job_id: str | None, metadata: Mapping[str, str], label_keys: Sequence[str]) -> facts.Owner:
    # With its key, by which a secret is recognised.
    pairs = {key: clean(f"{key}={metadata[key]}") for key in label_keys if metadata.get(key)}
    labels = {key: pair.partition("=")[2][:LABEL_LENGTH] for key, pair in pairs.items()}
    submission_id = printable(metadata.get(SUBMISSION_KEY, ""))
    return facts.Owner(job_id=job_id, submission_id=submission_id or None, labels=labels)


def origin(raised: records.Raised) -> tuple[Origin | None, str | None]:
    """The worker that Ray's error names, and its task or class. Nested errors end with the first to fail."""
    text = printable(raised.text)
    tasks, pid, ip = list(_TASK.finditer(text)), _PID.search(text), _IP.search(text)
    worker_id, actor = _WORKER_ID.search(text), _ACTOR_CLASS.search(text)
    if pid or worker_id:
        named = Origin(
            node=ip[1] if ip else None,
            pid=int(pid[1]) if pid else None,
            worker_id=worker_id[1] if worker_id else None,
        )
        return named, clean(actor[1]) if actor else None
    if tasks:
        return Origin(node=tasks[-1][3], pid=int(tasks[-1][2])), clean(tasks[-1][1])
    return Origin() if raised.relayed else None, None


def is_a_death(raised: records.Raised) -> bool:
    return raised.relayed and bool(_DEATH.search(raised.text)) and not _MEANT.search(raised.text)


def job_reported(
    record: records.Submission, time: float, source: str, rulebook: Rulebook, label_keys: Sequence[str]
) -> facts.JobReported:
    message = printable(mask(record.message))
    # After its first line, the message for an entrypoint that failed is the end of the job's log.
    output = message.partition("\n")[2] if record.exit_code is not None else message
    lines = [line for line in output.splitlines() if line.strip()]
    return facts.JobReported(
        time=time,
        source=source,
        owner=owner(None, {**record.metadata, SUBMISSION_KEY: record.submission_id}, label_keys),
        status=None if record.status == "PENDING" else JobStatus(record.status.lower()),
        entrypoint=clean(record.entrypoint),
        submitted=record.submitted,
        exit_code=record.exit_code,
        node_id=record.node_id,
        said=tuple(excerpt(line) for line in [*lines[:-8][:1], *lines[-8:]]),
        error=_last_error(lines, rulebook) if record.exit_code is not None else None,
    )


def _last_error(lines: list[str], rulebook: Rulebook) -> facts.Error | None:
    """The exception that the output ends with. Ray keeps only ten lines, so its start may be missing."""
    last_frame = max((at for at, line in enumerate(lines) if stacks.printed_places(line)), default=len(lines))
    raised = next(filter(None, map(EXCEPTION.match, lines[last_frame:])), None)
    if raised is None:
        return None
    start = max((at for at, line in enumerate(lines) if line.startswith("Traceback (most")), default=0)
    text = "\n".join(lines[start:])
    return facts.Error(
        type=raised[1],
        message=raised.string[raised.end() :][:400],
        where=stacks.users_place(stacks.printed_places(text)),
        finding=classify_traceback(text, rulebook),
    )
