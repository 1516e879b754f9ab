"""Writes the journal from a thread of its own, since its disk may be full, gone or hung."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from rayvitals import journal
from rayvitals.causes import SourceState
from rayvitals.events import Event, IncidentReported
from rayvitals.masking import printable
from rayvitals.node import Node
from rayvitals.sinks.journal.rotation import LONGEST_RECORD, Caps, JournalFiles
from rayvitals.sinks.repeats import Repeats, merged
from rayvitals.sinks.sink import Sink
from rayvitals.sinks.writer import NO_PAUSE, BackgroundWriter, Pause
from rayvitals.system.private_files import Folder

BACKLOG_INCIDENTS = 1000
BACKLOG_BYTES = 2 * 2**20
#: While the disk works, there is room for thousands of workers that end at once.
BURST_BYTES = 12 * 2**20
HUNG_SECONDS = 15.0
_PAUSE_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 5.0
_LONGEST_REPEAT_PAUSE_SECONDS = 10.0
_BATCH_INCIDENTS = 32
_DEFAULT_CAPS = Caps()
#: A record's number, and its line.
_Line = tuple[int, bytes]


class JournalSink(BackgroundWriter, Sink):
    """Calls `folder_opener` for each write and closes the folder after it, so a deleted one can return."""

    def __init__(
        self,
        node: Node,
        folder_opener: Callable[[], Folder],
        name: str,
        caps: Caps = _DEFAULT_CAPS,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(name)
        self._open_folder = folder_opener
        self._clock = clock
        self._batch_bytes = caps.file_bytes // 16
        self._files = JournalFiles(node, caps, lambda n: self._count_dropped(f"{name}_incidents", n))
        self._repeats = Repeats(_LONGEST_REPEAT_PAUSE_SECONDS)
        # Two backlogs, so that churn cannot push out an incident. The numbers restore their order.
        self._numbers = itertools.count()
        self._incidents: dict[str, tuple[int, IncidentReported]] = {}
        self._routine: deque[_Line] = deque()
        self._routine_bytes = 0
        self._room = BURST_BYTES
        self._writing_since: float | None = None
        self._place = ""
        #: Records numbered below this may be in the journal already.
        self._resent_below = 0
        self._pause = _PAUSE_SECONDS

    def handle(self, events: Sequence[Event]) -> None:
        with self._lock:
            for event in events:
                if isinstance(event, IncidentReported):
                    self._queue(self._repeats.admit(event, self._clock()))
                else:
                    self._queue([event])
        if events:
            self.wake()

    def catch_up(self, events: Sequence[Event]) -> None:
        """Takes the events that a killed agent may or may not have written. Call it before `handle`."""
        with self._lock:
            self._queue(sorted(events, key=lambda event: not isinstance(event, IncidentReported)))
            self._resent_below = next(self._numbers)
        self.wake()

    def is_settled(self) -> bool:
        with self._lock:
            return not (self._incidents or self._routine or self._writing_since is not None)

    def feedback(self) -> Sequence[Event]:
        with self._lock:
            if self._writing_since is not None and self._clock() - self._writing_since > HUNG_SECONDS:
                self._broken(f"its folder has not answered for {HUNG_SECONDS:.0f} s")
        return super().feedback()

    def flush(self) -> None:
        with self._lock:
            self._queue(self._repeats.due(self._clock(), everything=True))
        super().flush()

    def _write(self) -> Pause:
        # On a disk that is nearly full, the incidents alone may fit.
        incidents_only = self._pause > _PAUSE_SECONDS
        with self._lock:
            self._queue(self._repeats.due(self._clock()))
            ids = list(itertools.islice(self._incidents, _BATCH_INCIDENTS))
            incidents = {each: self._incidents.pop(each) for each in ids}
            routine = [] if incidents and incidents_only else self._take_routine()
            self._writing_since = self._clock()
        lines = sorted(routine + [(number, self._encode(report)) for number, report in incidents.values()])
        try:
            self._append(lines, durably=bool(incidents))
        except Exception as error:
            with self._lock:
                self._writing_since, self._pause = None, min(self._pause * 2, _LONGEST_RETRY_SECONDS)
                self._put_back(incidents, routine)
                self._broken(str(error))
                return self._next_write(if_more=Pause(self._pause, 0))
        with self._lock:
            self._writing_since, self._pause = None, _PAUSE_SECONDS
            if not (incidents_only and self._routine):
                self._room = BURST_BYTES
                self._report(SourceState.OK)
            return self._next_write(if_more=NO_PAUSE)

    def _next_write(self, if_more: Pause) -> Pause:
        if self._incidents or self._routine:
            return if_more
        next_repeat = self._repeats.next_time()
        return Pause(self._pause, None if next_repeat is None else max(next_repeat - self._clock(), 0))

    def _append(self, lines: list[_Line], durably: bool) -> None:
        with self._open_folder() as folder:
            self._place = printable(f" in {folder.path}")
            resent = {line for number, line in lines if number < self._resent_below}
            written = self._files.already_written(folder, resent) if resent else set()
            self._files.append(folder, b"".join(line for _, line in lines if line not in written), durably)

    def _take_routine(self) -> list[_Line]:
        taken, size = [], 0
        while self._routine and size < self._batch_bytes:
            taken.append(self._routine.popleft())
            size += len(taken[-1][1])
        self._routine_bytes -= size
        return taken

    def _put_back(self, incidents: dict[str, tuple[int, IncidentReported]], routine: list[_Line]) -> None:
        newer, self._incidents = self._incidents, incidents
        for number, report in newer.values():
            self._queue_incident(number, report)
        self._routine.extendleft(reversed(routine))
        self._routine_bytes += sum(len(line) for _, line in routine)

    def _queue(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, IncidentReported):
                self._queue_incident(next(self._numbers), event)
            elif line := self._encode(event):
                self._routine.append((next(self._numbers), line))
                self._routine_bytes += len(line)
        self._trim_routine()

    def _queue_incident(self, number: int, report: IncidentReported) -> None:
        if waiting := self._incidents.get(report.incident.id):
            self._incidents[report.incident.id] = (waiting[0], merged(waiting[1], report))
        elif len(self._incidents) < BACKLOG_INCIDENTS:
            self._incidents[report.incident.id] = (number, report)
        else:
            self._count_dropped(f"{self.name}_incidents")

    def _trim_routine(self) -> None:
        while self._routine_bytes > self._room:
            self._routine_bytes -= len(self._routine.popleft()[1])
            self._count_dropped(f"{self.name}_records")

    def _encode(self, event: Event) -> bytes:
        """Empty for an event that is not kept, or cannot be."""
        with suppress(msgspec.MsgspecError, ValueError, TypeError, OverflowError):
            if len(line := journal.encode(event) or b"") <= LONGEST_RECORD:
                return line
        kind = "incidents" if isinstance(event, IncidentReported) else "records"
        self._count_dropped(f"{self.name}_{kind}")
        return b""

    def _broken(self, reason: str) -> None:
        self._room = BACKLOG_BYTES
        self._trim_routine()
        detail = f"cannot write the journal{self._place}: {reason}. Incidents wait in memory meanwhile."
        self._report(SourceState.BROKEN, detail)
