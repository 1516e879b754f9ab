"""The optional C module: its signal handler, and its stand-ins for built-ins. Quick to import.

A native library may take a signal only if it finds the default action, or end the process only then.
So while the job's code runs, our handler stands in front of other handlers, but never in place of a default.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

#: Someone sends these, so we stay in front of whoever handles them.
SENT = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
CRASHES = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")
#: Ray's crash handler takes these as it connects, and ours is then hidden behind it.
TAKEN_BY_RAY = (*CRASHES, "SIGTRAP", "SIGTERM")
FATAL = (*SENT, *CRASHES, "SIGTRAP", "SIGSYS", "SIGALRM", "SIGXCPU", "SIGXFSZ", "SIGPIPE")

module: ModuleType | None = None
with contextlib.suppress(ImportError):
    from rayvitals.probe import _last_words as module


def stand_in(original: Any, module_name: str) -> Any:
    """A built-in that is found in that module. If the C module has none for it, the original."""
    if module is None or not hasattr(original, "__text_signature__"):
        return original
    name, signature, text = original.__name__, original.__text_signature__, original.__doc__ or ""
    text = f"{name}{signature}\n--\n\n{text}" if signature else text
    return module.stand_in(original, name, original.__self__, module_name, text)


def replace_in_os(*names: str, job_has_run: bool = False) -> None:
    """A driver's `from os import _exit` reaches a worker as `posix._exit`, so that name is replaced too.

    Not once the job's code has run: an original that it holds could then no longer be pickled.
    """
    stand_ins = {name: stand_in(getattr(os, name), "os") for name in names}
    os.supports_fd.update([new for name, new in stand_ins.items() if getattr(os, name) in os.supports_fd])
    vars(os).update(stand_ins)
    if not job_has_run:
        vars(sys.modules[os.name]).update(stand_ins)


def follow_new_handlers() -> None:
    """Replaces what `signal.signal` calls, so that function itself stays as it is."""
    builtin = sys.modules["_signal"]
    vars(builtin)["signal"] = stand_in(builtin.signal, "_signal")


def watch(over_default: Iterable[str]) -> None:
    asked = os.environ.get("RAYVITALS_WATCH_SIGNALS", "").upper().replace(",", " ").split()
    wanted = {*over_default, *("SIG" + name.removeprefix("SIG") for name in asked)}
    if module is not None:
        for name in FATAL:
            module.watch(getattr(signal, name), name in SENT, name in wanted)
