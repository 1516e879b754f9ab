"""Instructions in a real worker's start, tasks and DDP steps, with the plugin on and off.

Counted by valgrind, since the differences are below the noise of any timing.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import ray

from benchmarks.measuring import compile_as_installed, program, spread
from tests.harness.cluster import ROOT, Cluster
from tests.harness.waiting import free_port

ROUNDS, TASKS, STEPS = 5, 200, 20
#: valgrind writes out its counts whenever this otherwise unused C function is called.
MARK = "getloadavg"


def counted(switch, name, from_the_start=False):
    valgrind = f"{program('valgrind')} -q --tool=callgrind --separate-threads=yes --dump-before={MARK}"
    valgrind += f" --callgrind-out-file={os.getcwd()}/{name}{switch}"
    valgrind += f" --instr-atstart={'yes' if from_the_start else 'no'}"
    variables = {"RAYVITALS": switch, "PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
    return {"py_executable": f"{valgrind} {sys.executable}", "env_vars": variables}


def mark(switch):
    assert ("rayvitals.probe" in sys.modules) == (switch == "1")
    getattr(os, MARK)()
    return os.getpid()


def count_in(path):
    return int(re.search(r"^totals: (\d+)", path.read_text(), re.MULTILINE)[1])


def last_count(name, switch):
    """Between the last two marks, on the main thread. Ray's other threads tick by the clock."""
    latest = max(Path().glob(f"{name}{switch}.*-01"), key=lambda path: int(path.suffix[1:].split("-")[0]))
    return count_in(latest)


def begin_counting(pid):
    subprocess.run([program("callgrind_control"), "--instr=on", str(pid)], check=True, capture_output=True)


@ray.remote(num_cpus=0)
class Rank:
    def mark(self, switch):
        return mark(switch)

    def mark_the_probes_thread(self):
        sys.modules["rayvitals.probe.background"].run(getattr(os, MARK))

    def join(self, port):
        import torch

        torch.distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=0, world_size=1)
        layers = torch.nn.Sequential(*(torch.nn.Linear(16, 16) for _ in range(4)))
        self.model, self.batch = torch.nn.parallel.DistributedDataParallel(layers), torch.ones(4, 16)

    def train(self, switch):
        mark(switch)
        for _ in range(STEPS):
            self.model.zero_grad()
            self.model(self.batch).sum().backward()
        mark(switch)


def a_start(switch):
    """With the work that the main thread hands to the probe's, since it waits for that."""
    worker = Rank.options(runtime_env=counted(switch, "start", True)).remote()
    ray.get(worker.mark.remote(switch))
    main, handed = last_count("start", switch), 0
    if switch == "1":
        ray.get(worker.mark_the_probes_thread.remote())
        handed = sum(map(count_in, Path().glob("start1.2-*")))
        print(f"a start, on: main thread {main / 1e6:.1f} million, the probe's {handed / 1e6:.1f} million")
    return [main + handed]


def a_task(switch):
    task = ray.remote(runtime_env=counted(switch, "task"))(lambda marks: marks and mark(switch))
    begin_counting(pid := ray.get(task.remote(True)))
    counts = []
    for _ in range(ROUNDS + 1):
        for _ in range(TASKS - 1):
            ray.get(task.remote(False))
        assert ray.get(task.remote(True)) == pid
        counts.append(last_count("task", switch) / TASKS)
    return counts[1:]


def a_ddp_step(switch):
    rank = Rank.options(runtime_env=counted(switch, "step")).remote()
    ray.get(rank.join.remote(free_port()))
    begin_counting(ray.get(rank.mark.remote(switch)))
    counts = []
    for _ in range(ROUNDS + 1):
        ray.get(rank.train.remote(switch))
        counts.append(last_count("step", switch) / STEPS)
    return counts[1:]


def drive(address):
    ray.init(address=address, log_to_driver=False, logging_level="ERROR")
    for measure in (a_start, a_task, a_ddp_step):
        off, on = ([count / 1e6 for count in measure(switch)] for switch in "01")
        changes = [100 * (one / other - 1) for one, other in zip(on, off, strict=True)]
        name = measure.__name__.replace("_", " ")
        print(f"{name}: off {spread(off, ' million', 3)}, on adds {spread(changes, '%')}", flush=True)


def main():
    compile_as_installed()
    env = {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo", "RAY_num_workers_soft_limit": "16"}
    with Cluster(env=env | {"RAY_worker_register_timeout_seconds": "600"}) as cluster:
        cluster.start(cpus=1)
        command = [sys.executable, "-m", "benchmarks.instructions", cluster.address]
        sys.exit(cluster.popen(command, stdout=None).wait())


if __name__ == "__main__":
    drive(sys.argv[1]) if sys.argv[1:] else main()
