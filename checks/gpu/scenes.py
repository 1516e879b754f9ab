"""The jobs of the GPU check. Each function is one task of a worker, and `device` is "cuda" or "cpu"."""

import multiprocessing
import time

import torch
import torch.distributed as dist

#: Large enough that freeing it unmaps its addresses.
UNMAPPED_BYTES = 256 << 20


def describe():
    if not torch.cuda.is_available():
        return {"torch": torch.__version__, "count": 0}
    return {
        "torch": torch.__version__,
        "count": torch.cuda.device_count(),
        "vendor": "amd" if torch.version.hip else "nvidia",
        "nccl": list(torch.cuda.nccl.version()[:2]),
    }


def open_device():
    """Returns how long that took. `empty` runs no kernel, whose loading would add to the time."""
    began = time.monotonic()
    torch.cuda.is_available()
    torch.empty(1, device="cuda")
    return time.monotonic() - began


def ask_for_a_device_too_many():
    torch.cuda.set_device(torch.cuda.device_count())


def run_out_of_memory(device):
    torch.ones(1, device=device)
    torch.empty(1 << 50, dtype=torch.uint8, device=device)


def write_to_freed_memory(device):
    """The alias keeps the address of memory that its owner gives back, so this needs no compiler."""
    owner = torch.empty(UNMAPPED_BYTES, dtype=torch.uint8, device=device)
    alias = torch.from_dlpack(owner)
    # The kernel is loaded now, or it might be put at the very addresses that are freed.
    alias.fill_(1)[-1].item()
    owner.untyped_storage().resize_(0)
    torch.cuda.empty_cache()
    alias.fill_(2)
    return torch.ones(1, device=device).item()


def join(backend, store, rank, size, ordinal=None):
    """NCCL connects in the barrier."""
    if ordinal is not None:
        torch.cuda.set_device(ordinal)
    dist.init_process_group(backend, f"file://{store}", rank=rank, world_size=size)
    # Left to itself, torch would pick the barrier's device by the rank.
    dist.barrier(device_ids=None if ordinal is None else [ordinal])
    # As a job would, and so the log is written to again before the agent reads NCCL's line.
    print("joined", flush=True)


def add_up(device, times=1):
    for _ in range(times):
        total = torch.ones(1, device=device)
        dist.all_reduce(total)
        result = total.item()
    return result


def calls_counted(device):
    return dist.group.WORLD._get_backend(torch.device(device))._get_sequence_number_for_group()


def run_an_engine(device):
    """As vLLM does: the device is used in a new Python, and the worker learns only that it is gone."""
    engine = multiprocessing.get_context("spawn").Process(target=run_out_of_memory, args=[device])
    engine.start()
    engine.join()
    raise RuntimeError(f"The engine process {engine.pid} died.")
