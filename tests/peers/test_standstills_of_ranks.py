"""Real gloo ranks and the real agent, on a stand-in node."""

import os
import subprocess
from contextlib import ExitStack

from rayvitals.events import Standstill
from tests.harness.stand_in import StandInNode
from tests.harness.waiting import wait_for
from tests.harness.worker_script import worker_command, worker_script

#: Each spends nearly all its time at one line, and prints nothing. One without a rank does no more than that.
JOB = """
import os, time
import torch, torch.distributed as dist
if rank := os.environ["PLACE"]:
    dist.init_process_group("gloo", "file://" + os.path.abspath("store"), world_size=2, rank=int(rank))
print("ready", flush=True)
while True:
    time.sleep(0.5)
    rank and dist.all_reduce(torch.zeros(1))
"""


def test_a_rank_that_goes_on_with_its_collectives_does_not_stand_still(tmp_path):
    script = worker_script(tmp_path, "import runpy; runpy.run_path('job.py')")
    (tmp_path / "job.py").write_text(JOB)
    with StandInNode(tmp_path, {"RAYVITALS_HANG_SECONDS": "12"}) as node, ExitStack() as running:
        command = worker_command(script, node.session_dir, node.id)

        def start(place):
            env = os.environ | {"RAYVITALS": "1", "GLOO_SOCKET_IFNAME": "lo", "PLACE": place}
            worker = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE)
            running.enter_context(worker)
            running.callback(worker.kill)
            return worker

        workers = [start(place) for place in ("", "0", "1")]
        for worker in workers:
            assert b"ready\n" in worker.stdout
        node.start_agent()
        wait_for(lambda: any(each.looks > 3 for each in node.records(Standstill)), "a fourth look", 120)
        assert {each.process.pid for each in node.records(Standstill)} == {workers[0].pid}
