"""The kernel's counts of OOM kills, for the host and for our cgroup. Anyone may read them."""

import itertools
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from rayvitals import facts
from rayvitals.causes import SourceState
from rayvitals.facts import Fact
from rayvitals.masking import printable
from rayvitals.sources.source import Source

READ_SECONDS = 1.0
CGROUPS_SEARCHED = 256
_KILLS = re.compile(r"^oom_kill (\d+)", re.MULTILINE)
#: The counter, the peak and the limit, in cgroup v2 and v1.
_FILES = (
    ("memory.events", ("memory.peak", "memory.current"), "memory.max"),
    ("memory.oom_control", ("memory.max_usage_in_bytes",), "memory.limit_in_bytes"),
)


class OomCounters(Source):
    name = "oom_counters"

    def __init__(self, root: Path = Path("/")) -> None:
        self._vmstat = root / "proc/vmstat"
        self._cgroup = _own_cgroup(root)
        self._counters = [self._vmstat, *(self._cgroup / files[0] for files in _FILES if self._cgroup)]
        self._counts = {path: count for path in self._counters if (count := _kills(path)) is not None}
        self._by_cgroup = dict(self._cgroup_counts())
        self._next_read = 0.0
        self._reported = False

    def wait_seconds(self) -> float | None:
        return READ_SECONDS if self._counts else None

    def process_ended(self, pid: int) -> None:
        self._next_read = 0.0

    def poll(self, now: float) -> Iterator[Fact]:
        if not self._reported:
            self._reported = True
            state = SourceState.OK if self._counts else SourceState.UNAVAILABLE
            detail = "" if self._counts else "this system does not count OOM kills"
            yield facts.SourceReport(time=now, source=self.name, state=state, detail=detail)
        if time.monotonic() < self._next_read:
            return
        self._next_read = time.monotonic() + READ_SECONDS * 0.9
        before, self._counts = self._counts, {path: _kills(path) or old for path, old in self._counts.items()}
        if rise := max((self._counts[path] - old for path, old in before.items()), default=0):
            yield facts.OomKill(time=now, source=self.name, count=rise, text=self._describe())

    def _cgroup_counts(self) -> Iterator[tuple[Path, int]]:
        folders = (Path(folder) for folder, _, _ in os.walk(self._cgroup)) if self._cgroup else ()
        for folder in itertools.islice(folders, CGROUPS_SEARCHED):
            yield folder, max(_kills(folder / files[0]) or 0 for files in _FILES)

    def _describe(self) -> str:
        before, self._by_cgroup = self._by_cgroup, dict(self._cgroup_counts())
        risen = [folder for folder, count in self._by_cgroup.items() if count > before.get(folder, 0)]
        host = psutil.virtual_memory()
        usage = f"the host uses {_size(host.total - host.available)} of {_size(host.total)}"
        if risen:
            folder = max(risen, key=lambda path: len(path.parts))
            usage = f"cgroup {folder.name}: {_cgroup_usage(folder)}; {usage}"
        whose = "cgroup's" if risen else "host's"
        # The names of cgroups and processes may be any bytes.
        return printable(f"the {whose} oom_kill counter rose; {usage}; biggest processes left: {_biggest()}")


def _own_cgroup(root: Path) -> Path | None:
    with suppress(OSError):
        lines = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
        paths = {controller: path for _, controllers, path in lines for controller in controllers.split(",")}
        top = root / "sys/fs/cgroup" / ("memory" if "memory" in paths else "")
        own = top / paths.get("memory", paths.get("", "")).lstrip("/")
        # A container is told the host's path, and sees its own cgroup at the top.
        return own if own.is_dir() else top
    return None


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _kills(path: Path) -> int | None:
    found = _KILLS.search(_text(path))
    return int(found[1]) if found else None


def _cgroup_usage(folder: Path) -> str:
    peak = next(
        (text for files in _FILES for name in files[1] if (text := _text(folder / name)).isdigit()), "0"
    )
    # The limit that was hit may be an ancestor's. cgroup v1 spells "none" as a huge number.
    limits = (_text(each / files[2]) for each in (folder, *folder.parents) for files in _FILES)
    limit = min((int(text) for text in limits if text.isdigit() and int(text) < 2**60), default=None)
    return f"peak usage {_size(int(peak))}, " + (f"limit {_size(limit)}" if limit else "no limit")


def _biggest() -> str:
    sizes = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            sizes.append((process.memory_info().rss, pid, process.name()))
    return ", ".join(f"{name} (pid {pid}) {_size(rss)}" for rss, pid, name in sorted(sizes, reverse=True)[:5])


def _size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"
