"""Leaves the best verdict where Kubernetes shows it once the container has ended."""

import os
import stat
import threading
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone

from rayvitals.causes import Role, SourceState
from rayvitals.events import Event, IncidentReported
from rayvitals.incident import Incident
from rayvitals.masking import printable
from rayvitals.rules.precedence import explains
from rayvitals.sinks.feedback import Feedback
from rayvitals.sinks.sink import Sink

#: Kubernetes keeps 4096 bytes.
MOST_BYTES = 4000
#: A failure this long before the latest one does not explain how the container ended.
RELATED_SECONDS = 300
_MOST_CANDIDATES = 64
_FLAGS = os.O_WRONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class TerminationLog(Sink):
    """Does nothing unless the file exists."""

    name = "termination_log"

    def __init__(self, path: str | os.PathLike[str] = "/dev/termination-log") -> None:
        self._path = path
        self._feedback = Feedback(self.name)
        self._roots: dict[str, tuple[float, Incident]] = {}
        self._text = b""
        self._closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._run, name="rayvitals-termination-log", daemon=True)
        if os.path.isfile(path):
            self._thread.start()

    def handle(self, events: Sequence[Event]) -> None:
        reports = [event for event in events if isinstance(event, IncidentReported)]
        if not reports or not self._thread.is_alive():
            return
        for report in reports:
            incident = report.incident
            self._roots.pop(incident.id, None)
            if incident.role is Role.ROOT and not incident.recovered:
                self._roots[incident.id] = (incident.last_time or incident.time or report.time, incident)
        ranked = _best_first(self._roots.values())[:_MOST_CANDIDATES]
        self._roots = {incident.id: (when, incident) for when, incident in ranked}
        self._text = _describe(*ranked[0]) if ranked else b""
        self._wake.set()

    def feedback(self) -> Sequence[Event]:
        return self._feedback.take()

    def flush(self) -> None:
        self._wake.set()

    def close(self, timeout: float) -> None:
        self._closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _run(self) -> None:
        written = b""
        last = False
        while not last:
            self._wake.wait()
            self._wake.clear()
            last, text = self._closing, self._text
            if text == written:
                continue
            try:
                # The file is a mount point, so it cannot be replaced by a rename.
                with open(os.open(self._path, _FLAGS), "wb") as file:
                    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                        raise OSError("not a regular file")
                    file.write(text)
                    file.truncate()
            except OSError as error:
                self._feedback.state(SourceState.BROKEN, f"cannot write {os.fspath(self._path)}: {error}")
            else:
                written = text
                self._feedback.state(SourceState.OK)


def _best_first(roots: Iterable[tuple[float, Incident]]) -> list[tuple[float, Incident]]:
    listed = list(roots)
    latest = max((when for when, _ in listed), default=0.0)
    related = [root for root in listed if latest - root[0] <= RELATED_SECONDS]
    return sorted(related, key=lambda root: (-explains(root[1].cause), -root[0]))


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
