"""The memory of each of Ray's processes, together with all that it started."""

import heapq
import re
import time
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from rayvitals.memory import TreeMemory
from rayvitals.sources.processes.tree import ProcessTree, read_proc

MOST_TREES = 32
#: A child smaller than this is not worth a walk through its pages.
SMALL_CHILD = 32 << 20
#: Each scan walks children's pages for about this long, and leaves the others to later scans.
WALK_SECONDS = 0.02
_RESIDENT = re.compile(rb"RssAnon:\s+(\d+).*?RssFile:\s+(\d+).*?RssShmem:\s+(\d+)", re.DOTALL)
_PRIVATE = re.compile(rb"Private_Dirty: +(\d+)")
_READ = re.compile(rb"^(?:rchar|read_bytes): (\d+)", re.MULTILINE)
#: The kernel's flag for a process that was forked and has run no other program since.
_FORKED = 0x40


class Resident(NamedTuple):
    anonymous: int = 0
    file: int = 0
    shared: int = 0


class Trees:
    def __init__(self, tree: ProcessTree) -> None:
        self._tree = tree
        #: For each child, how much it still shares with the process that forked it. The stalest comes first.
        self._inherited: dict[int, int] = {}

    def scan(self, pids: Collection[int]) -> tuple[tuple[TreeMemory, ...], int]:
        """The biggest trees, and the private memory of all."""
        self._tree.refresh()
        members = {pid: [pid, *self._tree.below(pid, stop_at=pids)] for pid in pids}
        sizes = {each: _resident(each) for family in members.values() for each in family}
        self._measure_inherited({pid: size for pid, size in sizes.items() if pid not in pids})
        found = [self._sum(family, sizes) for pid, family in members.items() if sizes[pid].anonymous]
        biggest = heapq.nlargest(MOST_TREES, found, key=lambda tree: tree.private)
        with_reads = (
            replace(tree, read=tree.read + sum(map(_bytes_read, members[tree.pid]))) for tree in biggest
        )
        return tuple(with_reads), sum(tree.private for tree in found)

    def _sum(self, family: list[int], sizes: dict[int, Resident]) -> TreeMemory:
        living = [pid for pid in family if sizes[pid].anonymous]
        return TreeMemory(
            pid=family[0],
            private=sum(max(sizes[pid].anonymous - self._inherited.get(pid, 0), 0) for pid in living),
            shared=max(sizes[pid].shared for pid in living),
            children=len(living) - 1,
            read=max(sizes[pid].file for pid in living),
        )

    def _measure_inherited(self, children: dict[int, Resident]) -> None:
        """A forked child seems as big as its parent, and does not seem to grow as it copies their pages."""
        big = {pid: size.anonymous for pid, size in children.items() if size.anonymous > SMALL_CHILD}
        known = {pid: size for pid, size in self._inherited.items() if pid in big}
        new = {pid: size for pid, size in big.items() if pid not in known and _is_forked(pid)}
        self._inherited = new | known
        deadline = time.monotonic() + WALK_SECONDS
        for pid in list(self._inherited):
            inherited = self._inherited.pop(pid)
            if own := _PRIVATE.search(read_proc(f"{pid}/smaps_rollup")):
                inherited = max(big[pid] - int(own[1]) * 1024, 0)
            self._inherited[pid] = inherited
            if time.monotonic() > deadline:
                break


def _resident(pid: int) -> Resident:
    found = _RESIDENT.search(read_proc(f"{pid}/status"))
    return Resident(*(int(kib) * 1024 for kib in found.groups())) if found else Resident()


def _is_forked(pid: int) -> bool:
    fields = read_proc(f"{pid}/stat").rpartition(b") ")[2].split()
    return len(fields) > 6 and bool(int(fields[6]) & _FORKED)


def _bytes_read(pid: int) -> int:
    """One count misses mapped files, and the other misses what was in the page cache."""
    return max(map(int, _READ.findall(read_proc(f"{pid}/io"))), default=0)
