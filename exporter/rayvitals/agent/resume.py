"""Rebuilds the diagnosis and the metrics from the checkpoint."""

import logging
import time
from collections import deque
from contextlib import suppress

from rayvitals.agent.checkpoint import Checkpoint, Copy
from rayvitals.agent.old_news import OldNews, read_old_news
from rayvitals.diagnosis.node.engine import Diagnosis
from rayvitals.events import Event, IncidentReported, SourceChanged, WorkerSpawned
from rayvitals.facts import RecordsDropped
from rayvitals.node import Node
from rayvitals.settings import Settings
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sources.files.log_folder import own_file
from rayvitals.system.private_files import Folder

#: The journal is written after the checkpoint, so it is offered this many of the last events again.
OFFERED_AGAIN = 2048

log = logging.getLogger("rayvitals")


def choose_start(node: Node, logs: Folder, checkpoint: Checkpoint) -> tuple[Copy | None, OldNews | None]:
    """The checkpoint's copy or, if that is lost or behind the journal, what the journal already tells."""
    copy = checkpoint.read_copy()
    if old_news := read_old_news(node, logs, checkpoint.last_written()):
        log.warning("the checkpoint is lost or outdated; carrying on from the end of the journal")
        checkpoint.start_afresh()
        return None, old_news
    return copy, None


def resume(
    node: Node, settings: Settings, checkpoint: Checkpoint, copy: Copy | None, metrics: Metrics
) -> tuple[Diagnosis, list[Event], list[RecordsDropped]]:
    """Also returns the events that the journal may lack, and counts of what could not be restored."""
    lost_metrics = _restore_metrics(copy, metrics) if copy else []
    diagnosis = Diagnosis(node, settings.stall_seconds, copy.diagnosis if copy else None)
    recent: deque[Event] = deque(maxlen=OFFERED_AGAIN)
    for news, now, last in checkpoint.read_ticks():
        # The states of sources are the old agent's, and this one finds its own.
        concluded = [each for each in diagnosis.step(news, now, last) if not isinstance(each, SourceChanged)]
        # What raised in the old agent's loop must not keep this one from starting.
        with suppress(Exception):
            metrics.handle(concluded)
        recent += (event for event in concluded if not isinstance(event, IncidentReported))
    # The old agent had not yet dropped the cursors of the processes that its last tick judged.
    for file in [file for file in map(own_file, checkpoint.cursors) if file and file.kind != "driver"]:
        if file.pid not in diagnosis.state.processes:
            del checkpoint.cursors[file.name]
    incidents = [
        IncidentReported(time=incident.last_time or 0, incident=incident, added=0, first=False)
        for incident in diagnosis.state.incidents.values()
    ]
    lost = {"checkpoint": checkpoint.discarded, "checkpoint_metric": len(lost_metrics)}
    losses = [RecordsDropped(time=time.time(), source="agent", kind=k, count=n) for k, n in lost.items() if n]
    return diagnosis, [*recent, *incidents], losses


def _restore_metrics(copy: Copy, metrics: Metrics) -> list[str]:
    """Returns the names of those that start again from zero."""
    try:
        lost: list[str] = metrics.restore(copy.metrics)
    except ValueError:
        lost = ["all"]
        # The gauge of live workers would otherwise stay too low for good.
        workers = (each for each in copy.diagnosis.processes.values() if each.is_worker())
        metrics.handle([WorkerSpawned(time=each.started, process=each.identity()) for each in workers])
    if lost:
        log.warning("these saved metrics cannot be restored, and start from zero: %s", ", ".join(lost))
    return lost
