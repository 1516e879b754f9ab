"""What the catalogue's workers do to themselves. Runs inside Ray's workers."""

import atexit
import ctypes
import mmap
import os
import queue
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Any


class Victim:
    def pid(self) -> int:
        return os.getpid()

    def do(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(*args)


def segfault() -> None:
    ctypes.string_at(0)


def bus_error() -> None:
    with tempfile.TemporaryFile() as file:
        file.truncate(mmap.PAGESIZE)
        mapped = mmap.mmap(file.fileno(), mmap.PAGESIZE)
        file.truncate(0)
        mapped[0] = 1


def crash_at_exit() -> None:
    atexit.register(segfault)


def exit_and_crash() -> None:
    crash_at_exit()
    sys.exit(6)


def library_exit() -> None:
    ctypes.CDLL(None).exit(5)


def scary_line_then_exit() -> None:
    print("RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB", file=sys.stderr, flush=True)
    os._exit(6)


def ordinary_error() -> None:
    raise KeyError("learning_rate")


def device_init_error() -> None:
    raise RuntimeError("CUDA driver initialization failed, you might not have a CUDA gpu.")


def fill_disk() -> None:
    with open("/dev/full", "wb", buffering=0) as full:
        full.write(b"checkpoint")


def exhaust_files() -> None:
    import resource

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        os.pipe()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def exhaust_threads() -> None:
    usual = threading.stack_size(1 << 47)
    try:
        threading.Thread(target=int).start()
    finally:
        threading.stack_size(usual)


def lose_a_child() -> None:
    if (child := os.fork()) == 0:
        segfault()
    os.waitpid(child, 0)


def stay_busy(started_file: str) -> None:
    with open(started_file, "w") as file:
        file.write(str(os.getpid()))
    time.sleep(600)


def meet(folder: str, count: int) -> int:
    """Keeps its worker busy until `count` workers are in this call."""
    open(os.path.join(folder, str(os.getpid())), "w").close()
    while len(os.listdir(folder)) < count:
        time.sleep(0.02)
    return os.getpid()


def join_group(rank: int, world_size: int, port: int) -> None:
    import torch

    address = f"tcp://127.0.0.1:{port}"
    torch.distributed.init_process_group("gloo", init_method=address, rank=rank, world_size=world_size)
    torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))


def train_until_a_rank_is_stuck() -> None:
    """In the group that `join_group` has set up."""
    import torch

    batches: queue.Queue[int] = queue.Queue()
    for batch in range(3 if torch.distributed.get_rank() == 1 else 4):
        batches.put(batch)
    for _ in range(4):
        torch.distributed.all_reduce(torch.tensor([batches.get()]))
