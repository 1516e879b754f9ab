"""Follows the raylet's log, the core logs of this node's processes, and Ray's event files."""

from collections.abc import Iterator
from contextlib import suppress

from rayvitals import facts
from rayvitals.causes import Component, SourceState
from rayvitals.facts import Fact
from rayvitals.node import Node
from rayvitals.rules.matching import Rulebook
from rayvitals.sources.files.folder_watch import FolderWatch
from rayvitals.sources.files.log_folder import RAYLET_LOG, LogFolder, OwnFile, own_file
from rayvitals.sources.files.tail import Tail
from rayvitals.sources.processes.table import wrapped_worker
from rayvitals.sources.ray_logs import core_log, event_logs, raylet_log
from rayvitals.sources.ray_logs.entries import SOURCE, Entry, entries, last_words
from rayvitals.sources.source import Cursors, Source

HEAD_BYTES = 1 << 16
#: This many finished drivers keep their cursors. Older logs are known to be finished by their age.
FINISHED_DRIVERS = 256
FINISHED, FINISHED_UNTIL = "finished driver/", "drivers finished until"
FRESH_SECONDS = 60.0
NO_LOG = (
    "the raylet writes no log file (RAY_LOG_TO_STDERR, or a log level above info), "
    "so routine exits have no exact reason"
)


class RayLogs(Source):
    name = SOURCE

    def __init__(
        self, node: Node, logs: LogFolder, cursors: Cursors, rulebook: Rulebook, is_head: bool
    ) -> None:
        self._node = node
        self._logs = logs
        self._cursors = cursors
        self._rulebook = rulebook
        self._event_files = (event_logs.RAYLET, event_logs.GCS) if is_head else (event_logs.RAYLET,)
        self._changed = logs.inbox()
        self._tail = Tail(logs.folder, cursors)
        self._events: FolderWatch | None = None
        self._raylet_file: str | None = None
        self._raylet_pid = node.raylet_pid
        self._reported: bool | None = None
        self._drivers: dict[int, set[str]] = {}

    def fileno(self) -> int | None:
        return self._logs.watch.fileno()

    def has_news(self) -> bool:
        return self._logs.has_news()

    def wait_seconds(self) -> float | None:
        if self._changed:
            return 0.0
        # Event files have no descriptor in the loop. Deaths wake it anyway, and lost nodes can wait a tick.
        return self._logs.watch.wait_seconds()

    def poll(self, now: float) -> Iterator[Fact]:
        self._logs.refresh()
        if self._raylet_file is None:
            self._raylet_file = next(filter(self._is_our_raylets, sorted(self._changed)), None)
        if (found_log := self._raylet_file is not None) != self._reported:
            self._reported = found_log
            state, detail = (SourceState.OK, "") if found_log else (SourceState.UNAVAILABLE, NO_LOG)
            yield facts.SourceReport(time=now, source=self.name, state=state, detail=detail)
        if self._raylet_file is not None and self._raylet_file in self._changed:
            self._changed.discard(self._raylet_file)
            for found in self._new_entries(self._raylet_file):
                yield from raylet_log.raylet_facts(found, self._raylet_pid)
                yield from last_words(found, self._raylet_pid or 0, self._rulebook)
        # One at a time, so that an error in one file costs no other.
        while self._changed:
            file = own_file(self._changed.pop())
            if file and file.kind == "worker" and not self._logs.claimed(file.pid):
                yield from wrapped_worker(file.pid, file.worker_id, self._logs.claimed)
            elif file and self._is_ours(file, now):
                for found in self._new_entries(file.name):
                    yield from core_log.core_facts(found, file, self._rulebook)
        yield from self._read_events()

    def notice(self, fact: Fact) -> None:
        if isinstance(fact, facts.ProcessStarted) and fact.component is Component.WORKER and fact.pid:
            self._logs.claim(fact.pid, fact.time)
        elif isinstance(fact, facts.ProcessStarted) and fact.component is Component.RAYLET:
            self._raylet_pid = fact.pid

    def process_ended(self, pid: int) -> None:
        self._logs.watch.hurry()
        if self._events is not None:
            self._events.hurry()

    def forget(self, pid: int) -> None:
        for file in self._logs.files_of(pid):
            if file.kind == "worker":
                self._tail.forget(file.name)
        if pid not in self._drivers:
            return
        # A driver's cursor stays a while, or a restarted agent would take its log for a new driver's.
        for name in self._drivers.pop(pid):
            self._cursors[FINISHED + name] = int(self._mtime(name))
        for key in [key for key in self._cursors if key.startswith(FINISHED)][:-FINISHED_DRIVERS]:
            self._tail.forget(key.removeprefix(FINISHED))
            until = max(self._cursors.get(FINISHED_UNTIL, 0), self._cursors.pop(key, 0) + 1)
            self._cursors[FINISHED_UNTIL] = until

    def close(self) -> None:
        if self._events is not None:
            self._events.close()

    def _new_entries(self, name: str) -> Iterator[list[Entry]]:
        ending = None
        for chunk in self._tail.read(name):
            if ending is None and not chunk.is_last:
                ending = self._tail.ending(name, HEAD_BYTES)
            yield entries(chunk, ending=ending)

    def _is_our_raylets(self, name: str) -> bool:
        """Raylets on one host share the folder. Each names its node as it starts."""
        if not RAYLET_LOG.fullmatch(name):
            return False
        oldest_first = (f"{name}.{number}" for number in range(9, 0, -1))
        known = self._tail.knows(name)
        for part in (*oldest_first, name):
            head = self._tail.beginning(part, HEAD_BYTES)
            if setting := next((line for line in head.splitlines() if b"Setting node ID" in line), None):
                return self._node.node_id.encode() in setting
        # Its start has been rotated away, so it is ours if our raylet writes it.
        ending = self._tail.ending(name, HEAD_BYTES)
        return known or (
            ending is not None
            and any(entry.pid == self._raylet_pid for entry in entries(ending) if entry.pid)
        )

    def _is_ours(self, file: OwnFile, now: float) -> bool:
        if file.kind != "driver":
            return file.kind == "worker" and self._logs.claimed(file.pid)
        ours = self._tail.knows(file.name) or self._is_a_new_drivers(file, now)
        if ours and FINISHED + file.name not in self._cursors:
            self._drivers.setdefault(file.pid, set()).add(file.name)
        return ours

    def _mtime(self, name: str) -> float:
        try:
            return self._logs.folder.stat(name).st_mtime
        except OSError:
            return 0.0

    def _is_a_new_drivers(self, file: OwnFile, now: float) -> bool:
        if self._mtime(file.name) < min(self._cursors.get(FINISHED_UNTIL, 0), now - FRESH_SECONDS):
            return False
        lines = self._tail.beginning(file.name, HEAD_BYTES).splitlines()
        return any(
            core_log.CONNECTED.encode() in line and self._node.node_id.encode() in line for line in lines
        )

    def _read_events(self) -> Iterator[Fact]:
        if self._events is None:
            with suppress(OSError):
                self._events = FolderWatch(self._logs.folder.child("events"), self._event_files.__contains__)
        if self._events is not None:
            tail = Tail(self._events.folder, self._cursors, "events/")
            for name in sorted(self._events.changed().intersection(self._event_files)):
                for chunk in tail.read(name):
                    yield from event_logs.event_facts(chunk.data, chunk.mtime)
