"""One line a failure for the driver's console, by way of the files that Ray's log monitor forwards."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from rayvitals.causes import Cause, Component, Role, SourceState
from rayvitals.events import Event, IncidentReported, SourceChanged
from rayvitals.incident import Incident
from rayvitals.masking import printable
from rayvitals.sinks.sink import Sink
from rayvitals.sinks.writer import BackgroundWriter, Pause
from rayvitals.system.private_files import Folder

#: Forwarded to every driver.
NODE_STDERR = "raylet.err"
LONGEST = 400
BACKLOG = 1000
SHOWN_BY_RAY = (Cause.APPLICATION_ERROR, Cause.DEPENDENCY_BROKEN, Cause.RUNTIME_ENV_FAILED)
#: Our other faults are reported at launch, or in the journal. This one can be neither.
UNWRITABLE = ("journal", SourceState.BROKEN)


class Console(BackgroundWriter, Sink):
    def __init__(self, logs: Folder, stderr_of: Callable[[int], str | None]) -> None:
        self._logs = logs
        self._stderr_of = stderr_of
        self._unwritten: deque[tuple[tuple[str | None, ...], str]] = deque(maxlen=BACKLOG)
        super().__init__("console")

    def handle(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, IncidentReported) and event.first:
                self._tell(event.incident)
            elif isinstance(event, SourceChanged) and (event.source, event.state) == UNWRITABLE:
                self._say(None, event.detail)

    def _tell(self, incident: Incident) -> None:
        if incident.role is not Role.ROOT or incident.cause in SHOWN_BY_RAY or incident.recovered:
            return
        text = f"{incident.cause}: {incident.summary}"
        jobs_log = f"job-driver-{incident.submission_id}.log" if incident.submission_id else None
        if incident.cause is Cause.UNSCHEDULABLE and incident.component is Component.NODE:
            # The work has no process whose output Ray would forward, and its driver may be on another node.
            self._say(jobs_log, text, otherwise=NODE_STDERR)
        elif incident.component is not Component.DRIVER:
            if incident.alerts:
                self._say(self._stderr_of(incident.pid or 0), text)
        # Only a submitted job has a log of its own. The node's would show this to other jobs.
        elif jobs_log and incident.cause is not Cause.EXITED:
            self._say(jobs_log, text)

    def _say(self, name: str | None, text: str, otherwise: str | None = None) -> None:
        line = f"\nrayvitals: {printable(' '.join(text.split()))[:LONGEST]}\n"
        self._unwritten.append(((name or NODE_STDERR, otherwise), line))
        self.wake()

    def _write(self) -> Pause:
        while self._unwritten:
            names, line = self._unwritten.popleft()
            for name in filter(None, names):
                with (
                    suppress(OSError),
                    open(self._logs.open_file(name, os.O_WRONLY | os.O_APPEND), "wb") as file,
                ):
                    file.write(line.encode())
                    break
        return Pause()
