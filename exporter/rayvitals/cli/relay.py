"""Runs a command as if nothing stood between it and whoever signals us."""

import ctypes
import os
import select
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM")
#: Above the first sender's pid in a queued signal's value, for the probe's C handler to recognise.
FORWARDED = 0x72760000 << 32
WITNESS_SECONDS = 0.05


def run_through(command: Sequence[str], env: Mapping[str, str]) -> int:
    """Returns the exit code, or minus the signal that ended it."""
    numbers = {getattr(signal, name) for name in PASSED_ON if hasattr(signal, name)}
    numbers = {number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN}
    if sys.platform != "linux":
        return _with_handlers(command, env, numbers)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*numbers, signal.SIGCHLD})
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    witness, heard = _start_witness(numbers)
    try:
        # Python ignores these two for itself.
        defaults = (signal.SIGPIPE, signal.SIGXFSZ)
        child = os.posix_spawnp(command[0], list(command), env, setsigmask=mask, setsigdef=defaults)
        while True:
            info = signal.sigwaitinfo({*numbers, signal.SIGCHLD})
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                return os.waitstatus_to_exitcode(status)
            if info.si_signo != signal.SIGCHLD and not _also_heard(heard, info.si_signo):
                ctypes.CDLL(None).sigqueue(child, info.si_signo, ctypes.c_void_p(FORWARDED | info.si_pid))
    finally:
        os.kill(witness, signal.SIGKILL)
        os.waitpid(witness, 0)
        os.close(heard)
        while signal.sigtimedwait(numbers, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def end_like(status: int) -> int:
    """A shell stops a loop for a command that died of SIGINT, but not for one that exited with 130."""
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status if status >= 0 else 128 - status


def _start_witness(numbers: set[int]) -> tuple[int, int]:
    """A signal that reaches this bystander too went to the whole group, so the command already has it."""
    heard, tell = os.pipe()
    parent, pid = os.getpid(), os.fork()
    if pid == 0:
        try:
            os.closerange(0, 3)
            while os.getppid() == parent:
                if info := signal.sigtimedwait(numbers, 1):
                    os.write(tell, bytes([info.si_signo]))
        finally:
            os._exit(0)
    os.close(tell)
    return pid, heard


def _also_heard(heard: int, number: int) -> bool:
    while select.select([heard], [], [], WITNESS_SECONDS)[0] and (byte := os.read(heard, 1)):
        if byte[0] == number:
            return True
    return False


def _with_handlers(command: Sequence[str], env: Mapping[str, str], numbers: set[int]) -> int:
    child = subprocess.Popen(command, env=env)

    def pass_on(number: int, frame: object) -> None:
        # A terminal's Ctrl-C reaches the command by itself.
        if number != signal.SIGINT or not (sys.platform == "win32" or os.isatty(0)):
            child.send_signal(number)

    earlier = {number: signal.signal(number, pass_on) for number in numbers}
    status = child.wait()
    for number, handler in earlier.items():
        signal.signal(number, handler)
    return status
