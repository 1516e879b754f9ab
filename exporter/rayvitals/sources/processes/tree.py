"""Which process started which. This is the one place that finds a worker's descendants."""

import os
import sys
import time
from collections.abc import Container, Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

#: The list of processes is read again after this long, even if no pid seems to have been given out.
STALE_SECONDS = 10.0
_EXITING = 0x4


class Stat(NamedTuple):
    """A process as Linux's /proc shows it."""

    pid: int
    #: The kernel keeps 15 bytes of it.
    name: str
    parent: int
    group: int
    #: Seconds after boot. With the pid, it names one process for good.
    born: float
    cpu_seconds: float
    is_zombie: bool
    #: The wait status, from the moment at which it begins to exit until it is reaped. Otherwise 0.
    status: int

    def age(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME) - self.born


def read_proc(path: str) -> bytes:
    """A small file under /proc, or nothing if its process is gone."""
    try:
        file = os.open(f"/proc/{path}", os.O_RDONLY)
        try:
            return os.read(file, 4096)
        finally:
            os.close(file)
    except OSError:
        return b""


def read_stat(pid: int) -> Stat | None:
    head, _, tail = read_proc(f"{pid}/stat").rpartition(b") ")
    fields = tail.split()
    if len(fields) < 50:
        return None
    ticks = os.sysconf("SC_CLK_TCK")
    return Stat(
        pid=pid,
        name=head.partition(b"(")[2].decode(errors="replace"),
        parent=int(fields[1]),
        group=int(fields[2]),
        born=int(fields[19]) / ticks,
        cpu_seconds=(int(fields[11]) + int(fields[12])) / ticks,
        # A process whose first thread has ended looks like a zombie while its others run on.
        is_zombie=fields[0] in (b"Z", b"X") and int(fields[17]) <= 1,
        status=int(fields[49]) if int(fields[6]) & _EXITING else 0,
    )


class ProcessTree:
    """Remembers each process's parent as it was first seen, so a child stays in its family when that dies.

    Many kernels do not list a process's children, so this lists /proc and reads only what is new there.
    """

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}
        self._children: dict[int, list[int]] | None = None
        self._newest_pid = b""
        self._listed = -STALE_SECONDS

    def descendants(self, pid: int, stop_at: Container[int] = ()) -> list[int]:
        """The living ones at any depth, parents first, without those in `stop_at` and all below them."""
        self.refresh()
        return [each for each in self.below(pid, stop_at) if _lives(each)]

    def below(self, pid: int, stop_at: Container[int] = ()) -> list[int]:
        """The same as of the last refresh, so with those that have ended since, and with zombies."""
        if self._children is None:
            self._children = {}
            for child, parent in self._parents.items():
                self._children.setdefault(parent, []).append(child)
        found, seen = [pid], {pid}
        for parent in found:
            children = self._children.get(parent, ())
            found += (child for child in children if child not in stop_at and child not in seen)
            seen.update(children)
        return found[1:]

    def children_of_init(self) -> Iterator[int]:
        """Among them are processes whose parent had died before they were first seen."""
        return (pid for pid, parent in self._parents.items() if parent == 1)

    def adopt(self, pid: int, parent: int) -> None:
        """For a process whose family is known by other means."""
        self._parents[pid], self._children = parent, None

    def refresh(self) -> None:
        """Costs one small read while no process or thread has been started."""
        newest, now = read_proc("loadavg").rpartition(b" ")[2], time.monotonic()
        if newest and newest == self._newest_pid and now - self._listed < STALE_SECONDS:
            return
        self._newest_pid, self._listed = newest, now
        present, known = set(psutil.pids()), self._parents
        gone = {pid: known.pop(pid) for pid in known.keys() - present}
        for pid in [pid for pid, parent in known.items() if parent in gone] if gone else ():
            for _ in gone:
                if known[pid] not in gone:
                    break
                known[pid] = gone[known[pid]]
        new = {pid: parent for pid in present - known.keys() if (parent := _parent(pid)) is not None}
        known |= new
        if gone or new:
            self._children = None


def _parent(pid: int) -> int | None:
    if sys.platform == "linux":
        fields = read_proc(f"{pid}/stat").rpartition(b") ")[2].split(maxsplit=2)
        return int(fields[1]) if len(fields) > 2 else None
    with suppress(psutil.Error):
        return psutil.Process(pid).ppid()
    return None


def _lives(pid: int) -> bool:
    if sys.platform == "linux":
        return (stat := read_stat(pid)) is not None and not stat.is_zombie
    return psutil.pid_exists(pid)
