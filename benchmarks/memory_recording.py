"""Records the memory of healthy runs, each in a cgroup of its own, for `benchmarks.memory`. It needs root.

python -m benchmarks.memory_recording programs     # each of memory_programs.py
python -m benchmarks.memory_recording JOB...       # those of memory_jobs.py, together on one Ray
"""

import gzip
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import astuple
from pathlib import Path

import psutil

from benchmarks.memory_programs import PROGRAMS
from rayvitals.sources.kernel.cgroups import MemoryCgroup
from rayvitals.sources.memory.limits import cgroup_usage
from rayvitals.sources.memory.trees import Trees
from rayvitals.sources.processes.table import command_line, component
from rayvitals.sources.processes.tree import ProcessTree
from tests.harness.cluster import Cluster
from tests.harness.container import container

HERE = Path(__file__).parent
LIMIT, SAMPLE_SECONDS = 10 << 30, 5
PROGRAM_SECONDS, JOB_SECONDS, RAY_SECONDS = 900, 180, 225


class Recording:
    def __init__(self, name, cgroup, processes):
        self._name, self._cgroup, self._processes = name, cgroup, processes
        self._names = {process.pid: "driver" for process in processes}
        self._samples, self._trees = [], Trees(ProcessTree())

    def sample(self, seconds):
        self._names = self._rays_processes() | self._names
        usage, (trees, private) = (
            cgroup_usage(MemoryCgroup(self._cgroup), LIMIT),
            self._trees.scan(self._names),
        )
        self._samples.append(
            [round(seconds, 1), usage.used, usage.shared, private, list(map(astuple, trees))]
        )

    def save(self):
        assert not any(process.poll() for process in self._processes), f"{self._name} was not healthy"
        text = json.dumps({"names": self._names, "samples": self._samples})
        (HERE / "memory_runs" / f"{self._name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))

    def _rays_processes(self):
        """Without the forked children of workers, which keep their parent's title."""
        kinds = {}
        for pid in map(int, (self._cgroup / "cgroup.procs").read_text().split()):
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                kind = component(command_line(process))
                if kind and (kind != "worker" or process.parent().name() == "raylet"):
                    kinds[pid] = str(kind)
        return kinds


def record(recordings, seconds):
    began = time.monotonic()
    while (now := time.monotonic() - began) < seconds:
        for recording in recordings:
            recording.sample(now)
        time.sleep(SAMPLE_SECONDS)
    for recording in recordings:
        recording.save()


def record_programs():
    with ExitStack() as held:
        folder, recordings = held.enter_context(tempfile.TemporaryDirectory()), []
        for name in PROGRAMS:
            cgroup, inside = held.enter_context(container(LIMIT))
            command = [*inside, sys.executable, HERE / "memory_programs.py", name, folder]
            process = held.enter_context(subprocess.Popen(command, start_new_session=True))
            held.callback(os.killpg, process.pid, signal.SIGKILL)
            recordings.append(Recording(name, cgroup, [process]))
        record(recordings, PROGRAM_SECONDS)


def record_jobs(names):
    with container(LIMIT) as (cgroup, inside), Cluster() as cluster:
        cluster.start("--object-store-memory=500000000", prefix=inside, cpus=10, dashboard="serve" in names)
        command = [*inside, cluster.bin / "python", HERE / "memory_jobs.py", cluster.address]
        drivers = [cluster.popen([*command, name, JOB_SECONDS, cluster.folder / name]) for name in names]
        record([Recording("-".join(["ray", *names]), cgroup, drivers)], RAY_SECONDS)


if __name__ == "__main__":
    record_programs() if sys.argv[1:] == ["programs"] else record_jobs(sys.argv[1:])
