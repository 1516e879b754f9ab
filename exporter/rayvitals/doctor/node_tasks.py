"""What runs on each node. A node may lack this package, so the tasks travel by value.

Run with `python -c`, this text is one rank of the trial group, and prints how far it has come.
"""

import datetime
import importlib.util
import json
import os
import socket
import subprocess
import sys
import threading
import time


def run_python(arguments: list[str], deadline: float) -> tuple[int | None, str, str]:
    """Status (None if it ran out of time), output and errors of a Python in this worker's environment."""
    child = subprocess.Popen(
        [sys.executable, *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        output, errors = child.communicate(timeout=deadline)
    except subprocess.TimeoutExpired as late:
        output, errors = late.stdout or b"", late.stderr or b""
    finally:
        # Not waited for: a process that is stuck in a driver may never end.
        status = child.poll()
        child.kill()
    return status, output.decode(errors="replace"), errors.decode(errors="replace")[-2000:]


def installed(*modules: str) -> list[str]:
    return [module for module in modules if importlib.util.find_spec(module)]


def unused_port() -> int:
    with socket.socket() as listener:
        listener.bind(("", 0))
        return int(listener.getsockname()[1])


def say(kind: str, text: object) -> None:
    print(f"\nrayvitals {kind} {' '.join(str(text).split())[:400]}", flush=True)


def give_up() -> None:
    say("error", "no answer before the deadline")
    os._exit(1)


def reach(master: str, port: int, deadline: float) -> None:
    end = time.monotonic() + deadline
    while True:
        try:
            socket.create_connection((master, port), timeout=max(end - time.monotonic(), 1)).close()
            return
        except OSError:
            if time.monotonic() > end:
                raise
            time.sleep(0.2)


def be_a_rank(backend: str, master: str, port: int, rank: int, size: int, deadline: float) -> None:
    say("step", "import")
    import torch
    import torch.distributed as dist

    if importlib.util.find_spec("torch_npu"):
        importlib.import_module("torch_npu")
    if backend == "best":
        has_npu = hasattr(torch, "npu") and torch.npu.is_available()
        backend = "hccl" if has_npu else "nccl" if torch.cuda.is_available() else "gloo"
    say("backend", backend)
    watchdog = threading.Timer(deadline, give_up)
    watchdog.start()
    if rank:
        say("step", "connect")
        reach(master, port, deadline * 0.8)
    say("step", "rendezvous")
    timeout = datetime.timedelta(seconds=deadline)
    host = f"[{master}]" if ":" in master else master
    dist.init_process_group(backend, f"tcp://{host}:{port}", timeout, world_size=size, rank=rank)
    say("step", "all-reduce")
    total = torch.full((1024,), rank + 1.0, device={"nccl": "cuda", "hccl": "npu"}.get(backend, "cpu"))
    dist.all_reduce(total)
    if not bool((total == size * (size + 1) / 2).all()):
        raise ArithmeticError("the sum is wrong")
    # Nobody leaves while another still needs its connections.
    dist.barrier()
    say("step", "done")


if __name__ == "__main__":
    try:
        be_a_rank(*json.loads(sys.argv[1]))
    except Exception as error:
        say("error", f"{type(error).__name__}: {error}")
    os._exit(0)
