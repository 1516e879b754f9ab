"""Waiting on a condition, for the runner and the demo."""

import time
from collections.abc import Callable
from typing import TypeVar

PATIENCE = 60.0

T = TypeVar("T")


def wait_for(look: Callable[[], T | None], what: str, pause: float = 0.02) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE:g} s for {what} in vain.")
        time.sleep(pause)
    return found
