"""Finds Ray's own processes in the process table, and workers too where no log announces them."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import psutil

from rayvitals import facts
from rayvitals.causes import Component, SourceState
from rayvitals.facts import Fact
from rayvitals.node import Node
from rayvitals.plugin.boot import component_of
from rayvitals.settings.sources import SourceName
from rayvitals.sources.source import Source

SOURCE = SourceName.PROCESSES
TITLES = {
    "ray::DashboardAgent": Component.DASHBOARD_AGENT,
    "ray::RuntimeEnvAgent": Component.RUNTIME_ENV_AGENT,
}
AGENTS = frozenset(TITLES.values())
#: Seconds after our start at which to look, since some daemons start after the raylet.
LOOKS = (0.0, 3.0)
CHILDREN_SECONDS = 1.0


def command_line(process: psutil.Process) -> list[str]:
    try:
        return [word for word in process.cmdline() if word]
    except psutil.Error:
        return []


def component(words: list[str]) -> Component | None:
    if not words:
        return None
    program = os.path.basename(words[0]).removesuffix(".exe")
    if program in ("raylet", "gcs_server"):
        return Component(program)
    script = next(filter(None, map(component_of, words[:4])), None)
    if script is not None:
        return Component(script)
    return TITLES.get(words[0].strip()) or (Component.WORKER if words[0].startswith("ray::") else None)


def is_head(node: Node) -> bool:
    if node.raylet_pid is None:
        return True
    with suppress(psutil.Error):
        return "--head" in command_line(psutil.Process(node.raylet_pid))
    return False


class ProcessTable(Source):
    name = SOURCE

    def __init__(self, node: Node, raylet_pid: int) -> None:
        self._node = node
        self._raylet_pid = raylet_pid
        self._workers_are_announced = False
        self._looks = [time.monotonic() + delay for delay in LOOKS]
        self._next_children = time.monotonic() + CHILDREN_SECONDS
        self._known: dict[int, Component] = {}
        self._suspect_a_stop = False

    def wait_seconds(self) -> float | None:
        if self._suspect_a_stop:
            return 0.0
        return CHILDREN_SECONDS if self._looks or not self._workers_are_announced else None

    def notice(self, fact: Fact) -> None:
        if isinstance(fact, facts.ProcessStarted) and fact.pid is not None:
            # The dashboard's processes also connect as drivers, and stay what they are.
            self._known.setdefault(fact.pid, fact.component)
        elif isinstance(fact, facts.ProcessEnded):
            ended = self._known.get(fact.pid or 0)
            self._suspect_a_stop |= ended not in (None, Component.WORKER, Component.DRIVER)
        elif isinstance(fact, facts.NodeStopping):
            self._suspect_a_stop |= not fact.on_purpose
        elif isinstance(fact, facts.SourceReport) and fact.source == SourceName.RAY_LOGS:
            self._workers_are_announced = fact.state is SourceState.OK

    def forget(self, pid: int) -> None:
        # A daemon stays known, so that it is not found again.
        if self._known.get(pid) in (Component.WORKER, Component.DRIVER):
            del self._known[pid]

    def poll(self, now: float) -> Iterator[Fact]:
        steady = time.monotonic()
        if self._looks and steady >= self._looks[0]:
            del self._looks[0]
            yield from self._find_daemons(now)
        if steady >= self._next_children and not self._workers_are_announced:
            self._next_children = steady + CHILDREN_SECONDS * 0.9
            yield from self._find_workers()
        if self._suspect_a_stop:
            self._suspect_a_stop = False
            yield from _find_stop_command()

    def _find_daemons(self, now: float) -> Iterator[Fact]:
        try:
            raylet = psutil.Process(self._raylet_pid)
            born, launcher = raylet.create_time(), raylet.ppid()
        except psutil.Error:
            born, launcher = now, None
        if self._raylet_pid not in self._known:
            yield _started(self._raylet_pid, Component.RAYLET, born, launcher)
        if launcher is None:
            return
        wanted = {Component.LOG_MONITOR}
        if is_head(self._node):
            wanted |= {Component.GCS_SERVER, Component.DASHBOARD}
        found: list[tuple[float, int, Component, float]] = []
        for pid in psutil.pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                kind = component(words := command_line(process))
                ours = kind in wanted and any(self._node.session in word for word in words)
                if kind is not None and (ours or (kind in AGENTS and process.ppid() == self._raylet_pid)):
                    found.append((abs(process.create_time() - born), pid, kind, process.create_time()))
        # Each raylet on a host has a log monitor of its own, started beside it.
        for _, pid, kind, created in sorted(found):
            if kind not in self._known.values():
                self._known[pid] = kind
                yield _started(pid, kind, created)

    def _find_workers(self) -> Iterator[Fact]:
        with suppress(psutil.Error):
            for child in psutil.Process(self._raylet_pid).children():
                if child.pid not in self._known and component(command_line(child)) is Component.WORKER:
                    yield _started(child.pid, Component.WORKER, child.create_time())


def _started(pid: int, kind: Component, time: float, parent_pid: int | None = None) -> facts.ProcessStarted:
    # The kernel dates processes from a boot time in whole seconds, so this may be a second late.
    time = time if kind is Component.WORKER else time - 1
    return facts.ProcessStarted(time=time, source=SOURCE, pid=pid, component=kind, parent_pid=parent_pid)


def wrapped_worker(pid: int, worker_id: str | None, is_worker: Callable[[int], bool]) -> Iterator[Fact]:
    """The start of a worker that only its log announces, because a wrapper forked it and it has no probe."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if wrapper := next((parent.pid for parent in process.parents() if is_worker(parent.pid)), None):
            yield replace(
                _started(pid, Component.WORKER, process.create_time(), wrapper), worker_id=worker_id
            )


def _find_stop_command() -> Iterator[Fact]:
    """`ray stop` waits for what it signals, so it is still there to be seen."""
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            words = command_line(process)[:6]
            tool = any(os.path.basename(word) in ("ray", "ray.exe", "ray.scripts.scripts") for word in words)
            if tool and "stop" in words and "job" not in words:
                began = process.create_time() - 1
                yield facts.NodeStopping(time=began, source=SOURCE, on_purpose=True, text="ray stop")
