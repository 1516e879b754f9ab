"""Sends the metrics down a pipe to the bridge, which keeps them off the log disk."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import BinaryIO

from rayvitals.causes import SourceState
from rayvitals.events import Event
from rayvitals.plugin import bridge
from rayvitals.sinks.feedback import Feedback
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.sink import Sink

#: Under the loop's 5 s, so that no turn of an idle loop goes without one.
HEARTBEAT_SECONDS = 4.0
PAUSE_SECONDS = 0.1


class SnapshotPipe(Sink):
    """Comes after `metrics` among the sinks. Silent until its first turn, and whenever turns stop."""

    name = "snapshot"

    def __init__(
        self, metrics: Metrics, stream: BinaryIO, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._metrics = metrics
        # A thread stuck on a full pipe with a buffer's lock would abort the interpreter at exit.
        self._stream: BinaryIO = getattr(stream, "raw", stream)
        self._clock = clock
        self._feedback = Feedback(self.name)
        self._last_woken: float | None = None
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="rayvitals-snapshot", daemon=True)
        self._thread.start()

    def handle(self, events: Sequence[Event]) -> None:
        now = self._clock()
        if events or self._last_woken is None or now - self._last_woken >= HEARTBEAT_SECONDS:
            self._last_woken = now
            self._wake.set()

    def feedback(self) -> Sequence[Event]:
        return self._feedback.take()

    def flush(self) -> None:
        if self._last_woken is not None:
            self._wake.set()

    def close(self, timeout: float) -> None:
        self._closing.set()
        self._wake.set()
        self._thread.join(timeout)

    def _run(self) -> None:
        sent = b""
        last = False
        while not last:
            self._wake.wait()
            self._wake.clear()
            last = self._closing.is_set()
            if self._last_woken is None:
                continue
            line = bridge.encode_snapshot(self._metrics.labels, (s.family() for s in self._metrics.read()))
            try:
                self._write(bridge.HEARTBEAT if line == sent else line)
            except (OSError, ValueError) as error:
                detail = f"cannot send metrics to Ray's dashboard agent: {error}"
                self._feedback.state(SourceState.BROKEN, detail)
                return
            sent = line
            self._closing.wait(PAUSE_SECONDS)

    def _write(self, data: bytes) -> None:
        while data:
            written = self._stream.write(data)
            if written:
                data = data[written:]
            else:  # A non-blocking pipe is full.
                time.sleep(PAUSE_SECONDS)
        self._stream.flush()
