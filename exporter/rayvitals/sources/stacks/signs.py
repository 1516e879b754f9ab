"""What shows cheaply, from outside, that a process has done something.

Never read these on the agent's loop: a title cannot be read while its process is stuck in a driver.
"""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from rayvitals.sources.processes.table import command_line
from rayvitals.sources.processes.tree import read_proc
from rayvitals.sources.stacks.snapshot import is_rays_daemon

NOT_BUSY = ("ray::IDLE", "ray::JobSupervisor")
_WRITTEN = re.compile(rb"wchar: (\d+)")


class Signs(NamedTuple):
    #: A worker's names the task or method that it runs.
    title: str
    #: Changes whenever it prints, or as a rank begins a collective call.
    output: object


def read_signs(outputs: Mapping[int, Sequence[str]], last_calls: Mapping[int, float]) -> dict[int, Signs]:
    """Takes each pid's output files. Leaves out a process that is idle, or whose silence cannot be told."""
    found = {}
    for pid, files in outputs.items():
        with suppress(psutil.Error, OSError):
            words = command_line(psutil.Process(pid))
            is_busy = words and not words[0].startswith(NOT_BUSY) and not is_rays_daemon(words)
            if is_busy and (output := _output(pid, files)):
                found[pid] = Signs(words[0], (output, last_calls.get(pid)))
    return found


def _output(pid: int, files: Sequence[str]) -> Sequence[object]:
    if files:
        return [(status.st_size, status.st_mtime_ns) for status in map(os.lstat, files)]
    # A driver's output goes wherever its user sent it, so count what its main thread has written.
    return _WRITTEN.findall(read_proc(f"{pid}/task/{pid}/io"))
