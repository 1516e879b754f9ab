"""What following children costs a worker that starts many commands, and the agent beside DataLoaders."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import ray

from benchmarks.measuring import change, compile_as_installed, cpu_seconds, program, ratios, spread
from tests.harness.cluster import ROOT, Cluster
from tests.harness.waiting import free_port
from tests.probe.probed import Probed

PAIRS, COMMANDS, COUNTED, A_SECOND = 40, 50, 50, 100
RANKS, LOADERS, WINDOWS, WINDOW_SECONDS = 8, 4, 3, 10


@ray.remote(num_cpus=0)
class Worker:
    def commands(self):
        """Seconds for each, in all and on this thread."""
        began, used = time.perf_counter(), time.thread_time()
        for _ in range(COMMANDS):
            subprocess.run(["true"], check=True)
        return (time.perf_counter() - began) / COMMANDS, (time.thread_time() - used) / COMMANDS

    def steady_commands(self, seconds):
        began = time.monotonic()
        for number in range(seconds * A_SECOND):
            time.sleep(max(0, began + number / A_SECOND - time.monotonic()))
            subprocess.run(["true"], check=True)

    def instructions_to_start_python(self, **variables):
        env = {name: value for name, value in (os.environ | variables).items() if value}
        valgrind = [program("valgrind"), "--tool=callgrind", f"--callgrind-out-file={os.getcwd()}/python"]
        said = subprocess.run([*valgrind, sys.executable, "-c", ""], env=env, capture_output=True, text=True)
        return int(re.search(r"Collected : (\d+)", said.stderr)[1]) / 1e6

    def join(self, rank, port):
        import torch

        torch.distributed.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=RANKS)

    def train(self):
        """Ten steps a second, and new DataLoader workers for each epoch of ten seconds."""
        import torch

        while True:
            for batch in torch.utils.data.DataLoader(range(100), num_workers=LOADERS):
                torch.distributed.all_reduce(batch)
                time.sleep(0.1)


def instructions_for_a_command(switch):
    """In a Python that starts as a worker does, without Ray. Those of a run with no command are taken off."""
    counts = []
    for commands in (0, COUNTED):
        with tempfile.TemporaryDirectory() as folder:
            code = f"import subprocess\nfor _ in range({commands}): subprocess.run(['true'], check=True)"
            valgrind = [program("valgrind"), "--tool=callgrind", "--callgrind-out-file=counts.%p"]
            said = Probed(Path(folder)).run(code, switch=switch, before=valgrind, PYTHONHASHSEED="0").stderr
        counts.append(int(re.findall(r"Collected : (\d+)", said)[-1]))
    return (counts[1] - counts[0]) / COUNTED


def count_instructions():
    off, on = map(instructions_for_a_command, (None, "1"))
    print(f"a command, the worker's instructions: off {off:.0f}, on {100 * (on / off - 1):+.2f}%", flush=True)


def beside_the_log_monitor(what, agent, monitor):
    shares, sizes = {agent: [], monitor: []}, []
    for _ in range(WINDOWS):
        began, before = time.monotonic(), {pid: cpu_seconds(pid) for pid in shares}
        time.sleep(WINDOW_SECONDS)
        for pid, share in shares.items():
            share.append(100 * (cpu_seconds(pid) - before[pid]) / (time.monotonic() - began))
        process = psutil.Process(agent)
        sizes.append(f"{process.memory_info().rss / 1e6:.1f} MB and {process.num_fds()} descriptors")
    print(f"{what}: agent {spread(shares[agent], '%')}, log monitor {spread(shares[monitor], '%')}")
    print(f"  agent / log monitor {spread(ratios(shares[agent], shares[monitor]))}; {', '.join(sizes)}")


def drive(address, agent, monitor):
    ray.init(address=address, log_to_driver=False, logging_level="ERROR")
    off, on = (Worker.options(runtime_env={"env_vars": {"RAYVITALS": each}}).remote() for each in "01")
    timed = {off: [], on: []}
    for pair in range(PAIRS + 1):
        for worker in (off, on) if pair % 2 else (on, off):
            timed[worker].append(ray.get(worker.commands.remote()))
    for index, clock in enumerate(("wall time", "the worker's CPU")):
        without, with_us = ([each[index] * 1e6 for each in timed[worker][1:]] for worker in (off, on))
        print(f"a command, {clock}: off {spread(without, ' us', 0)}, on {change(with_us, without)}")
    starts = [{"RAYVITALS": ""}, {"RAYVITALS_FAMILY": ""}, {}]
    counts = [f"{ray.get(on.instructions_to_start_python.remote(**each)):.1f}" for each in starts]
    print("million instructions to start Python: off {}, on {}, on and as a child {}".format(*counts))

    running = on.steady_commands.remote(WINDOWS * WINDOW_SECONDS + 1)
    beside_the_log_monitor(f"{A_SECOND} commands a second", agent, monitor)
    ray.get(running)

    ranks, port = [Worker.remote() for _ in range(RANKS)], free_port()
    ray.get([each.join.remote(rank, port) for rank, each in enumerate(ranks)])
    training = [each.train.remote() for each in ranks]
    time.sleep(5)
    beside_the_log_monitor(f"{RANKS} ranks with {LOADERS} DataLoader workers each", agent, monitor)
    assert not ray.wait(training, timeout=0)[0]


def main():
    compile_as_installed()
    count_instructions()
    path = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
    with Cluster(env={"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}) as cluster:
        cluster.start(cpus=1)
        watched = (cluster.agents()[0].pid, cluster.processes("log_monitor.py")[0].pid)
        command = [sys.executable, "-u", "-m", "benchmarks.children", cluster.address, *watched]
        status = cluster.popen(command, stdout=None).wait()
        print(f"incidents: {len(cluster.incidents())}")
        sys.exit(status)


if __name__ == "__main__":
    drive(sys.argv[1], *map(int, sys.argv[2:])) if sys.argv[1:] else main()
