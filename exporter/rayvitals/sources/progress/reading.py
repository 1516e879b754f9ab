"""A progress file: a checksum and one JSON object. Any process of the job can write it, so it is checked."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import msgspec

from rayvitals.diagnosis.identifiers import group_id
from rayvitals.rank_pause import GroupProgress
from rayvitals.sources.spool.decoding import Seconds, Short, Small

MOST_BYTES = 4 << 20
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]


class Group(msgspec.Struct, array_like=True):
    name: Short
    address: Short
    ranks: tuple[Small, ...] | None
    size: Small
    world_rank: Small


class Wait(msgspec.Struct, array_like=True):
    #: An index into the groups.
    group: Small
    call: Annotated[str, msgspec.Meta(max_length=100)] | None
    peer: Annotated[int, msgspec.Meta(ge=-1, lt=2**31)] | None
    seen: bool


class Reading(msgspec.Struct):
    time: Seconds
    #: When the rank last began a call, or began or ceased to wait.
    since: Seconds
    #: For each group, the calls begun by now and a few looks earlier.
    calls: Annotated[list[tuple[Count, Count]], msgspec.Meta(max_length=256)]
    #: A list of Group, which can be long and is seldom needed.
    groups: msgspec.Raw
    job_id: Short | None = None
    #: The last reading, which is never renewed.
    left: bool = False
    #: The rest is there only while the rank stands still.
    waits: list[Wait] = []
    on_device: bool = False
    cpu: Seconds | None = None
    io: Count = 0
    #: When one of its threads last settled at a place where it had not been.
    new_place: Seconds = 0.0
    stack: str = ""
    where: Short | None = None


def decode(data: bytes) -> Reading | None:
    """None if it was read in the middle of a write. Raises msgspec's errors if it is not a reading."""
    checksum, _, body = data.partition(b"\n")[0].partition(b" ")
    return msgspec.json.decode(body, type=Reading) if checksum == b"%08x" % zlib.crc32(body) else None


def progress_of(reading: Reading, session: str, with_waits: bool) -> tuple[GroupProgress, ...]:
    """Groups with the same ranks count as one. Raises ValueError if the reading is unsound."""
    groups = msgspec.json.decode(reading.groups, type=list[Group])
    waits = {wait.group: wait for wait in reading.waits if with_waits}
    awaited = [group for index, group in enumerate(groups) if index in waits]
    alike = Counter((group.address, group.ranks) for group in groups)
    found: dict[str, GroupProgress] = {}
    for index, (group, (calls, earlier)) in enumerate(zip(groups, reading.calls, strict=True)):
        name = group_id(session, reading.job_id, group.address, group.ranks)
        progress = found.get(name) or GroupProgress(
            group=name,
            world=group_id(session, reading.job_id, group.address, None),
            size=group.size,
            rank=group.ranks.index(group.world_rank) if group.ranks else group.world_rank,
            world_rank=group.world_rank,
            calls=0,
            holds_waits=_holds(group, awaited),
        )
        progress = replace(
            progress, calls=progress.calls + calls, earlier_calls=progress.earlier_calls + earlier
        )
        if wait := waits.get(index):
            is_one_of_several = wait.call and alike[group.address, group.ranks] > 1
            call = f"{wait.call} of torch's group {group.name[:40]}" if is_one_of_several else wait.call
            progress = replace(progress, waits=True, call=call, peer=wait.peer)
        found[name] = progress
    return tuple(found.values())


def _holds(group: Group, awaited: Sequence[Group]) -> bool:
    def is_part(other: Group) -> bool:
        if group.ranks is None or len(group.ranks) == (other.size if other.ranks is None else -1):
            return True
        return other.ranks is not None and set(other.ranks) <= set(group.ranks)

    return bool(awaited) and all(other.address == group.address and is_part(other) for other in awaited)
