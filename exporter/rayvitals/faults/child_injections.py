"""What the catalogue's workers do with their children. Runs inside Ray's workers and those children.

Each takes a folder. The child that is to fail writes its pid to the file `child` there.
"""

import concurrent.futures
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from rayvitals.faults.injections import device_init_error, ordinary_error, segfault

Fate = Callable[[Path], object]


class EngineDeadError(Exception):
    pass


def _announce(folder: Path) -> None:
    (folder / "pid").write_text(str(os.getpid()))
    (folder / "pid").rename(folder / "child")


def crashes(folder: Path) -> None:
    _announce(folder)
    segfault()


def awaits_a_signal(folder: Path) -> None:
    _announce(folder)
    time.sleep(600)


def outgrows_its_cgroup(folder: Path) -> None:
    """The folder's link `cgroup` leads to one with a small limit."""
    _announce(folder)
    (folder / "cgroup/cgroup.procs").write_text(str(os.getpid()))
    len(b"x" * (400 << 20))


def finds_no_device(folder: Path) -> None:
    _announce(folder)
    device_init_error()


def raises(folder: Path) -> None:
    _announce(folder)
    ordinary_error()


def _start(method: str, target: Callable[..., object], *args: object) -> Any:
    process = multiprocessing.get_context(method).Process(target=target, args=args)  # type: ignore[attr-defined]
    process.start()
    return process


def _engine_core(method: str, fate: Fate, folder: Path) -> None:
    worker = _start(method, fate, folder)
    worker.join()
    sys.exit(1)


def engine(method: str, fate: Fate, folder: Path) -> None:
    """As in vLLM, a core process starts the one that does the work."""
    _start(method, _engine_core, method, fate, folder).join()
    raise EngineDeadError("EngineCore encountered an issue.")


def engine_then_exit(fate: Fate, folder: Path) -> None:
    wait([_start("fork", fate, folder).sentinel])
    sys.exit(1)


def engine_then_hang(fate: Fate, folder: Path) -> None:
    answers = multiprocessing.get_context("fork").SimpleQueue()
    _start("fork", fate, folder)
    answers.get()


def pool_then_hang(fate: Fate, folder: Path) -> None:
    """A pool replaces its dead process, and waits for ever for the lost result."""
    multiprocessing.get_context("fork").Pool(1).apply(fate, [folder])


def command(folder: Path) -> None:
    subprocess.run(["sh", "-c", 'echo $$ >"$0" && kill -SEGV $$', folder / "child"], check=True)


class _Samples:
    def __init__(self, fate: Fate | None, folder: Path) -> None:
        self._fate, self._folder = fate, folder

    def __len__(self) -> int:
        return 64

    def __getitem__(self, index: int) -> int:
        if self._fate is not None and index == 5:
            self._fate(self._folder)
        return index


def data_loader(fate: Fate | None, folder: Path) -> int:
    import torch

    samples: Any = _Samples(fate, folder)
    return sum(int(batch) for batch in torch.utils.data.DataLoader(samples, num_workers=2))


def data_loaders(folder: Path) -> int:
    import torch

    samples: Any = _Samples(None, folder)
    next(iter(torch.utils.data.DataLoader(samples, num_workers=2)))
    return data_loader(None, folder)


def pools(folder: Path) -> None:
    for method in ("spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            pool.map(abs, range(4))
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as executor:
        list(executor.map(abs, range(4)))
    ordinary_error()


def ends_its_children(folder: Path) -> None:
    """Then it fails by itself, and must not be taken for a victim of theirs."""
    with suppress(subprocess.TimeoutExpired):
        subprocess.run(["sleep", "60"], timeout=2.5)
    for stop in ("terminate", "kill"):
        (folder / "child").unlink(missing_ok=True)
        child = _start("fork", awaits_a_signal, folder)
        while not (folder / "child").exists():
            time.sleep(0.01)
        getattr(child, stop)()
        child.join()
    subprocess.run(["false"], check=True)


def outlives(fate: Fate, folder: Path) -> None:
    _start("fork", fate, folder).join()


def works_on(fate: Fate, folder: Path) -> None:
    """It never looks at its dead child, and has little to do."""
    _start("fork", fate, folder)
    for _ in range(6000):
        time.sleep(0.1)


def joins_a_group(folder: Path) -> None:
    import torch  # noqa: F401

    ranks = [_start("fork", _be_a_rank, rank, folder) for rank in range(2)]
    for rank in ranks:
        rank.join()


def _be_a_rank(rank: int, folder: Path) -> None:
    import torch

    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
