"""Runs py-spy on one process.

It only reads the process's memory. Its default of pausing the process is never used: a pause makes system
calls such as epoll_wait fail with EINTR, and lasts as long as py-spy is kept waiting for a CPU.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import msgspec
import psutil

from rayvitals.masking import printable
from rayvitals.probe.stacks import users_place
from rayvitals.sources.stacks.stack import Obstacle, Stack, Thread, by_interest

#: A stack that changes while it is read makes py-spy fail, about one time in four for a busy process.
ATTEMPTS = 8
#: Reading memory blocks while the process is stuck in the kernel with its memory map locked.
TIMEOUT_SECONDS = 5.0
MOST_FRAMES = 200
SAMPLES_A_SECOND = 20


class _Frame(msgspec.Struct):
    filename: str
    line: int
    name: str


class _Trace(msgspec.Struct):
    frames: list[_Frame]
    owns_gil: bool
    active: bool
    os_thread_id: int | None = None
    thread_name: str | None = None


class _SampledFrame(msgspec.Struct):
    file: str
    line: int
    name: str


class _SampledThread(msgspec.Struct):
    #: Each is a list of indices into the frames, outermost first.
    samples: list[list[int]]


class _Recording(msgspec.Struct):
    """In the speedscope format."""

    shared: dict[str, list[_SampledFrame]]
    profiles: list[_SampledThread]


def find_py_spy() -> str | None:
    """Ray's daemons often run without their virtual environment on the PATH."""
    folders = (sysconfig.get_path("scripts"), os.path.dirname(sys.executable), os.environ.get("PATH", ""))
    return shutil.which("py-spy", path=os.pathsep.join(filter(None, folders)))


def read_stack(pid: int) -> Stack:
    """Blocks for some tens of milliseconds, and never raises. The agent's loop uses `StackReader` instead."""
    if (program := find_py_spy()) is None:
        return Stack(pid, obstacle=Obstacle.NO_PY_SPY)
    command = [program, "dump", "--nonblocking", "--json", "--full-filenames", "--pid", str(pid)]
    complaint = ""
    for _ in range(ATTEMPTS):
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT_SECONDS
            )
            # By its output, since the exit status always reads 0 where SIGCHLD is ignored.
            if done.stdout:
                return Stack(pid, _threads(done.stdout))
            complaint = done.stderr.decode(errors="replace").partition("Stack backtrace")[0]
        except subprocess.TimeoutExpired:
            return Stack(pid, obstacle=Obstacle.FAILED, detail=f"no answer in {TIMEOUT_SECONDS:g} s")
        except (OSError, msgspec.DecodeError) as error:
            return Stack(pid, obstacle=Obstacle.FAILED, detail=printable(str(error)))
        if obstacle := _lasting_obstacle(pid, complaint.lower()):
            return Stack(pid, obstacle=obstacle)
    return Stack(pid, obstacle=Obstacle.FAILED, detail=printable(" ".join(complaint.split())[:200]))


def stays_at(pid: int, where: str, seconds: int) -> bool:
    """Whether a thread is at that line in every sample. False too if py-spy fails. It blocks that long."""
    command = [find_py_spy() or "py-spy", "record", "--nonblocking", "--idle", "--full-filenames"]
    command += [f"--pid={pid}", f"--duration={seconds}", f"--rate={SAMPLES_A_SECOND}", "--format=speedscope"]
    try:
        with tempfile.TemporaryDirectory(prefix="rayvitals-") as folder:
            file, limit = Path(folder, "samples.json"), seconds + TIMEOUT_SECONDS
            subprocess.run(
                [*command, f"--output={file}"], stdin=subprocess.DEVNULL, capture_output=True, timeout=limit
            )
            recording = msgspec.json.decode(file.read_bytes(), type=_Recording)
    except (OSError, subprocess.TimeoutExpired, msgspec.DecodeError):
        return False
    places = [(printable(each.file), each.line, printable(each.name)) for each in recording.shared["frames"]]
    return any(
        {users_place(places[index] for index in reversed(sample)) for sample in thread.samples} == {where}
        for thread in recording.profiles
    )


def withheld(pid: int) -> Stack:
    """Stands in for `read_stack` where stacks are switched off."""
    return Stack(pid, obstacle=Obstacle.SWITCHED_OFF)


def _threads(dump: bytes) -> tuple[Thread, ...]:
    threads = []
    for trace in msgspec.json.decode(dump, type=list[_Trace]):
        frames = [each for each in trace.frames if "/rayvitals/probe/" not in each.filename]
        if len(frames) > MOST_FRAMES:
            del frames[MOST_FRAMES // 2 : -MOST_FRAMES // 2]
        places = tuple((printable(each.filename), each.line, printable(each.name)) for each in frames)
        if places:
            name = trace.thread_name and printable(trace.thread_name)
            # Before Python 3.11 py-spy cannot find the kernel's thread, and then calls it active.
            is_running = trace.active and trace.os_thread_id is not None
            threads.append(Thread(name, places, trace.owns_gil, is_running))
    return tuple(sorted(threads, key=by_interest))


def _lasting_obstacle(pid: int, complaint: str) -> Obstacle | None:
    try:
        if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
            return Obstacle.GONE
    except psutil.NoSuchProcess:
        return Obstacle.GONE
    except psutil.AccessDenied:
        return Obstacle.REFUSED
    if any(words in complaint for words in ("permission denied", "not permitted", "requires root")):
        return Obstacle.REFUSED if _may_be_python(pid) else Obstacle.NOT_PYTHON
    return Obstacle.NOT_PYTHON if "failed to find python version" in complaint else None


def _may_be_python(pid: int) -> bool:
    """Yama hides a process's memory, but not which files it has mapped."""
    try:
        return b"python" in Path(f"/proc/{pid}/maps").read_bytes()
    except OSError:
        return True
