"""What a log tells of its processes: whom a message is about, their nodes and their ranks."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any

from rayvitals.causes import Component
from rayvitals.sources.console.lines import Line, Process

_IP = r"\d{1,3}(?:\.\d{1,3}){3}"
_ADDRESS, _PID = rf"(?P<node>{_IP})", r"(?P<pid>\d{1,10})"
_TASK = re.compile(
    rf"ray::(?P<name>[\w.<>]{{1,200}})\(\)(?:::\w+)? \(pid={_PID}, ip=(?P<node>[\w.:-]{{1,60}})"
)
_MEMBER = re.compile(rf"ip={_ADDRESS}, pid={_PID}\) world_rank=(?P<rank>\d{{1,6}})")
_STARTED = re.compile(rf"'{_PID} \({_ADDRESS}\)'")
_OWN_RANK = re.compile(r"Setting up process group for: \S+ \[rank=(\d{1,6})")
#: How a report names the process that it is about.
_NAMING = (
    re.compile(rf"(?:Worker PID: |Killed process |worker \(pid[ =]|^pid: |\bpid=|\(pid: |,pid=){_PID}\b"),
    re.compile(
        rf"(?:Worker IP address: |(?:\(|Node )IP: |^ip: |\bip=|address: |node name: |on node ){_ADDRESS}"
    ),
    re.compile(
        r"(?:on node |\*\*\* (?:JOB|STEP) \S+ ON |srun: error: )"
        r"(?P<host>[A-Za-z][\w.-]{0,63})(?= failed| CANC|: task)"
    ),
    re.compile(r"Killed process \d+ \((?P<name>[^)]{1,40})\)"),
    re.compile(r"\bname=(?P<name>[\w.]{1,100}), pid="),
)
_OF_A_WORKER = re.compile(r"orker(?!\.py)|ray::")
_DAEMONS = {"raylet": Component.RAYLET, "gcs_server": Component.GCS_SERVER}
_FIELDS: dict[str, Any] = {
    "node": str,
    "host": str,
    "name": str,
    "pid": int,
    "rank": int,
    "component": Component,
}
_MOST_PROCESSES = 20_000


def process_in(*matches: re.Match[str] | None) -> Process:
    """From the groups that are named for its fields."""
    found = {key: text for match in matches if match for key, text in match.groupdict().items() if text}
    return Process(**{key: convert(found[key]) for key, convert in _FIELDS.items() if key in found})


def task_process(text: str) -> Process | None:
    """The worker whose traceback follows, from Ray's heading of a task error."""
    task = _TASK.search(text)
    return replace(process_in(task), component=Component.WORKER) if task else None


def named_process(text: str) -> Process | None:
    """The process or node that a report is about."""
    process = process_in(*(pattern.search(text) for pattern in _NAMING))
    if process == Process():
        return None
    worker = Component.WORKER if _OF_A_WORKER.search(text) else None
    return replace(process, component=_DAEMONS.get(process.name or "", worker))


def combined(first: Process, second: Process) -> Process:
    """The first, with its gaps filled from the second."""
    return replace(first, **{key: value for key, value in vars(second).items() if vars(first)[key] is None})


class Roster:
    """Gathers what different lines say of each process."""

    def __init__(self) -> None:
        self._by_pid: dict[int, dict[str | None, Process]] = {}

    @cached_property
    def _local_node(self) -> str | None:
        """The driver's node: that of the workers whose prefix has no address. Ask after the last line."""
        found = {node for nodes in self._by_pid.values() if None in nodes for node in nodes} - {None}
        return found.pop() if len(found) == 1 else None

    def read(self, line: Line) -> None:
        text = line.text
        if line.writer.pid:
            self.note(line.writer)
        if own := _OWN_RANK.search(text):
            self.note(replace(line.writer, rank=int(own[1])))
        for listed in (_STARTED if "worker processes: [" in text else _MEMBER).finditer(text):
            self.note(process_in(listed))

    def note(self, process: Process) -> None:
        if process.pid is None or (process.pid not in self._by_pid and len(self._by_pid) >= _MOST_PROCESSES):
            return
        nodes = self._by_pid.setdefault(process.pid, {})
        known = nodes.get(process.node, process)
        nodes[process.node] = known if known == process else combined(known, process)

    def complete(self, process: Process) -> Process:
        if process.pid is None:
            return process
        nodes = self._by_pid.get(process.pid, {})
        # Ray leaves the address out for the driver's own node. Pids repeat across pods, so only a pid
        # that is known on one node tells the node.
        if len(nodes.keys() - {None}) <= 1:
            known = list(nodes.values())
        else:
            known = [nodes[process.node]] if process.node in nodes else []
        for other in known:
            process = combined(process, other)
        if process.node is None and process.component is Component.WORKER:
            return replace(process, node=self._local_node)
        return process
