"""Sees each of this node's processes end: by pidfd where there is one, else by asking psutil."""

import os
import select
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import psutil

from rayvitals import facts
from rayvitals.causes import Component, SourceState
from rayvitals.facts import Fact
from rayvitals.settings.sources import SourceName
from rayvitals.sources.processes.exit_status import exit_status, exit_status_available, zombie_status
from rayvitals.sources.processes.tree import read_proc
from rayvitals.sources.source import Cursors, Source

ASK_SECONDS = 0.25
#: A process that began this much later than the one we were told of is another with the same pid.
REUSE_SECONDS = 10.0
#: Left free for logs and journals. Past that, processes are polled through psutil instead.
SPARE_DESCRIPTORS = 128
#: How often at most to look for a pending SIGINT, and in how many workers each time.
PENDING_SECONDS, PENDING_BATCH = 3.8, 64
NO_STATUS = "exit statuses need Linux 6.15; the probe's notes and Ray's logs stand in for them"


class ExitWatcher(Source):
    name = SourceName.EXIT_STATUS
    is_urgent = True

    def __init__(self, cursors: Cursors, read_status: bool, use_pidfd: bool = True) -> None:
        self._cursors = cursors
        self._has_status = read_status and exit_status_available()
        self._read_status = read_status
        self._epoll = select.epoll() if use_pidfd and sys.platform == "linux" else None
        self._most_pidfds = os.sysconf("SC_OPEN_MAX") - SPARE_DESCRIPTORS if self._epoll else 0
        self._pids: dict[int, int] = {}
        self._asked: dict[int, psutil.Process] = {}
        #: With each worker's id, so that an end seen late is not put down to the pid's next owner.
        self._watched: dict[int, str | None] = {}
        self._gone: list[tuple[int, str | None]] = []
        self._workers: deque[int] = deque()
        self._next_ask = self._next_pending = 0.0
        self._reported = False

    def fileno(self) -> int | None:
        return self._epoll.fileno() if self._epoll else None

    def wait_seconds(self) -> float | None:
        return 0.0 if self._gone else ASK_SECONDS if self._asked else None

    def notice(self, fact: Fact) -> None:
        if not (isinstance(fact, facts.ProcessStarted) and fact.pid):
            return
        worker_id = fact.worker_id if fact.component is Component.WORKER else None
        if fact.pid in self._watched:
            self._watched[fact.pid] = worker_id or self._watched[fact.pid]
        elif self._watch(fact.pid, fact.time):
            self._watched[fact.pid] = worker_id
            if fact.component is Component.WORKER and sys.platform == "linux":
                self._workers.append(fact.pid)
        else:
            self._gone.append((fact.pid, worker_id))

    def poll(self, now: float) -> Iterator[Fact]:
        if not self._reported:
            self._reported = True
            state = SourceState.OK if self._has_status else SourceState.UNAVAILABLE
            detail = "" if self._has_status else NO_STATUS if self._read_status else "turned off"
            yield facts.SourceReport(time=now, source=self.name, state=state, detail=detail)
        while self._gone:
            pid, worker_id = self._gone.pop()
            yield facts.ProcessEnded(time=now, source=self.name, pid=pid, worker_id=worker_id, seen=False)
        for pidfd, _ in self._epoll.poll(0, len(self._pids) + 1) if self._epoll else ():
            pid = self._pids.pop(pidfd)
            code, ending = self._status(pid, pidfd) or (None, None)
            os.close(pidfd)
            yield self._ended(pid, now, code, ending)
        steady = time.monotonic()
        if self._asked and steady >= self._next_ask:
            self._next_ask = steady + ASK_SECONDS * (1 + len(self._asked) // 200) * 0.9
            for pid in [pid for pid, process in self._asked.items() if not _runs(process)]:
                del self._asked[pid]
                yield self._ended(pid, now)
        if steady >= self._next_pending:
            self._clock_steps()
            self._next_pending = steady + PENDING_SECONDS
            yield from self._blocked_interrupts(now)

    def close(self) -> None:
        for pidfd in self._pids:
            os.close(pidfd)
        if self._epoll:
            self._epoll.close()

    def _ended(self, pid: int, now: float, code: int | None = None, ending: str | None = None) -> Fact:
        worker_id = self._watched.pop(pid)
        return facts.ProcessEnded(
            time=now, source=self.name, pid=pid, worker_id=worker_id, exit_code=code, signal=ending
        )

    def _clock_steps(self) -> int:
        """How far the wall clock has been set back and forth in this session. Start times move with it."""
        boot = int(time.time() - time.monotonic())
        earliest = self._cursors.setdefault("earliest boot", boot)
        latest = self._cursors.setdefault("latest boot", boot)
        if not earliest <= boot <= latest:
            self._cursors["earliest boot" if boot < earliest else "latest boot"] = boot
        return max(latest, boot) - min(earliest, boot)

    def _watch(self, pid: int, started: float) -> bool:
        try:
            process = psutil.Process(pid)
            if process.create_time() > started + REUSE_SECONDS + self._clock_steps():
                return False
        except (psutil.Error, ValueError, OverflowError):
            return False
        if self._epoll is not None and len(self._pids) < self._most_pidfds:
            # A kernel before 5.3 has none.
            with suppress(OSError, AttributeError):
                pidfd = os.pidfd_open(pid)
                self._epoll.register(pidfd, select.EPOLLIN)
                self._pids[pidfd] = pid
                return True
        self._asked[pid] = process
        return True

    def _status(self, pid: int, pidfd: int) -> tuple[int | None, str | None] | None:
        if not self._read_status:
            return None
        # It may be reaped between the first two looks.
        return exit_status(pidfd) or zombie_status(pid) or exit_status(pidfd)

    def _blocked_interrupts(self, now: float) -> Iterator[Fact]:
        """Workers block SIGINT, so no handler ever sees one. It stays pending; a few are checked a tick."""
        for _ in range(min(PENDING_BATCH, len(self._workers))):
            pid = self._workers.popleft()
            if pid in self._watched and _interrupt_pending(pid):
                yield facts.SignalReceived(time=now, source=self.name, pid=pid, signal="SIGINT", hearsay=True)
            elif pid in self._watched:
                self._workers.append(pid)
        if len(self._workers) > 2 * len(self._watched) + PENDING_BATCH:
            self._workers = deque(pid for pid in self._workers if pid in self._watched)


def _runs(process: psutil.Process) -> bool:
    """Never `os.kill(pid, 0)`: on Windows that is a Ctrl-C."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return True
    except psutil.Error:
        return False


def _interrupt_pending(pid: int) -> bool:
    pending = read_proc(f"{pid}/status").partition(b"ShdPnd:\t")[2][:16]
    try:
        return bool(int(pending, 16) >> (signal.SIGINT - 1) & 1)
    except ValueError:
        return False
