"""Follows what this node's workers print, and reads a daemon's last output once it is dead."""

from collections.abc import Iterator
from typing import Any

from rayvitals import facts
from rayvitals.causes import Component, SourceState
from rayvitals.facts import Fact
from rayvitals.rules.crashes import DAEMON_CAUSES
from rayvitals.rules.matching import Rulebook
from rayvitals.sources.files.log_folder import LogFolder, OwnFile, own_file
from rayvitals.sources.files.tail import Tail
from rayvitals.sources.output.prefilter import Prefilter
from rayvitals.sources.output.text import ENDING_BYTES, ending_facts, output_facts, telling_patterns
from rayvitals.sources.source import Cursors, Source

#: A worker that writes more than this between two ticks is flooding, and we read only the newest of it.
MOST_BEHIND = 32 << 20
#: A worker writes to the raylet's stderr until it has files of its own.
SHARED_STDERR = "raylet.err"
DAEMON_OUTPUT = {
    daemon: (f"{daemon}.out" if daemon is Component.GCS_SERVER else f"{daemon}.log", f"{daemon}.err")
    for daemon in DAEMON_CAUSES.keys() - {Component.RAYLET}
}
RECENT_SECONDS = 3.0


class WorkerOutput(Source):
    name = "worker_output"

    def __init__(self, logs: LogFolder, cursors: Cursors, rulebook: Rulebook) -> None:
        self._logs = logs
        self._rulebook = rulebook
        self._prefilter = Prefilter(telling_patterns(rulebook))
        self._changed = logs.inbox()
        self._tail = Tail(logs.folder, cursors)
        self._daemons: dict[int, Component] = {}
        self._ended: set[int] = set()
        self._reported = False

    def fileno(self) -> int | None:
        return self._logs.watch.fileno()

    def has_news(self) -> bool:
        return self._logs.has_news()

    def wait_seconds(self) -> float | None:
        return 0.0 if self._ended or self._changed else self._logs.watch.wait_seconds()

    def poll(self, now: float) -> Iterator[Fact]:
        if not self._reported:
            self._reported = True
            yield facts.SourceReport(time=now, source=self.name, state=SourceState.OK)
        self._logs.refresh()
        # One at a time, so that an error in one file costs no other.
        while self._changed:
            file = own_file(self._changed.pop())
            if file and file.kind in ("out", "err") and self._logs.claimed(file.pid):
                yield from self._read(file, to_the_end=False)
        while self._ended:
            yield from self._read_ending(self._ended.pop(), now)

    def notice(self, fact: Fact) -> None:
        if isinstance(fact, facts.ProcessStarted) and fact.pid is not None:
            if fact.component is Component.WORKER:
                self._logs.claim(fact.pid, fact.time)
            elif fact.component in DAEMON_OUTPUT:
                self._daemons[fact.pid] = fact.component

    def process_ended(self, pid: int) -> None:
        self._ended.add(pid)
        self._logs.watch.hurry()

    def forget(self, pid: int) -> None:
        for file in self._logs.files_of(pid):
            if file.kind in ("out", "err"):
                self._tail.forget(file.name)

    def _read(self, file: OwnFile, to_the_end: bool) -> Iterator[Fact]:
        for chunk in self._tail.read(file.name, most=MOST_BEHIND, to_the_end=to_the_end):
            if chunk.skipped:
                yield facts.RecordsDropped(
                    time=chunk.mtime, source=self.name, kind="output_bytes", count=chunk.skipped
                )
            if self._prefilter.may_matter(chunk.data):
                about = _about(file, chunk.mtime)
                yield from output_facts(chunk.data, about, self._rulebook, file.kind == "err")

    def _read_ending(self, pid: int, now: float) -> Iterator[Fact]:
        files = self._logs.files_of(pid)
        for file in files:
            if file.kind in ("out", "err"):
                yield from self._read(file, to_the_end=True)
            if file.kind == "err" and (ending := self._tail.ending(file.name, ENDING_BYTES)):
                yield from ending_facts(ending.data, _about(file, ending.mtime), self._rulebook)
        daemon = self._daemons.pop(pid, None)
        early_worker = (SHARED_STDERR,) if not files and self._logs.claimed(pid) else ()
        for name in DAEMON_OUTPUT[daemon] if daemon else early_worker:
            ending = self._tail.ending(name, ENDING_BYTES // 8)
            if ending is not None and now - ending.mtime < RECENT_SECONDS:
                about = {"time": ending.mtime, "pid": pid}
                yield from ending_facts(ending.data, about, self._rulebook, crashes=daemon is not None)
                if daemon is not None:
                    found = output_facts(ending.data, about, self._rulebook, is_stderr=False)
                    yield from (
                        fact for fact in found if isinstance(fact, facts.OutputMatched) and fact.finding.fatal
                    )


def _about(file: OwnFile, time: float) -> dict[str, Any]:
    return {"time": time, "pid": file.pid, "worker_id": file.worker_id}
