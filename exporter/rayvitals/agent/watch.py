"""Watches one node from our start to its end."""

import logging
import os
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import BinaryIO, TextIO

from rayvitals import facts, journal
from rayvitals.agent.checkpoint import Checkpoint
from rayvitals.agent.lock import lock_name, try_lock
from rayvitals.agent.loop import Loop
from rayvitals.agent.parts import open_journals, open_other_sinks, open_sources
from rayvitals.causes import Component
from rayvitals.diagnosis.node.engine import Diagnosis
from rayvitals.diagnosis.node.state import State
from rayvitals.events import Event, IncidentReported, SourceChanged
from rayvitals.node import Node
from rayvitals.settings import Settings
from rayvitals.sinks.metrics.port import MetricsPort
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.metrics.snapshot import SnapshotPipe
from rayvitals.sinks.sink import Sink
from rayvitals.sources.files.log_folder import LogFolder, own_file
from rayvitals.sources.rule_files import load_rulebook
from rayvitals.system import layout
from rayvitals.system.private_files import Folder

#: After the raylet: how long its workers get to follow, and how long a driver to show how it ends.
WORKERS_SECONDS, DRIVER_SECONDS = 5.0, 1.5
#: Told to stop, we may be one of many that were, and the others' ends are worth a moment.
STOP_SECONDS = 1.0
CLOSE_SECONDS = 3.0
#: The journal is written after the checkpoint, so it is offered so many of the last events again.
OFFERED_AGAIN = 2048
LOG_BYTES = 1 << 20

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
        _log_to_file(logs.folder, node, held)
        rulebook, refused = load_rulebook(settings.rule_paths)
        for problem in (*settings.problems, *refused):
            log.warning("%s", problem)

        checkpoint, metrics = Checkpoint(work, node.node_id), Metrics(node)
        held.callback(checkpoint.close)
        diagnosis, unwritten = _resume(node, settings, checkpoint, metrics)
        journals = open_journals(node, settings)
        for sink in journals:
            sink.catch_up(unwritten)
        del unwritten
        sources, reports = open_sources(node, raylet_pid, settings, logs, checkpoint.cursors, rulebook)
        for source in sources:
            held.callback(source.close)
        sinks: list[Sink] = [*journals, *open_other_sinks(node, settings, metrics, logs)]
        loop = Loop(sources, diagnosis, metrics, sinks, checkpoint, logs.release)
        for process in list(diagnosis.state.processes.values()):
            loop.tell_sources(
                facts.ProcessStarted(
                    time=process.started,
                    source="checkpoint",
                    pid=process.pid,
                    worker_id=process.worker_id,
                    component=process.component,
                )
            )
        versions = facts.VersionsSeen(
            time=time.time(), source="agent", versions={"ray": node.ray_version or ""}
        )
        loop.tick([versions, *(replace(report, time=time.time()) for report in reports)])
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
        lock = try_lock(work, lock_name(node.node_id))
    except OSError as error:
        log.warning(
            "cannot write to %s (%s); a restart will read the logs anew", node.session_dir, error.strerror
        )
        return None
    if lock is None:
        raise AlreadyWatched
    held.callback(os.close, lock)
    return work


def _log_to_file(logs: Folder, node: Node, held: ExitStack) -> None:
    with suppress(OSError), logs.child(journal.FOLDER, create=True) as folder:
        descriptor = folder.open_file(f"agent-{node.node_id}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        if os.fstat(descriptor).st_size > LOG_BYTES:
            os.ftruncate(descriptor, 0)
        stream = open(descriptor, "w", encoding="utf-8", errors="replace")  # noqa: SIM115
        handler = logging.StreamHandler(stream)
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        handler.addFilter(lambda _: os.fstat(descriptor).st_size < 2 * LOG_BYTES)
        log.addHandler(handler)
        held.callback(_close_quietly, stream)
        held.callback(log.removeHandler, handler)


def _close_quietly(stream: TextIO) -> None:
    with suppress(OSError):
        stream.close()


def _resume(
    node: Node, settings: Settings, checkpoint: Checkpoint, metrics: Metrics
) -> tuple[Diagnosis, list[Event]]:
    """Also returns what the journal may lack."""
    diagnosis = Diagnosis(node, settings.stall_seconds, checkpoint.read_copy(metrics.restore))
    recent: deque[Event] = deque(maxlen=OFFERED_AGAIN)
    for news, now, last in checkpoint.read_ticks():
        concluded = diagnosis.step(news, now, last)
        # The states of sources are the old agent's, and this one finds its own.
        concluded = [event for event in concluded if not isinstance(event, SourceChanged)]
        # What raised in the old agent's loop must not keep this one from starting.
        with suppress(Exception):
            metrics.handle(concluded)
        recent += (event for event in concluded if not isinstance(event, IncidentReported))
    # Those judged in the very last tick were not yet forgotten.
    for file in [file for file in map(own_file, checkpoint.cursors) if file and file.kind != "driver"]:
        if file.pid not in diagnosis.state.processes:
            del checkpoint.cursors[file.name]
    incidents = [
        IncidentReported(time=incident.last_time or 0, incident=incident, added=0, first=False)
        for incident in diagnosis.state.incidents.values()
    ]
    return diagnosis, [*recent, *incidents]


def _run(loop: Loop, node: Node, stop: threading.Event) -> bool:
    state = loop.diagnosis.state
    raylet_gone = stopped = None
    while os.path.isdir(node.session_dir):
        loop.tick()
        now = time.monotonic()
        stopped = stopped or (now if stop.is_set() else None)
        raylet_gone = raylet_gone or (now if state.raylet_ended is not None else None)
        if stopped is not None and now - stopped > STOP_SECONDS:
            return raylet_gone is not None
        if raylet_gone is not None and not _worth_waiting(state, now - raylet_gone, node):
            return True
        loop.wait(0.1 if stopped or raylet_gone else None)
    return True


def _worth_waiting(state: State, waited: float, node: Node) -> bool:
    left = {process.component for process in state.processes.values()} if node.raylet_pid else set()
    busy = Component.WORKER in left or state.verdict_due or state.settle_due
    return bool(busy and waited < WORKERS_SECONDS) or (Component.DRIVER in left and waited < DRIVER_SECONDS)


def _leave(loop: Loop, node_ended: bool) -> None:
    processes = loop.diagnosis.state.processes.values()
    orphans = [
        process.pid for process in processes if process.component is Component.WORKER and process.end is None
    ]
    gone = [facts.ProcessEnded(time=time.time(), source="agent", pid=pid, seen=False) for pid in orphans]
    loop.tick(gone if node_ended and loop.diagnosis.state.raylet_ended else (), last=True)
    deadline = time.monotonic() + CLOSE_SECONDS
    for sink in loop.sinks:
        with suppress(Exception):
            sink.flush()
    for sink in loop.sinks:
        with suppress(Exception):
            sink.close(max(0.1, deadline - time.monotonic()))
