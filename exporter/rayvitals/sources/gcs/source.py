"""Watches Ray's queue from a thread, since the GCS may be slow to answer."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from rayvitals.causes import SourceState
from rayvitals.facts import Fact, SourceReport, WorkLeftQueue, WorkStuck
from rayvitals.node import Node
from rayvitals.plugin.boot import flags
from rayvitals.settings import Settings
from rayvitals.settings.sources import SourceName
from rayvitals.sources.processes.table import command_line
from rayvitals.sources.source import Cursors, Source

if TYPE_CHECKING:
    from rayvitals.sources.gcs.waits import Waits

#: The pause between looks is a quarter of the threshold, within these limits.
SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 10.0
#: How many looks in a row may fail before that is reported.
PATIENCE = 3
_CURSOR = "stuck "


def gcs_address(node: Node) -> str | None:
    """None unless this node is the head."""
    if node.raylet_pid is not None:
        with suppress(psutil.Error):
            given = flags(command_line(psutil.Process(node.raylet_pid)))
            return given.get("gcs_address") if "head" in given else None
    elif Path(node.session_dir, "logs/gcs_server.out").exists():
        # `ray start` writes this a moment after the raylet is up.
        with suppress(OSError):
            return Path(node.session_dir).with_name("ray_current_cluster").read_text(errors="replace").strip()
        return ""
    return None


class PendingWork(Source):
    name = SourceName.GCS

    def __init__(self, node: Node, settings: Settings, cursors: Cursors) -> None:
        self._node, self._settings, self._cursors = node, settings, cursors
        self._news: deque[Fact] = deque()
        self._state: tuple[SourceState, str] | None = None
        self._pause = min(max(settings.pending_seconds / 4, SHORTEST_PAUSE), LONGEST_PAUSE)
        self._waits: Waits | None = None
        self._closed = threading.Event()
        if gcs_address(node) is None:
            self._report(SourceState.UNAVAILABLE, "only the head's agent watches pending work")
            return
        self._report(SourceState.OK)
        reported = {
            key.removeprefix(_CURSOR): float(cursors[key]) for key in cursors if key.startswith(_CURSOR)
        }
        threading.Thread(target=self._watch, args=(reported,), name="gcs", daemon=True).start()

    def poll(self, now: float) -> Iterator[Fact]:
        while self._news:
            fact = self._news.popleft()
            if isinstance(fact, WorkStuck):
                self._cursors[_CURSOR + fact.key] = int(fact.since)
            elif isinstance(fact, WorkLeftQueue):
                self._cursors.pop(_CURSOR + fact.key, None)
            yield fact

    def close(self) -> None:
        self._closed.set()

    def _watch(self, reported: dict[str, float]) -> None:
        while not self._closed.wait(self._pause):
            try:
                self._look_until_closed(reported)
            except Exception as error:
                if self._report(SourceState.BROKEN, repr(error)[:300]):
                    logging.getLogger("rayvitals").exception("%s failed", self.name)

    def _look_until_closed(self, reported: dict[str, float]) -> None:
        # These import protobuf and h2, which other nodes' agents must not pay for.
        from rayvitals.sources.gcs.rpc import Gcs, GcsError
        from rayvitals.sources.gcs.tables import Tables
        from rayvitals.sources.gcs.waits import Waits

        waits = self._waits = self._waits or Waits(self._settings.pending_seconds, reported)
        failures = 0
        with closing(Gcs(gcs_address(self._node) or "", os.environ)) as gcs:
            pause = 0.0
            while not self._closed.wait(pause):
                try:
                    tables = Tables(gcs.call, self._node.ray_version, self._settings.job_labels)
                    self._news.extend(waits.look(tables, time.time()))
                    failures = 0
                    self._report(SourceState.OK)
                except GcsError as error:
                    failures += 1
                    # A GCS that is stopping is no news, and its death is another source's to report.
                    if failures >= PATIENCE:
                        self._report(SourceState.UNAVAILABLE, f"cannot ask the GCS for pending work: {error}")
                        return
                pause = min(self._pause, max(waits.next_due() - time.time(), SHORTEST_PAUSE))

    def _report(self, state: SourceState, detail: str = "") -> bool:
        """Returns whether that is a change."""
        changed, self._state = self._state != (state, detail), (state, detail)
        if changed:
            self._news.append(SourceReport(time=time.time(), source=self.name, state=state, detail=detail))
        return changed
