"""Splits a log of Ray's C++ processes, plain or JSON, into entries."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, TypedDict

import msgspec

from rayvitals.facts import Crashed, Fact, OutputMatched, SignalReceived
from rayvitals.rules.crashes import read_crash
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.precedence import strongest
from rayvitals.settings.sources import SourceName
from rayvitals.sources.files.tail import Chunk

SOURCE = SourceName.RAY_LOGS
_START = re.compile(
    r"^(?:\[(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}) ([A-Z]) (\d+) \d+\] "
    r"(?:\([\w.]+\) )?\S+:\d+: +|(?=\{\"asctime\"))",
    re.MULTILINE,
)
QUARTER_HOUR = 900


class Origin(TypedDict):
    """The fields that every fact has."""

    time: float
    source: str


@dataclass(frozen=True)
class Entry:
    time: float
    level: str
    message: str
    pid: int | None = None
    #: With the level and the place in Ray's source, by which rules know a failed check.
    prefix: str = ""

    def id_of(self, what: Literal["worker", "job"]) -> str | None:
        found = re.search(rf"\b{what}_id=([0-9a-f]+)", self.message)
        return found[1] if found else None


def real_job(job_id: str | None) -> str | None:
    """A prestarted worker has no job yet."""
    return job_id if job_id and job_id != "ffffffff" else None


def entries(chunk: Chunk, live: bool = True, ending: Chunk | None = None) -> list[Entry]:
    """`ending` is the end of the file, for a chunk that is not its last."""
    found = list(_split(chunk.data.decode(errors="replace")))
    if not (found and live):
        return found
    # Ray writes local time, and our zone may be another. The time of the file's last entry tells by how much.
    dated, end = (found, chunk) if chunk.is_last else (ending and entries(ending, live=False), ending)
    zone = round((end.mtime - dated[-1].time) / QUARTER_HOUR) * QUARTER_HOUR if dated and end else 0
    return [replace(entry, time=entry.time + zone) for entry in found] if zone else found


def last_words(found: list[Entry], pid: int, rulebook: Rulebook) -> Iterator[Fact]:
    """What a process's own error entries say: a crash banner, or why it is giving up."""
    # A forked child keeps writing to its parent's log. In JSON, which has no pids, it cannot be told apart.
    errors = [entry for entry in found if entry.level in "ECF" and entry.pid in (None, pid)]
    for entry in errors:
        finding = strongest(rulebook.scan(entry.prefix + entry.message))
        if finding and (finding.fatal or entry.level != "E" or "program will terminate" in entry.message):
            finding = replace(finding, fatal=True, stands_alone=False)
            yield OutputMatched(time=entry.time, source=SOURCE, pid=pid, finding=finding)
    banner = next((entry for entry in errors if "received at time" in entry.message), None)
    report = banner and read_crash("\n".join(entry.message for entry in errors))
    if banner and report and report.signal == "SIGTERM":
        if banner.pid is not None:
            yield SignalReceived(time=banner.time, source=SOURCE, pid=pid, signal="SIGTERM", hearsay=True)
    elif banner and report:
        yield Crashed(time=banner.time, source=SOURCE, pid=pid, report=report)


def _split(text: str) -> Iterator[Entry]:
    starts = list(_START.finditer(text))
    for start, end in zip(starts, [*(later.start() for later in starts[1:]), len(text)], strict=False):
        body = text[start.end() : end].rstrip()
        try:
            if start[1]:
                yield Entry(_epoch(start[1]), start[2], body, int(start[3]), start[0])
            else:
                yield _from_json(body.partition("\n")[0])
        except (ValueError, OverflowError, OSError, RecursionError, msgspec.MsgspecError):
            continue


def _from_json(line: str) -> Entry:
    fields = msgspec.json.decode(line, type=dict[str, object])
    ids = "".join(f" {name}={fields[name]}" for name in ("worker_id", "job_id", "node_id") if name in fields)
    return Entry(
        _epoch(str(fields.get("asctime"))),
        str(fields.get("levelname") or "I")[0],
        f"{fields.get('message')}".strip() + ids,
        prefix=f"{fields.get('filename')}:{fields.get('lineno')}: ",
    )


def _epoch(local_time: str) -> float:
    return datetime.fromisoformat(local_time[:23].replace(",", ".")).timestamp()
