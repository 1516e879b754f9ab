"""Which files of a folder have changed: from inotify where there is one, else by polling."""

import ctypes
import os
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from rayvitals.system.private_files import Folder

_MODIFY, _MOVED_TO, _CREATE, _OVERFLOW = 0x2, 0x80, 0x100, 0x4000
_EVENT = struct.Struct("iIII")
LOOK_SECONDS = 0.25
#: Polling a big folder may take this share of the time at most; more while a verdict waits.
POLLING_SHARE, HURRIED_SHARE = 0.02, 0.5


class FolderWatch:
    """A listing passes on only what is `wanted`, since a folder can hold 100,000 files."""

    def __init__(
        self, folder: Folder, wanted: Callable[[str], object] = bool, use_inotify: bool = True
    ) -> None:
        self.folder = folder
        #: When it last listed the folder to catch up, by the wall clock.
        self.listed = 0.0
        self._wanted = wanted
        self._inode = _inode(folder)
        self._inotify = _watch(folder) if use_inotify else None
        self._stamps: dict[str, int] = {}
        self._everything = True
        self._looked = self._look_seconds = 0.0
        self._share = POLLING_SHARE

    def fileno(self) -> int | None:
        return self._inotify

    def wait_seconds(self) -> float | None:
        return LOOK_SECONDS if self._inotify is None else None

    def changed(self) -> set[str]:
        """Every name at the first call, and whenever inotify's queue has overflowed."""
        if self._inotify is None:
            return self._look()
        names = self._drain(self._inotify)
        if self._everything:
            self._everything = False
            self.listed = time.time()
            names.update(filter(self._wanted, self.names()))
        return names

    def names(self) -> Iterator[str]:
        with suppress(FileNotFoundError), os.scandir(self.folder.path) as found:
            yield from (entry.name for entry in found)

    def hurry(self) -> None:
        self._share = HURRIED_SHARE

    def is_current(self) -> bool:
        """False once the folder has been deleted, even if another has taken its name."""
        return self._inode is not None and _inode(self.folder) == self._inode

    def close(self) -> None:
        if self._inotify is not None:
            os.close(self._inotify)
        self.folder.close()

    def _drain(self, inotify: int) -> set[str]:
        names: set[bytes] = set()
        with suppress(BlockingIOError):
            # Bounded, since busy writers refill the queue as fast as it is read.
            for _ in range(16):
                events, at = os.read(inotify, 1 << 16), 0
                while at < len(events):
                    _, mask, _, length = _EVENT.unpack_from(events, at)
                    at += _EVENT.size + length
                    names.add(events[at - length : at])
                    self._everything |= bool(mask & _OVERFLOW)
                if len(events) < 1 << 15:
                    break
        return {os.fsdecode(name.rstrip(b"\0")) for name in names} - {""}

    def _look(self) -> set[str]:
        began = time.monotonic()
        if began < self._looked + self._look_seconds / self._share:
            return set()
        before, self._stamps = self._stamps, {}
        self.listed = time.time()
        for name in filter(self._wanted, self.names()):
            with suppress(OSError):
                status = self.folder.stat(name)
                self._stamps[name] = hash((status.st_size, status.st_mtime_ns, status.st_ino))
        self._looked, self._look_seconds, self._share = began, time.monotonic() - began, POLLING_SHARE
        return {name for name, stamp in self._stamps.items() if before.get(name) != stamp}


def _inode(folder: Folder) -> int | None:
    try:
        return folder.path.stat().st_ino
    except OSError:
        return None


def _watch(folder: Folder) -> int | None:
    if sys.platform != "linux":
        return None
    libc = ctypes.CDLL(None)
    inotify: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if inotify < 0:
        return None
    if libc.inotify_add_watch(inotify, os.fsencode(folder.path), _MODIFY | _CREATE | _MOVED_TO) < 0:
        os.close(inotify)
        return None
    return inotify
