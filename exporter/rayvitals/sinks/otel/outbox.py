"""Holds one signal's records until its endpoint has taken them.

The SDK's batch processors give up on a batch after a few tries, and say so only in a log.
"""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from rayvitals.causes import SourceState
from rayvitals.sinks.otel.delivery import Delivery, Misconfigured, Unavailable
from rayvitals.sinks.writer import NO_PAUSE, BackgroundWriter, Pause

Item = TypeVar("Item")
_BATCH = 128
_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 15.0
#: One refusal may be the fault of one record. This many in a row are the endpoint's.
_REFUSALS_UNTIL_BROKEN = 3


class Outbox(BackgroundWriter, Generic[Item]):
    """`encode` gives a batch as the SDK's exporter takes it. After `begin`, even an empty one is sent."""

    def __init__(
        self, delivery: Delivery, name: str, encode: Callable[[Sequence[Item]], object], limit: int
    ) -> None:
        super().__init__(name)
        self._delivery = delivery
        self._encode = encode
        self._limit = limit
        self._failures: deque[Item] = deque()
        self._routine: deque[Item] = deque()
        self._periodic = False
        self._size = _BATCH
        self._refusals = 0
        self._backoff = self._not_before = 0.0

    def put(self, item: Item, is_failure: bool = False) -> None:
        """Failures are sent first and dropped last."""
        with self._lock:
            queue = self._failures if is_failure else self._routine
            queue.append(item)
            self._trim()
            if len(queue) == _BATCH:
                self.flush()
        self.wake()

    def begin(self) -> None:
        if not self._periodic:
            self._periodic = True
            self.flush()

    def _write(self) -> Pause:
        if (wait := self._not_before - time.monotonic()) > 0:
            return Pause(wait, 0)
        with self._lock:
            queue = self._failures or self._routine
            batch = [queue.popleft() for _ in range(min(self._size, len(queue)))]
        if not (batch or self._periodic):
            return Pause()
        try:
            self._count_dropped(self.name, self._delivery.send(self._encode(batch)))
        except Unavailable as error:
            self._report(SourceState.BROKEN, str(error))
            with self._lock:
                queue.extendleft(reversed(batch))
                self._trim()
            self._not_before = time.monotonic() + error.retry_after
            self._backoff = min(max(self._backoff * 2, _FIRST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)
            return Pause(self._backoff, 0)
        except Exception as error:
            self._count_dropped(self.name, len(batch))
            # The batch may have been past a size limit.
            self._size, self._refusals = max(len(batch) // 2, 1), self._refusals + 1
            if isinstance(error, Misconfigured) or self._refusals >= _REFUSALS_UNTIL_BROKEN:
                self._report(SourceState.BROKEN, str(error))
            else:
                self._report(SourceState.OK)
        else:
            self._size, self._refusals = min(self._size + 1, _BATCH), 0
            self._report(SourceState.OK)
        self._backoff = 0
        if self._failures or self._routine:
            return NO_PAUSE
        return Pause(self._delivery.destination.delay_seconds, 0 if self._periodic else None)

    def _trim(self) -> None:
        while len(self._failures) + len(self._routine) > self._limit:
            (self._routine or self._failures).popleft()
            self._count_dropped(self.name)
