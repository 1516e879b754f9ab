"""Three real torch ranks and the real agent. Rank 2 comes late to each call in which a backend connects."""

import contextlib
import re
import subprocess
from pathlib import Path

import pytest

from rayvitals import api
from rayvitals.causes import Cause
from rayvitals.events import RankChanged, RankState
from tests.harness.stand_in import StandInNode
from tests.harness.waiting import free_port, wait_for
from tests.probe.probed import NODE_ID, Probed

STALL_SECONDS = 2
#: Each rank runs the lines that it is sent, and prints one back for each.
RANK = """
    import torch, torch.distributed as dist, torch.distributed.tensor, torch._dynamo
    import tests.harness.lazy_backend
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard, register_fsdp_forward_method
    from torch.nn.parallel import DistributedDataParallel

    class Model(torch.nn.Sequential):
        def __init__(self, device="cpu"):
            super().__init__(torch.nn.Linear(3, 3, device=device))
        def generate(self, x):
            time.sleep(0.2)
            return self[0](x)

    def shard():
        model, mesh = Model(), init_device_mesh("cpu", (3,))
        fully_shard(model[0], mesh=mesh)
        register_fsdp_forward_method(fully_shard(model, mesh=mesh), "generate")
        return model

    def fill_slowly(module):
        time.sleep(2 * float(os.environ["RAYVITALS_STALL_SECONDS"]))
        module.to_empty(device="cpu")

    for line in sys.stdin:
        exec(line)
        print("done", file=sys.stderr)
"""


class Ranks:
    def __init__(self, node, processes, backend):
        self.node, self.processes, self.backend = node, processes, backend

    def send(self, line, ranks=(0, 1, 2)):
        for rank in ranks:
            print(line, file=self.processes[rank].stdin, flush=True)

    def finish(self):
        for process in self.processes:
            said = []
            while (line := process.stderr.readline()) != "done\n":
                assert line, "".join(said)
                said.append(line)

    def run(self, line):
        self.send(line)
        self.finish()

    def new_world(self):
        """Returns the line that joins it. Its port makes it another group than the last."""
        self.run("dist.is_initialized() and dist.destroy_process_group()")
        self.run(f"os.environ.update(MASTER_PORT='{free_port()}', RANK=os.environ['PLACE'])")
        self.earlier = {incident.id for incident in self.node.incidents()}
        return f"dist.init_process_group('{self.backend}')"

    def incidents(self):
        return [incident for incident in self.node.incidents() if incident.id not in self.earlier]

    def stall_in(self, line):
        """The incident that rank 2's lateness raises, once it has come and the incident has recovered."""
        self.earlier = {incident.id for incident in self.node.incidents()}
        self.send(line, ranks=(0, 1))
        wait_for(self.incidents, "the stall")
        self.send(line, ranks=(2,))
        self.finish()
        wait_for(lambda: all(each.recovered for each in self.incidents()), "its recovery")
        (stall,) = self.incidents()
        assert stall.cause is Cause.COLLECTIVE_STALLED
        return stall


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    env = {"RAYVITALS_STALL_SECONDS": str(STALL_SECONDS)}
    node, probed = StandInNode(folder, env), Probed(folder)
    node.id, probed.session = NODE_ID, node.session_dir
    env |= {"MASTER_ADDR": "127.0.0.1", "WORLD_SIZE": "3", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    with node, contextlib.ExitStack() as stack:
        started = []
        for rank in "012":
            process = probed.start(RANK, PLACE=rank, PYTHONPATH=str(Path(__file__).parents[2]), **env)
            started.append(stack.enter_context(process))
            stack.callback(subprocess.Popen.kill, process)
        node.start_agent()
        yield node, started


@pytest.fixture(params=["gloo", "lazy"])
def ranks(request, processes):
    return Ranks(*processes, request.param)


def blamed(stall):
    return [int(rank) for rank in re.findall(r"Rank (\d) \(pid \d+\) on this node has", stall.summary)]


def test_only_the_late_rank_is_named_at_the_rendezvous(ranks):
    stall = ranks.stall_in(ranks.new_world())
    assert blamed(stall) == [2]

    def explained():
        found = api.explain(ranks.node.logs / "rayvitals").incidents
        return any("The wait was for rank 2 on" in each.summary for each in found if each.id == stall.id)

    wait_for(explained, "explain to name the late rank")
    changes = ranks.node.records(RankChanged)
    assert {change.backend for change in changes if change.state is RankState.OK} >= {ranks.backend}


@pytest.mark.parametrize(
    ("before", "line"),
    [
        pytest.param("pass", "DistributedDataParallel(Model())", id="DDP"),
        pytest.param("model = shard()", "model(torch.ones(3))", id="FSDP2"),
        pytest.param("model = shard()", "model.generate(torch.ones(3))", id="FSDP2 generate"),
    ],
)
def test_only_the_late_rank_is_named_where_a_lazy_backend_connects(ranks, before, line):
    ranks.run(ranks.new_world())
    ranks.run(before)
    assert blamed(ranks.stall_in(line)) == [2]
    assert RankState.FAILED not in {change.state for change in ranks.node.records(RankChanged)}


@pytest.mark.parametrize(
    ("backend", "line"),
    [
        ("lazy", "dist.barrier()"),
        ("gloo", "init_device_mesh('cpu', (3,), backend_override={0: 'gloo'})"),
        ("lazy", "init_device_mesh('cpu', (1, 3)); dist.barrier()"),
    ],
)
def test_only_the_late_rank_is_named_at_a_first_barrier_or_a_device_mesh(processes, backend, line):
    ranks = Ranks(*processes, backend)
    ranks.run(ranks.new_world())
    assert blamed(ranks.stall_in(line)) == [2]


def test_ranks_that_are_all_busy_in_a_constructor_are_no_stall(ranks):
    ranks.run(ranks.new_world())
    ranks.run(
        "FullyShardedDataParallel(Model('meta'), device_id=torch.device('cpu'), param_init_fn=fill_slowly)"
    )

    def wrapped():
        return [c for c in ranks.node.records(RankChanged) if c.phase == "model_wrap" and c.seconds][-3:]

    wait_for(lambda: [c.seconds > 2 * STALL_SECONDS for c in wrapped()] == [True] * 3, "the three ends")
    assert ranks.incidents() == []


def test_a_constructor_that_raises_fails_the_wrapping_and_a_second_try_recovers(ranks):
    ranks.run(ranks.new_world())
    uneven = "torch.nn.Sequential(*[Model() for _ in range(dist.get_rank() + 1)])"
    ranks.run(f"with __import__('contextlib').suppress(RuntimeError): DistributedDataParallel({uneven})")

    def failing():
        return [each.phase for each in ranks.node.incidents() if not each.recovered]

    wait_for(lambda: failing() == ["model_wrap"] * 3, "each rank's failure")
    ranks.run("DistributedDataParallel(Model())")
    wait_for(lambda: not failing(), "their recovery")
