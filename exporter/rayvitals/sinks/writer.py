"""The thread on which a sink does its writing, so that the agent's loop never waits for it."""

import threading
from collections.abc import Callable
from typing import NamedTuple


class Pause(NamedTuple):
    """The seconds until the next write."""

    #: `wake` does not shorten this. `hurry` and `close` do.
    at_least: float = 0.0
    #: After `at_least`, write again within this time. With None, only when woken.
    then_within: float | None = None


#: For a write that has more to do. It is called again at once, even when closing.
NO_PAUSE = Pause(0.0, 0.0)


class BackgroundWriter:
    """Calls `write` when woken, and once more on closing. Wakes that come close together share one call."""

    def __init__(self, name: str, write: Callable[[], Pause | None]) -> None:
        self._write = write
        self._closing = False
        self._woken = threading.Event()
        self._hurried = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"rayvitals-{name}", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def hurry(self) -> None:
        self._hurried.set()
        self._woken.set()

    def close(self, timeout: float) -> None:
        """Waits up to `timeout` for the last write. It may be called again to wait longer."""
        self._closing = True
        self.hurry()
        self._thread.join(timeout)

    def _run(self) -> None:
        pause, closing = Pause(), False
        while not closing or pause == NO_PAUSE:
            self._hurried.wait(pause.at_least)
            self._woken.wait(pause.then_within)
            self._woken.clear()
            self._hurried.clear()
            closing = self._closing
            pause = self._write() or Pause()
