"""A generator run in a process of its own, because it may hang or exit at any call."""

import contextlib
import os
import pkgutil
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator

import msgspec

from rayvitals.system import own_process


class Child:
    """Its first line says that it has started. Each after that is what the generator yielded, as JSON."""

    def __init__(self, generator: Callable[..., Iterator[object]], *arguments: str) -> None:
        self.lines: list[bytes] = []
        name = f"{generator.__module__}:{generator.__name__}"
        self._process = subprocess.Popen(
            [sys.executable, "-c", f"from {__name__} import serve; serve()", name, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if name != "RAYVITALS"},
            cwd=own_process.START_FOLDER,
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def finished(self, wait: float = 0) -> bool:
        self._reader.join(wait)
        return not self._reader.is_alive()

    def end(self, wait: float = 0) -> int | None:
        """Kills it and whatever it started. Its exit status, or None while it is stuck in the kernel."""
        if self._process.returncode is None:
            # It has not been reaped, so its pid still names our process group.
            with contextlib.suppress(OSError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)
            assert self._process.stdin
            self._process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(wait)
        return self._process.returncode

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                if line.endswith(b"\n"):
                    self.lines.append(line)


def serve() -> None:
    """The child's side."""
    answers = os.dup(1)
    # Vendors' libraries print to standard output.
    os.dup2(2, 1)
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    generator = pkgutil.resolve_name(sys.argv[1])
    # From here on, silence is the vendor's fault and not that of a slow or broken Python.
    os.write(answers, b"started\n")
    for answer in generator(*sys.argv[2:]):
        os.write(answers, msgspec.json.encode(answer) + b"\n")
    # A library's exit handlers can hang too.
    os._exit(0)


def _leave_with_parent() -> None:
    os.read(0, 1)
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


def tool_output(name: str, *arguments: str, also_in: str) -> str | None:
    """For use in a child. None if the tool is not installed; its errors, if it prints nothing else."""
    program = shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{also_in}")
    if program is None:
        return None
    done = subprocess.run(
        [program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    return done.stdout.strip() or done.stderr.strip()
