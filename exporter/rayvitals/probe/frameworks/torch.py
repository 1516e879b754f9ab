"""torch and torch_npu: device initialisation, and the calls that set a group up."""

import itertools
import sys
from typing import Any

from rayvitals.probe import devices, records, setups
from rayvitals.probe.hooks import Call, Hook, Steps, attempt

C10D = "torch.distributed.distributed_c10d"
FSDP = "torch.distributed.fsdp"

#: "world" is torch's default group, and "sharded" the one in which FSDP2 was last timed.
_groups: dict[str, records.Membership] = {}


def _init_process_group(call: Call) -> Steps:
    given = call.arguments
    world = setups.world(*(given[name] for name in ("backend", "init_method", "world_size", "rank", "store")))
    setups.arrive(world)
    for _ in setups.timed(call, world, "rendezvous"):
        yield
        if call.error is None and given["backend"] is None:
            # Asked for none, torch picks one for each kind of device, such as "cpu:gloo,cuda:nccl".
            world.backend = setups.backend_name(attempt(sys.modules[C10D].get_backend_config)).split(":")[-1]
    if call.error is None:
        _groups["world"] = world
        setups.enter(world)


def _subgroup(ranks: Any, backend: Any) -> records.Membership | None:
    world = _groups.get("world")
    # Anything else might be an iterator, which reading would use up.
    if world is None or not isinstance(ranks, list | tuple | range | None):
        return None
    members = tuple(sorted(map(int, range(world.world_size) if ranks is None else ranks)))
    if world.rank not in members:
        return None
    rank = members.index(world.rank)
    return setups.membership(world.address, rank, len(members), backend or world.backend, members)


def _new_group(call: Call) -> Steps:
    if group := _subgroup(call.arguments["ranks"], call.arguments["backend"]):
        yield from setups.timed(call, group, "rendezvous")


def _wrap_model(call: Call) -> Steps:
    c10d, given, group = sys.modules[C10D], call.arguments.get("process_group"), _groups.get("world")
    if isinstance(given, c10d.ProcessGroup) and given is not c10d.GroupMember.WORLD:
        # A group that the job made by hand is not in torch's tables.
        group = attempt(lambda: _subgroup(c10d.get_process_group_ranks(given), c10d.get_backend(given)))
    if group is not None:
        yield from setups.timed(call, group, "model_wrap", attempt(_model_device, call.arguments["module"]))


def _model_device(model: Any) -> str | None:
    """From torch's own tables, since a model's methods are the job's code and may do anything."""
    plain, modules = sys.modules["torch"].nn.Parameter, [model]
    for module in itertools.islice(modules, 1000):
        for parameter in vars(module)["_parameters"].values():
            if type(parameter) is plain:
                return str(parameter.device.type)
        modules += (child for child in vars(module)["_modules"].values() if child is not None)
    return None


def _is_first_layer(*args: object, **kwargs: object) -> bool:
    """`fully_shard` is called once for each layer, and the first stands for them all."""
    return _groups.get("sharded") is not _groups.get("world")


def _fully_shard(call: Call) -> Steps:
    if world := _groups.get("world"):
        _groups["sharded"] = world
        yield from _wrap_model(call)


def _destroy_process_group(call: Call) -> None:
    group = call.arguments["group"]
    if (group is None or group is sys.modules[C10D].GroupMember.WORLD) and "world" in _groups:
        setups.leave(_groups.pop("world"))


HOOKS = (
    Hook("torch.cuda", "_lazy_init", devices.time_init, when=devices.is_first_init),
    Hook("torch.cuda", "is_available", devices.note_answer, when=devices.is_first_question),
    # Newer torch_npu defines these in the package, and older ones in `utils`.
    *(
        Hook(module, name, observer, when=when, optional=True)
        for module in ("torch_npu.npu", "torch_npu.npu.utils")
        for name, observer, when in (
            ("_lazy_init", devices.time_init, devices.is_first_init),
            ("is_available", devices.note_answer, devices.is_first_question),
        )
    ),
    Hook(C10D, "init_process_group", _init_process_group),
    Hook(C10D, "new_group", _new_group),
    Hook(C10D, "destroy_process_group", _destroy_process_group),
    Hook("torch.nn.parallel.distributed", "DistributedDataParallel.__init__", _wrap_model),
    Hook(f"{FSDP}.fully_sharded_data_parallel", "FullyShardedDataParallel.__init__", _wrap_model),
    # It moved in torch 2.6.
    *(
        Hook(module, "fully_shard", _fully_shard, when=_is_first_layer, optional=True)
        for module in (f"{FSDP}._fully_shard._fully_shard", "torch.distributed._composable.fsdp.fully_shard")
    ),
)
