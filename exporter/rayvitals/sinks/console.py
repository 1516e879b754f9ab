"""One line a failure for the driver's console, by way of the files that Ray's log monitor forwards."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress

from rayvitals.causes import Cause, Component, Role, SourceState
from rayvitals.events import Event, IncidentReported, SourceChanged
from rayvitals.masking import printable
from rayvitals.sinks.sink import Sink
from rayvitals.system.private_files import Folder

#: Forwarded to every driver.
NODE_STDERR = "raylet.err"
LONGEST = 400
#: Our other faults are reported at launch, or in the journal. This one can be neither.
UNWRITABLE = ("journal", SourceState.BROKEN)


class Console(Sink):
    name = "console"

    def __init__(self, logs: Folder, stderr_of: Callable[[int], str | None]) -> None:
        self._logs = logs
        self._stderr_of = stderr_of

    def handle(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, IncidentReported) and event.first:
                incident = event.incident
                # Ray shows an ordinary exception itself, and a driver's failure would be shown to other jobs.
                known = incident.cause in (Cause.APPLICATION_ERROR, Cause.RUNTIME_ENV_FAILED)
                if incident.role is Role.ROOT and not known and incident.component is not Component.DRIVER:
                    self._say(self._stderr_of(incident.pid or 0), f"{incident.cause}: {incident.summary}")
            elif isinstance(event, SourceChanged) and (event.source, event.state) == UNWRITABLE:
                self._say(None, event.detail)

    def _say(self, name: str | None, text: str) -> None:
        line = f"\nrayvitals: {printable(' '.join(text.split()))[:LONGEST]}\n"
        with (
            suppress(OSError),
            open(self._logs.open_file(name or NODE_STDERR, os.O_WRONLY | os.O_APPEND), "wb") as file,
        ):
            file.write(line.encode())
