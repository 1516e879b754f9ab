"""Stacks for the agent's loop, which must not wait for them."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from rayvitals.sources.stacks.py_spy import read_stack, withheld
from rayvitals.sources.stacks.stack import Stack

AT_ONCE = 2
LOOK_SECONDS = 0.1


class StackReader:
    """A source keeps one of its own. It has no thread until the first stack is asked for."""

    def __init__(self, enabled: bool = True, read: Callable[[int], Stack] = read_stack) -> None:
        self._read = read if enabled else withheld
        self._pool = ThreadPoolExecutor(AT_ONCE, "stacks")
        self._asked: dict[int, Future[Stack]] = {}

    def ask(self, pid: int) -> None:
        """`collect` will return one answer, even if this is called again before then."""
        if pid not in self._asked:
            self._asked[pid] = self._pool.submit(self._read, pid)

    def collect(self) -> list[Stack]:
        ready = [pid for pid, answer in self._asked.items() if answer.done()]
        return [self._asked.pop(pid).result() for pid in ready]

    def wait_seconds(self) -> float | None:
        return LOOK_SECONDS if self._asked else None

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
