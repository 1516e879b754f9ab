"""CPU clocks, spreads, the peers' programs and a worker's ordinary output."""

import compileall
import os
import random
import shutil
import statistics
import sys
import time

from tests.harness.cluster import ROOT

LINES = (
    "epoch {a} step {b} loss 0.{b} lr 3e-05 grad_norm 1.{a} tokens/s {b} memory {a} GiB",
    "node-{a}:{b}:{b} [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/IPC",
    "2026-01-01 10:00:00,{a} INFO streaming_executor.py:108 -- Memory usage on this node: {b} MiB",
    "UserWarning: the CUDA device has no error; the worker failed to find cached file {b}",
)


def compile_as_installed():
    """pip compiles what it installs, but not a checkout, and PYTHONDONTWRITEBYTECODE may keep it so."""
    compileall.compile_dir(ROOT / "exporter", quiet=1)


def cpu_seconds(pid):
    """Of all its threads, past and present, to the nanosecond. This is how Linux numbers that clock."""
    return time.clock_gettime(~pid << 3 | 2)


def spread(values, unit="", digits=2, average=statistics.median):
    middle, low, high = (f"{each(values):.{digits}f}" for each in (average, min, max))
    return f"{middle}{unit} ({low} to {high})"


def ratios(tops, bottoms):
    return [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]


def change(on, off):
    """The median of paired changes, with its 95% interval by the bootstrap."""
    changes, chance = [100 * (ratio - 1) for ratio in ratios(on, off)], random.Random(0)
    medians = sorted(statistics.median(chance.choices(changes, k=len(changes))) for _ in range(2000))
    return f"{statistics.median(changes):+.1f}% ({medians[50]:+.1f} to {medians[-50]:+.1f}; {len(on)} pairs)"


def program(name):
    path = shutil.which(name, path=f"{ROOT}/.cache/debian/usr/bin{os.pathsep}{os.environ['PATH']}")
    return path or sys.exit(f"This benchmark needs {name}, from the Debian package of that name.")


def megabyte_of_output():
    """Lines of 100 bytes, with words that rules start to match."""
    chance = random.Random(0)
    lines = (chance.choice(LINES).format(a=chance.randrange(250), b=step) for step in range(10_000))
    return "".join(f"{line:.<99}\n" for line in lines)
