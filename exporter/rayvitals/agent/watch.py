"""Watches one node from our start to its end."""

import logging
import os
import threading
import time
from contextlib import ExitStack, suppress
from typing import BinaryIO

from rayvitals import facts, journal
from rayvitals.agent.checkpoint import Checkpoint
from rayvitals.agent.lock import try_lock
from rayvitals.agent.log_file import log_to_file
from rayvitals.agent.loop import Loop
from rayvitals.agent.pruning import prune_daily
from rayvitals.agent.resume import choose_start, resume
from rayvitals.causes import Component
from rayvitals.diagnosis.node.state import ProcessRecord, State
from rayvitals.node import Node
from rayvitals.settings import Settings
from rayvitals.sinks.console import Console
from rayvitals.sinks.journal.sink import JournalSink
from rayvitals.sinks.metrics.port import MetricsPort
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.metrics.snapshot import SnapshotPipe
from rayvitals.sinks.otel.sink import open_otel
from rayvitals.sinks.report.sink import Reports
from rayvitals.sinks.sink import Sink
from rayvitals.sinks.termination_log import TerminationLog
from rayvitals.sources.files.log_folder import LogFolder
from rayvitals.sources.registry import Context, open_sources
from rayvitals.sources.rule_files import load_rulebook
from rayvitals.system import layout
from rayvitals.system.private_files import Folder

#: After the raylet: how long its workers get to follow, and how long a driver to show how it ends.
WORKERS_SECONDS, DRIVER_SECONDS = 5.0, 1.5
#: After SIGTERM, run this much longer, to record the processes that were signalled with us.
STOP_SECONDS = 1.0
CLOSE_SECONDS = 3.0

log = logging.getLogger("rayvitals")


class AlreadyWatched(Exception):
    pass


def watch(
    node: Node,
    raylet_pid: int,
    settings: Settings,
    stop: threading.Event,
    port: MetricsPort | None = None,
    pipe: BinaryIO | None = None,
) -> bool:
    """Returns whether the node has ended, rather than us being told to stop."""
    with ExitStack() as held:
        session = held.enter_context(Folder.open(node.session_dir))
        work = _claim(session, node, held)
        logs = LogFolder(session.child("logs"))
        held.callback(logs.watch.close)
        held.enter_context(log_to_file(logs.folder, node.node_id))
        rulebook, refused = load_rulebook(settings.rule_paths)
        for problem in (*settings.problems, *refused):
            log.warning("%s", problem)

        checkpoint, metrics = Checkpoint(work, node.node_id), Metrics(node)
        held.callback(checkpoint.close)
        copy, old_news = choose_start(node, logs.folder, checkpoint)
        diagnosis, unwritten, losses = resume(node, settings, checkpoint, copy, metrics)
        journals = _open_journals(node, settings)
        for sink in journals:
            sink.catch_up(unwritten)
        del copy, unwritten
        if settings.state_dir and settings.keep_days:
            held.callback(prune_daily(settings.state_dir, settings.keep_days, node.session).set)
        context = Context(
            node, raylet_pid, settings, logs, checkpoint.cursors, rulebook, diagnosis.state.processes
        )
        sources, reports = open_sources(context)
        for source in sources:
            held.callback(source.close)
        sinks: list[Sink] = [*journals, *_open_other_sinks(node, settings, metrics, logs)]
        loop = Loop(sources, diagnosis, metrics, sinks, checkpoint, logs.release, old_news=old_news)
        left_behind = (orphan.child for orphan in diagnosis.state.orphans.values())
        for process in (*diagnosis.state.processes.values(), *left_behind):
            loop.tell_sources(_started(process))
        ray = facts.VersionsSeen(time=time.time(), source="agent", versions={"ray": node.ray_version or ""})
        loop.tick([ray, *reports, *losses])
        loop.tick()
        # Only now, so that no scrape sees the counts before they have caught up.
        if port is not None:
            port.metrics = metrics
            held.callback(setattr, port, "metrics", None)
        if pipe is not None:
            loop.sinks.append(SnapshotPipe(metrics, pipe))
        node_ended = _run(loop, node, stop)
        _leave(loop, node_ended)
        return node_ended


def _claim(session: Folder, node: Node, held: ExitStack) -> Folder | None:
    try:
        work = held.enter_context(session.child(layout.WORK, create=True))
        lock = try_lock(work, f"agent-{node.node_id}.lock")
    except OSError as error:
        log.warning(
            "cannot write to %s (%s); a restart will read the logs anew", node.session_dir, error.strerror
        )
        return None
    if lock is None:
        raise AlreadyWatched
    held.callback(os.close, lock)
    return work


def _open_journals(node: Node, settings: Settings) -> list[JournalSink]:
    def in_session() -> Folder:
        with Folder.open(node.session_dir) as session, session.child("logs") as logs:
            return logs.child(journal.FOLDER, create=True)

    def in_state_dir() -> Folder:
        os.makedirs(settings.state_dir or "", exist_ok=True)
        with Folder.open(settings.state_dir or "") as state:
            return state.child(node.session, create=True)

    journals = [JournalSink(node, in_session, "journal")]
    return [*journals, JournalSink(node, in_state_dir, "state_dir")] if settings.state_dir else journals


def _open_other_sinks(node: Node, settings: Settings, metrics: Metrics, logs: LogFolder) -> list[Sink]:
    def stderr_of(pid: int) -> str | None:
        return next((file.name for file in logs.files_of(pid) if file.kind == "err"), None)

    sinks: list[Sink] = [TerminationLog(), Reports(node)]
    if settings.console:
        sinks.append(Console(logs.folder, stderr_of))
    try:
        sinks += filter(None, [open_otel(node, metrics, os.environ)])
    except ValueError as error:
        log.warning("%s Nothing is sent by OTLP.", error)
    return sinks


def _started(known: ProcessRecord) -> facts.Fact:
    pid, worker_id = known.pid, known.worker_id
    if known.worker_pid is not None:
        return facts.ChildStarted(
            time=known.started, source="checkpoint", pid=pid, worker_pid=known.worker_pid
        )
    return facts.ProcessStarted(
        time=known.started, source="checkpoint", pid=pid, worker_id=worker_id, component=known.component
    )


def _run(loop: Loop, node: Node, stop: threading.Event) -> bool:
    state = loop.diagnosis.state
    raylet_gone = stopped = None
    while os.path.isdir(node.session_dir):
        loop.tick()
        now = time.monotonic()
        stopped = stopped or (now if stop.is_set() else None)
        raylet_gone = raylet_gone or (now if state.status.raylet_ended is not None else None)
        if stopped is not None and now - stopped > STOP_SECONDS:
            return raylet_gone is not None
        if raylet_gone is not None and not _worth_waiting(state, now - raylet_gone, node):
            return True
        loop.wait(0.1 if stopped or raylet_gone else None)
    return True


def _worth_waiting(state: State, waited: float, node: Node) -> bool:
    left = {process.component for process in state.processes.values()} if node.raylet_pid else set()
    exiting = node.raylet_pid and any(driver.winding_down for driver in state.drivers())
    busy = Component.WORKER in left or exiting or state.verdict_due or state.settle_due or state.outcome_due
    return bool(busy and waited < WORKERS_SECONDS) or (Component.DRIVER in left and waited < DRIVER_SECONDS)


def _leave(loop: Loop, node_ended: bool) -> None:
    state = loop.diagnosis.state
    left = state.processes.values() if node_ended and state.status.raylet_ended else ()
    orphans = [each.pid for each in left if each.is_worker() and each.end is None]
    gone = [facts.ProcessEnded(time=time.time(), source="agent", pid=pid, seen=False) for pid in orphans]
    loop.tick(gone, last=True)
    deadline = time.monotonic() + CLOSE_SECONDS
    for sink in loop.sinks:
        with suppress(Exception):
            sink.flush()
    for sink in loop.sinks:
        with suppress(Exception):
            sink.close(max(0.1, deadline - time.monotonic()))
