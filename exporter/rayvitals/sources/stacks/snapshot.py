"""Where a node's drivers and workers, and their children, are at one moment."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from rayvitals.causes import Component
from rayvitals.masking import printable
from rayvitals.probe.ptrace_grant import yama_scope
from rayvitals.sources.processes.table import command_line, component
from rayvitals.sources.processes.tree import ProcessTree
from rayvitals.sources.stacks.stack import Obstacle, Stack

#: The kernel counts CPU time in steps of 10 ms, so its use is measured over at least this long.
CPU_SECONDS = 0.5
AT_ONCE = 8
CHILD = "child"


@dataclass(frozen=True, kw_only=True)
class Target:
    """What is known of a process before it is looked at."""

    pid: int
    #: "driver", "worker" or "child".
    kind: str
    name: str | None = None
    job_id: str | None = None
    submission_id: str | None = None
    rank: int | None = None
    #: The driver or worker that a child descends from.
    parent_pid: int | None = None


@dataclass(frozen=True, kw_only=True)
class Sample:
    target: Target
    stack: Stack
    started: float
    state: str
    cpu_percent: float
    #: The kernel function in which its main thread sleeps.
    kernel_wait: str | None = None


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """It travels as JSON between releases, so give a new field a default."""

    host: str
    ip: str | None = None
    node_id: str | None = None
    samples: tuple[Sample, ...] = ()
    yama_scope: int | None = None
    #: False if no agent answered, so that ranks and submission ids are unknown.
    from_agent: bool = True


def take_snapshot(node: Snapshot, targets: Iterable[Target], read: Callable[[int], Stack]) -> Snapshot:
    """Returns `node` with its samples. A process that has ended meanwhile is left out."""
    before = []
    for target in _with_children(targets):
        with suppress(psutil.Error):
            process = psutil.Process(target.pid)
            before.append((target, process, _cpu_time(process), time.monotonic()))
    began = time.monotonic()
    with ThreadPoolExecutor(min(AT_ONCE, os.cpu_count() or 1) + 1) as pool:
        stacks = list(pool.map(read, [target.pid for target, *_ in before]))
    time.sleep(max(0.0, began + CPU_SECONDS - time.monotonic()))
    samples = []
    for (target, process, cpu_time, then), stack in zip(before, stacks, strict=True):
        with suppress(psutil.Error):
            if stack.obstacle is not Obstacle.GONE:
                share = (_cpu_time(process) - cpu_time) / (time.monotonic() - then)
                samples.append(_sample(target, process, stack, share))
    return replace(node, samples=tuple(samples), yama_scope=yama_scope())


def is_rays_daemon(words: list[str]) -> bool:
    """By its command line. A driver may have started them, and the dashboard's connect as drivers."""
    if kind := component(words):
        return kind is not Component.WORKER
    scripts = (word.replace("\\", "/") for word in words[:3])
    return any("-packages/ray/" in script or script.startswith("ray-dashboard") for script in scripts)


def _with_children(targets: Iterable[Target]) -> Iterator[Target]:
    tree, known = ProcessTree(), {target.pid: target for target in targets}
    for target in known.values():
        if target.kind == Component.DRIVER and _is_daemon(target.pid):
            continue
        yield target
        others = {*filter(_is_daemon, tree.descendants(target.pid, known)), *known, os.getpid()}
        for pid in tree.descendants(target.pid, others):
            yield replace(target, pid=pid, kind=CHILD, name=None, rank=None, parent_pid=target.pid)


def _is_daemon(pid: int) -> bool:
    with suppress(psutil.Error):
        return is_rays_daemon(command_line(psutil.Process(pid)))
    return False


def _name(target: Target, process: psutil.Process) -> str:
    """Never the arguments, which may hold secrets."""
    words = command_line(process)
    # A worker's title names the task or method that it runs now. A forked child inherits that title.
    if words and words[0].startswith("ray::"):
        return words[0].strip().removeprefix("ray::")
    script = next((word for word in words[1:3] if word.endswith(".py")), None)
    return target.name or (os.path.basename(script) if script else process.name())


def _cpu_time(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def _sample(target: Target, process: psutil.Process, stack: Stack, cpu_share: float) -> Sample:
    state: str = process.status()
    # The kernel's state is the main thread's, which sleeps in Ray while another thread trains.
    if state == psutil.STATUS_SLEEPING and any(thread.is_running for thread in stack.job_threads):
        state = psutil.STATUS_RUNNING
    waits_in = ""
    with suppress(OSError):
        waits_in = Path(f"/proc/{target.pid}/wchan").read_text()
    return Sample(
        target=replace(target, name=printable(_name(target, process))),
        stack=stack,
        started=process.create_time(),
        state=state,
        cpu_percent=round(100 * cpu_share),
        kernel_wait=None if waits_in in ("", "0") or state == psutil.STATUS_RUNNING else waits_in,
    )
