"""Which process started which. This is the one place that finds a worker's descendants."""

import os
import sys
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

#: The whole list of processes is read again after this long.
STALE_SECONDS = 60.0
#: So many new pids are read one by one even on a small node.
FEW_PIDS = 1000
#: A process shows in /proc a moment after it has its pid, so the latest few are tried twice.
UNBORN_PIDS = 8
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

    Many kernels do not list a process's children, and a listing of /proc takes milliseconds on a big node.
    Linux gives pids out in order, so between listings this reads only those that it has given out since.
    """

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}
        self._children: dict[int, set[int]] = {}
        #: Those that a caller was given, and whose end is therefore looked for at each refresh.
        self._asked: set[int] = set()
        self._newest_pid = 0
        self._listed = -STALE_SECONDS

    def descendants(self, pid: int, stop_at: Container[int] = ()) -> list[int]:
        """The living ones at any depth, parents first, without those in `stop_at` and all below them."""
        self.refresh()
        return [each for each in self.below(pid, stop_at) if _lives(each)]

    def below(self, pid: int, stop_at: Container[int] = ()) -> list[int]:
        """The same as of the last refresh, so with those that have ended since, and with zombies."""
        found, seen = [pid], {pid}
        for parent in found:
            children = self._children.get(parent, set()) - seen
            found += sorted(child for child in children if child not in stop_at)
            seen |= children
        self._asked.update(found[1:])
        return found[1:]

    def children_of_init(self) -> Iterator[int]:
        """Among them are processes whose parent had died before they were first seen."""
        return iter(self._children.get(1, ()))

    def adopt(self, pid: int, parent: int) -> None:
        """Also for a process whose family is known by other means."""
        if pid in self._parents:
            self._children.get(self._parents[pid], set()).discard(pid)
        self._parents[pid] = parent
        self._children.setdefault(parent, set()).add(pid)

    def refresh(self) -> None:
        said, now = read_proc("loadavg").rpartition(b" ")[2].strip(), time.monotonic()
        before, self._newest_pid = self._newest_pid, int(said) if said.isdigit() else 0
        in_order = before > 0 and 0 <= self._newest_pid - before <= max(len(self._parents), FEW_PIDS)
        if in_order:
            for pid in range(before + 1, self._newest_pid + 1):
                self._drop(pid)
            self._add(range(max(2, before + 1 - UNBORN_PIDS), self._newest_pid + 1))
        asked, self._asked = self._asked, set()
        if in_order and now - self._listed < STALE_SECONDS:
            gone = {pid for pid in asked if not os.access(f"/proc/{pid}", os.F_OK)}
        else:
            self._listed, present = now, set(psutil.pids())
            gone = self._parents.keys() - present
            self._add(present)
        for pid in gone:
            self._drop(pid)

    def _add(self, pids: Iterable[int]) -> None:
        for pid in pids:
            if pid not in self._parents and (parent := _parent(pid)) is not None:
                self.adopt(pid, parent)

    def _drop(self, pid: int) -> None:
        """Its children go to its parent."""
        parent, children = self._parents.pop(pid, None), self._children.pop(pid, set()) - {pid}
        if parent is None:
            if children:
                self._children[pid] = children
            return
        siblings = self._children.get(parent, set())
        siblings.discard(pid)
        for child in children:
            self.adopt(child, parent)
        if not self._children.get(parent):
            self._children.pop(parent, None)


def _parent(pid: int) -> int | None:
    if sys.platform == "linux":
        fields = read_proc(f"{pid}/stat").rpartition(b") ")[2].split(maxsplit=36)
        # A thread's id opens in /proc too. It is known by sending no signal when it ends.
        return int(fields[1]) if len(fields) > 36 and fields[35] != b"-1" else None
    with suppress(psutil.Error):
        return psutil.Process(pid).ppid()
    return None


def _lives(pid: int) -> bool:
    if sys.platform == "linux":
        return (stat := read_stat(pid)) is not None and not stat.is_zombie
    return psutil.pid_exists(pid)
