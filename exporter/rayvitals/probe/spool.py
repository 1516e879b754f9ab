"""This process's own append-only file of JSON lines, in segments that the agent deletes once read.

Only the probe's thread writes to it, apart from the C handler and the first record of a process.
"""

import contextlib
import json
import os
import time
from collections.abc import Callable

from rayvitals.probe import background, family, records
from rayvitals.system import layout

SEGMENT_BYTES = 256 * 1024
UNREAD_SEGMENTS = 4
#: Written even past the cap. A process has only a few of them, and a verdict would be wrong without them.
VITAL = frozenset(
    {"hello", "unwatched", "connected", "owner", "disconnected", "winding_down", "stopping", "losses"}
)
#: If a start record was written, its end is written even past the cap, or the setup would seem to hang.
ENDED_BY = {"setup_began": "setup_ended", "member": "left"}


class Spool:
    def __init__(self, session_dir: str, owner: str) -> None:
        self.session_dir = session_dir
        self.pid = os.getpid()
        self.on_open: Callable[[int, bytes], None] = lambda descriptor, path: None
        self._folder = os.path.join(session_dir, layout.WORK, layout.SPOOL)
        self._spare = os.path.join(
            layout.SHARED_MEMORY, layout.spare_spool_name(os.path.basename(session_dir), owner)
        )
        self._stem = f"{owner}_{self.pid}_{time.time_ns() // 1000}"
        self._paths: list[str] = []
        self._owed: set[str] = set()
        self._segment = self._size = self.dropped = 0
        self._identity = (0, 0)
        self.descriptor, self.path = -1, ""
        self._make_folders()
        try:
            self._next_segment(self._folder)
        except OSError:
            self._next_segment(self._spare)

    def write(self, record: records.Record) -> None:
        kind, count = record.kind, getattr(record, "count", 1)
        vital = kind in VITAL or kind in self._owed
        if self._size >= SEGMENT_BYTES and not self._move_to(self._folder) and not vital:
            self.dropped += count
            return
        line = _line(record, dropped=self.dropped) if self.dropped else _line(record)
        if not self._is_ours() or self._was_deleted():
            self._make_folders()
            with contextlib.suppress(OSError):
                self._next_segment(self._folder)
        if self._append(line) or (self._move_to(self._spare, vital) and self._append(line)):
            self._owed = (self._owed - {kind}) | ({ENDED_BY[kind]} if kind in ENDED_BY else set())
            self.dropped = 0
        else:
            self.dropped += count

    def close(self) -> None:
        if self._is_ours():
            os.close(self.descriptor)

    def _make_folders(self) -> None:
        for folder in (os.path.dirname(self._folder), self._folder):
            with contextlib.suppress(OSError):
                os.mkdir(folder, 0o770)
                os.chmod(folder, 0o2770)

    def _was_deleted(self) -> bool:
        """By a cleaner of temporary files, during a long job."""
        return not os.path.exists(self.path)

    def _append(self, line: bytes) -> bool:
        self._size += len(line)
        try:
            return self._is_ours() and os.write(self.descriptor, line) == len(line)
        except OSError:
            return False

    def _is_ours(self) -> bool:
        """The job may have closed our descriptor, and opened a file of its own under that number."""
        try:
            status = os.fstat(self.descriptor)
        except OSError:
            return False
        return (status.st_dev, status.st_ino) == self._identity

    def _move_to(self, folder: str, vital: bool = False) -> bool:
        """Whether there was room for another segment. One more is kept for what is vital."""
        self._paths = [path for path in self._paths if os.path.exists(path)]
        segment = self._segment
        if len(self._paths) < UNREAD_SEGMENTS + vital:
            with contextlib.suppress(OSError):
                self._next_segment(folder)
        return self._segment != segment

    def _next_segment(self, folder: str) -> None:
        path = os.path.join(folder, f"{self._stem}_{self._segment}.jsonl")
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND | getattr(os, "O_BINARY", 0)
        opened = os.open(path, flags, 0o660)
        with contextlib.suppress(OSError, TypeError):
            os.chmod(opened, 0o660)
        status = os.fstat(opened)
        if self._is_ours():
            # Keeps the number, so that a write by the C handler cannot land in a file of the job's.
            os.dup2(opened, self.descriptor, inheritable=False)
            os.close(opened)
        else:
            self.descriptor = opened
        self._identity = (status.st_dev, status.st_ino)
        self.path = path
        self._paths.append(path)
        self._segment += 1
        self._size = 0
        self.on_open(self.descriptor, os.fsencode(path))


# A process has one spool, and hooks deep in other libraries must find it without carrying it:
# what a wrapper closes over may get pickled.
current: Spool | None = None
_noted_once: dict[str, records.Record] = {}


def open_for(session_dir: str, owner: str) -> Spool:
    global current
    if current is None or (current.session_dir, current.pid) != (session_dir, os.getpid()):
        previous, current = current, Spool(session_dir, owner)
        if previous is not None:
            previous.close()
        for record in _noted_once.values():
            note(record)
    return current


def active() -> bool:
    """False in a forked child, which never writes to its parent's spool."""
    return current is not None and current.pid == os.getpid()


def is_a_childs() -> bool:
    """Whether this process descends from a worker, and has not become a driver with a spool of its own."""
    return family.is_child() and not active()


def note(record: records.Record) -> None:
    if current is not None and active():
        current.write(record)
    elif family.is_child() and isinstance(record, records.OnDevice | records.Membership):
        family.append(_line(record, pid=os.getpid(), process=family.own_name()))
        if isinstance(record, records.Membership):
            # A rank's timers need the thread. Any other child is left without one.
            background.stay()


def _line(record: records.Record, **more: object) -> bytes:
    fields = {"kind": record.kind, "v": records.VERSION, "time": time.time(), **vars(record), **more}
    # The leading newline ends a record that a full disk tore.
    return f"\n{json.dumps(fields, ensure_ascii=False, default=vars)}\n".encode(errors="replace")


def note_once(key: str, record: records.Record) -> None:
    """A driver imports its libraries before it has a spool, so this record is kept until then."""
    if _noted_once.setdefault(key, record) is record:
        note(record)


def note_losses() -> None:
    """At exit, since a count of dropped records otherwise travels with the next one."""
    if current is not None and current.dropped:
        note(records.Losses())
