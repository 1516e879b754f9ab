"""Readies the agent's process, which inherits odd signal settings from Ray."""

import signal
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

#: One pidfd a worker, and room to spare.
DESCRIPTORS = 65536


def prepare_process() -> threading.Event:
    """Returns an event that SIGTERM and SIGINT set."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    if sys.platform != "win32":
        import resource

        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(OSError, ValueError):
            wanted = DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, DESCRIPTORS)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return stop


def ray_version(package_folders: Iterable[str]) -> str | None:
    """From the name of Ray's metadata folder, which costs no import."""
    with suppress(OSError):
        for packages in package_folders:
            for folder in Path(packages).glob("ray-*.dist-info"):
                return folder.stem.removeprefix("ray-")
    return None
