"""Which collective a rank waits in, once its counts stand still.

The flight recorder is read if the job has it on, and is never switched on: it slows some jobs down.
"""

import json
import sys
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from rayvitals.probe.hooks import attempt
from rayvitals.probe.progress.groups import C10D, Group, Groups, handle_of
from rayvitals.probe.progress.threads import Position

_COLLECTIVES = ("all_", "barrier", "broadcast", "gather", "monitored_barrier", "reduce", "scatter")
#: With the argument that names the other rank.
_EXCHANGES = {"send": "dst", "isend": "dst", "recv": "src", "irecv": "src"}
#: DDP waits for its gradients at the end of the backward pass.
_BACKWARD = ("torch.autograd", "torch.autograd.graph")
#: A dump of the entries holds the GIL for tens of milliseconds, so dumps get only this share of the time.
DUMP_SHARE = 0.0003
DUMP_BURST_SECONDS = 0.2


class Wait(NamedTuple):
    group: Group
    #: The collective, where that is certain.
    call: str | None = None
    #: In a send or a receive, the other rank in the world, or -1 if it is not known.
    peer: int | None = None
    #: False if nothing shows that a call is unfinished, though the thread stands where it would wait for one.
    seen: bool = True


def in_torch_call(position: Position, frame: FrameType, groups: Groups) -> Wait | None:
    """A thread that stands in one of torch.distributed's own functions."""
    name = position.function
    if position.module != C10D or not (name in _EXCHANGES or name.startswith(_COLLECTIVES)):
        return None
    arguments = frame.f_locals
    if "group" not in arguments or (group := groups.find(arguments["group"])) is None:
        return None
    if name not in _EXCHANGES:
        # On a device, the call may be waiting for an earlier one.
        return Wait(group, None if group.is_on_device else name)
    peer, peer_in_group = arguments.get(_EXCHANGES[name]), arguments.get(f"group_{_EXCHANGES[name]}")
    if type(peer) is not int and type(peer_in_group) is int:
        peer = (group.ranks or range(group.size))[peer_in_group]
    return Wait(group, peer=peer if type(peer) is int else -1)


def is_in_backward(position: Position) -> bool:
    return position.module in _BACKWARD


class Recorder:
    """Finds unfinished calls in torch's flight recorders: one for gloo and one for NCCL."""

    def __init__(self) -> None:
        self._credit, self._credited_at = DUMP_BURST_SECONDS, time.monotonic()
        #: gloo's rows at the last dump of entries, and what that dump showed.
        self._dumped: tuple[object, list[Wait]] = (None, [])

    def unfinished(self, calls: dict[Group, int], in_backward: bool) -> list[Wait] | None:
        """None if the recorder that matters is off, or this torch lacks it."""
        on_device = [group for group in calls if group.is_on_device]
        gloo, nccl = _rows("_dump_fr_trace_json"), _rows("_dump_nccl_trace_json") if on_device else {}
        waits = [*_unfinished_in_nccl(nccl, on_device), *self._unfinished_in_gloo(gloo, calls, in_backward)]
        return waits if waits or (nccl if on_device else gloo) else None

    def _unfinished_in_gloo(
        self, rows: dict[str, tuple[int, int]], calls: dict[Group, int], in_backward: bool
    ) -> list[Wait]:
        """A row names no group, and now and then stays behind after its call has finished."""
        behind = {row: enqueued for row, (enqueued, completed) in rows.items() if enqueued > completed}
        if not behind:
            return []
        matching = [group for group, count in calls.items() if count in behind.values()]
        if in_backward and len(behind) == len(matching) == 1:
            return [Wait(matching[0], "backward")]
        if self._dumped[0] != rows and self._may_dump():
            began = time.thread_time()
            self._dumped = (rows, _unretired(calls))
            self._credit -= time.thread_time() - began
        waits = self._dumped[1] if self._dumped[0] == rows else []
        return [wait._replace(call="backward") for wait in waits] if in_backward else waits

    def _may_dump(self) -> bool:
        now = time.monotonic()
        self._credit = min(self._credit + (now - self._credited_at) * DUMP_SHARE, DUMP_BURST_SECONDS)
        self._credited_at = now
        return self._credit > 0


def _dump(function: str, with_entries: bool) -> Any:
    dump = getattr(sys.modules["torch._C._distributed_c10d"], function)
    return json.loads(dump(includeCollectives=with_entries, onlyActive=False))


def _rows(function: str) -> dict[str, tuple[int, int]]:
    """The numbers of each backend's last enqueued and last completed call."""
    status = attempt(lambda: _dump(function, with_entries=False)["pg_status"]) or {}
    return {
        row: (int(numbers["last_enqueued_collective"]), int(numbers["last_completed_collective"]))
        for row, numbers in status.items()
    }


def _unretired(calls: dict[Group, int]) -> list[Wait]:
    by_name, oldest = {group.name: group for group in calls}, dict[Group, str]()
    for entry in _dump("_dump_fr_trace_json", with_entries=True).get("entries", ()):
        if not entry["retired"] and (group := by_name.get(entry["process_group"][0])):
            oldest.setdefault(group, entry["profiling_name"].removeprefix("gloo:"))
    return [Wait(group, call) for group, call in oldest.items()]


def _unfinished_in_nccl(rows: dict[str, tuple[int, int]], groups: list[Group]) -> Iterator[Wait]:
    """NCCL's entries are never dumped: that queries CUDA events, which can block or spoil a graph capture."""
    if all(enqueued == completed for enqueued, completed in rows.values()):
        return
    for group in groups:
        if "nccl" in group.backends and (handle := handle_of(group)) is not None:
            backend = handle._get_backend(group.devices[group.backends.index("nccl")])
            enqueued, completed = rows.get(str(backend.uid), (0, 0))
            if enqueued != completed:
                # Sends and receives are numbered apart from collectives, but share the row.
                is_collective = enqueued == backend._get_sequence_number_for_group()
                yield Wait(group, peer=None if is_collective else -1)
