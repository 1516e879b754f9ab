"""What runs on each node as a Ray task. It travels by value, since a node may lack this package."""

import importlib.util
import socket
import subprocess
import sys


def run_python(arguments: list[str], deadline: float) -> tuple[int | None, str, str]:
    """Status (None if it ran out of time), output and errors of a Python in this worker's environment."""
    child = subprocess.Popen(
        [sys.executable, *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        output, errors = child.communicate(timeout=deadline)
    except subprocess.TimeoutExpired as late:
        output, errors = late.stdout or b"", late.stderr or b""
    finally:
        # Not waited for: a process that is stuck in a driver may never end.
        status = child.poll()
        child.kill()
    return status, output.decode(errors="replace"), errors.decode(errors="replace")[-2000:]


def installed(*modules: str) -> list[str]:
    return [module for module in modules if importlib.util.find_spec(module)]


def unused_port() -> int:
    with socket.socket() as listener:
        listener.bind(("", 0))
        return int(listener.getsockname()[1])
