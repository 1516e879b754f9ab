"""CPU time and memory of loading rules, scanning worker output and reading a large console.

python benchmarks/explain.py [MEGABYTES]
"""

import random
import resource
import sys
import time
from collections.abc import Callable

from rayvitals.sources.console.reader import ConsoleReader
from rayvitals.sources.rule_files import load_rulebook

ORDINARY = (
    "(RayTrainWorker pid={pid}, ip=192.0.2.{node}) epoch {node} step {step} loss 0.{step} lr 3e-05",
    "(RayTrainWorker pid={pid}) node-{node}:{pid}:{step} [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] "
    "via P2P/IPC",
    "2025-01-01 10:00:00,{node} INFO streaming_executor.py:108 -- Memory usage on this node: {step} MiB",
    "(Trainer pid={pid}) UserWarning: the CUDA device has no error; the worker failed to find a cached file",
)
FAILING = (
    "(Trainer pid={pid}) Traceback (most recent call last):\n"
    '(Trainer pid={pid})   File "train.py", line {step}, in step\n'
    "(Trainer pid={pid}) torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {node}.00 GiB",
    "(raylet) A worker died or was killed while executing a task. Worker PID: {pid}",
)


def megabyte(templates: tuple[str, ...]) -> bytes:
    chance = random.Random(0)
    lines = (
        chance.choice(templates).format(pid=chance.randrange(9999), node=chance.randrange(250), step=step)
        for step in range(15_000)
    )
    return "\n".join(lines).encode()[:999_999] + b"\n"


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def measure(name: str, text: bytes, megabytes: int) -> None:
    rulebook, _ = load_rulebook()
    reader = ConsoleReader(rulebook, name)

    def read() -> None:
        for _ in range(megabytes):
            reader.feed(text)
        reader.finish()

    scan = cpu_seconds(lambda: [rulebook.scan(text) for _ in range(100)])
    print(f"{name}: scan {100 / scan:.0f} MB/s; console {megabytes} MB in {cpu_seconds(read):.1f} s")


def main() -> None:
    megabytes = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print(f"loading the rules: {cpu_seconds(load_rulebook) * 1000:.0f} ms")
    measure("ordinary", megabyte(ORDINARY), megabytes)
    measure("failing", megabyte(ORDINARY + FAILING), megabytes)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
