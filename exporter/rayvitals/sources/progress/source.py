"""Reads the progress file of each process that has set a group up. Without one, it does nothing."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import msgspec

from rayvitals import facts
from rayvitals.causes import SourceState
from rayvitals.diagnosis.node.state import ProcessRecord
from rayvitals.facts import Fact
from rayvitals.node import Node
from rayvitals.settings import Settings
from rayvitals.settings.sources import SourceName
from rayvitals.sources.progress import reading
from rayvitals.sources.progress.rank import Rank
from rayvitals.sources.source import Cursors, Source
from rayvitals.sources.stacks.reader import StackReader
from rayvitals.system import layout
from rayvitals.system.private_files import Folder

POLL_SECONDS = 0.9
#: A longer gap means that the agent did not run, and the ranks may have been frozen with it.
LONGEST_GAP_SECONDS = 3.0
_QUIET_SINCE = "quiet since "


class RankProgress(Source):
    name = SourceName.PROGRESS.value

    def __init__(
        self,
        node: Node,
        settings: Settings,
        cursors: Cursors,
        processes: Mapping[int, ProcessRecord],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._node, self._cursors, self._processes, self._clock = node, cursors, processes, clock
        self._hang_seconds = settings.hang_seconds
        self._stacks = StackReader(enabled="stacks" not in settings.disabled)
        self._ranks: dict[int, Rank] = {}
        self._ended: set[int] = set()
        self._unsound: set[int] = set()
        self._unknown: set[int] = set()
        #: Ranks that an earlier agent watched, which may have gone on since it last told of them.
        self._inherited: set[int] = set()
        self._polled: float | None = None

    def wait_seconds(self) -> float | None:
        return self._stacks.wait_seconds() or (1.0 if self._ranks else None)

    def poll(self, now: float) -> Iterator[Fact]:
        if self._polled is None:
            self._polled = self._clock() - POLL_SECONDS
            self._inherit()
            yield facts.SourceReport(time=now, source=self.name, state=SourceState.OK)
        answers = self._stacks.collect()
        for stack in answers:
            if rank := self._ranks.get(stack.pid):
                rank.take_stack(stack)
        elapsed = self._clock() - self._polled
        if self._ranks and (elapsed >= POLL_SECONDS or answers or self._ended):
            self._polled += elapsed
            with suppress(OSError), self._folder() as folder:
                for pid in self._ranks.keys() & self._processes.keys():
                    yield from self._read(folder, self._ranks[pid], now, min(elapsed, LONGEST_GAP_SECONDS))
            # No source is told when a child goes with its worker. A new rank is known by the next look.
            unknown, self._unknown = self._unknown, self._ranks.keys() - self._processes.keys()
            for pid in unknown & self._unknown:
                self.forget(pid)
        while self._ended:
            self._ranks.pop(self._ended.pop(), None)

    def notice(self, fact: Fact) -> None:
        if isinstance(fact, facts.SetupEnded) and fact.ok and fact.pid is not None:
            self._watch(fact.pid)

    def process_ended(self, pid: int) -> None:
        if pid in self._ranks:
            self._ended.add(pid)

    def forget(self, pid: int) -> None:
        self._ranks.pop(pid, None)
        self._unsound.discard(pid)
        self._cursors.pop(f"{_QUIET_SINCE}{pid}", None)
        with suppress(OSError), self._folder() as folder:
            folder.unlink(layout.progress_name(self._node.node_id, pid))

    def close(self) -> None:
        self._stacks.close()

    def last_calls(self) -> dict[int, float]:
        return {pid: rank.last_call for pid, rank in self._ranks.items()}

    def _watch(self, pid: int) -> Rank:
        if pid not in self._ranks:
            is_visible = self._node.raylet_pid is not None
            self._ranks[pid] = Rank(pid, self._node.session, self._hang_seconds, is_visible)
        return self._ranks[pid]

    def _inherit(self) -> None:
        with suppress(OSError), self._folder() as folder:
            for name in folder.names():
                number = name.rpartition("_")[2][:9]
                if number.isdecimal() and name == layout.progress_name(self._node.node_id, int(number)):
                    self._watch(int(number)).watched_since = self._cursors.get(f"{_QUIET_SINCE}{number}")
                    self._inherited.add(int(number))

    def _read(self, folder: Folder, rank: Rank, now: float, elapsed: float) -> Iterator[Fact]:
        try:
            descriptor = folder.open_file(layout.progress_name(self._node.node_id, rank.pid), os.O_RDONLY)
            with open(descriptor, "rb") as file:
                latest = reading.decode(file.readline(reading.MOST_BYTES))
            if latest is None:
                return
            if (process := self._processes[rank.pid]).child:
                # Only its worker can ask Ray.
                latest.job_id = process.job_id
            if rank.pid in self._inherited:
                self._inherited.discard(rank.pid)
                yield facts.RankSeen(time=now, source=self.name, pid=rank.pid, since=latest.since)
            for pause in rank.read(latest, now, elapsed):
                yield facts.RankPaused(
                    time=now, source=self.name, pid=rank.pid, pause=pause, kept=rank.is_kept
                )
                # So that a restart of the agent does not begin the wait for the threshold anew.
                if pause.overdue and not pause.ending:
                    self._cursors[f"{_QUIET_SINCE}{rank.pid}"] = int(pause.activity_since)
                else:
                    self._cursors.pop(f"{_QUIET_SINCE}{rank.pid}", None)
        except OSError:
            if rank.pause is not None:
                # The probe has stopped watching, so nothing is known any more.
                rank.pause = None
                yield facts.RankSeen(time=now, source=self.name, pid=rank.pid, since=now)
        except (msgspec.MsgspecError, ValueError, RecursionError):
            if rank.pid not in self._unsound:
                self._unsound.add(rank.pid)
                yield facts.RecordsDropped(time=now, source=self.name, kind="progress_file", count=1)
        if rank.wants_stack:
            self._stacks.ask(rank.pid)

    def _folder(self) -> Folder:
        with Folder.open(self._node.session_dir) as session, session.child(layout.WORK) as work:
            return work.child(layout.PROGRESS)
