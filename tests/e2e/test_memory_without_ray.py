"""A real leak up to a real cgroup's limit, where the kernel kills a bystander first."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from rayvitals.causes import Cause, Role
from rayvitals.events import MemoryFilled
from rayvitals.sources.kernel.cgroups import MemoryCgroup
from rayvitals.sources.memory.limits import cgroup_usage
from tests.harness.cgroups import NodeCgroup
from tests.harness.stand_in import StandInNode
from tests.harness.waiting import wait_for

BYSTANDER = "import sys, time; sys.stdin.read(); kept = b'x' * 40_000_000; time.sleep(40)"
LIMIT = 200 * 10**6
#: It grows by one step for each line that it is sent, and on its own once there are no more.
LEAK = """
import sys, time
kept = []
for _ in range(200):
    sys.stdin.readline() or time.sleep(0.08)
    kept.append(b"x" * 2_000_000)
    print(flush=True)
"""


@pytest.mark.parametrize("disabled", ["kernel,devices", "exit_status,kernel,devices"])
def test_the_grower_is_on_record_before_the_kernels_kills_and_is_their_one_root(tmp_path, disabled):
    env = {"RAYVITALS_DISABLE": disabled, "RAYVITALS_STATE_DIR": str(tmp_path / "state")}
    (log := tmp_path / "termination-log").touch()
    prelude = "from rayvitals.sinks.termination_log import TerminationLog as Log\n"
    prelude += f"Log.__init__.__defaults__ = ({str(log)!r}, *Log.__init__.__defaults__[1:])"
    with (
        NodeCgroup() as cgroups,
        cgroups.capped(LIMIT) as capped,
        StandInNode(tmp_path, env, prelude) as node,
        subprocess.Popen(
            [sys.executable, "-c", LEAK], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        ) as leak,
        subprocess.Popen([sys.executable, "-c", BYSTANDER], stdin=subprocess.PIPE) as innocent,
    ):
        node.announce(innocent.pid, "Innocent")
        node.announce(leak.pid, "FeatureCache")
        for pid in (node.raylet_pid, innocent.pid, leak.pid):
            (capped / "cgroup.procs").write_text(str(pid))
        Path(f"/proc/{innocent.pid}/oom_score_adj").write_text("1000")
        node.start_agent()
        innocent.stdin.close()

        def warning():
            # Short of the limit, so that the kill cannot overtake an agent that the machine keeps waiting.
            if cgroup_usage(MemoryCgroup(capped), LIMIT).share < 0.93:
                leak.stdin.write(b"\n")
                leak.stdout.readline()
            return log.read_text()

        warned = wait_for(warning, "the warning", 60)
        leak.stdin.close()
        wait_for(lambda: len(node.incidents()) == 2, "both kills")
        root, follower = sorted(node.incidents(), key=lambda each: each.role is Role.CASCADE)
    assert warned.startswith("rayvitals: memory was nearly full at ")
    assert f"that its cgroup allows. FeatureCache (pid {leak.pid}" in warned
    assert node.records(MemoryFilled, tmp_path / "state" / node.session_dir.name)[0].time < root.time
    assert (root.cause, follower.caused_by) == (Cause.KERNEL_OOM_KILL, root.id)
    grower = (
        rf"FeatureCache \(pid {leak.pid}\), the biggest of Ray's processes, grew from \d+ to \d+ MB in \d+ s"
    )
    assert re.match(rf"{grower}\. Worker \d+ \(Innocent\) was killed by the kernel", root.summary)
