"""Holds one signal's records until its endpoint has taken them.

The SDK's batch processors give up on a batch after a few tries, and say so only in a log.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from rayvitals.causes import SourceState
from rayvitals.sinks.feedback import Feedback
from rayvitals.sinks.writer import NO_PAUSE, BackgroundWriter, Pause

Item = TypeVar("Item")
_BATCH = 128
_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 15.0
#: One refusal may be the fault of one record. This many in a row are the endpoint's.
_REFUSALS_UNTIL_BROKEN = 3


class Unavailable(Exception):
    """The batch may be sent again, but not before `retry_after` seconds have passed."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Misconfigured(Exception):
    """The batch must not be sent again, and no other would get through: a wrong path or token."""


class Outbox(Generic[Item]):
    """`send` returns how many records the endpoint rejected. If it raises, only `Unavailable` is retried.

    After `begin` it is called every `delay` seconds, even with no records.
    """

    def __init__(self, name: str, send: Callable[[Sequence[Item]], int], delay: float, limit: int) -> None:
        self.feedback = Feedback(name)
        self._name = name
        self._send = send
        self._delay = delay
        self._limit = limit
        self._lock = threading.Lock()
        self._failures: deque[Item] = deque()
        self._routine: deque[Item] = deque()
        self._periodic = False
        self._size = _BATCH
        self._refusals = 0
        self._backoff = self._not_before = 0.0
        self.writer = BackgroundWriter(name, self._send_batch)

    def put(self, item: Item, is_failure: bool = False) -> None:
        """Failures are sent first and dropped last."""
        with self._lock:
            queue = self._failures if is_failure else self._routine
            queue.append(item)
            self._trim()
            if len(queue) == _BATCH:
                self.writer.hurry()
        self.writer.wake()

    def begin(self) -> None:
        if not self._periodic:
            self._periodic = True
            self.writer.hurry()

    def _send_batch(self) -> Pause:
        if (wait := self._not_before - time.monotonic()) > 0:
            return Pause(wait, 0)
        with self._lock:
            queue = self._failures or self._routine
            batch = [queue.popleft() for _ in range(min(self._size, len(queue)))]
        if not (batch or self._periodic):
            return Pause()
        try:
            self.feedback.dropped(self._name, self._send(batch))
        except Unavailable as error:
            self.feedback.state(SourceState.BROKEN, str(error))
            with self._lock:
                queue.extendleft(reversed(batch))
                self._trim()
            self._not_before = time.monotonic() + error.retry_after
            self._backoff = min(max(self._backoff * 2, _FIRST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)
            return Pause(self._backoff, 0)
        except Exception as error:
            self.feedback.dropped(self._name, len(batch))
            # The batch may have been past a size limit.
            self._size, self._refusals = max(len(batch) // 2, 1), self._refusals + 1
            if isinstance(error, Misconfigured) or self._refusals >= _REFUSALS_UNTIL_BROKEN:
                self.feedback.state(SourceState.BROKEN, str(error))
            else:
                self.feedback.state(SourceState.OK)
        else:
            self._size, self._refusals = min(self._size + 1, _BATCH), 0
            self.feedback.state(SourceState.OK)
        self._backoff = 0
        if self._failures or self._routine:
            return NO_PAUSE
        return Pause(self._delay, 0 if self._periodic else None)

    def _trim(self) -> None:
        while len(self._failures) + len(self._routine) > self._limit:
            (self._routine or self._failures).popleft()
            self.feedback.dropped(self._name)
