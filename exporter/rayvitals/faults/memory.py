"""A Ray driver that plays one of the catalogue's memory scenarios, and prints its actor's pid as JSON.

python -m rayvitals.faults.memory ADDRESS SCENARIO BYTES SECONDS

No scenario takes more than BYTES. Leave the node less room than that for the leak, and more for the others.
If a node has a resource with the name of the scenario, the scenario runs there.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import ray

from rayvitals.faults.catalogue import MARK

STEP_SECONDS = 0.5


def _steps(size: int, seconds: float) -> Iterator[bytes]:
    """Blocks that add up to `size`, evenly over that time."""
    count = max(int(seconds / STEP_SECONDS), 1)
    for _ in range(count):
        yield b"x" * (size // count)
        time.sleep(STEP_SECONDS)


class FeatureCache:
    def __init__(self) -> None:
        self._kept: list[bytes] = []

    def pid(self) -> int:
        return os.getpid()

    def leak(self, size: int, seconds: float) -> None:
        self._kept.extend(_steps(size, seconds))

    def load_model(self, size: int, seconds: float) -> None:
        with open("/dev/zero", "rb") as file:
            self._kept.extend(file.read(len(block)) for block in _steps(size, seconds))

    def sawtooth(self, size: int, seconds: float) -> None:
        for _ in range(6):
            self._kept.extend(_steps(size, seconds / 6))
            self._kept.clear()

    def page_cache(self, size: int, seconds: float) -> None:
        # In the working folder, since the temp folder may be a tmpfs, which is not reclaimed.
        with tempfile.TemporaryFile(dir=".") as file:
            for block in _steps(size, seconds):
                file.write(block)
                os.fsync(file.fileno())


def innocent() -> None:
    time.sleep(600)


def main(address: str, name: str, size: str, seconds: str) -> None:
    ray.init(address, log_to_driver=False)
    here: dict[str, Any] = {"resources": {name: 0.01}} if name in ray.cluster_resources() else {}
    cache: Any = ray.remote(num_cpus=0, **here)(FeatureCache).remote()
    pid = ray.get(cache.pid.remote())
    print(f"\n{MARK}{json.dumps({'name': name, 'pid': pid})}", flush=True)
    # Ray prefers to kill what it can retry.
    bystander = ray.remote(num_cpus=0, max_retries=1, **here)(innocent).remote()
    ray.get(getattr(cache, name).remote(int(size), float(seconds)))
    ray.cancel(bystander, force=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
