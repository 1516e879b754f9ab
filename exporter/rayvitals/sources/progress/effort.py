"""Whether a rank is visibly working: it, or its children, use the CPU or read and write."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

#: Ray's own threads in an idle worker stay well below both.
CPU_SHARE = 0.05
BYTES_PER_SECOND = 16 * 1024
MOST_CHILDREN = 256


class Usage(NamedTuple):
    time: float
    cpu_seconds: float
    io_bytes: int


class Meter:
    """Only what exceeds the idle rates adds up to work, so a garbage collection or a line of log is none."""

    def __init__(self, enough_seconds: float) -> None:
        self._enough = enough_seconds
        self._last: Usage | None = None
        self._cpu = self._io = 0.0

    def shows_work(self, usage: Usage) -> bool:
        last, self._last = self._last, usage
        if last is None or usage.time <= last.time:
            return False
        # Both in the seconds that they would take at the idle rate.
        seconds = usage.time - last.time
        self._cpu = max(0.0, self._cpu + (usage.cpu_seconds - last.cpu_seconds) / CPU_SHARE - seconds)
        self._io = max(0.0, self._io + (usage.io_bytes - last.io_bytes) / BYTES_PER_SECOND - seconds)
        if max(self._cpu, self._io) < self._enough:
            return False
        self._cpu = self._io = 0.0
        return True


def seen_from_outside(pid: int, now: float) -> Usage:
    """What the probe cannot report: the use of living children, and the I/O of a rank that holds the GIL."""
    cpu, io, family = 0.0, 0, [pid]
    for member in family:
        # macOS counts no I/O.
        with suppress(psutil.Error, OSError, AttributeError):
            process = psutil.Process(member)
            cpu += sum(process.cpu_times()[:4]) if member != pid else 0.0
            family += _children(member)[: MOST_CHILDREN - len(family)]
            counters = process.io_counters()
            io += counters.read_chars + counters.write_chars
    return Usage(now, cpu, io)


def is_stopped(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
    return False


def _children(pid: int) -> list[int]:
    """psutil would read every process of the host to find them."""
    found: list[int] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, listing.read_bytes().split())
    return found
