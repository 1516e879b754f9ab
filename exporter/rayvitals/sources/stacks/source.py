"""The agent's part in stacks: it answers `rayvitals stacks`, and notes where silent processes stand."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import psutil

from rayvitals import facts
from rayvitals.causes import Component, SourceState
from rayvitals.diagnosis.node.state import Moment, ProcessRecord
from rayvitals.node import Node
from rayvitals.probe.ptrace_grant import yama_scope
from rayvitals.settings import Settings
from rayvitals.settings.sources import SourceName
from rayvitals.sources.files.log_folder import LogFolder
from rayvitals.sources.source import Source
from rayvitals.sources.stacks.obstacles import remedy
from rayvitals.sources.stacks.py_spy import find_py_spy, read_stack, stays_at, withheld
from rayvitals.sources.stacks.reader import StackReader
from rayvitals.sources.stacks.service import StackService
from rayvitals.sources.stacks.signs import Signs, read_signs
from rayvitals.sources.stacks.snapshot import Target
from rayvitals.sources.stacks.stack import Obstacle, Stack
from rayvitals.sources.stacks.standstills import LOOKS, Standstills

RUN_JOBS = (Component.WORKER, Component.DRIVER)
CONFIRM_SECONDS = 5


class Stacks(Source):
    name = SourceName.STACKS

    def __init__(
        self,
        node: Node,
        settings: Settings,
        logs: LogFolder,
        processes: Mapping[int, ProcessRecord],
        last_calls: Callable[[], Mapping[int, float]],
    ) -> None:
        self._logs, self._processes, self._last_calls = logs, processes, last_calls
        self._enabled = self.name not in settings.disabled
        self._owner = os.stat(node.session_dir).st_uid
        self._reader = StackReader(read=self._look)
        self._to_confirm: dict[int, str | None] = {}
        # One period of silence and the looks then fit in the time after which a group counts as hung.
        self._period = settings.hang_seconds / (LOOKS + 1)
        self._standstills = Standstills(self._period)
        self._surveyor = ThreadPoolExecutor(1, "signs")
        self._survey: Future[dict[int, Signs]] | None = None
        self._next_survey = 0.0
        self._confirm_seconds = min(CONFIRM_SECONDS, math.ceil(self._period))
        self._service = None
        # Without the pipe, as on a full disk, the command reads what it can by itself.
        with suppress(OSError):
            self._service = StackService(node, self._read) if sys.platform == "linux" else None
        self._reported = False

    def fileno(self) -> int | None:
        return self._service.fileno() if self._service else None

    def wait_seconds(self) -> float | None:
        return self._reader.wait_seconds()

    def poll(self, now: float) -> Iterator[facts.Fact]:
        if not self._reported:
            self._reported = True
            detail = _hindrance() if self._enabled else "turned off"
            state = SourceState.UNAVAILABLE if detail else SourceState.OK
            yield facts.SourceReport(time=now, source=self.name, state=state, detail=detail or "")
        if self._service is not None:
            self._service.answer(self._targets)
        if self._enabled:
            yield from self._watch(Moment(now, time.monotonic()))

    def close(self) -> None:
        self._reader.close()
        self._surveyor.shutdown(wait=False)
        if self._service is not None:
            self._service.close()

    def _watch(self, now: Moment) -> Iterator[facts.Fact]:
        for stack in self._reader.collect():
            yield from self._standstills.look(stack, now)
        if self._survey is not None:
            if not self._survey.done():
                return
            survey, self._survey = self._survey, None
            yield from self._standstills.check(self._processes, survey.result(), now)
        if pid := self._standstills.next_to_look_at(now):
            self._to_confirm[pid] = self._standstills.line_to_confirm(pid)
            self._reader.ask(pid)
        if now.steady >= self._next_survey:
            self._next_survey = now.steady + self._period
            outputs = {pid: self._outputs(pid) for pid, each in self._processes.items() if _runs_a_job(each)}
            self._survey = self._surveyor.submit(read_signs, outputs, self._last_calls())

    def _look(self, pid: int) -> Stack:
        where, stack = self._to_confirm.pop(pid, None), self._read(pid)
        if where is None or where != stack.where:
            return stack
        return replace(stack, moves=not stays_at(pid, where, self._confirm_seconds))

    def _read(self, pid: int) -> Stack:
        if not self._enabled:
            return withheld(pid)
        # A root agent must not show Ray's user a process that this user could not read.
        with suppress(psutil.Error):
            if self._owner and psutil.Process(pid).uids().real != self._owner:
                return Stack(pid, obstacle=Obstacle.REFUSED)
        return read_stack(pid)

    def _targets(self) -> list[Target]:
        return [
            Target(
                pid=each.pid,
                kind=each.component.value,
                name=each.name,
                job_id=each.job_id,
                submission_id=each.submission_id,
                rank=member.rank if (member := each.membership()) else None,
            )
            for each in self._processes.values()
            if _runs_a_job(each)
        ]

    def _outputs(self, pid: int) -> list[str]:
        files = (file for file in self._logs.files_of(pid) if file.kind in ("out", "err"))
        return [os.path.join(self._logs.folder.path, file.name) for file in files]


def _runs_a_job(process: ProcessRecord) -> bool:
    """Children are left to the snapshot, which finds them all and not only those that diagnosis follows."""
    return process.component in RUN_JOBS and process.child is None and process.end is None


def _hindrance() -> str | None:
    if find_py_spy() is None:
        return remedy(Obstacle.NO_PY_SPY, None)
    scope = yama_scope() or 0
    needs_root = scope == 2 or sys.platform == "darwin"
    return remedy(Obstacle.REFUSED, scope) if scope == 3 or (needs_root and os.geteuid()) else None
