"""Looks which devices the children of workers that are gone still have open. It never signals them."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from rayvitals import facts
from rayvitals.settings.sources import SourceName
from rayvitals.sources.processes.tree import read_stat

#: NVIDIA's, AMD's and Ascend's files for one device. Their control files are open in any monitoring tool.
DEVICE_FILE = re.compile(r"/dev/(?:nvidia|dri/renderD|davinci)\d+")
#: Ray, or the child itself, gets this long to clean up. A DataLoader's worker looks for its parent every 5 s.
GRACE_SECONDS = 8.0
LOOK_SECONDS = 2.0
#: One that has opened no device by then is some other kind of daemon.
PATIENCE_SECONDS = 120.0


@dataclass
class _Left:
    born: float
    since: float
    files: tuple[str, ...] = ()


class Orphans:
    def __init__(self) -> None:
        self._left: dict[int, _Left] = {}
        self._next_look = 0.0

    def add(self, pid: int, born: float) -> None:
        self._left[pid] = _Left(born, time.monotonic())

    def hurry(self) -> None:
        """A device is taken or full, so nobody gets any more time."""
        self._next_look = 0.0
        for left in self._left.values():
            left.since = min(left.since, time.monotonic() - GRACE_SECONDS)

    def look(self, now: float) -> Iterator[facts.OrphanSeen]:
        steady = time.monotonic()
        if steady < self._next_look:
            return
        self._next_look = steady + LOOK_SECONDS
        for pid, left in list(self._left.items()):
            stat = read_stat(pid)
            lives = stat is not None and stat.born == left.born and not stat.is_zombie
            if lives and steady - left.since < GRACE_SECONDS:
                continue
            files = device_files(pid) if lives else ()
            done = not files and bool(left.files or not lives or steady - left.since > PATIENCE_SECONDS)
            if done:
                del self._left[pid]
            if done or files != left.files:
                left.files = files
                yield facts.OrphanSeen(
                    time=now, source=SourceName.CHILDREN, child_pid=pid, device_files=files
                )


def device_files(pid: int) -> tuple[str, ...]:
    found = set()
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as descriptors:
        for descriptor in descriptors:
            with suppress(OSError):
                found.add(os.readlink(descriptor.path))
    return tuple(sorted(filter(DEVICE_FILE.fullmatch, found)))
