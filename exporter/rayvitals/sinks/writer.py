"""The thread on which a sink does its writing, so that the agent's loop never waits for it."""

import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rayvitals.causes import SourceState
from rayvitals.events import Dropped, Event, SourceChanged


class Pause(NamedTuple):
    """The seconds until the next write."""

    #: `wake` does not shorten this. `flush` and `close` do.
    at_least: float = 0.0
    #: After `at_least`, write again within this time. With None, only when woken.
    then_within: float | None = None


#: For a write that has more to do. It is called again at once, even when closing.
NO_PAUSE = Pause(0.0, 0.0)


class BackgroundWriter(ABC):
    """Calls `_write` when woken, and once more on closing. Wakes that come close together share one call."""

    def __init__(self, name: str) -> None:
        self.name = name
        #: Guards whatever the loop and the thread share, in subclasses too. It is never held while writing.
        self._lock = threading.RLock()
        self._state: SourceState | None = None
        self._changes: list[Event] = []
        self._dropped: Counter[str] = Counter()
        self._closing = False
        self._woken = threading.Event()
        self._hurried = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"rayvitals-{name}", daemon=True)
        self._thread.start()

    def feedback(self) -> Sequence[Event]:
        with self._lock:
            taken, self._changes = self._changes, []
            taken += [Dropped(time=time.time(), kind=kind, count=n) for kind, n in self._dropped.items() if n]
            self._dropped.clear()
        return taken

    def wake(self) -> None:
        self._woken.set()

    def flush(self) -> None:
        self._hurried.set()
        self._woken.set()

    def close(self, timeout: float) -> None:
        """Waits up to `timeout` for the last write. It may be called again to wait longer."""
        # Under the lock, so that the last write sees whatever a subclass's `flush` queues.
        with self._lock:
            self._closing = True
            self.flush()
        self._thread.join(timeout)

    @abstractmethod
    def _write(self) -> Pause: ...

    def _report(self, state: SourceState, detail: str = "") -> None:
        """Only a change is passed on, so a lasting fault gives one message."""
        with self._lock:
            if state is not self._state:
                self._state = state
                change = SourceChanged(time=time.time(), source=self.name, state=state, detail=detail)
                self._changes = [*self._changes[-7:], change]

    def _count_dropped(self, kind: str, count: int = 1) -> None:
        with self._lock:
            self._dropped[kind] += count

    def _run(self) -> None:
        pause, closing = Pause(), False
        while not closing or pause == NO_PAUSE:
            self._hurried.wait(pause.at_least)
            self._woken.wait(pause.then_within)
            self._woken.clear()
            self._hurried.clear()
            closing = self._closing
            pause = self._write()
