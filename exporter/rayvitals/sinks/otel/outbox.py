"""Holds one signal's records until its endpoint has taken them.

The SDK's batch processors give up on a batch after a few tries, and say so only in a log.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from rayvitals.causes import SourceState
from rayvitals.sinks.feedback import Feedback

Item = TypeVar("Item")
_BATCH = 128
_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 15.0


class Outbox(Generic[Item]):
    """`send` raises if the endpoint did not take the batch.

    With `periodic` it is called every `delay` seconds from `begin` on, even with nothing.
    """

    def __init__(
        self,
        name: str,
        send: Callable[[Sequence[Item]], None],
        delay: float,
        limit: int,
        periodic: bool = False,
    ) -> None:
        self.feedback = Feedback(name)
        self._name = name
        self._send = send
        self._delay = delay
        self._limit = limit
        self._periodic = periodic
        self._lock = threading.Lock()
        self._failures: deque[Item] = deque()
        self._routine: deque[Item] = deque()
        self._routine_first = False
        self._begun = False
        self._closing = False
        self._wake = threading.Event()
        self._hurry = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"rayvitals-{name}", daemon=True)
        self._thread.start()

    def put(self, item: Item, is_failure: bool = False) -> None:
        """Failures are sent first and dropped last."""
        with self._lock:
            queue = self._failures if is_failure else self._routine
            queue.append(item)
            self._trim()
            if len(queue) == _BATCH:
                self._hurry.set()
        self._wake.set()

    def begin(self) -> None:
        if not self._begun:
            self._begun = True
            self._hurry.set()
            self._wake.set()

    def flush(self) -> None:
        self._hurry.set()

    def begin_closing(self) -> None:
        with self._lock:
            self._closing = True
        self._hurry.set()
        self._wake.set()

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    def _run(self) -> None:
        size, retry, closing = _BATCH, 0.0, False
        while not closing:
            self._wake.wait()
            self._hurry.wait(retry or self._delay)
            self._hurry.clear()
            closing = self._closing
            while self._send_batch(size):
                size, retry = min(size * 2, _BATCH), 0.0
                with self._lock:
                    if not (self._failures or self._routine):
                        if not (self._periodic or self._closing):
                            self._wake.clear()
                        break
            else:
                # Smaller batches get past a size limit, and single out a record that is always refused.
                size = max(size // 2, 1)
                retry = min(max(retry * 2, _FIRST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)

    def _send_batch(self, size: int) -> bool:
        with self._lock:
            self._routine_first = self._routine_first and bool(self._routine)
            queue = self._routine if self._routine_first else self._failures or self._routine
            batch = [queue.popleft() for _ in range(min(size, len(queue)))]
        if not (batch or (self._periodic and self._begun)):
            return True
        try:
            self._send(batch)
        except Exception as error:
            self.feedback.state(SourceState.BROKEN, str(error))
            with self._lock:
                # All the rest get a turn, so that a record that is always refused blocks nothing.
                queue.extend(batch)
                self._routine_first = queue is self._failures
                self._trim()
            return False
        self.feedback.state(SourceState.OK)
        return True

    def _trim(self) -> None:
        while len(self._failures) + len(self._routine) > self._limit:
            (self._routine or self._failures).popleft()
            self.feedback.dropped(self._name)
