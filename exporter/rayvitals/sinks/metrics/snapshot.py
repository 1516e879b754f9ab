"""Sends the metrics down a pipe to the bridge, which keeps them off the log disk."""

import os
import time
from collections.abc import Callable, Sequence
from typing import BinaryIO

from rayvitals.causes import SourceState
from rayvitals.events import Event
from rayvitals.plugin import bridge
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.sink import Sink
from rayvitals.sinks.writer import BackgroundWriter, Pause

#: The bridge calls the agent down when it has missed several of these.
HEARTBEAT_SECONDS = 4.0
PAUSE_SECONDS = 0.1


class SnapshotPipe(BackgroundWriter, Sink):
    """Comes after `metrics` among the sinks. It sends only while the agent's loop ticks."""

    def __init__(
        self, metrics: Metrics, stream: BinaryIO, clock: Callable[[], float] = time.monotonic
    ) -> None:
        super().__init__("snapshot")
        self._metrics = metrics
        self._stream = stream
        self._clock = clock
        self._last_woken: float | None = None
        self._sent: object = None

    def handle(self, events: Sequence[Event]) -> None:
        now = self._clock()
        if events or self._last_woken is None or now - self._last_woken >= HEARTBEAT_SECONDS:
            self._last_woken = now
            self.wake()

    def _write(self) -> Pause:
        if self._last_woken is not None:
            found = self._metrics.read()
            content = [(series.definition, series.values, series.more_labels) for series in found]
            line = bridge.HEARTBEAT
            if content != self._sent:
                line = bridge.encode_snapshot(
                    self._metrics.labels, [each.as_prometheus({}) for each in found]
                )
            try:
                self._send(line)
                self._sent = content
            except (OSError, ValueError) as error:
                detail = f"cannot send metrics to Ray's dashboard agent: {error}"
                self._report(SourceState.BROKEN, detail)
        return Pause(PAUSE_SECONDS)

    def _send(self, data: bytes) -> None:
        # Past any buffer: a thread stuck on a full pipe with its lock would abort the interpreter at exit.
        while data:
            data = data[os.write(self._stream.fileno(), data) :]
