"""Follows the workers' descendants from outside, and joins that with what their probes note.

A child is followed once it has lived for a moment. Of a shorter life only its parent's note can tell.
DataLoaders start and end children all the time, so diagnosis is told of a young one only when it matters.
"""

import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from rayvitals import facts
from rayvitals.causes import Cause, Component, SourceState
from rayvitals.facts import Fact
from rayvitals.masking import printable
from rayvitals.node import Node
from rayvitals.rules.crashes import CRASH_SIGNALS
from rayvitals.rules.matching import Rulebook
from rayvitals.settings.sources import SourceName
from rayvitals.sources.children import activity
from rayvitals.sources.children.notes import FamilyNotes
from rayvitals.sources.children.orphans import Orphans
from rayvitals.sources.files.log_folder import LogFolder, own_file
from rayvitals.sources.files.tail import Tail
from rayvitals.sources.output.text import ENDING_BYTES, ending_facts
from rayvitals.sources.processes.exit_status import decode_status, exit_status
from rayvitals.sources.processes.tree import ProcessTree, Stat, read_proc, read_stat
from rayvitals.sources.source import Cursors, Source
from rayvitals.system import layout

SOURCE = SourceName.CHILDREN
LOOK_SECONDS = 2.0
#: A tick that comes this much before a look is due takes it, and saves the agent a wake-up.
EARLY_SECONDS = 0.2
#: The same while errors keep coming.
HURRIED_SECONDS = 0.25
TIDY_SECONDS = 5.0
OLD_ENOUGH_SECONDS = 0.5
ANNOUNCE_SECONDS = 60.0
#: How long a worker is observed after a child's failure, and for as long after that as it does not stir.
OBSERVE_SECONDS = 600
OBSERVED = "observed worker/"
#: Past these, children are polled instead, and then left to their parents' notes.
MOST_PIDFDS, MOST_FOLLOWED = 512, 4096
REMEMBERED = 1024
BANNER_SECONDS = 5.0
#: A shell passes on its command's signal as an exit code above this.
SHELL_SIGNALS = 128
OUT_OF_SIGHT = "Ray's processes are out of sight here, so only what the probe notes of children is known"


@dataclass
class _Followed:
    worker: int
    born: float
    name: str | None
    #: Its start, until diagnosis has been told of it.
    unannounced: facts.ChildStarted | None = None
    pidfd: int | None = None


class Children(Source):
    name = SOURCE
    #: Whether a child ended before its worker or after it decides which followed from which.
    is_urgent = True

    def __init__(
        self,
        node: Node,
        tree: ProcessTree,
        logs: LogFolder,
        cursors: Cursors,
        rulebook: Rulebook,
        read_status: bool = True,
    ) -> None:
        self._tree, self._logs, self._cursors, self._rulebook = tree, logs, cursors, rulebook
        self._read_status = read_status
        self._epoll = select.epoll() if sys.platform == "linux" and node.raylet_pid else None
        #: For the children that are not announced, whose end wakes nobody.
        self._quiet = select.epoll() if self._epoll else None
        self._notes = FamilyNotes(node, cursors, rulebook)
        self._orphans = Orphans()
        self._workers: set[int] = set()
        self._rays: set[int] = set()
        self._followed: dict[int, _Followed] = {}
        self._pids: dict[int, int] = {}
        #: Zombies that are accounted for, and children of init that are known to be no worker's.
        self._passed_over: set[int] = set()
        #: The latest children that their family signalled, and that have had their crash report.
        self._signalled: dict[int, None] = {}
        self._crashed: dict[int, None] = {}
        self._resumed: list[facts.ChildStarted] = []
        self._hurried: set[int] = set()
        self._samples = dict.fromkeys(_observed(cursors), activity.Sample(0.0, 0.0, {}, 0))
        self._next_look = self._next_hurried = self._next_tidy = 0.0
        #: Whose family the note that is being read belongs to.
        self._writers_worker = 0
        self._reported = False

    def fileno(self) -> int | None:
        return self._epoll.fileno() if self._epoll else None

    def wait_seconds(self) -> float | None:
        if not (self._workers and self._epoll):
            return None
        due = self._next_hurried if self._hurried else self._next_look + EARLY_SECONDS
        return max(0.0, due - time.monotonic())

    def notice(self, fact: Fact) -> None:
        if isinstance(fact, facts.ProcessStarted) and fact.pid:
            self._rays.add(fact.pid)
            # A child that connects to Ray is a driver from then on.
            self._unfollow(fact.pid)
            if fact.component is Component.WORKER:
                self._workers.add(fact.pid)
        elif isinstance(fact, facts.ChildStarted) and fact.source == "checkpoint":
            self._resumed.append(fact)
        elif isinstance(fact, facts.ErrorRaised | facts.DeviceInitEnded | facts.SetupEnded) and fact.error:
            if fact.pid in self._workers and self._epoll:
                self._hurried.add(fact.pid)
            if fact.error.finding and fact.error.finding.cause in (Cause.DEVICE_BUSY, Cause.DEVICE_OOM):
                self._orphans.hurry()

    def process_ended(self, pid: int) -> None:
        if pid in self._workers and self._epoll:
            self._hurried.add(pid)
            self._next_hurried = min(self._next_hurried, time.monotonic() + 0.1)

    def forget(self, pid: int) -> None:
        self._rays.discard(pid)
        if pid in self._workers:
            self._workers.discard(pid)
            self._stop_observing(pid)
            for child in self._children_of(pid):
                self._orphans.add(child, self._followed[child].born)
                self._unfollow(child)

    def poll(self, now: float) -> Iterator[Fact]:
        steady = time.monotonic()
        if not self._reported:
            self._reported = True
            state, detail = (SourceState.OK, "") if self._epoll else (SourceState.UNAVAILABLE, OUT_OF_SIGHT)
            yield facts.SourceReport(time=now, source=SOURCE, state=state, detail=detail)
        if steady >= self._next_tidy:
            self._next_tidy = steady + TIDY_SECONDS
            yield from self._notes.tidy(self._workers, now)
        while self._resumed:
            yield from self._resume(self._resumed.pop(), now)
        for fact in self._notes.read(self._workers, now):
            yield from self._noted(fact, now)
        if self._epoll is None or self._quiet is None:
            return
        for epoll in (self._epoll, self._quiet) if self._pids else ():
            for pidfd, _ in epoll.poll(0, len(self._pids) + 1):
                yield from self._ended(self._pids[pidfd], now)
        due, hurried = steady >= self._next_look, self._hurried and steady >= self._next_hurried
        if self._workers and (due or hurried):
            yield from self._look(now)
            self._next_hurried = steady + HURRIED_SECONDS
        if due:
            self._next_look = steady + LOOK_SECONDS - EARLY_SECONDS
            yield from self._observe(now)
        self._hurried &= self._workers
        yield from self._orphans.look(now)

    def close(self) -> None:
        self._notes.close()
        for pid in list(self._followed):
            self._unfollow(pid)
        for epoll in filter(None, (self._epoll, self._quiet)):
            epoll.close()

    def _noted(self, fact: Fact, now: float) -> Iterator[Fact]:
        if isinstance(fact, facts.ChildStarted) and fact.pid and self._epoll:
            self._writers_worker = fact.worker_pid
            yield from self._follow_writer(fact, fact.pid, now)
            return
        yield fact
        if isinstance(fact, facts.SignalSentInFamily) and fact.to_pid not in (None, fact.by_pid):
            _remember(self._signalled, fact.to_pid or 0)
        elif isinstance(fact, facts.ChildFoundDead) and fact.pid:
            yield from self._after_death(fact.child_pid, fact.pid, fact.signal or "", fact.time)
        elif isinstance(fact, facts.ErrorRaised | facts.SignalReceived) and fact.pid not in self._signalled:
            self._begin_observing(self._writers_worker, now)

    def _follow_writer(self, fact: facts.ChildStarted, pid: int, now: float) -> Iterator[Fact]:
        if pid in self._rays:
            return
        stat = None if pid in self._followed else read_stat(pid)
        if stat is not None and time.time() - stat.age() < fact.time + 1:
            self._follow(stat, fact.worker_pid, min(fact.time, time.time() - stat.age()))
        if pid in self._followed:
            yield from self._announce(self._followed[pid])
            return
        yield fact
        yield facts.ProcessEnded(time=max(now, fact.time), source=SOURCE, pid=pid, seen=False)

    def _resume(self, fact: facts.ChildStarted, now: float) -> Iterator[Fact]:
        pid, stat = fact.pid or 0, read_stat(fact.pid or 0)
        same = stat is not None and time.time() - stat.age() < fact.time + 2
        if fact.worker_pid not in self._workers:
            self._orphans.add(pid, stat.born if stat and same else -1.0)
        elif stat is not None and same:
            self._tree.adopt(pid, stat.parent if stat.parent != 1 else fact.worker_pid)
            self._follow(stat, fact.worker_pid, fact.time)
            if pid in self._followed:
                yield from self._announce(self._followed[pid])
        elif self._epoll:
            yield facts.ProcessEnded(time=now, source=SOURCE, pid=pid, seen=False)

    def _look(self, now: float) -> Iterator[Fact]:
        hurried, self._hurried = self._hurried, set()
        self._tree.refresh()
        strays = set(self._tree.children_of_init())
        for pid in strays - self._passed_over - self._rays:
            if worker := self._worker_of_stray(pid):
                self._tree.adopt(pid, worker)
        present = strays
        for worker in self._workers:
            for pid in self._tree.below(worker, self._rays):
                if pid in self._passed_over:
                    present.add(pid)
                    continue
                stat = None if pid in self._followed else read_stat(pid)
                if stat and (worker in hurried or stat.is_zombie or stat.age() > OLD_ENOUGH_SECONDS):
                    self._follow(stat, worker, now - stat.age())
        self._passed_over = present & (self._passed_over | set(self._tree.children_of_init()))
        for pid, child in list(self._followed.items()):
            matters = child.worker in hurried or child.worker in self._samples
            if child.unannounced and (matters or now - child.unannounced.time > ANNOUNCE_SECONDS):
                yield from self._announce(child)
            # A big process takes seconds to go, and its parent sees its pipes close long before.
            if child.pidfd is None or child.worker in hurried:
                stat = read_stat(pid)
                if stat is None or stat.born != child.born or stat.is_zombie or os.WIFSIGNALED(stat.status):
                    yield from self._ended(pid, now)

    def _worker_of_stray(self, pid: int) -> int | None:
        """Its parent died before we saw it. It may still have its worker's group, output or variable."""
        stat = read_stat(pid)
        if stat is None or stat.age() > 5 * LOOK_SECONDS:
            return None
        candidates = [stat.group]
        with suppress(OSError):
            if file := own_file(os.path.basename(os.readlink(f"/proc/{pid}/fd/2"))):
                candidates.append(file.pid)
        with suppress(OSError, ValueError), open(f"/proc/{pid}/environ", "rb") as variables:
            inherited = variables.read().partition(f"{layout.FAMILY}=".encode())[2]
            candidates.append(int(inherited.partition(b":")[0]))
        return next((each for each in candidates if each in self._workers), None)

    def _follow(self, stat: Stat, worker: int, started: float) -> None:
        if len(self._followed) >= MOST_FOLLOWED:
            return
        child = self._followed[stat.pid] = _Followed(worker, stat.born, _name(stat))
        if self._quiet is not None and len(self._pids) < MOST_PIDFDS:
            # A kernel before 5.3 has none.
            with suppress(OSError, AttributeError):
                child.pidfd = os.pidfd_open(stat.pid)
                self._pids[child.pidfd] = stat.pid
                self._quiet.register(child.pidfd, select.EPOLLIN)
        child.unannounced = facts.ChildStarted(
            time=started,
            source=SOURCE,
            pid=stat.pid,
            worker_pid=worker,
            name=child.name,
            parent_is_python=stat.parent == worker or _is_python(stat.parent),
        )

    def _announce(self, child: _Followed) -> Iterator[Fact]:
        started, child.unannounced = child.unannounced, None
        if started is not None:
            if child.pidfd is not None and self._quiet and self._epoll:
                self._quiet.unregister(child.pidfd)
                self._epoll.register(child.pidfd, select.EPOLLIN)
            yield started

    def _unfollow(self, pid: int) -> None:
        child = self._followed.pop(pid, None)
        if child is not None and child.pidfd is not None:
            del self._pids[child.pidfd]
            os.close(child.pidfd)

    def _ended(self, pid: int, now: float) -> Iterator[Fact]:
        child, stat = self._followed[pid], read_stat(pid)
        status = name = None
        if stat is not None and stat.born == child.born:
            # Until its parent reaps it, any kernel shows how it ended. It shows 0 to who may not know.
            status = decode_status(stat.status) if stat.status else None
            self._passed_over.add(pid)
            name = _name(stat)
        if status is None and child.pidfd is not None and self._read_status:
            status = exit_status(child.pidfd)
        self._unfollow(pid)
        code, signal = status or (None, None)
        by_signal = bool(signal or (code or 0) > SHELL_SIGNALS)
        if child.unannounced:
            if not by_signal:
                return
            yield child.unannounced
        if name and not (child.name or "").startswith(name):
            yield facts.ChildStarted(time=now, source=SOURCE, pid=pid, worker_pid=child.worker, name=name)
        yield facts.ProcessEnded(time=now, source=SOURCE, pid=pid, exit_code=code, signal=signal)
        if by_signal:
            yield from self._after_death(pid, child.worker, signal or "", now)

    def _after_death(self, pid: int, worker: int, signal: str, time: float) -> Iterator[Fact]:
        if pid not in self._signalled:
            self._begin_observing(worker, time)
        if signal not in CRASH_SIGNALS or pid in self._crashed:
            return
        _remember(self._crashed, pid)
        # A child prints its crash into its worker's file.
        for file in (file for file in self._logs.files_of(worker) if file.kind == "err"):
            ending = Tail(self._logs.folder, {}).ending(file.name, ENDING_BYTES // 2)
            if ending is not None and abs(time - ending.mtime) < BANNER_SECONDS:
                told = ending_facts(ending.data, {"time": time + 0.001, "pid": pid}, self._rulebook)
                yield from (
                    fact for fact in told if isinstance(fact, facts.Crashed) and fact.report.signal == signal
                )

    def _children_of(self, worker: int) -> list[int]:
        return [pid for pid, child in self._followed.items() if child.worker == worker]

    def _begin_observing(self, worker: int, now: float) -> None:
        if self._epoll is not None and worker in self._workers:
            self._cursors[f"{OBSERVED}{worker}"] = int(now) + OBSERVE_SECONDS
            self._samples.setdefault(worker, activity.Sample(0.0, 0.0, {}, 0))

    def _stop_observing(self, worker: int) -> None:
        if self._samples.pop(worker, None):
            self._cursors.pop(f"{OBSERVED}{worker}", None)

    def _observe(self, now: float) -> Iterator[Fact]:
        for worker, before in list(self._samples.items()):
            after = activity.sample(worker, self._children_of(worker)) if worker in self._workers else None
            if after is None:
                self._stop_observing(worker)
                continue
            self._samples[worker] = after
            if before.steady:
                yield (seen := activity.between(worker, before, after, now))
                if now > self._cursors[f"{OBSERVED}{worker}"] and (seen.woke or seen.call is None):
                    self._stop_observing(worker)


def _observed(cursors: Cursors) -> list[int]:
    return [int(key.removeprefix(OBSERVED)) for key in cursors if key.startswith(OBSERVED)]


def _remember(latest: dict[int, None], pid: int) -> None:
    latest[pid] = None
    if len(latest) > REMEMBERED:
        del latest[next(iter(latest))]


def _name(stat: Stat) -> str:
    """The kernel cuts a name short, and the command line may have the whole of it."""
    title = read_proc(f"{stat.pid}/cmdline").partition(b"\0")[0].decode(errors="replace").strip()
    whole = (each for each in (title, os.path.basename(title)) if len(stat.name) == 15)
    return printable(next((each for each in whole if each.startswith(stat.name)), stat.name)[:100])


def _is_python(pid: int) -> bool:
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")).startswith("python")
    except OSError:
        return False
