"""Sets the probe up for a worker's descendants. Every Python child imports this, so it loads little.

A forked child inherits all of it. A new Python learns of its worker from one environment variable.
"""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from rayvitals.probe import background, family, native, ptrace_grant
from rayvitals.probe.importlib_bootstrap import Replacement, after_import
from rayvitals.probe.wrapper import can_wrap, wrap
from rayvitals.system import layout


def begin_in_worker(session_dir: str, node_id: str) -> None:
    if _begin(session_dir, node_id, os.getpid()):
        os.environ[layout.FAMILY] = f"{os.getpid()}:{node_id}:{session_dir}"
        sys.exit = native.stand_in(sys.exit, "sys")


def begin_in_child(inherited: str) -> None:
    """As Python starts, when no handler of the job's exists yet."""
    pid, node_id, session_dir = [*inherited.split(":", 2), "", ""][:3]
    if pid.isdecimal() and os.path.isabs(session_dir) and _begin(session_dir, node_id, int(pid)):
        native.follow_new_handlers()
        native.watch(())
        atexit.register(_note_last_error)
        with suppress(OSError, ValueError, ImportError):
            ptrace_grant.give(session_dir, node_id)


def _begin(session_dir: str, node_id: str, worker: int) -> bool:
    if not family.join(session_dir, node_id, worker):
        return False
    native.replace_in_os("waitpid", "kill", "killpg")
    after_import("torch.utils.data._utils.signal_handling", _follow_data_loader)
    if "traceback" in sys.modules:
        for owner, name, wrapper in _watch_print_exc(sys.modules["traceback"]):
            setattr(owner, name, wrapper)
    else:
        # Most programs import it, and should not be given a second thread for that.
        after_import("traceback", _watch_print_exc, on_our_thread=False)
    return True


def _follow_data_loader(module: ModuleType) -> Iterator[Replacement]:
    import faulthandler

    if native.module is not None:
        native.module.lend_faulthandler(faulthandler.register)
    name = "_set_worker_signal_handlers"
    yield module, name, native.stand_in(getattr(module, name), module.__name__)


def _watch_print_exc(traceback: ModuleType) -> Iterator[Replacement]:
    """multiprocessing prints a child's uncaught error with it. So nothing of ours runs in a healthy child."""
    original: Any = vars(traceback).get("print_exc")
    if can_wrap(original):
        yield traceback, "print_exc", wrap(original, _see_error)


def _see_error(*args: object, **kwargs: object) -> None:
    caller, error = sys._getframe(1).f_back, sys.exc_info()[1]
    if caller and caller.f_code.co_name == "_bootstrap" and error is not None and family.is_child():
        background.run(lambda: _note(error, at_exit=False))


def _note_last_error() -> None:
    """On the job's thread, since Python 3.12 starts no other now. What an exit handler raises is dropped."""
    if (error := getattr(sys, "last_value", None)) is not None:
        with suppress(Exception):
            _note(error, at_exit=True)


def _note(error: BaseException, at_exit: bool) -> None:
    from rayvitals.probe import errors

    errors.note_in_child(error, at_exit)
