"""Collective setups, a bad node and a lost one, on two hosts with real torch and gloo."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from rayvitals.events import RankChanged
from tests.harness.cluster import Cluster, exhaustive
from tests.harness.native import build_crasher
from tests.harness.otlp import OtlpReceiver
from tests.harness.prometheus import Prometheus
from tests.harness.two_nodes import HEAD_IP, OTHER_IP, SecondHost
from tests.harness.waiting import wait_for

MISSING_RANK = (
    "(rayvitals_collective_member"
    " unless on (group, rank) rayvitals_collective_waiting_since_timestamp_seconds)"
    " and on (group) rayvitals_collective_waiting_since_timestamp_seconds"
)
PRELUDE = f"""
import ctypes, datetime, os, time
from rayvitals.faults import injections
print("job", ray.get_runtime_context().get_job_id())

def on_both(act):
    ranks = [ray.remote(resources={{node: 1}})(injections.Victim).remote() for node in "ab"]
    # So that neither rank is late merely because torch is slow to import.
    ray.get([actor.do.remote(lambda: __import__("torch._dynamo") and None) for actor in ranks])
    ray.wait([actor.do.remote(act, rank) for rank, actor in enumerate(ranks)], num_returns=2)

def join(rank, port, backend="gloo", seconds=100):
    import torch
    address, patience = f"tcp://{HEAD_IP}:{{port}}", datetime.timedelta(seconds=seconds)
    torch.distributed.init_process_group(backend, address, patience, 2, rank)
    return torch

def train(loop, failures=0):
    from ray import train
    from ray.train.torch import TorchTrainer
    scaling = train.ScalingConfig(num_workers=2, placement_strategy="STRICT_SPREAD")
    retries = train.FailureConfig(max_failures=failures)
    TorchTrainer(loop, scaling_config=scaling, run_config=train.RunConfig(failure_config=retries)).fit()
"""

#: Holds the second node's rank up inside Train's own setup, just before it would call torch.
HOLDUP = """
import logging, os, time
def wait(record):
    while record.funcName == "_setup_torch_process_group" and not os.path.exists(GO_ON):
        time.sleep(0.05)
GO_ON = os.path.join(os.path.dirname(__file__), "go-on")
def on_second_node():
    if "NCCL_DEBUG" in os.environ:
        logging.getLogger("ray.train.torch.config").setLevel(logging.DEBUG)
        logging.getLogger("ray.train.torch.config").addFilter(wait)
"""


@dataclass
class Site:
    cluster: Cluster
    host: SecondHost
    prometheus: Prometheus
    otlp: OtlpReceiver

    def start(self, code, **options):
        self.driver = self.cluster.popen(self.cluster.script(PRELUDE + code), **options)
        wait_for(lambda: "\njob " in "\n" + self.driver.output.read_text(), "the job", 60)
        self.job = ("\n" + self.driver.output.read_text()).partition("\njob ")[2].split()[0]

    def finish(self, status=0):
        assert self.driver.wait(240) == status, self.driver.output.read_text()[-5000:]
        wait_for(
            lambda: not self.cluster.processes("ray::Victim") + self.cluster.processes("TrainWorker"),
            "its workers",
        )

    def run(self, code, status=0, **options):
        self.start(code, **options)
        self.finish(status)

    def explained(self, count):
        wait_for(
            lambda: sum(i.count for i in self.cluster.incidents(job_id=self.job)) >= count,
            f"{count} incidents",
        )
        self.answer = self.cluster.explain("--cluster", "--address", self.cluster.address)
        return [incident for incident in self.answer["incidents"] if incident["job_id"] == self.job]

    def series(self, promql):
        return [found["metric"] for found in wait_for(lambda: self.prometheus.query(promql), promql, 60)]


@pytest.fixture(scope="module")
def site():
    with Cluster() as cluster:
        host = SecondHost(cluster)
        with OtlpReceiver(cluster.folder, HEAD_IP) as otlp:
            cluster.env |= {
                "OTEL_EXPORTER_OTLP_ENDPOINT": otlp.http_endpoint,
                "RAYVITALS_STALL_SECONDS": "15",
            }
            cluster.env |= {
                "RAYVITALS_STATE_DIR": str(cluster.folder / "state"),
                "RAY_health_check_period_ms": "1000",
            }
            host.start_nodes("--num-gpus=2", other_env={"NCCL_DEBUG": "WARN", "BROKEN_GPUS": "1"}, cpus=4)
            files = [str(cluster.temp_dir / "prom_metrics_service_discovery.json")]
            scrape = {"job_name": "ray", "file_sd_configs": [{"files": files, "refresh_interval": "1s"}]}
            with Prometheus(cluster.folder, [scrape]) as prometheus:
                yield Site(cluster, host, prometheus, otlp)


@pytest.mark.parametrize("v2", ["1", exhaustive("0")], ids=["train_v2", "train_v1"])
def test_a_healthy_trainer_is_timed_in_one_trace_and_raises_nothing(site, v2):
    code = """
def loop():
    import torch, ray.train.torch
    ray.train.torch.prepare_model(torch.nn.Linear(4, 4))(torch.ones(4)).sum().backward()
train(loop)
"""
    known = {span["trace_id"] for span in site.otlp.spans()}
    site.run(code, env={"RAY_TRAIN_V2_ENABLED": v2})

    def trace():
        new = [
            s for s in site.otlp.spans() if s["name"].startswith("collective.") and s["trace_id"] not in known
        ]
        return new if len(new) >= 5 else None

    spans = wait_for(trace, "the group's trace")
    assert len({span["trace_id"] for span in spans}) == 1
    assert sorted(span["resource"]["host.name"] for span in spans if "model_wrap" in span["name"]) == [
        "node-a",
        "node-b",
    ]
    site.series('count(rayvitals_collective_setup_seconds_count{phase="model_wrap", outcome="ok"} > 0) == 2')
    assert site.explained(0) == []


def test_a_rank_that_crashes_in_nccl_is_the_one_root_however_often_train_retries(site):
    code = f"""
def loop():
    import torch
    class Crashes(torch.nn.Linear):
        def named_modules(self, *args, **kwargs):
            if "NCCL_DEBUG" in os.environ:
                ctypes.CDLL("{build_crasher(site.cluster.folder)}").ncclTopoGetLocal()
            return super().named_modules(*args, **kwargs)
    if "NCCL_DEBUG" in os.environ:
        print("second node's rank:", torch.distributed.get_rank())
    torch.nn.parallel.DistributedDataParallel(Crashes(4, 4))
train(loop, failures=1)
"""
    site.run(code, status=1)
    wait_for(
        lambda: sum(i.count for i in site.cluster.incidents(cause="collective_crash")) == 2, "both crashes"
    )
    root, *others = site.explained(2)
    assert (root["cause"], root["role"], root["count"]) == ("collective_crash", "root", 2)
    assert (root["node"], root["host"], root["phase"]) == (OTHER_IP, "node-b", "model_wrap")
    assert f"second node's rank: {root['rank']}" in site.driver.output.read_text()
    assert "ncclTopoGetLocal" in root["summary"]
    assert {(other["role"], other["caused_by"]) for other in others} <= {("cascade", root["id"])}
    assert any("NCCL_DEBUG" in note["text"] for note in site.answer["notes"])
    assert site.series('rayvitals_incidents_total{cause="collective_crash"} == 2')[0]["ip"] == OTHER_IP
    wait_for(lambda: any(log["trace_id"] == root["trace_id"] for log in site.otlp.logs()), "its log record")


def test_a_rank_that_only_lost_its_peer_points_to_it_across_nodes(site):
    code = """
def act(rank):
    torch = join(rank, 29601)
    if rank == 1:
        os._exit(7)
    torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
on_both(act)
"""
    site.run(code)
    root, cascade = site.explained(2)
    assert (root["cause"], root["rank"], root["node"]) == ("exited", 1, OTHER_IP)
    assert (cascade["cause"], cascade["node"], cascade["caused_by"]) == (
        "collective_peer_lost",
        HEAD_IP,
        root["id"],
    )


def test_a_late_rank_is_named_while_the_other_waits(site):
    code = f"""
def read_dataset():
    while not os.path.exists("{site.cluster.folder}/dataset"):
        time.sleep(0.05)
def act(rank):
    import torch
    os.environ.update(MASTER_ADDR="{HEAD_IP}", MASTER_PORT="29602", RANK=str(rank), WORLD_SIZE="2")
    if rank == 1:
        read_dataset()
    torch.distributed.init_process_group("gloo")
on_both(act)
"""
    site.start(code)
    waiting = site.cluster.incident(cause="collective_stalled", job_id=site.job, timeout=90)
    (missing,) = site.series(MISSING_RANK)
    assert (missing["rank"], missing["ip"], missing["group"]) == ("1", OTHER_IP, waiting.group)
    (stall,) = site.explained(1)
    assert "node-b" in stall["summary"]
    assert not stall["recovered"]
    evidence = "\n".join(line["text"] for line in stall["evidence"])
    assert "in act" in evidence
    assert "in read_dataset" in evidence

    (site.cluster.folder / "dataset").touch()
    site.finish()
    site.cluster.incident(id=waiting.id, recovered=True)


def test_a_train_rank_that_never_reaches_the_rendezvous_is_named(site):
    (site.cluster.folder / "holdup.py").write_text(HOLDUP)
    code = f"""
from ray import train
from ray.train.torch import TorchTrainer
held = {{"worker_process_setup_hook": "holdup.on_second_node", "env_vars": {{"PYTHONPATH": os.getcwd()}}}}
scaling = train.ScalingConfig(num_workers=2, placement_strategy="STRICT_SPREAD")
ray.shutdown()
ray.init("{site.cluster.address}", runtime_env=held)
TorchTrainer(lambda: None, scaling_config=scaling).fit()
"""
    site.start(code)
    (missing,) = site.series(MISSING_RANK)
    assert missing["ip"] == OTHER_IP
    (site.cluster.folder / "go-on").touch()
    site.finish()


def test_rays_own_groups_subgroups_and_fsdp_are_timed_too(site):
    code = """
def act(rank):
    import ray.util.collective as collective
    torch = join(rank, 29606)
    torch.distributed.new_group([0, 1])
    from torch.distributed.fsdp import fully_shard
    fully_shard(torch.nn.Linear(4, 4))
    torch.distributed.destroy_process_group()
    collective.init_collective_group(2, rank, "gloo", "rays-own")
    collective.barrier("rays-own")
on_both(act)
"""
    site.run(code)

    def timed():
        ranks = [
            r for r in site.cluster.records(RankChanged) if r.process.job_id == site.job and r.state == "ok"
        ]
        return ranks if len(ranks) >= 8 else None

    ranks = wait_for(timed, "four setups on each rank")
    assert sorted(rank.phase for rank in ranks) == ["model_wrap"] * 2 + ["rendezvous"] * 6
    assert len({rank.group for rank in ranks}) == 3
    assert site.explained(0) == []


def test_a_backend_that_cannot_serve_the_model_is_named_with_the_fix(site):
    code = """
def act(rank):
    torch = join(rank, 29603, "cuda:gloo")
    torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
on_both(act)
"""
    site.run(code)
    root = site.explained(2)[0]
    assert (root["cause"], root["phase"]) == ("collective_backend_mismatch", "model_wrap")
    assert "backend is cuda:gloo, but the model is on cpu" in root["summary"]
    assert 'backend="gloo"' in root["advice"]


def test_a_taken_port_is_the_root_of_the_other_ranks_timeout(site):
    code = """
import socket
taken = socket.socket(socket.AF_INET)
taken.bind(("", 29604))
on_both(lambda rank: join(rank, 29604, seconds=2))
"""
    site.run(code)
    root, *others = site.explained(2)
    assert (root["cause"], root["rank"]) == ("collective_rendezvous_failed", 0)
    assert "port" in root["summary"].lower()
    assert [other["caused_by"] for other in others] == [root["id"]] * len(others)


def test_a_blocked_link_fails_the_rendezvous_on_both_sides(site):
    site.host.block(29605)
    site.run("on_both(lambda rank: join(rank, 29605, seconds=2))")
    incidents = site.explained(2)
    assert {incident["cause"] for incident in incidents} <= {
        "collective_rendezvous_failed",
        "collective_network_error",
    }
    assert [incident["role"] for incident in incidents].count("root") == 1
    site.series(
        'count(rayvitals_collective_setup_seconds_count{phase="rendezvous", outcome="failed"} > 0) == 2'
    )


def test_a_full_dev_shm_is_not_taken_for_a_full_disk(site):
    # More than the whole of it, which the kernel refuses without allocating anything.
    site.run("on_both(lambda rank: rank or __import__('torch').UntypedStorage._new_shared(1 << 46))")
    (incident,) = site.explained(1)
    for left_by_torch in Path("/dev/shm").glob(f"torch_{incident['pid']}_*"):
        left_by_torch.unlink()
    assert incident["cause"] == "shm_exhausted"


def test_the_node_whose_gpus_fail_is_named_and_the_other_is_not(site):
    code = """
from ray import tune
def trial(config):
    import torch
    # A stand-in for the driver: torch's innermost initialisation, which a CPU build lacks.
    def init():
        if "BROKEN_GPUS" in os.environ:
            raise RuntimeError("CUDA unknown error - this may be due to an incorrectly set up environment")
    torch._C._cuda_init, torch._C._cuda_getDeviceCount, torch.cuda._cudart = init, lambda: 1, object()
    torch.cuda._queued_calls.clear()
    torch.cuda._lazy_seed_tracker.get_calls = list
    torch.cuda.init()
    return {"score": 1}
for node, trials in (("a", 5), ("b", 4)):
    placed = tune.with_resources(trial, tune.PlacementGroupFactory([{"CPU": 1, "GPU": 1, node: 1}]))
    tune.Tuner(placed, tune_config=tune.TuneConfig(num_samples=trials)).fit()
"""
    site.run(code)
    incidents = site.explained(4)
    assert {(incident["cause"], incident["host"]) for incident in incidents} == {
        ("device_init_failed", "node-b")
    }
    assert sum(incident["count"] for incident in incidents) == 4
    assert "Ray assigned" in str(incidents[0]["evidence"])
    (note,) = [note["text"] for note in site.answer["notes"] if note["kind"] == "bad_node"]
    assert "node-b" in note
    assert site.series('rayvitals_device_init_seconds_count{outcome="ok"} == 5')[0]["ip"] == HEAD_IP
    assert site.series('rayvitals_device_init_seconds_count{outcome="failed"} == 4')[0]["ip"] == OTHER_IP


def test_a_drained_node_is_not_lost_and_a_dead_one_is_with_its_last_verdict(site):
    cluster = site.cluster
    cluster.start('--resources={"spare": 1}', ip=HEAD_IP, cpus=0)
    spare = cluster.drive(
        "print('id', *[n['NodeID'] for n in ray.nodes() if 'spare' in n['Resources']])"
    ).split()[-1]
    reason = ["--reason=DRAIN_NODE_REASON_IDLE_TERMINATION", "--reason-message=scale-down"]
    cluster.run(
        [cluster.bin / "ray", "drain-node", f"--address={cluster.address}", f"--node-id={spare}", *reason]
    )
    wait_for(lambda: len(cluster.agents()) == 2, "the drained node's agent to leave")

    (raylet,) = cluster.processes("--raylet_socket_name", f"--node_ip_address={OTHER_IP}")
    raylet.kill()
    assert [lost["lost_ip"] for lost in site.series("rayvitals_node_lost_timestamp_seconds")] == [OTHER_IP]
    answer = cluster.explain(cluster.folder / "state")
    (lost,) = [i for i in answer["incidents"] if i["job_id"] is None and i["role"] == "root"]
    assert (lost["cause"], lost["node"], lost["signal"]) == ("node_lost", OTHER_IP, "SIGKILL")
    wait_for(
        lambda: any("raylet" in str(log["body"]) for log in site.otlp.logs()), "its last verdict by OTLP"
    )
