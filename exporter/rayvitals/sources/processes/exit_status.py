"""The exit status of a process that is not our child, which Linux gives from 6.15 on."""

import os
import struct
import subprocess
import sys

from rayvitals.sources.spool.records import signal_name

_PIDFD_GET_INFO = 0xC040FF0B
_INFO_EXIT = 1 << 3
_INFO = struct.Struct("Q52xi")


def exit_status(pidfd: int) -> tuple[int | None, str | None] | None:
    """The code and the signal. None until the process has been reaped, and on older kernels."""
    import fcntl

    for _ in range(3):
        try:
            mask, status = _INFO.unpack(fcntl.ioctl(pidfd, _PIDFD_GET_INFO, _INFO.pack(_INFO_EXIT, 0)))
        except ProcessLookupError:
            # It is being reaped at this very moment.
            os.sched_yield()
        except OSError:
            return None
        else:
            return decode_status(status) if mask & _INFO_EXIT else None
    return None


def zombie_status(pid: int) -> tuple[int | None, str | None] | None:
    """The same for a process whose parent has not reaped it yet, on any Linux."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b") ")[2].split()
        # The kernel shows 0 to a reader who may not know.
        known = fields[0] in (b"Z", b"X") and (
            int(fields[49]) or os.geteuid() in (0, os.stat(f"/proc/{pid}").st_uid)
        )
        return decode_status(int(fields[49])) if known else None
    except (OSError, IndexError, ValueError):
        return None


def exit_status_available() -> bool:
    if sys.platform != "linux":
        return False
    with subprocess.Popen([sys.executable, "-I", "-S", "-c", ""]) as child:
        try:
            pidfd = os.pidfd_open(child.pid)
        except (OSError, AttributeError):
            return False
    try:
        return exit_status(pidfd) is not None
    finally:
        os.close(pidfd)


def decode_status(status: int) -> tuple[int | None, str | None]:
    return (
        (None, signal_name(os.WTERMSIG(status))) if os.WIFSIGNALED(status) else (os.WEXITSTATUS(status), None)
    )
