"""Reads the notes that each worker shares with its descendants."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace

import msgspec

from rayvitals import facts
from rayvitals.facts import Fact
from rayvitals.node import Node
from rayvitals.probe import family, records
from rayvitals.rules.matching import Rulebook
from rayvitals.sources.files.folder_watch import FolderWatch
from rayvitals.sources.files.tail import Tail
from rayvitals.sources.source import Cursors
from rayvitals.sources.spool.decoding import Short, Small, decode
from rayvitals.sources.spool.records import SOURCE, signal_name, spool_facts
from rayvitals.sources.spool.source import open_spool_folder
from rayvitals.system import layout

PREFIX = "family/"
MOST_BYTES = 4 * family.SEGMENT_BYTES
#: What a child's own notes may say. It is no worker, whatever it has inherited from one.
OF_A_CHILD = (facts.DeviceFact, facts.RankFact, facts.SignalReceived, facts.LibrariesMapped)


class _Writer(msgspec.Struct):
    """A note without these is the worker's own."""

    pid: Small | None = None
    process: Short | None = None


class FamilyNotes:
    def __init__(self, node: Node, cursors: Cursors, rulebook: Rulebook) -> None:
        self._node = node
        self._cursors = cursors
        self._rulebook = rulebook
        self._name = re.compile(layout.family_notes_stem(node.node_id, r"(\d{1,9})") + r"(\d)")
        self._watch: FolderWatch | None = None
        self._unread: set[str] = set()
        self._known = {key.removeprefix(PREFIX) for key in cursors if key.startswith(PREFIX)}
        self._finished: set[str] = set()

    def read(self, workers: Container[int], now: float) -> Iterator[Fact]:
        """Each child's note comes after a ChildStarted, which is all that is known of a short life."""
        if self._watch is None:
            return
        self._unread.update(filter(self._name.fullmatch, self._watch.changed()))
        for name in sorted(self._unread):
            self._known.add(name)
            if (worker := self._worker_of(name)) in workers:
                self._unread.discard(name)
                for chunk in Tail(self._watch.folder, self._cursors, PREFIX).read(name, most=MOST_BYTES):
                    yield from self._facts(chunk.data, worker, now)

    def tidy(self, workers: Container[int], now: float) -> Iterator[Fact]:
        """Deletes what is full or of no living worker, on the second look, when no write is under way."""
        if self._watch is None or not self._watch.is_current():
            self.close()
            with suppress(OSError):
                self._watch = FolderWatch(open_spool_folder(self._node))
            return
        finished = {
            name for name in self._known if self._worker_of(name) not in workers or self._is_full(name)
        }
        for name in finished & self._finished:
            if name.endswith(str(family.SEGMENTS - 1)) and self._is_full(name):
                yield facts.RecordsDropped(time=now, source=SOURCE, kind="spool_record", count=1)
            # One that cannot be deleted keeps its cursor, or it would be read again.
            with suppress(OSError):
                with suppress(FileNotFoundError):
                    self._watch.folder.unlink(name)
                self._cursors.pop(PREFIX + name, None)
                self._known.discard(name)
                self._unread.discard(name)
        self._finished = finished & self._known

    def close(self) -> None:
        if self._watch is not None:
            self._watch.close()
            self._watch = None

    def _worker_of(self, name: str) -> int:
        found = self._name.fullmatch(name)
        return int(found[1]) if found else 0

    def _is_full(self, name: str) -> bool:
        with suppress(OSError):
            return self._watch is not None and self._watch.folder.stat(name).st_size >= family.SEGMENT_BYTES
        return False

    def _facts(self, data: bytes, worker: int, now: float) -> Iterator[Fact]:
        for line in filter(None, data.split(b"\n")):
            try:
                yield from list(self._of_line(line, worker, now))
            except (msgspec.MsgspecError, ValueError, RecursionError):
                yield facts.RecordsDropped(time=now, source=SOURCE, kind="spool_record", count=1)

    def _of_line(self, line: bytes, worker: int, now: float) -> Iterator[Fact]:
        (header, record), writer = decode(line), msgspec.json.decode(line, type=_Writer)
        time, by_pid = header.time, writer.pid or worker
        started = facts.ChildStarted(
            time=time, source=SOURCE, pid=by_pid, worker_pid=worker, name=writer.process
        )
        match record:
            case records.SignalSent():
                if record.to == by_pid != worker:
                    yield started
                signal = signal_name(record.number)
                yield facts.SignalSentInFamily(
                    time=time, source=SOURCE, pid=worker, by_pid=by_pid, to_pid=record.to, signal=signal
                )
            case records.ChildEnded():
                yield facts.ChildFoundDead(
                    time=time,
                    source=SOURCE,
                    pid=worker,
                    child_pid=record.child,
                    name=record.child_name,
                    signal=signal_name(record.number) if record.number else None,
                    exit_code=record.code,
                    by_pid=by_pid,
                    reaped=record.reaped,
                    by_main_thread=record.by_main_thread,
                )
            case _ if by_pid != worker:
                told = list(spool_facts(line, by_pid, now, self._rulebook))
                yield from (fact for fact in told if isinstance(fact, facts.VersionsSeen))
                if own := [replace(fact, job_id=None) for fact in told if isinstance(fact, OF_A_CHILD)]:
                    yield from (started, *own)
