"""Faults on two real Ray nodes, through Prometheus and Alertmanager to a webhook.

test_alerts.py runs this as a driver. It leaves what it saw in seen.json.
"""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import ray

from tests.harness.alertmanager import Alertmanager
from tests.harness.boards import RULES, answer, panel_targets
from tests.harness.prometheus import Prometheus
from tests.harness.two_nodes import HEAD_IP, OTHER_IP
from tests.harness.waiting import wait_for

NODES = {"node-a": HEAD_IP, "node-b": OTHER_IP}


@ray.remote(num_cpus=0)
class Trainer:
    def join(self, port, rank, world_size):
        os.environ.update(
            MASTER_ADDR=NODES["node-a"], MASTER_PORT=str(port), RANK=str(rank), WORLD_SIZE=str(world_size)
        )

    def train(self, fault=None):
        """A fault strikes at DDP's first collective, standing in for an NPU's error or NCCL's crash."""
        import torch

        def strike(*_):
            if fault == "npu":
                raise RuntimeError("No backend type associated with device type npu")
            ctypes.string_at(0)

        if fault:
            torch.nn.parallel.distributed._verify_param_shape_across_processes = strike
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
        model(torch.ones(2)).sum().backward()
        torch.distributed.destroy_process_group()

    def use_gpu(self, works):
        """torch's innermost device init is a stand-in."""
        import torch

        def cuda_init():
            if not works:
                raise RuntimeError("CUDA driver initialization failed, you might not have a CUDA gpu.")

        torch._C._cuda_init, torch._C._cuda_getDeviceCount, torch.cuda._cudart = (
            cuda_init,
            lambda: 1,
            object(),
        )
        torch.cuda._queued_calls.clear()
        torch.cuda.init()


def trainer(host):
    return Trainer.options(resources={f"node:{NODES[host]}": 0.01}).remote()


def group(port, *members):
    ray.get([member.join.remote(port, rank, len(members)) for rank, member in enumerate(members)])


def failing(*calls):
    for call in calls:
        with contextlib.suppress(ray.exceptions.RayError):
            ray.get(call, timeout=60)


def story(prometheus, manager, seen, raylet_of_b):
    def until_delivered(name):
        # A missing alert is for its own test to report, and the story goes on.
        with contextlib.suppress(AssertionError):
            wait_for(lambda: name in {alert["labels"]["alertname"] for alert in manager.delivered}, name, 25)

    def note_panels():
        for where, panel, target in panel_targets():
            if answer(prometheus, panel, target, time.time(), seconds=300):
                seen["panels"].append(where)

    wait_for(lambda: len(prometheus.query("rayvitals_up == 1")) == 2, "both agents", 40)
    first, second, spare = trainer("node-a"), trainer("node-b"), trainer("node-a")
    group(29500, first, second)
    ray.get([first.train.remote(), second.train.remote(), spare.use_gpu.remote(works=True)])
    ray.kill(spare)
    wait_for(lambda: prometheus.query('rayvitals_worker_exits_total{outcome="routine"}'), "a routine exit")
    evaluated = f"timestamp(target:rayvitals_host:info) > {time.time() + 1}"
    wait_for(lambda: prometheus.query(evaluated), "the rules to see it")
    seen["healthy"] = manager.delivered + prometheus.query('ALERTS{alertstate="firing"}')

    group(29501, first, second)
    waiting = first.train.remote()
    trials = [(trainer(host), host == "node-a") for host in ("node-a",) * 2 + ("node-b",) * 3]
    failing(*(trial.use_gpu.remote(works) for trial, works in trials))
    for trial, _ in trials:
        ray.kill(trial)
    # In a job of its own, since an error that the job catches pages nobody.
    address = ray.get_runtime_context().gcs_address
    assert subprocess.call([sys.executable, "-m", __spec__.name, address]) == 1
    for name in ("RayBadNode", "RayCollectiveMisconfigured", "RayCollectiveStalled"):
        until_delivered(name)
    note_panels()

    failing(second.train.remote("segfault"), waiting)
    ray.kill(first)
    until_delivered("RayCollectiveCrashed")

    # Ray's daemons block SIGINT, so on Linux it is the driver that an outside one stops.
    job = f"import ray, time; ray.init('{address}'); print('ready', flush=True); time.sleep(60)"
    with subprocess.Popen([sys.executable, "-c", job], stdout=subprocess.PIPE) as driver:
        driver.stdout.readline()
        driver.send_signal(signal.SIGINT)
    until_delivered("RayUnexpectedSignal")

    os.kill(raylet_of_b, signal.SIGKILL)
    until_delivered("RayNodeLost")
    note_panels()
    seen["rays_own_series"] = len(
        prometheus.query("ray_node_cpu_count and on (SessionName, ip) rayvitals_up")
    )


def mismatched_job(address):
    ray.init(address)
    mismatched = trainer("node-a")
    group(29502, mismatched)
    ray.get(mismatched.train.remote("npu"))


def main(address, raylet_of_b, *targets):
    seen, folder = {"panels": []}, Path.cwd()
    scrapes = [{"job_name": "ray", "static_configs": [{"targets": list(targets)}]}]
    ray.init(address)
    with Alertmanager(folder) as manager, Prometheus(folder, scrapes, [RULES], manager.port) as prometheus:
        story(prometheus, manager, seen, int(raylet_of_b))
        (folder / "seen.json").write_text(json.dumps({**seen, "delivered": manager.delivered}))


if __name__ == "__main__":
    (main if sys.argv[2:] else mismatched_job)(*sys.argv[1:])
