"""Runs the probe's code on a thread of its own, while the job's thread waits.

Python runs signal handlers on the main thread, between any two lines, and `ray.cancel` works through one.
Here they can never interrupt a record or a lock of ours, and no `except` of ours can swallow what they raise.
"""

import _thread
import os
import signal
import sys
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

#: After this the job goes on without us, since our work may be stuck on a dead disk or on the job's lock.
WAIT_SECONDS = 5.0
#: While our work is stuck, no more than this much of it piles up.
BACKLOG = 256

Action = Callable[[], object]


class _Queue:
    """One process's work. Until `stay` is called, a thread exists only while there is some."""

    def __init__(self) -> None:
        self.work: SimpleQueue[tuple[Action, _thread.LockType]] = SimpleQueue()
        self.timers: dict[str, tuple[float, Action]] = {}
        self.serving = _thread.allocate_lock()
        self.thread: int | None = None
        self.should_stay = self.stays = self.stuck = False

    def serve(self) -> None:
        while not self.serving.acquire(timeout=1):
            if self.stays:
                return
        self.thread = _thread.get_ident()
        while self._serve_one():
            if self.should_stay and not self.stays:
                self.stays = True
                _block_signals()
        self.thread = None
        self.serving.release()

    def _serve_one(self) -> bool:
        for name in [name for name, (due, _) in self.timers.items() if due <= time.monotonic()]:
            _run_quietly(self.timers.pop(name)[1])
        waits = [max(0.0, due - time.monotonic()) for due, _ in self.timers.values()]
        try:
            action, done = self.work.get(self.stays, min(waits, default=None))
        except Empty:
            return self.stays
        _run_quietly(action)
        self.stuck = False
        done.release()
        return True


# By pid, so that a forked child starts afresh without any code of ours running at the fork.
_queues: dict[int, _Queue] = {}


def _queue() -> _Queue:
    return _queues.get(os.getpid()) or _queues.setdefault(os.getpid(), _Queue())


def run(action: Action, even_if_stuck: bool = False) -> bool:
    """Waits for the action, and returns whether it is done. Whatever this raises is meant for the job."""
    queue = _queue()
    if queue.thread == _thread.get_ident():
        _run_quietly(action)
        return True
    # No other thread runs once Python is shutting down.
    if sys.is_finalizing() or (queue.work.qsize() > BACKLOG and not even_if_stuck):
        return False
    done, was_stuck = _thread.allocate_lock(), queue.stuck
    done.acquire()
    queue.work.put((action, done))
    if not (queue.stays or _start_thread(queue)) or was_stuck:
        return False
    if done.acquire(timeout=WAIT_SECONDS):
        return True
    queue.stuck = True
    return False


def stay() -> None:
    """Keeps the thread from now on: none can be started at exit, or once the job has run out of threads."""
    _queue().should_stay = True


def later(name: str, seconds: float, action: Action) -> None:
    """Sets the timer of that name. Call it on the probe's thread."""
    _queue().timers[name] = (time.monotonic() + seconds, action)


def cancel(name: str) -> None:
    _queue().timers.pop(name, None)


def _start_thread(queue: _Queue) -> bool:
    """Not through `threading`, so that no exit waits for it and `threading.enumerate()` does not list it."""
    try:
        _thread.start_new_thread(queue.serve, ())
    except RuntimeError as error:
        # Python's own refusal has no further frame; a signal handler's error has the handler's.
        if error.__traceback__ is not None and error.__traceback__.tb_next is not None:
            raise
        return False
    return True


def _run_quietly(action: Action) -> None:
    try:
        action()
    except BaseException:
        return


def _block_signals() -> None:
    """A signal that the job blocks, so as to wait for it, must not be delivered to our thread instead."""
    if sys.platform != "win32":
        faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL}
        signal.pthread_sigmask(signal.SIG_BLOCK, set(range(1, 32)) - faults)
