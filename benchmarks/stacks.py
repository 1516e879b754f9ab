"""`rayvitals stacks` on a node with 64 workers, and what the agent spends on them while they are silent.

The node is a stand-in. Its workers are real Pythons that have imported Ray, and its agent is the real one.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import compile_as_installed, cpu_seconds, spread
from rayvitals.events import Standstill
from tests.harness.stand_in import StandInNode

WORKERS, ROUNDS, WATCH_SECONDS = 64, 5, 180
PROGRAM = f"""
import os, time, ray
for _ in range({WORKERS}):
    if not os.fork():
        os.write(1, b"%d\\n" % os.getpid())
        break
time.sleep(3600)
"""


def agents_cpu(node):
    """With that of py-spy."""
    times = node.agent.cpu_times()
    return cpu_seconds(node.agent.pid) + times.children_user + times.children_system


def measure(node, folder):
    command = [sys.executable, "-m", "rayvitals", "stacks", "--json", f"--temp-dir={folder}"]

    def clocks():
        return time.monotonic(), agents_cpu(node) + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    rounds = []
    for _ in range(ROUNDS):
        before = clocks()
        (group,) = json.loads(subprocess.check_output(command))["groups"]
        rounds.append([now - then for now, then in zip(clocks(), before, strict=True)])
        assert group["where"] and len(group["processes"]) == WORKERS
    wall, cpu = zip(*rounds, strict=True)
    print(f"{WORKERS} workers: {spread(wall, ' s')}, {spread(cpu, ' CPU s')}, load {os.getloadavg()[0]:.0f}")
    before = agents_cpu(node)
    time.sleep(WATCH_SECONDS)
    share = 100 * (agents_cpu(node) - before) / WATCH_SECONDS
    noted = len({each.process.pid for each in node.records(Standstill)})
    print(f"agent and py-spy while all fall silent: {share:.2f}% of a core, {noted} workers noted")


def main():
    compile_as_installed()
    with tempfile.TemporaryDirectory() as folder, StandInNode(folder) as node:
        Path(folder, "session_latest").symlink_to(node.session_dir)
        (script := Path(folder, "rollout.py")).write_text(PROGRAM)
        with subprocess.Popen(
            [sys.executable, script], stdout=subprocess.PIPE, start_new_session=True
        ) as parent:
            try:
                for _ in range(WORKERS):
                    node.announce(int(parent.stdout.readline()))
                node.start_agent()
                measure(node, folder)
            finally:
                os.killpg(parent.pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
