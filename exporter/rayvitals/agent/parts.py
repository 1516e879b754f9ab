"""Chooses the sources and sinks for a node."""

import logging
import os
import time

from rayvitals import journal
from rayvitals.causes import SourceState
from rayvitals.facts import SourceReport
from rayvitals.node import Node
from rayvitals.settings import Settings
from rayvitals.sinks.console import Console
from rayvitals.sinks.journal.sink import JournalSink
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.otel.sink import open_otel
from rayvitals.sinks.sink import Sink
from rayvitals.sinks.termination_log import TerminationLog
from rayvitals.sources.files.log_folder import LogFolder
from rayvitals.sources.registry import REGISTRY, Context
from rayvitals.sources.source import Source
from rayvitals.system.private_files import Folder

log = logging.getLogger("rayvitals")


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
                log.exception("%s could not start", name)
                state, detail = SourceState.BROKEN, repr(error)[:300]
        reports.append(SourceReport(time=time.time(), source=name, state=state, detail=detail))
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
