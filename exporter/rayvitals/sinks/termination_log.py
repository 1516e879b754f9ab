"""Leaves the best verdict where Kubernetes shows it once the container has ended."""

import math
import os
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from rayvitals.causes import JobStatus, Role, SourceState
from rayvitals.diagnosis.cluster.job import is_of
from rayvitals.diagnosis.cluster.root import best_first
from rayvitals.events import Event, IncidentReported, JobChanged, MemoryFilled
from rayvitals.incident import Incident
from rayvitals.masking import printable
from rayvitals.sinks.report.phrases import evidence_heading, iso_time
from rayvitals.sinks.sink import Sink
from rayvitals.sinks.writer import BackgroundWriter, Pause

#: Kubernetes keeps 4096 bytes.
MOST_BYTES = 4000
#: An older failure does not explain how the container ended. An OOM kill of the whole container leaves us
#: no time to write, and Kubernetes would show the old verdict in place of the log's tail.
RELATED_SECONDS = 300
_MOST_CANDIDATES = 64
MARK = "rayvitals: "
_CAREFULLY = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class TerminationLog(BackgroundWriter, Sink):
    """Does nothing unless the file exists."""

    def __init__(
        self, path: str | os.PathLike[str] = "/dev/termination-log", clock: Callable[[], float] = time.time
    ) -> None:
        super().__init__("termination_log")
        self._path, self._clock = path, clock
        #: By id, with the time at which each last happened.
        self._roots: dict[str, tuple[float, Incident]] = {}
        self._full: MemoryFilled | None = None
        self._text = self._written = b""
        self._stale_at = math.inf
        self._exists = os.path.isfile(path)
        # The verdict of the agent before us goes stale too.
        with suppress(OSError), open(os.open(path, os.O_RDONLY | _CAREFULLY), "rb") as file:
            if self._exists and file.read(len(MARK)) == MARK.encode():
                self._text = self._written = MARK.encode()
                self._stale_at = os.fstat(file.fileno()).st_mtime + RELATED_SECONDS

    def handle(self, events: Sequence[Event]) -> None:
        if not self._exists:
            return
        before = dict(self._roots), self._full
        for event in events:
            if isinstance(event, IncidentReported):
                incident = event.incident
                self._roots.pop(incident.id, None)
                if incident.role is Role.ROOT and incident.alerts and not incident.recovered:
                    self._roots[incident.id] = (incident.last_time or incident.time or event.time, incident)
            elif isinstance(event, JobChanged) and event.status is JobStatus.SUCCEEDED:
                self._roots = {id: root for id, root in self._roots.items() if not is_of(root[1], event)}
            elif isinstance(event, MemoryFilled):
                self._full = event if event.nearly_full else None
        if (self._roots, self._full) != before or self._clock() > self._stale_at:
            self._choose()

    def _choose(self) -> None:
        newest_first = sorted(self._roots.values(), key=lambda root: -root[0])
        now = max([self._clock(), *(when for when, _ in newest_first)])
        ranked = best_first(each for when, each in newest_first if now - when <= RELATED_SECONDS)
        self._roots = {each.id: self._roots[each.id] for each in ranked[:_MOST_CANDIDATES]}
        parts: list[tuple[float, list[str]]] = []
        if self._full and now - self._full.time <= RELATED_SECONDS:
            parts.append((self._full.time, _describe_memory(self._full)))
        if ranked:
            when, incident = self._roots[ranked[0].id]
            parts.append((when, _describe(when, incident)))
        parts.sort(reverse=True)
        self._text = b"".join(_fitted(lines, MOST_BYTES // len(parts)) for _, lines in parts)
        self._stale_at = min((when for when, _ in parts), default=math.inf) + RELATED_SECONDS
        self.wake()

    def _write(self) -> Pause:
        if (text := self._text) == self._written:
            return Pause()
        try:
            # The file is a mount point, so it cannot be replaced by a rename.
            with open(os.open(self._path, os.O_WRONLY | _CAREFULLY), "wb") as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    raise OSError("not a regular file")
                file.write(text)
                file.truncate()
        except OSError as error:
            self._report(SourceState.BROKEN, f"cannot write {os.fspath(self._path)}: {error}")
        else:
            self._written = text
            self._report(SourceState.OK)
        return Pause()


def _describe_memory(full: MemoryFilled) -> list[str]:
    return [
        f"{MARK}memory was nearly full at {iso_time(full.time)}. {full.summary}",
        *full.table.splitlines(),
    ]


def _describe(when: float, incident: Incident) -> list[str]:
    facts = {
        "time": iso_time(when),
        "job": incident.submission_id or incident.job_id,
        "host": incident.host,
        "component": incident.component,
        "pid": incident.pid,
        "rank": incident.rank,
        "signal": incident.signal,
        "count": incident.count,
    }
    return [
        f"{MARK}{incident.cause}: {incident.summary[:600]}",
        " ".join(f"{name}={value}" for name, value in facts.items() if value is not None),
        f"What to do: {incident.advice[:1000]}",
        *(f"{evidence_heading(evidence.source)}: {evidence.text[:600]}" for evidence in incident.evidence),
    ]


def _fitted(lines: list[str], most_bytes: int) -> bytes:
    text = "\n".join(map(printable, lines)).encode(errors="replace")
    return text[: most_bytes - 1].decode(errors="ignore").encode() + b"\n"
