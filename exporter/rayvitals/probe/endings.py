"""Signals and exits: the last words of a process. Without the optional C module there are none."""

import contextlib
import faulthandler
import os
import signal
import sys
from collections.abc import Iterator

from rayvitals.probe import native, records, spool


def hook(job_has_run: bool) -> None:
    native.replace_in_os("_exit", "execv", "execve", job_has_run=job_has_run)
    native.follow_new_handlers()


def attach(to: spool.Spool, runs_a_job: bool) -> bool:
    """Call it before Ray connects. Returns whether a crash, an exit and a SIGTERM will leave a record."""
    if native.module is None:
        return False
    to.on_open = native.module.attach
    native.module.attach(to.descriptor, os.fsencode(to.path))
    with _behind_faulthandler():
        native.watch(native.TAKEN_BY_RAY if runs_a_job else native.FATAL)
    return all(native.module.precedes_default(getattr(signal, name)) for name in native.CRASHES)


def give_way_to_job() -> None:
    """Once Ray has connected: goes in front of its new handlers, and off any default that it did not take."""
    native.watch(())


def note_winding_down() -> None:
    spool.note(records.WindingDown())
    # Older Ray resets the crash signals as it shuts down.
    native.watch(native.TAKEN_BY_RAY)


@contextlib.contextmanager
def _behind_faulthandler() -> Iterator[None]:
    """PYTHONFAULTHANDLER comes before us. Once the job's code has run, its handlers are not ours to move."""
    movable = faulthandler.is_enabled() and "ray" not in sys.modules
    if movable:
        faulthandler.disable()
    try:
        yield
    finally:
        if movable:
            faulthandler.enable()
