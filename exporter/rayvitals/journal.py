"""The journal's format: one JSON object a line, the first of which names the node.

Users keep these files, so a field or kind here is never renamed or given another meaning.
"""

from typing import Any

import msgspec

from rayvitals import events
from rayvitals.node import Node

FORMAT_VERSION = 1
FOLDER = "rayvitals"

Record = Node | events.Event

KINDS: dict[str, type[Record]] = {
    "node": Node,
    "incident": events.IncidentReported,
    "worker_spawned": events.WorkerSpawned,
    "worker_exited": events.WorkerExited,
    "signal": events.SignalCounted,
    "device_init": events.DeviceInitTimed,
    "device_init_failed": events.DeviceInitFailed,
    "device_error": events.DeviceErrorCounted,
    "job": events.JobChanged,
    "memory": events.MemoryFilled,
    "rank": events.RankChanged,
    "standstill": events.Standstill,
    "rank_pause": events.PauseKept,
    "versions": events.VersionsChanged,
    "source": events.SourceChanged,
    "dropped": events.Dropped,
}
_NAMES = {kind: name for name, kind in KINDS.items()}


class UnreadableRecord(ValueError):
    pass


class NewerFormat(UnreadableRecord):
    pass


def encode(record: Record) -> bytes | None:
    """The record's line, or None for an event that journals do not keep."""
    name = _NAMES.get(type(record))
    if name is None:
        return None
    # "kind" names the record, so an event's own field of that name is written as "what".
    fields = {"what" if key == "kind" else key: value for key, value in vars(record).items()}
    return msgspec.json.encode({"rayvitals": FORMAT_VERSION, "kind": name, **fields}) + b"\n"


def decode(line: bytes) -> Record | None:
    """The line's record, or None for a kind that a later release added."""
    try:
        fields = msgspec.json.decode(line, type=dict[str, Any])
        version = msgspec.convert(fields.get("rayvitals"), int)
        if version > FORMAT_VERSION:
            raise NewerFormat(f"journal format {version} is newer than this rayvitals; upgrade rayvitals")
        kind = KINDS.get(str(fields.get("kind")))
        return None if kind is None else msgspec.convert({**fields, "kind": fields.get("what")}, kind)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise UnreadableRecord(str(error)) from error
