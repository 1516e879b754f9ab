"""What a log tells of its processes: whom a message is about, their nodes and their ranks."""

import re
from dataclasses import replace
from functools import cached_property

from rayvitals.causes import Component
from rayvitals.sources.console.lines import Line, Process

_IP = r"\d{1,3}(?:\.\d{1,3}){3}"
_TASK = re.compile(r"ray::([\w.<>]{1,200})\(\)(?:::\w+)? \(pid=(\d{1,10}), ip=([\w.:-]{1,60})")
_MEMBER = re.compile(rf"ip=({_IP}), pid=(\d{{1,10}})\) world_rank=(\d{{1,6}})")
_STARTED = re.compile(rf"'(\d{{1,10}}) \(({_IP})\)'")
_OWN_RANK = re.compile(r"Setting up process group for: \S+ \[rank=(\d{1,6})")
_PID = re.compile(
    r"(?:Worker PID: |Killed process |worker \(pid[ =]|^pid: |\bpid=|\(pid: |,pid=)(\d{1,10})\b"
)
_NODE = re.compile(rf"(?:Worker IP address: |\(IP: |^ip: |\bip=|address: |node name: |on node )({_IP})")
_HOST = re.compile(
    r"(?:on node |\*\*\* (?:JOB|STEP) \S+ ON |srun: error: )([A-Za-z][\w.-]{0,63})(?= failed| CANC|: task)"
)
_NAME = re.compile(r"Killed process \d+ \(([^)]{1,40})\)|\bname=([\w.]{1,100}), pid=")
_DAEMONS = {"raylet": Component.RAYLET, "gcs_server": Component.GCS_SERVER}
_MOST_PROCESSES = 20_000


def task_process(text: str) -> Process | None:
    """The worker whose traceback follows, from Ray's heading of a task error."""
    task = _TASK.search(text)
    if not task:
        return None
    return Process(name=task[1], pid=int(task[2]), node=task[3], component=Component.WORKER)


def named_process(text: str) -> Process | None:
    """The process or node that a report is about."""
    pid, node, host, name = _PID.search(text), _NODE.search(text), _HOST.search(text), _NAME.search(text)
    if not (pid or node or host):
        return None
    called = name[1] or name[2] if name else None
    worker = Component.WORKER if "orker" in text or "ray::" in text else None
    return Process(
        pid=int(pid[1]) if pid else None,
        node=node[1] if node else None,
        host=host[1] if host else None,
        name=called,
        component=_DAEMONS.get(called or "", worker),
    )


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
        for node, pid, rank in _MEMBER.findall(text):
            self.note(Process(node=node, pid=int(pid), rank=int(rank)))
        if "worker processes: [" in text:
            for pid, node in _STARTED.findall(text):
                self.note(Process(node=node, pid=int(pid)))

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
