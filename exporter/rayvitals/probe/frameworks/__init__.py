"""One module for each framework, with a table of its hooks called HOOKS."""

import functools
import importlib
from collections.abc import Iterable
from types import ModuleType

from rayvitals.probe.importlib_bootstrap import Replacement, after_import

#: The modules that each table hooks. A table is loaded only when one of its modules is imported.
HOOKED = {
    "ray": ("ray.exceptions", "ray._private.worker", "ray._private.node"),
    "train": ("ray.train.torch.config", "ray.train.v2._internal.exceptions"),
    "collective": ("ray.util.collective.collective", "ray.util.collective.collective_group.nccl_util"),
    "torch": (
        "torch.cuda",
        "torch_npu.npu",
        "torch_npu.npu.utils",
        "torch.distributed.distributed_c10d",
        "torch.nn.parallel.distributed",
        "torch.distributed.fsdp.fully_sharded_data_parallel",
        "torch.distributed.fsdp._fully_shard._fully_shard",
        "torch.distributed._composable.fsdp.fully_shard",
    ),
}


def watch() -> None:
    for framework, modules in HOOKED.items():
        for name in modules:
            after_import(name, functools.partial(patch, f"{__name__}.{framework}"))


def patch(table: str, module: ModuleType) -> Iterable[Replacement]:
    from rayvitals.probe.hooks import replacements

    return replacements(importlib.import_module(table).HOOKS, module)
