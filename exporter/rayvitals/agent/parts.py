"""Chooses the sources and sinks for a node."""

import logging
import os
from collections.abc import Callable
from pathlib import Path

from rayvitals import journal
from rayvitals.causes import SourceState
from rayvitals.facts import SourceReport
from rayvitals.node import Node
from rayvitals.rules.matching import Rulebook
from rayvitals.settings import Settings
from rayvitals.sinks.console import Console
from rayvitals.sinks.journal.sink import JournalSink
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.otel.sink import open_otel
from rayvitals.sinks.sink import Sink
from rayvitals.sinks.termination_log import TerminationLog
from rayvitals.sources.devices import DeviceSource
from rayvitals.sources.files.log_folder import LogFolder
from rayvitals.sources.kernel.log import KernelLogSource
from rayvitals.sources.kernel.oom_counters import OomCounters
from rayvitals.sources.kernel.tracefs import SignalTrace
from rayvitals.sources.output.source import WorkerOutput
from rayvitals.sources.processes.daemons import Daemons, is_head
from rayvitals.sources.processes.exits import Processes
from rayvitals.sources.processes.hidden_raylet import HiddenRaylet
from rayvitals.sources.ray_logs.source import RayLogs
from rayvitals.sources.source import Cursors, Source
from rayvitals.sources.spool.source import Spools
from rayvitals.system.private_files import Folder

log = logging.getLogger("rayvitals")


def open_sources(
    node: Node,
    raylet_pid: int,
    settings: Settings,
    logs: LogFolder,
    cursors: Cursors,
    rulebook: Rulebook,
) -> tuple[list[Source], list[SourceReport]]:
    """In the order in which they are asked, with a report for each that is left out."""
    sources: list[Source] = []
    reports: list[SourceReport] = []
    hidden = "Ray's processes are out of sight here" if node.raylet_pid is None else ""

    def add(name: str, switch: str | None, make: Callable[[], Source], missing: str = "") -> None:
        state, detail = SourceState.UNAVAILABLE, "turned off" if switch in settings.disabled else missing
        try:
            if not detail:
                sources.append(make())
                return
        except Exception as error:
            log.exception("%s could not start", name)
            state, detail = SourceState.BROKEN, repr(error)[:300]
        reports.append(SourceReport(time=0.0, source=name, state=state, detail=detail))

    def announced() -> bool:
        return any(isinstance(source, RayLogs) and source.follows_raylet for source in sources)

    def kernel_log() -> Source:
        names = next((source.names_of for source in sources if isinstance(source, DeviceSource)), None)
        since = float(cursors.setdefault("kernel since", int(_session_start(node))))
        return KernelLogSource(cursors, since, names, os.environ.get("RAYVITALS_KERNEL_LOG") or "/dev/kmsg")

    add("exit_status", None, lambda: Processes(cursors, "exit_status" not in settings.disabled), hidden)
    if hidden:
        add("processes", None, lambda: HiddenRaylet(Path(node.session_dir), raylet_pid))
    else:
        add("processes", None, lambda: Daemons(node, raylet_pid, announced))
    add("ray_logs", "ray_logs", lambda: RayLogs(node, logs, cursors, rulebook, is_head(node)))
    add("probe", "probe", lambda: Spools(node, cursors, rulebook))
    add("worker_output", "worker_output", lambda: WorkerOutput(logs, cursors, rulebook))
    add("oom_counters", None, OomCounters)
    add("tracefs", "kernel", lambda: SignalTrace(node.node_id), hidden)
    add("devices", "devices", lambda: DeviceSource(cursors))
    add("kernel", "kernel", kernel_log)
    return sources, reports


def open_journals(node: Node, settings: Settings) -> list[JournalSink]:
    def in_session() -> Folder:
        with Folder.open(node.session_dir) as session, session.child("logs") as logs:
            return logs.child(journal.FOLDER, create=True)

    def in_state_dir() -> Folder:
        os.makedirs(settings.state_dir or "", exist_ok=True)
        with Folder.open(settings.state_dir or "") as state:
            return state.child(node.session, create=True)

    journals = [JournalSink(node, in_session, "journal")]
    return [*journals, JournalSink(node, in_state_dir, "state_dir")] if settings.state_dir else journals


def open_other_sinks(node: Node, settings: Settings, metrics: Metrics, logs: LogFolder) -> list[Sink]:
    def stderr_of(pid: int) -> str | None:
        return next((file.name for file in logs.files_of(pid) if file.kind == "err"), None)

    sinks: list[Sink] = [TerminationLog()]
    if settings.console:
        sinks.append(Console(logs.folder, stderr_of))
    try:
        sinks += filter(None, [open_otel(node, metrics, os.environ)])
    except ValueError as error:
        log.warning("%s Nothing is sent by OTLP.", error)
    return sinks


def _session_start(node: Node) -> float:
    """Ray makes the sockets' folder as the node starts, and hardly touches it again."""
    return Path(node.session_dir, "sockets").stat().st_mtime - 5
