"""ray.util.collective: its groups are known by name."""

from rayvitals.probe import records, setups
from rayvitals.probe.hooks import Call, Hook, Steps

MANAGER = "ray.util.collective.collective"

_groups: dict[str, records.Membership] = {}


def _create_group(call: Call) -> Steps:
    given, name = call.arguments, call.arguments["group_name"]
    address = f"ray.util.collective:{name}"
    _groups[name] = setups.membership(address, given["rank"], given["world_size"], given["backend"])
    yield from setups.timed(call, _groups[name], "rendezvous")


def _create_communicator(call: Call) -> Steps:
    """Ray's NCCL groups connect at first use. The call names no group, so only a lone one is timed."""
    groups = [group for group in _groups.values() if group.backend == "nccl"]
    if len(groups) == 1:
        yield from setups.timed(call, groups[0], "rendezvous")


def _destroy_group(call: Call) -> None:
    if call.error is None and (group := _groups.pop(call.arguments["group_name"], None)):
        setups.leave(group)


HOOKS = (
    Hook(MANAGER, "GroupManager.create_collective_group", _create_group),
    Hook(MANAGER, "GroupManager.destroy_collective_group", _destroy_group, after_only=True),
    Hook("ray.util.collective.collective_group.nccl_util", "create_nccl_communicator", _create_communicator),
)
