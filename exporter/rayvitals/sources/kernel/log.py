"""The kernel's log: device faults and OOM kills. It is only ever read."""

import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from rayvitals.causes import SourceState
from rayvitals.facts import DeviceFault, Fact, OomKill, RecordsDropped, SourceReport
from rayvitals.sources.kernel.device_faults import device_fault, with_amd_victim
from rayvitals.sources.kernel.oom_report import OomReport
from rayvitals.sources.source import Cursors, Source

KMSG = "/dev/kmsg"
RECORD = re.compile(r"(\d{1,9}),(\d{1,18}),(\d{1,18}),[^;]*;(.*)")
NEXT_RECORD = "kernel next record"
# The kernel gives its first pid namespace this fixed number.
INITIAL_PID_NAMESPACE = "pid:[4026531836]"
READ_BYTES = 8192
READS_PER_POLL = 1000
MAX_WAITING_FAULTS = 1000
HOW_TO_ENABLE = (
    "Reading it needs root, CAP_SYSLOG or kernel.dmesg_restrict=0; a container also needs the device "
    "/dev/kmsg. Without it, Xid errors go unseen and OOM kills are known only from counters."
)


def shares_host_pids() -> bool:
    try:
        return os.readlink("/proc/self/ns/pid") == INITIAL_PID_NAMESPACE
    except OSError:
        return False


class KernelLogSource(Source):
    name = "kernel"

    def __init__(
        self,
        cursors: Cursors,
        since: float,
        place: Callable[[DeviceFault], DeviceFault | None] | None = None,
        path: str = KMSG,
        *,
        host_pids: bool | None = None,
    ) -> None:
        self._cursors, self._since, self._path = cursors, since, path
        self._place = place or (lambda fault: fault)
        self._host_pids = shares_host_pids() if host_pids is None else host_pids
        self._descriptor: int | None = None
        self._plain_file = False
        self._opened = False
        self._behind = False
        self._overrun = False
        self._partial = b""
        self._oom = OomReport()
        self._faults: list[DeviceFault] = []

    def fileno(self) -> int | None:
        # A plain file is always readable.
        return None if self._plain_file else self._descriptor

    def wait_seconds(self) -> float | None:
        if self._behind or not self._opened:
            return 0
        return 0.2 if self._plain_file or self._faults else None

    def poll(self, now: float) -> Iterator[Fact]:
        if not self._opened:
            self._opened = True
            yield self._open(now)
        for line in self._lines():
            if record := RECORD.match(line):
                yield from self._take(now, int(record[1]), int(record[2]), int(record[3]), record[4])
        yield from self._named_faults()

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _open(self, now: float) -> SourceReport:
        state, detail = SourceState.UNAVAILABLE, "The kernel log is read on Linux only."
        if sys.platform == "linux":
            try:
                self._descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
                self._plain_file = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
                state, detail = SourceState.OK, ""
                # Sandboxes put /dev/null in its place, which would wake the agent without end.
                if not self._plain_file and os.fstat(self._descriptor).st_rdev != os.makedev(1, 11):
                    self.close()
                    raise OSError(0, "it is not the kernel's log")
            except OSError as error:
                state = SourceState.UNAVAILABLE
                detail = f"Cannot read {self._path}: {error.strerror}. {HOW_TO_ENABLE}"
        return SourceReport(time=now, source=self.name, state=state, detail=detail)

    def _lines(self) -> Iterator[str]:
        self._behind = False
        if self._descriptor is None:
            return
        for _ in range(READS_PER_POLL):
            try:
                data = os.read(self._descriptor, READ_BYTES)
            except BlockingIOError:
                return
            except BrokenPipeError:
                # The kernel overwrote records before we read them; the next read gives the oldest left.
                self._overrun = True
                continue
            if not data:
                return
            *lines, rest = (self._partial + data).split(b"\n")
            self._partial = rest[:READ_BYTES]
            yield from (line.decode(errors="replace") for line in lines)
        self._behind = True

    def _take(self, now: float, priority: int, number: int, microseconds: int, text: str) -> Iterator[Fact]:
        expected = self._cursors.get(NEXT_RECORD, 0)
        if number < expected:
            return
        self._cursors[NEXT_RECORD] = number + 1
        if self._overrun and number > expected:
            yield RecordsDropped(time=now, source=self.name, kind="kernel_log", count=number - expected)
        self._overrun = False
        # The log's clock drifts from ours, so a record cannot be allowed to lie in the future.
        when = min(now, now - time.monotonic() + microseconds / 1e6)
        # A program that writes to the log cannot claim facility 0, the kernel's.
        if priority >> 3 or when < self._since:
            return
        text = text.replace("\\x0a", "\n")
        if kill := self._oom.feed(text):
            # Without the victim's pid this may be a neighbour's kill, so it is only evidence.
            victim = self._ours(kill[0])
            yield OomKill(
                time=when, source=self.name, victim_pid=victim, count=1 if victim else 0, text=kill[1]
            )
        elif fault := device_fault(text, when, self.name):
            if len(self._faults) < MAX_WAITING_FAULTS:
                self._faults.append(fault)
            else:
                yield RecordsDropped(time=now, source=self.name, kind="kernel_log", count=1)
        elif self._faults:
            self._faults[-1] = with_amd_victim(self._faults[-1], text)

    def _named_faults(self) -> Iterator[DeviceFault]:
        """A fault waits for the first inventory, so that one device never goes by two names."""
        while self._faults and (fault := self._place(self._faults[0])) is not None:
            del self._faults[0]
            subject = fault.device if fault.device.startswith("nvswitch") else f"GPU {fault.device}"
            summary = f"{subject} reported {fault.summary}."
            yield replace(fault, summary=summary, victim_pid=self._ours(fault.victim_pid))

    def _ours(self, pid: int | None) -> int | None:
        return pid if self._host_pids else None
