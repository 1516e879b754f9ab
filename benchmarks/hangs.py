"""What watching for hangs costs: the CPU time of the probe's thread in gloo ranks, and of their agent."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import compile_as_installed, cpu_seconds, spread
from tests.harness.stand_in import StandInNode
from tests.harness.worker_script import worker_command, worker_script

WINDOW_SECONDS, WINDOWS, SETTLE_SECONDS = 15, 3, 8
GROUP_COUNTS = (1, 32)
RANK = """
import os, sys, threading, time
import torch, torch.distributed as dist
from rayvitals.probe import background

rank, groups, store = os.environ["BENCHMARK"].split()
dist.init_process_group("gloo", store, world_size=2, rank=int(rank))
subgroups = [dist.new_group() for _ in range(int(groups) - 1)]
for group in subgroups:
    dist.barrier(group)
for _ in range(8):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
background.run(lambda: print("thread", threading.get_native_id(), flush=True))

def train(depth):
    if depth:
        return train(depth - 1)
    flag = torch.zeros(1)
    while not flag.item():
        time.sleep(0.05)
        flag[0] = os.path.exists(os.environ["HANG_NOW"])
        dist.all_reduce(flag)
    time.sleep(900) if dist.get_rank() else dist.barrier()

train(40)
"""


def start_rank(node, script, rank, groups):
    folder = node.session_dir.parent
    env = {"BENCHMARK": f"{rank} {groups} file://{folder}/store{groups}", "HANG_NOW": str(folder / "hang")}
    return subprocess.Popen(
        worker_command(script, node.session_dir, node.id),
        env=os.environ | env | {"RAYVITALS": "1", "GLOO_SOCKET_IFNAME": "lo"},
        stdout=subprocess.PIPE,
        text=True,
    )


def thread_clock(process):
    thread = next(line for line in process.stdout if line.startswith("thread ")).split()[1]
    return lambda: int(Path(f"/proc/{process.pid}/task/{thread}/schedstat").read_text().split()[0]) / 1e9


def shares(clocks):
    time.sleep(SETTLE_SECONDS)
    found = {name: [] for name in clocks}
    for _ in range(WINDOWS):
        began, before = time.monotonic(), {name: clock() for name, clock in clocks.items()}
        time.sleep(WINDOW_SECONDS)
        for name, clock in clocks.items():
            found[name].append(100 * (clock() - before[name]) / (time.monotonic() - began))
    return {name: spread(values, "% of a core", 3) for name, values in found.items()}


def main():
    compile_as_installed()
    with tempfile.TemporaryDirectory() as name, StandInNode(name) as node:
        script = worker_script(name, RANK)
        node.start_agent()
        agent = {"agent": lambda: cpu_seconds(node.agent.pid)}
        print(f"agent without ranks: {shares(agent)['agent']}")
        ranks = {(g, rank): start_rank(node, script, rank, g) for g in GROUP_COUNTS for rank in (0, 1)}
        try:
            clocks = agent | {key: thread_clock(process) for key, process in ranks.items()}
            training = shares(clocks)
            Path(name, "hang").touch()
            hung = shares(clocks)
            assert node.metric("collective_blocked_since_timestamp_seconds"), "the ranks were not watched"
        finally:
            for process in ranks.values():
                process.kill()
        for groups in GROUP_COUNTS:
            print(f"a rank in {groups} groups, training: {training[groups, 0]}")
            print(f"a rank in {groups} groups, blocked: {hung[groups, 0]}; late: {hung[groups, 1]}")
        print(f"agent with {len(ranks)} ranks, training: {training['agent']}; hung: {hung['agent']}")


if __name__ == "__main__":
    main()
