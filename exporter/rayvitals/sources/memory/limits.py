"""The limits on a node's memory, each measured as whoever enforces it does."""

import re
from dataclasses import replace
from pathlib import Path

from rayvitals.memory import LimitKind, Usage
from rayvitals.sources.kernel.cgroups import MemoryCgroup, cgroup_of

_MEMINFO = re.compile(rb"MemTotal: +(\d+).*?MemAvailable: +(\d+)(?:.*?\nShmem: +(\d+))?", re.DOTALL)
#: In version 1, the totals that include the cgroups below come last, and replace the cgroup's own.
_STAT = re.compile(rb"^(?:total_)?(active_file|inactive_file|shmem) (\d+)", re.MULTILINE)


class Limits:
    def __init__(self, raylet_pid: int, root: Path = Path("/")) -> None:
        self._raylet_pid, self._root = raylet_pid, root
        self._meminfo = root / "proc/meminfo"
        self._cgroups: dict[MemoryCgroup, int] = {}
        self.refresh()

    def refresh(self) -> None:
        """Finds the cgroups that have a limit. A pod can be resized while it runs."""
        own = cgroup_of(self._raylet_pid, self._root)
        self._cgroups = {}
        if own is None:
            return
        for cgroup in map(MemoryCgroup, (*reversed(own.folder.parents), own.folder)):
            if (limit := cgroup.limit()) and limit not in self._cgroups.values():
                self._cgroups[cgroup] = limit

    def tightest(self, rays_threshold: int | None = None, rays_total: int | None = None) -> Usage | None:
        """The raylet logs its threshold, and the total that it is a share of: the host's or a cgroup's."""
        found = list(filter(None, (self._host(), *(cgroup_usage(*each) for each in self._cgroups.items()))))
        if found and rays_threshold and rays_total:
            watched = min(found, key=lambda usage: abs(usage.limit - rays_total))
            # The same share, in case the total has changed since.
            limit = max(watched.limit * rays_threshold // rays_total, 1)
            found.append(replace(watched, kind=LimitKind.RAY_THRESHOLD, limit=limit))
        return min(found, key=lambda usage: usage.room, default=None)

    def _host(self) -> Usage | None:
        if not (found := _MEMINFO.search(_read(self._meminfo))):
            return None
        total, available, shared = (int(kib or 0) * 1024 for kib in found.groups())
        return Usage(LimitKind.HOST, total, total - available, shared) if total else None


def cgroup_usage(cgroup: MemoryCgroup, limit: int) -> Usage | None:
    stat = {name: int(size) for name, size in _STAT.findall(_read(cgroup.folder / "memory.stat"))}
    if (used := cgroup.usage()) is None or not stat:
        return None
    cache = stat.get(b"active_file", 0) + stat.get(b"inactive_file", 0)
    return Usage(LimitKind.CGROUP, limit, max(used - cache, 0), stat.get(b"shmem", 0))


def _read(path: Path) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(1 << 14)
    except OSError:
        return b""
