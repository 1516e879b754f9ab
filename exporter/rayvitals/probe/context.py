"""What the job looks like from inside this process. Reads only what is already imported."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from rayvitals.probe import spool
from rayvitals.probe.hooks import attempt

VISIBLE_DEVICES = (
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ASCEND_RT_VISIBLE_DEVICES",
)
COLLECTIVE_SETTINGS = ("NCCL_", "HCCL_", "GLOO_", "TORCH_NCCL_", "RCCL_")


def ray_worker() -> Any:
    # A fork copies Ray's locks without the threads that hold them, so a call into Ray could hang for good.
    if spool.is_a_childs():
        raise LookupError("a worker's child does not ask Ray")
    return sys.modules["ray._private.worker"].global_worker


def job_id() -> str | None:
    job: str | None = attempt(lambda: ray_worker().current_job_id.hex())
    return None if job == "ffffffff" else job


def job_metadata() -> dict[str, str]:
    return attempt(lambda: limited(ray_worker().core_worker.get_job_config().metadata)) or {}


def limited(metadata: Mapping[str, str]) -> dict[str, str]:
    """As much as a record holds, Ray's own keys first. Only the agent knows which are wanted."""
    keys = sorted(metadata, key=lambda key: (not key.startswith("job_"), key))[:64]
    return {key[:400]: str(metadata[key])[:400] for key in keys}


def is_interactive() -> bool:
    """IPython, and so every notebook, sets this as Python's own prompt does."""
    return hasattr(sys, "ps1")


def visible_devices() -> dict[str, str]:
    return {name: os.environ[name] for name in VISIBLE_DEVICES if name in os.environ}


def assigned_devices(*resources: str) -> tuple[str, ...]:
    def ask_ray() -> list[str]:
        worker = ray_worker()
        kinds = ((kind, rf"^{kind}_group_[0-9A-Za-z]+$") for kind in resources or ("GPU", "NPU"))
        found = (worker.get_accelerator_ids_for_accelerator_resource(*kind) for kind in kinds)
        return sorted(str(device) for devices in found for device in devices)

    # Only a worker is assigned any, and Ray may abort a process that asks while it is not connected.
    if not attempt(lambda: ray_worker().connected and ray_worker().mode == 1):
        return ()
    return tuple(attempt(ask_ray) or ())


def collective_settings() -> dict[str, str]:
    names = sorted(name for name in os.environ if name.startswith(COLLECTIVE_SETTINGS))
    return {name: os.environ[name][:200] for name in names[:64]}


def versions() -> dict[str, str]:
    torch: Any = sys.modules.get("torch")
    found = {
        "torch": attempt(lambda: str(torch.__version__)),
        # Asks the library for its number, without touching a device.
        "nccl": attempt(lambda: ".".join(map(str, torch.cuda.nccl.version()))),
    }
    return {name: version for name, version in found.items() if version}
