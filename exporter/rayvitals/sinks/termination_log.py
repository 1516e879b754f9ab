"""Leaves the best verdict where Kubernetes shows it once the container has ended."""

import os
import stat
from collections.abc import Sequence
from datetime import datetime, timezone

from rayvitals.causes import Role, SourceState
from rayvitals.diagnosis.cluster.root import best_first
from rayvitals.events import Event, IncidentReported
from rayvitals.incident import Incident
from rayvitals.masking import printable
from rayvitals.sinks.sink import Sink
from rayvitals.sinks.writer import BackgroundWriter, Pause

#: Kubernetes keeps 4096 bytes.
MOST_BYTES = 4000
#: A failure this long before the latest one does not explain how the container ended.
RELATED_SECONDS = 300
_MOST_CANDIDATES = 64
_FLAGS = os.O_WRONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class TerminationLog(BackgroundWriter, Sink):
    """Does nothing unless the file exists."""

    def __init__(self, path: str | os.PathLike[str] = "/dev/termination-log") -> None:
        super().__init__("termination_log")
        self._path = path
        #: By id, with the time at which each last happened.
        self._roots: dict[str, tuple[float, Incident]] = {}
        self._text = self._written = b""
        self._exists = os.path.isfile(path)

    def handle(self, events: Sequence[Event]) -> None:
        reports = [event for event in events if isinstance(event, IncidentReported)]
        if not reports or not self._exists:
            return
        for report in reports:
            incident = report.incident
            self._roots.pop(incident.id, None)
            if incident.role is Role.ROOT and not incident.recovered:
                self._roots[incident.id] = (incident.last_time or incident.time or report.time, incident)
        newest_first = sorted(self._roots.values(), key=lambda root: -root[0])
        ranked = best_first(
            each for when, each in newest_first if newest_first[0][0] - when <= RELATED_SECONDS
        )
        self._roots = {each.id: self._roots[each.id] for each in ranked[:_MOST_CANDIDATES]}
        self._text = _describe(*self._roots[ranked[0].id]) if ranked else b""
        self.wake()

    def _write(self) -> Pause:
        if (text := self._text) == self._written:
            return Pause()
        try:
            # The file is a mount point, so it cannot be replaced by a rename.
            with open(os.open(self._path, _FLAGS), "wb") as file:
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


def _describe(when: float, incident: Incident) -> bytes:
    try:
        time = datetime.fromtimestamp(when, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    except (ValueError, OverflowError, OSError):
        time = None
    facts = {
        "time": time,
        "host": incident.host,
        "component": incident.component,
        "pid": incident.pid,
        "rank": incident.rank,
        "signal": incident.signal,
        "count": incident.count,
    }
    lines = [
        f"rayvitals: {incident.cause}: {incident.summary[:600]}",
        " ".join(f"{name}={value}" for name, value in facts.items() if value is not None),
        f"What to do: {incident.advice[:1000]}",
        *(f"{evidence.source}: {evidence.text[:600]}" for evidence in incident.evidence),
    ]
    text = "\n".join(map(printable, lines)).encode(errors="replace")
    return text[: MOST_BYTES - 1].decode(errors="ignore").encode() + b"\n"
