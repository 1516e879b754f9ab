"""torch and torch_npu: device initialisation, and the calls that set a group up."""

import itertools
import sys
import weakref
from typing import Any

from rayvitals.probe import devices, records, setups, spool, stacks
from rayvitals.probe.hooks import Call, Hook, Steps, attempt
from rayvitals.probe.progress import watch

C10D = "torch.distributed.distributed_c10d"
FSDP = "torch.distributed.fsdp"
#: FSDP2 moved in torch 2.6.
FSDP2, OLD_FSDP2 = f"{FSDP}._fully_shard", "torch.distributed._composable.fsdp"

#: "world" is torch's default group.
_groups: dict[str, records.Membership] = {}
#: The calls that are timed once in each world, and have yet to come.
_due: set[str] = set()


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
        _due.update(("barrier", "fully_shard", "forward"))
        setups.enter(world)
        watch.start(world)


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


def membership_in(given: Any) -> records.Membership | None:
    """This rank's place in one of torch's groups. Anything that is not one stands for the world."""
    c10d = sys.modules[C10D]
    if not isinstance(given, c10d.ProcessGroup) or given is c10d.GroupMember.WORLD:
        return _groups.get("world")
    # A group that the job made by hand is not in torch's tables.
    ranks = attempt(c10d.get_process_group_ranks, given)
    return None if ranks is None else _subgroup(ranks, attempt(c10d.get_backend, given))


def _join_subgroups(made: list[Any]) -> None:
    """So that a rank is known to belong to them, should it be late for a call in one."""
    for group in map(membership_in, made):
        if group and group.ranks and group.world_size > 1:
            spool.note(records.Joined(**vars(group)))


def _split_group(call: Call) -> Steps:
    """Every rank of the parent takes part, even one that is in none of the new groups."""
    if parent := membership_in(call.arguments["parent_pg"]):
        yield from setups.timed(call, parent, "rendezvous")
        _join_subgroups([call.result])


def _init_device_mesh(call: Call) -> Steps:
    if world := _groups.get("world"):
        yield from setups.timed(call, world, "rendezvous")
        _join_subgroups(attempt(lambda: call.result.get_all_groups()) or [])


def _is_first_barrier(c10d: dict[str, Any], /, *args: object, **kwargs: object) -> bool:
    """A job may have a barrier in every step. Only the world's first is the same call on every rank."""
    if "barrier" not in _due:
        return False
    group = args[0] if args else kwargs.get("group")
    return group is None or group is getattr(c10d.get("GroupMember"), "WORLD", None)


def _barrier(call: Call) -> Steps:
    """It is setup only if the backend connects in it. gloo has done so already, as has any group in use."""
    _due.discard("barrier")
    world, group = _groups.get("world"), sys.modules[C10D].GroupMember.WORLD
    if world and world.backend != "gloo" and not attempt(lambda: group._get_sequence_number_for_group()):
        yield from setups.timed(call, world, "rendezvous")


def _wrap_model(call: Call) -> Steps:
    if group := membership_in(call.arguments.get("process_group")):
        yield from setups.timed(call, group, "model_wrap", attempt(_model_device, call.arguments["module"]))


def _construct(call: Call) -> Steps:
    """NCCL connects in here, so a later barrier belongs to training."""
    _due.discard("barrier")
    yield from _wrap_model(call)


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
    return "fully_shard" in _due


def _fully_shard(call: Call) -> Steps:
    _due.discard("fully_shard")
    if world := _groups.get("world"):
        yield from _wrap_model(call)
        setups.expect_next_phase(world)


def _is_first_forward(*args: object, **kwargs: object) -> bool:
    return "forward" in _due


def _first_forward(call: Call) -> None:
    """FSDP2 first communicates when it gathers a layer's parameters, just after this once-only call."""
    if "_root_pre_forward" not in (name for _, _, name in stacks.outward(call.frame)):
        return
    _due.difference_update(("forward", "barrier"))
    layers = [
        layer
        for state in call.arguments["self"]._state_ctx.all_states
        for layer in getattr(state, "_fsdp_param_groups", None) or [vars(state).get("_fsdp_param_group")]
        if layer is not None and layer.fsdp_params and hasattr(layer.mesh_info, "shard_process_group")
    ]
    parameters, thread = [weakref.ref(layer.fsdp_params[0]) for layer in layers], call.thread

    def has_gathered() -> bool | None:
        in_forward = _is_in_a_model(thread)
        if any(getattr(parameter(), "all_gather_outputs", None) for parameter in parameters):
            return True
        return None if in_forward else False

    # Where a release of torch keeps no such list, success could not be told from failure.
    if not layers or not hasattr(parameters[0](), "all_gather_outputs"):
        return
    if group := membership_in(layers[0].mesh_info.shard_process_group):
        setups.timed_until(call, group, "model_wrap", has_gathered)


def _is_in_a_model(thread: int) -> bool:
    """FSDP2 calls a method such as `generate` itself, and not through the module."""
    frame = stacks.current_frames().get(thread)
    while frame is not None:
        if str(frame.f_globals.get("__name__")).startswith(("torch.nn.modules.module", FSDP2, OLD_FSDP2)):
            return True
        frame = frame.f_back
    return False


def _destroy_process_group(call: Call) -> None:
    """The call may have been for a subgroup, or have been interrupted, so torch is asked what is left."""
    if "world" in _groups and not sys.modules[C10D].is_initialized():
        _due.clear()
        setups.leave(_groups.pop("world"))
        watch.stop()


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
    # New in torch 2.5.
    Hook(C10D, "split_group", _split_group, optional=True),
    Hook(C10D, "barrier", _barrier, when=_is_first_barrier),
    Hook(C10D, "destroy_process_group", _destroy_process_group, after_only=True),
    Hook("torch.distributed.device_mesh", "init_device_mesh", _init_device_mesh),
    Hook("torch.nn.parallel.distributed", "DistributedDataParallel.__init__", _construct),
    Hook(f"{FSDP}.fully_sharded_data_parallel", "FullyShardedDataParallel.__init__", _construct),
    *(
        Hook(module, "fully_shard", _fully_shard, when=_is_first_layer, optional=True)
        for module in (f"{FSDP2}._fully_shard", f"{OLD_FSDP2}.fully_shard")
    ),
    *(
        Hook(module, "FSDPState._init_shared_state", _first_forward, when=_is_first_forward, optional=True)
        for module in (f"{FSDP2}._fsdp_state", f"{OLD_FSDP2}._fsdp_state")
    ),
)
