"""Ranks that exit while the probe reads their groups all exit as they meant to.

A thread that comes back from torch while Python is finalizing aborts the process. To make that likely, the
probe here looks without a pause, and a control shows that it then happens unless the probe stops in time.
"""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest

from rayvitals.causes import Cause
from tests.harness.cluster import Cluster

#: Forked from one Python that has loaded torch, which takes seconds. Each opens a spool as a worker does.
RANKS = """
import atexit, gc, json, os, random, sys, time
import torch, torch.distributed as dist
from rayvitals.probe import frameworks, lifetime
from rayvitals.probe.progress import watch

folder, pairs, is_control = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True"
watch.LONGEST_LOOK_SECONDS = 0.0002
ENDINGS = {"returns": 0, "destroys": 0, "exits": 3, "raises": 1}

def be_a_rank(pair, rank, ending):
    lifetime.open_spool(folder, "node", "worker")
    dist.init_process_group("gloo", f"file://{folder}/store{pair}", world_size=2, rank=rank)
    for group in (None, dist.new_group()):
        dist.all_reduce(torch.ones(1), group=group)
    if is_control:
        atexit.unregister(watch._stop_at_exit)
    if not os.path.exists(f"{folder}/rayvitals/progress/node_{os.getpid()}"):
        os._exit(99)
    # From now on the probe's thread gives up the GIL hardly anywhere but inside torch.
    watch.Watch.look = lambda self: [self._has_moved() for _ in range(100)] and 0
    time.sleep(0.1 + random.Random(pair * 2 + rank).random() / 20)
    if ending == "destroys":
        dist.destroy_process_group()
    if ending == "raises":
        raise ValueError("the job's own")
    sys.exit(ENDINGS[ending])

outcomes = []
# Otherwise each exit would collect, and so copy, all of torch.
gc.freeze()
for pair in range(pairs):
    ending, pids = [*ENDINGS][pair % len(ENDINGS)], []
    for rank in (0, 1):
        pids.append(os.fork())
        if not pids[-1]:
            be_a_rank(pair, rank, ending)
    codes = (os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids)
    outcomes += ["as meant" if code == ENDINGS[ending] else f"status {code}" for code in codes]
print(json.dumps(outcomes))
"""
ACTORS = """
import os, sys

@ray.remote(num_cpus=0)
class Rank:
    def train(self, store, rank):
        import torch, torch.distributed as dist
        from rayvitals.probe.progress import watch
        watch.LONGEST_LOOK_SECONDS = 0.0002
        dist.init_process_group("gloo", store, world_size=2, rank=rank)
        dist.all_reduce(torch.ones(1))
        return os.getpid()
    def end(self):
        ray.actor.exit_actor()

for pair in range(6):
    ranks = [Rank.remote(), Rank.remote()]
    store = f"file://{os.getcwd()}/store{pair}"
    print("pids", *ray.get([each.train.remote(store, rank) for rank, each in enumerate(ranks)]))
    ray.wait([ranks[0].end.remote()])
"""


def outcomes(folder, count, is_control):
    arm = "from rayvitals.probe import frameworks; frameworks.watch()\n"
    command = [sys.executable, "-c", arm + RANKS, folder, str(count // 2), str(is_control)]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=1500)
    assert done.returncode == 0, done.stderr[-3000:]
    return Counter(json.loads(done.stdout.splitlines()[-1]))


def test_200_ranks_exit_cleanly(tmp_path):
    assert outcomes(tmp_path, 200, is_control=False) == {"as meant": 200}


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Python now parks such a thread")
def test_they_would_not_if_the_probe_went_on_looking(tmp_path):
    found = outcomes(tmp_path, 16, is_control=True)
    print(found)
    assert found["status -6"]


def test_actors_that_exit_or_go_out_of_scope_end_routinely():
    with Cluster(env={"GLOO_SOCKET_IFNAME": "lo"}) as cluster:
        cluster.start(cpus=1)
        lines = [line.split()[1:] for line in cluster.drive(ACTORS).splitlines() if line.startswith("pids")]
        exits = [cluster.exit_of(int(pid)) for pids in lines for pid in pids]
        assert len(exits) == 12
        assert {str(each.routine) for each in exits} <= {"exit_actor", "out_of_scope", "job_finished"}
        assert not cluster.incidents(cause=Cause.NATIVE_CRASH)
