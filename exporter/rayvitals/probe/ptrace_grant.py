"""Lets the agent read this process's stack where Yama allows that only to a process's ancestors.

A process may name one other, which Yama then admits together with its descendants. We name Ray's dashboard
agent. It is the parent of every agent that the plugin starts, so a restarted agent needs no new grant, which
a stuck process could not give. No job's process descends from it.

A process has only one grant, and cannot read it back. MPI libraries use it to share memory between ranks.
So ours is given once, and any that the job gives later replaces it.
"""

import os
from contextlib import suppress

from rayvitals.system import layout

PR_SET_PTRACER = 0x59616D61
YAMA_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"

#: By pid, since a forked child does not inherit the grant.
_settled: set[int] = set()


def yama_scope() -> int | None:
    """None on a system without Yama."""
    try:
        with open(YAMA_SCOPE, "rb") as scope:
            return int(scope.read())
    except OSError:
        return None


def announce(session_dir: str, node_id: str) -> None:
    """In the dashboard agent: says which process the node's other processes are to name."""
    if _is_wanted():
        path = _path(session_dir, node_id)
        with suppress(FileExistsError):
            os.mkdir(os.path.dirname(path), 0o770)
            os.chmod(os.path.dirname(path), 0o2770)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), "w") as file:
            file.write(f"{os.getpid()} {_start_time(os.getpid())}")


def give(session_dir: str, node_id: str, job_has_run: bool = False) -> None:
    """Raises OSError or ValueError if the node has announced nobody yet, and may then be called again."""
    if os.getpid() in _settled or not _is_wanted():
        return
    with open(os.open(_path(session_dir, node_id), os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)) as file:
        pid, started = map(int, file.read(64).split())
    _settled.add(os.getpid())
    # In another pid namespace, that number is some other process's.
    if _start_time(pid) == started and not (job_has_run and _is_open_already()):
        set_ptracer(pid)


def _is_wanted() -> bool:
    disabled = os.environ.get("RAYVITALS_DISABLE", "").lower().replace(" ", "").split(",")
    return "stacks" not in disabled and yama_scope() == 1


def _path(session_dir: str, node_id: str) -> str:
    return os.path.join(session_dir, layout.WORK, f"ptracer-{node_id}")


def _start_time(pid: int) -> int:
    with open(f"/proc/{pid}/stat", "rb") as stat:
        return int(stat.read().rpartition(b")")[2].split()[19])


def _is_open_already() -> bool:
    """Whether a child may open our memory, as it may once the job has admitted every process."""
    import subprocess

    command = ["/bin/sh", "-c", f"exec < /proc/{os.getpid()}/mem && echo open"]
    # By its output, since the exit status always reads 0 where SIGCHLD is ignored.
    return bool(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout)


def set_ptracer(pid: int) -> None:
    import ctypes

    ctypes.CDLL(None).prctl(PR_SET_PTRACER, *map(ctypes.c_ulong, (pid, 0, 0, 0)))
