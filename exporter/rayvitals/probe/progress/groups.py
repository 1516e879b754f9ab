"""torch's process groups, and how many calls each has begun.

Groups are looked up in torch's tables at each look and never kept, so the job decides when each is freed.
"""

import sys
from typing import Any, NamedTuple

from rayvitals.probe import setups
from rayvitals.probe.hooks import attempt
from rayvitals.probe.records import Membership

C10D = "torch.distributed.distributed_c10d"
MOST_GROUPS = 256
#: A look may come while the job is still entering a new group in torch's tables.
TRIES = 3


class Group(NamedTuple):
    """What never changes about a group."""

    #: torch's own name for it, which is the same on every rank.
    name: str
    #: The rendezvous of the world that it belongs to.
    address: str
    #: A subgroup's ranks in that world.
    ranks: tuple[int, ...] | None
    size: int
    world_rank: int
    #: One for each of its backends, such as gloo for "cpu" and NCCL for "cuda".
    devices: tuple[Any, ...]
    backends: tuple[str, ...]

    @property
    def is_on_device(self) -> bool:
        """Such a backend's calls return at once, and the thread waits at a later synchronisation."""
        return self.backends != ("gloo",)


class Groups:
    def __init__(self, world: Membership) -> None:
        self._world = world
        #: By identity and name: the group, or how often it could not be read.
        self._known: dict[tuple[int, str], Group | int] = {}

    def count_calls(self) -> dict[Group, int]:
        known, self._known, calls = self._known, {}, {}
        for handle, name in list(_tables().pg_names.items())[:MOST_GROUPS]:
            key = id(handle), name
            group = known.get(key, 0)
            if isinstance(group, int) and group < TRIES:
                group = attempt(self._describe, handle, name) or group + 1
            self._known[key] = group
            if isinstance(group, Group) and (count := attempt(_count, handle, group)) is not None:
                calls[group] = count
        return calls

    def find(self, handle: Any) -> Group | None:
        """The group that a `group` argument stands for."""
        handle = _tables().default_pg if handle is None else handle
        found = (group for (identity, _), group in self._known.items() if identity == id(handle))
        return next((group for group in found if isinstance(group, Group)), None)

    def _describe(self, handle: Any, name: str) -> Group | None:
        tables, world = _tables(), self._world
        # A subclass's methods are the job's code.
        if type(handle) is not sys.modules[C10D].ProcessGroup or (size := handle.size()) < 2:
            return None
        backends = {type(handle._get_backend(device)): device for device in handle._device_types}
        if not backends or not all(kind.__module__.startswith("torch") for kind in backends):
            return None
        kinds = tuple(kind.__name__.removeprefix("ProcessGroup").lower() for kind in backends)
        group = Group(name, world.address, None, size, world.rank, tuple(backends.values()), kinds)
        if handle is not tables.default_pg:
            address = _address(handle)
            if address == _address(tables.default_pg):
                group = group._replace(ranks=tuple(sorted(tables.pg_group_ranks[handle])))
            else:
                # RL frameworks make a second world, with a store of its own, to send weights to an engine.
                group = group._replace(address=address, world_rank=handle.rank())
        # Raises for a backend that keeps no count.
        _count(handle, group)
        return group


def handle_of(group: Group) -> Any:
    """None if the job has just destroyed it."""
    return next((handle for handle, name in list(_tables().pg_names.items()) if name == group.name), None)


def _tables() -> Any:
    return sys.modules[C10D]._world


def _address(handle: Any) -> str:
    return setups.world(None, None, 1, 0, _tables().pg_map[handle][1]).address


def _count(handle: Any, group: Group) -> int:
    return sum(handle._get_backend(device)._get_sequence_number_for_group() for device in group.devices)
