"""Every source: how the agent opens it, and what `rayvitals doctor` checks of it.

A new source is its module, a name in `settings.sources.SourceName` and a row in REGISTRY.
"""

import importlib
import logging
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rayvitals.causes import SourceState
from rayvitals.diagnosis.node.state import ProcessRecord
from rayvitals.facts import DeviceFault, SourceReport
from rayvitals.node import Node
from rayvitals.rules.matching import Rulebook
from rayvitals.settings import Settings
from rayvitals.settings.sources import SourceName
from rayvitals.sources.children.source import Children
from rayvitals.sources.devices import DeviceSource
from rayvitals.sources.files.log_folder import LogFolder
from rayvitals.sources.gcs.source import PendingWork
from rayvitals.sources.kernel.log import KMSG, KernelLogSource
from rayvitals.sources.kernel.oom_counters import OomCounters
from rayvitals.sources.kernel.tracefs import SignalTrace, tracefs_root
from rayvitals.sources.memory.limits import Limits
from rayvitals.sources.memory.source import MemorySource
from rayvitals.sources.memory.trees import Trees
from rayvitals.sources.output.source import WorkerOutput
from rayvitals.sources.processes.exit_status import exit_status_available
from rayvitals.sources.processes.exits import ExitWatcher
from rayvitals.sources.processes.hidden_raylet import HiddenRaylet
from rayvitals.sources.processes.table import ProcessTable, is_head
from rayvitals.sources.processes.tree import ProcessTree
from rayvitals.sources.progress.source import RankProgress
from rayvitals.sources.ray_logs.source import RayLogs
from rayvitals.sources.source import Cursors, Source
from rayvitals.sources.spool.source import Spools
from rayvitals.sources.stacks.source import Stacks


@dataclass
class Context:
    """What a source may be built from."""

    node: Node
    raylet_pid: int
    settings: Settings
    logs: LogFolder
    cursors: Cursors
    rulebook: Rulebook
    #: What diagnosis knows of each process, by pid. It stays current, and is only to be read.
    processes: Mapping[int, ProcessRecord]
    #: Finds the device that a kernel record is about, once the device source is open.
    place_fault: Callable[[DeviceFault], DeviceFault | None] | None = None
    #: When each rank last began a collective call or a wait, by pid, once the progress source is open.
    last_calls: Callable[[], Mapping[int, float]] = dict
    tree: ProcessTree = field(default_factory=ProcessTree)


@dataclass(frozen=True)
class Ability:
    """Something that a source sees only on some nodes."""

    what: str
    works: Callable[[], bool]
    fix: str


@dataclass(frozen=True)
class Registration:
    open: Callable[[Context], Source]
    ability: Ability | None = None
    needs_rays_pids: bool = False
    #: Its switch turns off only a part of it.
    essential: bool = False


def kernel_log_path(env: Mapping[str, str]) -> str:
    return env.get("RAYVITALS_KERNEL_LOG") or KMSG


def _processes(given: Context) -> Source:
    if given.node.raylet_pid is None:
        return HiddenRaylet(Path(given.node.session_dir), given.raylet_pid)
    return ProcessTable(given.node, given.raylet_pid)


def _memory(given: Context) -> Source:
    return MemorySource(Limits(given.raylet_pid), Trees(given.tree), given.cursors)


def _progress(given: Context) -> Source:
    source = RankProgress(given.node, given.settings, given.cursors, given.processes)
    given.last_calls = source.last_calls
    return source


def _stacks(given: Context) -> Source:
    return Stacks(given.node, given.settings, given.logs, given.processes, given.last_calls)


def _devices(given: Context) -> Source:
    source = DeviceSource(given.cursors)
    given.place_fault = source.place
    return source


def _kernel_log(given: Context) -> Source:
    # Ray makes the sockets' folder as the node starts, and hardly touches it again.
    started = Path(given.node.session_dir, "sockets").stat().st_mtime - 5
    since = given.cursors.setdefault("kernel since", int(started))
    return KernelLogSource(given.cursors, since, given.place_fault, kernel_log_path(os.environ))


def _signal_handler_is_built() -> bool:
    try:
        return bool(importlib.import_module("rayvitals.probe._last_words"))
    except ImportError:
        return False


#: In the order in which they are opened and polled. A process's end comes first, since it cannot wait.
REGISTRY = {
    SourceName.EXIT_STATUS: Registration(
        lambda c: ExitWatcher(c.cursors, read_status=SourceName.EXIT_STATUS not in c.settings.disabled),
        Ability("Exact exit statuses", exit_status_available, "They need Linux 6.15."),
        needs_rays_pids=True,
        essential=True,
    ),
    SourceName.PROCESSES: Registration(_processes),
    SourceName.RAY_LOGS: Registration(
        lambda c: RayLogs(c.node, c.logs, c.cursors, c.rulebook, is_head(c.node))
    ),
    SourceName.PROBE: Registration(
        lambda c: Spools(c.node, c.cursors, c.rulebook, label_keys=c.settings.job_labels),
        Ability(
            "The senders of SIGTERM, SIGINT and SIGHUP",
            _signal_handler_is_built,
            "Reinstall the package where there is a C compiler.",
        ),
    ),
    SourceName.PROGRESS: Registration(_progress),
    SourceName.CHILDREN: Registration(
        lambda c: Children(
            c.node, c.tree, c.logs, c.cursors, c.rulebook, SourceName.EXIT_STATUS not in c.settings.disabled
        )
    ),
    SourceName.WORKER_OUTPUT: Registration(lambda c: WorkerOutput(c.logs, c.cursors, c.rulebook)),
    SourceName.STACKS: Registration(_stacks, needs_rays_pids=True, essential=True),
    SourceName.OOM_COUNTERS: Registration(lambda _: OomCounters()),
    SourceName.MEMORY: Registration(_memory, needs_rays_pids=True),
    SourceName.TRACEFS: Registration(
        lambda c: SignalTrace(c.node.node_id),
        Ability(
            "The senders of SIGKILL",
            lambda: tracefs_root() is not None,
            "They need root, and tracefs mounted at /sys/kernel/tracing.",
        ),
        needs_rays_pids=True,
    ),
    SourceName.DEVICES: Registration(_devices),
    SourceName.KERNEL: Registration(_kernel_log),
    SourceName.GCS: Registration(lambda c: PendingWork(c.node, c.settings, c.cursors)),
}


def open_sources(given: Context) -> tuple[list[Source], list[SourceReport]]:
    """With a report for each source that is left out."""
    sources: list[Source] = []
    reports: list[SourceReport] = []
    for name, registration in REGISTRY.items():
        if name.switch in given.settings.disabled and not registration.essential:
            state, detail = SourceState.UNAVAILABLE, "turned off"
        elif registration.needs_rays_pids and given.node.raylet_pid is None:
            state, detail = SourceState.UNAVAILABLE, "Ray's processes are out of sight here"
        else:
            try:
                sources.append(registration.open(given))
                continue
            except Exception as error:
                logging.getLogger("rayvitals").exception("%s could not start", name)
                state, detail = SourceState.BROKEN, repr(error)[:300]
        reports.append(SourceReport(time=time.time(), source=name, state=state, detail=detail))
    return sources, reports
