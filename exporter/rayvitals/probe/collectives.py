"""The calls that set a group up, in torch, Ray Train and ray.util.collective."""

import functools
import itertools
import os
import sys
from typing import Any

from rayvitals.probe import context, setups, spool
from rayvitals.probe.hooks import After, after_import, observe, quietly
from rayvitals.probe.setups import Membership

C10D = "torch.distributed.distributed_c10d"
RANK_VARIABLES = frozenset({"MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE"})

#: "world": torch's default group. "expected": one that this rank has not called yet. "sharded": FSDP2's.
_memberships: dict[str, Membership] = {}
_ray_memberships: dict[str, Membership] = {}


def hook() -> None:
    hook_torch()
    hook_ray()
    _watch_environment(os.environ)


def hook_torch() -> None:
    after_import(C10D, _patch_c10d)
    after_import(
        "torch.nn.parallel.distributed",
        lambda module: context.observe_or_say(module.DistributedDataParallel, "__init__", _before_wrap),
    )
    after_import(
        "torch.distributed.fsdp.fully_sharded_data_parallel",
        lambda module: observe(module.FullyShardedDataParallel, "__init__", _before_wrap),
    )
    for defining in ("fsdp._fully_shard._fully_shard", "_composable.fsdp.fully_shard"):
        after_import(f"torch.distributed.{defining}", _patch_fully_shard)


def hook_ray() -> None:
    after_import(
        "ray.train.torch.config", lambda module: observe(module, "_setup_torch_process_group", _before_train)
    )
    after_import("ray.util.collective.collective", _patch_ray_groups)
    after_import(
        "ray.util.collective.collective_group.nccl_util",
        lambda module: observe(module, "create_nccl_communicator", _before_ray_communicator),
    )


def _patch_c10d(module: Any) -> None:
    context.observe_or_say(module, "init_process_group", _before_init)
    context.observe_or_say(module, "new_group", _before_new_group)
    observe(module, "destroy_process_group", _before_destroy)


def _patch_fully_shard(module: Any) -> None:
    if module.fully_shard.__module__ == module.__name__:
        observe(module, "fully_shard", _before_fully_shard)


def _patch_ray_groups(module: Any) -> None:
    context.observe_or_say(module.GroupManager, "create_collective_group", _before_ray_group)
    observe(module.GroupManager, "destroy_collective_group", _before_ray_destroy)


def _membership(
    address: str, rank: Any, world_size: Any, backend: Any, ranks: list[int] | None = None
) -> Membership:
    name = str(getattr(backend, "value", backend) or "unknown").lower()
    return {
        "address": address,
        "ranks": ranks,
        "rank": int(rank),
        "world_size": int(world_size),
        "backend": name,
    }


def _world_membership(
    backend: Any, init_method: str | None, world_size: int, rank: int, store: Any = None
) -> Membership:
    url, _, query = (init_method or "env://").partition("?")
    given = dict(pair.partition("=")[::2] for pair in query.split("&"))
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    if store is not None:
        address = f"{store.host}:{store.port}" if hasattr(store, "port") else getattr(store, "path", "store")
    elif url == "env://":
        address = f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"
    else:
        address = url.removeprefix("tcp://")
    return _membership(
        address,
        rank if rank >= 0 else given.get("rank") or os.environ["RANK"],
        world_size if world_size > 0 else given.get("world_size") or os.environ["WORLD_SIZE"],
        backend,
    )


def _expect(membership: Membership | None) -> Membership | None:
    """Replaces the group that this rank is expected in. Returns the earlier one."""
    earlier = _memberships.pop("expected", None)
    if membership is not None:
        _memberships["expected"] = membership
    return earlier


def _same_place(one: Membership, other: Membership) -> bool:
    return (one["address"], one["rank"]) == (other["address"], other["rank"])


def _announce(membership: Membership) -> None:
    if not spool.active() or "world" in _memberships:
        return
    earlier = _expect(membership)
    if earlier is not None and not _same_place(earlier, membership):
        setups.leave(earlier)
    if earlier != membership:
        setups.join(membership)


def announce_from_environment() -> None:
    """A rank that has been told its place is a member, even if it never reaches the rendezvous."""
    if all(name in os.environ for name in RANK_VARIABLES):
        _announce(_world_membership(None, None, -1, -1))


def _watch_environment(environment: Any) -> None:
    """Leaner than `observe`, because Ray sets variables in every task."""
    original = type(environment).__setitem__

    @functools.wraps(original)
    def set_item(self: object, key: str, value: str) -> None:
        original(self, key, value)
        if self is os.environ and type(key) is str and key in RANK_VARIABLES:
            quietly(announce_from_environment)

    type(environment).__setitem__ = set_item


def _before_train(
    backend: str, world_rank: int, world_size: int, init_method: str, *_: Any, **__: Any
) -> None:
    _announce(_world_membership(backend, init_method, world_size, world_rank))


def _before_init(
    backend: Any = None,
    init_method: str | None = None,
    timeout: object = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    *_: Any,
    **__: Any,
) -> After:
    membership = _world_membership(backend, init_method, world_size, rank, store)
    expected = _expect(None)
    if expected is not None and not _same_place(expected, membership):
        setups.leave(expected)
    end = setups.begin(membership, "rendezvous")

    def after(result: object, error: BaseException | None) -> None:
        if error is None:
            membership["backend"] = quietly(_backend_in_use) if backend is None else membership["backend"]
            membership["backend"] = membership["backend"] or "unknown"
            _memberships["world"] = membership
        if end is not None:
            end(result, error)

    return after


def _backend_in_use() -> str:
    """Asked for none, torch picks one for each kind of device, such as 'cpu:gloo,cuda:nccl'."""
    return str(sys.modules[C10D].get_backend_config()).rpartition(":")[2]


def _subgroup_membership(ranks: Any, backend: Any) -> Membership | None:
    world = _memberships["world"]
    # Anything else might be an iterator, which reading would use up.
    if not isinstance(ranks, list | tuple | range | None):
        return None
    members = sorted(map(int, range(world["world_size"]) if ranks is None else ranks))
    if world["rank"] not in members:
        return None
    backend = backend or world["backend"]
    return _membership(world["address"], members.index(world["rank"]), len(members), backend, members)


def _before_new_group(
    ranks: Any = None, timeout: object = None, backend: Any = None, *_: Any, **__: Any
) -> After | None:
    membership = _subgroup_membership(ranks, backend)
    return None if membership is None else setups.begin(membership, "rendezvous")


def _before_wrap(_: object, module: Any = None, *args: Any, **kwargs: Any) -> After | None:
    c10d, group = sys.modules[C10D], kwargs.get("process_group")
    membership: Membership | None = _memberships["world"]
    if isinstance(group, c10d.ProcessGroup) and group is not c10d.GroupMember.WORLD:
        membership = _subgroup_membership(c10d.get_process_group_ranks(group), c10d.get_backend(group))
    device = quietly(_model_device, module)
    return None if membership is None else setups.begin(membership, "model_wrap", model_device=device)


def _model_device(model: Any) -> str | None:
    """From torch's own tables, since a model's methods are the job's code and may do anything."""
    plain, modules = sys.modules["torch"].nn.Parameter, [model]
    for module in itertools.islice(modules, 1000):
        for parameter in vars(module)["_parameters"].values():
            if type(parameter) is plain:
                return str(parameter.device.type)
        modules += (child for child in vars(module)["_modules"].values() if child is not None)
    return None


def _before_fully_shard(module: Any = None, *_: Any, **__: Any) -> After | None:
    # Called once for each layer; the first stands for them all.
    if _memberships.get("sharded") is _memberships["world"]:
        return None
    _memberships["sharded"] = _memberships["world"]
    return _before_wrap(None, module)


def _before_destroy(group: object = None) -> None:
    if group is None or group is sys.modules[C10D].GroupMember.WORLD:
        setups.leave(_memberships.pop("world"))


def _before_ray_group(
    _: object, backend: Any, world_size: int, rank: int, group_name: str, *args: Any, **kwargs: Any
) -> After | None:
    membership = _membership(f"ray.util.collective:{group_name}", rank, world_size, backend)
    _ray_memberships[group_name] = membership
    return setups.begin(membership, "rendezvous")


def _before_ray_communicator(*_: Any, **__: Any) -> After | None:
    """Ray's NCCL groups connect at first use. The call names no group, so only a lone one is timed."""
    (membership,) = (
        membership for membership in _ray_memberships.values() if membership["backend"] == "nccl"
    )
    return setups.begin(membership, "rendezvous")


def _before_ray_destroy(_: object, group_name: str) -> None:
    setups.leave(_ray_memberships.pop(group_name))
