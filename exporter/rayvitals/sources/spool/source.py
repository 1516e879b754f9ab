"""Reads the probes' spools, and deletes each once its process has been judged."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import psutil

from rayvitals import facts
from rayvitals.causes import Component, SourceState
from rayvitals.facts import Fact
from rayvitals.node import Node
from rayvitals.rules.matching import Rulebook
from rayvitals.sources.files.folder_watch import FolderWatch
from rayvitals.sources.files.tail import Tail
from rayvitals.sources.source import Cursors, Source
from rayvitals.sources.spool.records import spool_facts, trouble
from rayvitals.sources.spool.spare import SpareSpool
from rayvitals.system import layout
from rayvitals.system.private_files import Folder

_NAME = re.compile(r"([A-Za-z0-9]+)_([0-9]{1,9})_([0-9]+)_([0-9]+)\.jsonl")
#: Far more than a probe writes to one segment.
MOST_BYTES = 1 << 20
#: How often to look for a folder that is missing or was replaced, and for spools of no known process.
SWEEP_SECONDS = 5.0
#: A hook's trouble stays in the source's state this long after its process has ended.
TROUBLE_SECONDS = 300.0
SESSION, SPARE = "spool/", "spare spool/"


class Spools(Source):
    """A spool is known by its cursor's key: the place, then the file's name."""

    name = "probe"

    def __init__(
        self,
        node: Node,
        cursors: Cursors,
        rulebook: Rulebook,
        shared_memory: str = layout.SHARED_MEMORY,
        clock: Callable[[], float] = time.monotonic,
        label_keys: tuple[str, ...] = (),
    ) -> None:
        self._node = node
        self._cursors = cursors
        self._rulebook = rulebook
        self._clock = clock
        self._label_keys = label_keys
        self._spare = SpareSpool(node, shared_memory)
        self._owners = (node.node_id, layout.host_key())
        self._watches: dict[str, FolderWatch] = {}
        self._keys: dict[int, tuple[str, ...]] = {}
        # Those that an earlier agent read may be gone, and then only their cursors are left to delete.
        self._unread = {key for key in cursors if key.startswith((SESSION, SPARE))}
        self._finished: list[str] = []
        self._living: set[int] = set()
        self._strays: set[int] = set()
        self._ended: set[int] = set()
        self._raylet_pid: int | None = None
        self._node_ended = False
        self._next_sweep = 0.0
        #: What is wrong, and when that was last known, by the probe's pid or by 0 for the folder.
        self._troubles: dict[int, tuple[facts.SourceReport, float]] = {}
        self._reported: tuple[SourceState, str] | None = None

    def fileno(self) -> int | None:
        return self._watches[SESSION].fileno() if SESSION in self._watches else None

    def wait_seconds(self) -> float | None:
        # The spare folder has no descriptor in the loop. Deaths wake it anyway, and the rest can wait a tick.
        return min(filter(None, (watch.wait_seconds() for watch in self._watches.values())), default=None)

    def poll(self, now: float) -> Iterator[Fact]:
        # One tick late, so that the facts read from them are in the checkpoint by now.
        while self._finished:
            self._delete(self._finished.pop())
        if self._clock() >= self._next_sweep:
            self._next_sweep = self._clock() + SWEEP_SECONDS
            self._forget_strays()
            self._expire_troubles()
            self._open_folders(now)
        for place, watch in self._watches.items():
            self._unread.update(place + name for name in watch.changed())
        named = [(found, key) for key in self._unread if (found := _NAME.fullmatch(key.partition("/")[2]))]
        self._unread = {key for found, key in named if found[1] in self._owners}
        for found, key in sorted(named, key=lambda each: (int(each[0][3]), int(each[0][4]))):
            if key in self._unread:
                self._unread.discard(key)
                yield from self._read(key, int(found[2]), now)
        while self._ended:
            yield from self._report_if_deleted(self._ended.pop(), now)
        yield from self._report_state(now)

    def notice(self, fact: Fact) -> None:
        if isinstance(fact, facts.ProcessStarted) and fact.pid is not None:
            self._living.add(fact.pid)
            if fact.component is Component.RAYLET:
                self._raylet_pid = fact.pid

    def process_ended(self, pid: int) -> None:
        self._node_ended |= pid == self._raylet_pid
        self._ended.add(pid)
        for watch in self._watches.values():
            watch.hurry()

    def forget(self, pid: int) -> None:
        self._living.discard(pid)
        self._finished += self._keys.pop(pid, ())

    def close(self) -> None:
        self._spare.close(self._node_ended or not os.path.isdir(self._node.session_dir))
        for watch in self._watches.values():
            watch.close()

    def _open_folders(self, now: float) -> None:
        self._troubles.pop(0, None)
        for place, open_folder in ((SESSION, self._open_in_session), (SPARE, self._spare.open)):
            if place in self._watches and not self._watches[place].is_current():
                self._watches.pop(place).close()
            try:
                if place not in self._watches:
                    self._watches[place] = FolderWatch(open_folder())
            except OSError as error:
                if place == SESSION:
                    self._note_trouble(
                        0, trouble(now, SourceState.BROKEN, f"cannot open the spool folder: {error}")
                    )

    def _note_trouble(self, pid: int, report: facts.SourceReport) -> None:
        if pid not in self._troubles or report.state is SourceState.BROKEN:
            self._troubles[pid] = (report, self._clock())

    def _expire_troubles(self) -> None:
        for pid, (report, seen) in list(self._troubles.items()):
            if pid in self._keys:
                self._troubles[pid] = (report, self._clock())
            elif self._clock() - seen > TROUBLE_SECONDS:
                del self._troubles[pid]

    def _report_state(self, now: float) -> Iterator[Fact]:
        """The worst trouble of any probe is the source's state."""
        troubles = ((report.state, report.detail) for report, _ in self._troubles.values())
        worst = max(troubles, key=lambda each: each[0] is SourceState.BROKEN, default=(SourceState.OK, ""))
        if worst != self._reported:
            self._reported = worst
            yield facts.SourceReport(time=now, source=self.name, state=worst[0], detail=worst[1])

    def _open_in_session(self) -> Folder:
        return open_spool_folder(self._node)

    def _forget_strays(self) -> None:
        """A launcher, or a daemon that we do not watch, leaves a spool and is never judged."""
        strays = self._keys.keys() - self._living
        if self._node.raylet_pid is not None:
            strays = {pid for pid in strays if not psutil.pid_exists(pid)}
        for pid in strays & self._strays:
            self.forget(pid)
        self._strays = strays

    def _read(self, key: str, pid: int, now: float) -> Iterator[Fact]:
        known = self._keys.get(pid, ())
        if key not in known:
            # The probe has moved on, so the earlier segments are complete.
            earlier = [other for other in known if _stem(other) == _stem(key)]
            self._keys[pid] = (*(other for other in known if other not in earlier), key)
            for other in earlier:
                self._finished.append(other)
                yield from self._facts(other, pid, now)
        yield from self._facts(key, pid, now)

    def _report_if_deleted(self, pid: int, now: float) -> Iterator[Fact]:
        """After a cleaner has been, the lack of a last record no longer means SIGKILL."""
        for key in self._keys.get(pid, ())[-1:]:
            place, slash, name = key.partition("/")
            try:
                self._watches[place + slash].folder.stat(name)
            except (KeyError, OSError):
                self._next_sweep = 0.0
                yield facts.ProbeArmed(time=now, source=self.name, pid=pid, last_words=False)
                yield facts.RecordsDropped(time=now, source=self.name, kind="spool", count=1)

    def _facts(self, key: str, pid: int, now: float) -> Iterator[Fact]:
        place, slash, name = key.partition("/")
        if watch := self._watches.get(place + slash):
            for chunk in Tail(watch.folder, self._cursors, place + slash).read(name, most=MOST_BYTES):
                if chunk.skipped:
                    yield facts.RecordsDropped(
                        time=now, source=self.name, kind="spool_bytes", count=chunk.skipped
                    )
                for fact in spool_facts(chunk.data, pid, now, self._rulebook, self._label_keys):
                    if isinstance(fact, facts.SourceReport):
                        self._note_trouble(pid, fact)
                    else:
                        yield fact

    def _delete(self, key: str) -> None:
        place, slash, name = key.partition("/")
        # One that cannot be deleted keeps its cursor, or a restart would read it again.
        with suppress(OSError):
            with suppress(FileNotFoundError):
                if watch := self._watches.get(place + slash):
                    watch.folder.unlink(name)
            self._cursors.pop(key, None)


def open_spool_folder(node: Node) -> Folder:
    with Folder.open(node.session_dir) as session, session.child(layout.WORK, create=True) as work:
        return work.child(layout.SPOOL, create=True)


def _stem(key: str) -> str:
    return key.partition("/")[2].rpartition("_")[0]
