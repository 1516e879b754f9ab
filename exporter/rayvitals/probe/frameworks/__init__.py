"""One module for each framework, with a table of its hooks called HOOKS."""

import functools
import importlib
from collections.abc import Iterable
from types import ModuleType

from rayvitals.probe.importlib_bootstrap import Replacement, after_import

#: The modules that each table hooks. A table is loaded only when one of its modules is imported.
HOOKED = {
    "ray": (
        "ray.exceptions",
        "ray._private.worker",
        "ray._private.node",
        "ray._private.function_manager",
        "ray.dashboard.modules.job.job_supervisor",
    ),
    "jobs": ("ray.dashboard.modules.job.common",),
    "serve": ("ray.serve._private.deploy_utils", "ray.serve._private.deployment_state"),
    "train": (
        "ray.train.torch.config",
        "ray.train._internal.session",
        "ray.train.v2._internal.exceptions",
        "ray.train.v2._internal.execution.context",
    ),
    "tune": ("ray.tune.trainable.trainable", "ray.tune.experiment.trial"),
    "collective": ("ray.util.collective.collective", "ray.util.collective.collective_group.nccl_util"),
    "torch": (
        "torch.cuda",
        "torch_npu.npu",
        "torch_npu.npu.utils",
        "torch.distributed.distributed_c10d",
        "torch.distributed.device_mesh",
        "torch.nn.parallel.distributed",
        "torch.distributed.fsdp.fully_sharded_data_parallel",
        "torch.distributed.fsdp._fully_shard._fully_shard",
        "torch.distributed.fsdp._fully_shard._fsdp_state",
        "torch.distributed._composable.fsdp.fully_shard",
        "torch.distributed._composable.fsdp._fsdp_state",
    ),
    "vllm": (
        "vllm.distributed.utils",
        "vllm.distributed.device_communicators.pynccl",
        "verl.utils.distributed",
        "verl.experimental.one_step_off_policy.distributed_utils",
    ),
}


def watch(frameworks: Iterable[str] = HOOKED) -> None:
    for framework in frameworks:
        for name in HOOKED[framework]:
            after_import(name, functools.partial(patch, f"{__name__}.{framework}"))


def patch(table: str, module: ModuleType) -> Iterable[Replacement]:
    from rayvitals.probe.hooks import replacements

    return replacements(importlib.import_module(table).HOOKS, module)
