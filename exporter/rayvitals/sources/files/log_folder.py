"""The session's log folder: which process each file belongs to, and which files have changed."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from rayvitals.sources.files.folder_watch import FolderWatch
from rayvitals.system.private_files import Folder

RAYLET_LOG = re.compile(r"raylet(?:\.\d+)?\.out")
_CORE_LOG = re.compile(r"[a-z]+-core-(worker|driver)-([0-9a-f]+)_(\d{1,10})\.log")
_OUTPUT = re.compile(r"(?:io_)?worker-([0-9a-f]+)(?:-[0-9a-f]+)?-(\d{1,10})\.(out|err)")
#: Files that no process of ours has claimed by then are another raylet's, or long finished.
UNCLAIMED_SECONDS = 30.0
#: How far a process's start time may be off.
START_SECONDS = 1.0


@dataclass(frozen=True)
class OwnFile:
    name: str
    #: "worker" or "driver" for a core log; "out" or "err" for output.
    kind: str
    pid: int
    worker_id: str


def own_file(name: str) -> OwnFile | None:
    if found := _CORE_LOG.fullmatch(name):
        return OwnFile(name, found[1], int(found[3]), found[2])
    if found := _OUTPUT.fullmatch(name):
        return OwnFile(name, found[3], int(found[2]), found[1])
    return None


class LogFolder:
    """One watch, shared by the sources that read this folder."""

    def __init__(
        self, folder: Folder, use_inotify: bool = True, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.folder = folder
        self.watch = FolderWatch(folder, self._is_wanted, use_inotify)
        self._clock = clock
        self._inboxes: list[set[str]] = []
        # Names only, joined: there are three for each of thousands of workers.
        self._names: dict[int, str] = {}
        self._claimed: set[int] = set()
        self._unclaimed: set[int] = set()
        #: Claimed after a listing that may have passed over their files.
        self._latecomers: set[int] = set()
        self._listed = self._listed_steady = 0.0
        self._next_sweep = clock() + UNCLAIMED_SECONDS

    def inbox(self) -> set[str]:
        """A set that `refresh` adds the changed logs of workers, drivers and raylets to, for one reader."""
        self._inboxes.append(set())
        return self._inboxes[-1]

    def refresh(self) -> None:
        changed, steady = self.watch.changed(), self._clock()
        if self.watch.listed != self._listed:
            self._listed, self._listed_steady = self.watch.listed, steady
        elif self._latecomers:
            listed = filter(None, map(own_file, self.watch.names()))
            changed.update(file.name for file in listed if file.pid in self._latecomers)
        self._latecomers.clear()
        files = list(filter(None, map(own_file, changed)))
        # Ray's other daemons write every few seconds, even when idle, and are read only once they have died.
        followed = {*(file.name for file in files), *filter(RAYLET_LOG.fullmatch, changed)}
        for inbox in self._inboxes:
            inbox |= followed
        for file in files:
            known = self._names.get(file.pid, "")
            if file.name not in known:
                self._names[file.pid] = f"{known} {file.name}"
        if steady > self._next_sweep:
            self._next_sweep = steady + UNCLAIMED_SECONDS
            for pid in self._unclaimed - self._claimed:
                self._names.pop(pid, None)
            self._unclaimed = self._names.keys() - self._claimed

    def has_news(self) -> bool:
        """For any of its readers."""
        self.refresh()
        return any(self._inboxes)

    def files_of(self, pid: int) -> list[OwnFile]:
        return [file for file in map(own_file, self._names.get(pid, "").split()) if file is not None]

    def claim(self, pid: int, started: float) -> None:
        if pid in self._claimed:
            return
        self._claimed.add(pid)
        just_listed = self._clock() < self._listed_steady + UNCLAIMED_SECONDS
        if self.watch.fileno() is None:
            self.watch.hurry()
        elif just_listed and started < self._listed + START_SECONDS:
            self._latecomers.add(pid)
        if names := self._names.get(pid):
            for inbox in self._inboxes:
                inbox.update(names.split())

    def claimed(self, pid: int) -> bool:
        return pid in self._claimed

    def release(self, pid: int) -> None:
        self._claimed.discard(pid)
        self._names.pop(pid, None)

    def _is_wanted(self, name: str) -> bool:
        file = own_file(name)
        return file is None or file.kind == "driver" or file.pid in self._claimed
