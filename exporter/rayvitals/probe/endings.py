"""Signals and exits: the last words of a process. Without the optional C module there are none.

A native library may take a signal only if it finds the default action, or end the process only then.
So while the job's code runs, our handler stands in front of other handlers, but never in place of a default.
"""

import contextlib
import faulthandler
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any

from rayvitals.probe import records, spool

#: Someone sends these, so we stay in front of whoever handles them.
SENT = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
CRASHES = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")
#: Ray's crash handler takes these as it connects, and ours is then hidden behind it.
TAKEN_BY_RAY = (*CRASHES, "SIGTRAP", "SIGTERM")
FATAL = (*SENT, *CRASHES, "SIGTRAP", "SIGSYS", "SIGALRM", "SIGXCPU", "SIGXFSZ", "SIGPIPE")

_native: ModuleType | None = None
with contextlib.suppress(ImportError):
    from rayvitals.probe import _last_words as _native


def hook() -> None:
    if _native is not None:
        # `posix._exit` stays as it is, so that one that the job imported earlier can still be pickled.
        os._exit = _stand_in(_native, os._exit, "os")
        # What `signal.signal` calls, so that function itself stays as it is.
        builtin = sys.modules["_signal"]
        vars(builtin)["signal"] = _stand_in(_native, builtin.signal, "_signal")


def _stand_in(native: ModuleType, original: Any, module: str) -> Any:
    if not getattr(original, "__text_signature__", None):
        return original
    text = f"{original.__name__}{original.__text_signature__}\n--\n\n{original.__doc__}"
    return native.stand_in(original, original.__self__, module, text)


def attach(to: spool.Spool, runs_a_job: bool) -> bool:
    """Call it before Ray connects. Returns whether a crash, an exit and a SIGTERM will leave a record."""
    if _native is None:
        return False
    to.on_open = _native.attach
    _native.attach(to.descriptor, os.fsencode(to.path))
    with _behind_faulthandler():
        _watch(TAKEN_BY_RAY if runs_a_job else FATAL)
    return all(_native.precedes_default(getattr(signal, name)) for name in CRASHES)


def give_way_to_job() -> None:
    """Once Ray has connected: goes in front of its new handlers, and off any default that it did not take."""
    _watch(())


def note_winding_down() -> None:
    spool.note(records.WindingDown())
    # Older Ray resets the crash signals as it shuts down.
    _watch(TAKEN_BY_RAY)


def _watch(over_default: Iterable[str]) -> None:
    asked = os.environ.get("RAYVITALS_WATCH_SIGNALS", "").upper().replace(",", " ").split()
    wanted = {*over_default, *("SIG" + name.removeprefix("SIG") for name in asked)}
    if _native is not None:
        for name in FATAL:
            _native.watch(getattr(signal, name), name in SENT, name in wanted)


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
