"""Ray's own autoscalers, Train and Tune, beside work that waits. The dashboard is off throughout."""

import textwrap
import time

import pytest
import yaml

from tests.harness.cluster import NEWEST, OLDEST, Cluster
from tests.harness.waiting import wait_for

pytestmark = pytest.mark.exhaustive
THRESHOLD = 8
SETTINGS = {"RAYVITALS_PENDING_SECONDS": str(THRESHOLD)}

#: A cloud that takes orders, and whose machines never come up.
CLOUD = """
    import os
    from ray.autoscaler.node_provider import NodeProvider

    class Cloud(NodeProvider):
        head = {"ray-node-type": "head", "ray-user-node-type": "head", "ray-node-status": "up-to-date"}
        tags = {"head": head}

        def non_terminated_nodes(self, wanted):
            return [name for name, tags in self.tags.items() if wanted.items() <= tags.items()]

        def node_tags(self, name):
            return self.tags[name]

        def is_running(self, name):
            return True

        def internal_ip(self, name):
            return "127.0.0.1"

        def create_node(self, config, tags, count):
            with open(self.provider_config["orders"], "w"):
                os.read(os.pipe()[0], 1)
"""


@pytest.mark.parametrize(
    ("ray", "version"), [(NEWEST, 1), (NEWEST, 2), (OLDEST, 1)], ids=["first", "second", "oldest"]
)
def test_nothing_is_raised_while_an_autoscaler_adds_a_node(ray, version):
    with Cluster(ray, SETTINGS | {"RAY_enable_autoscaler_v2": str(version - 1)}) as cluster:
        (cluster.folder / "cloud.py").write_text(textwrap.dedent(CLOUD))
        orders, config = cluster.folder / "orders", cluster.folder / "cluster.yaml"
        types = {
            "head": {"resources": {}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": {"GPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": 1},
        }
        provider = {"type": "external", "module": "cloud.Cloud", "orders": str(orders)}
        provider |= {"disable_node_updaters": True, "disable_launch_config_check": True}
        commands = (
            "initialization",
            "setup",
            "head_setup",
            "worker_setup",
            "head_start_ray",
            "worker_start_ray",
        )
        settings = {
            "cluster_name": "test",
            "max_workers": 1,
            "provider": provider,
            "auth": {},
            "file_mounts": {},
            "idle_timeout_minutes": 5,
        }
        settings |= {"available_node_types": types, "head_node_type": "head", "cluster_synced_files": []}
        config.write_text(yaml.safe_dump(settings | {f"{name}_commands": [] for name in commands}))
        env = {
            "PYTHONPATH": str(cluster.folder),
            "RAY_CLOUD_INSTANCE_ID": "head",
            "RAY_NODE_TYPE_NAME": "head",
        }
        env["AUTOSCALER_UPDATE_INTERVAL_S"] = "1"
        cluster.start(f"--autoscaling-config={config}", cpus=0, env=env)
        ask = "ray.get(ray.remote(num_cpus=0, resources={resources})(lambda: 0).remote())"
        impossible = cluster.popen(cluster.script(ask.format(resources={"TPU": 1})))
        # With an autoscaler that cannot help, it is reported all the same.
        assert "TPU" in cluster.incident(timeout=60, cause="unschedulable").summary
        cluster.popen(cluster.script(ask.replace("resources={resources}", "num_gpus=1")))
        wait_for(orders.exists, "the autoscaler's order", 60)
        time.sleep(2 * THRESHOLD)
        assert len(cluster.incidents(cause="unschedulable")) == 1
        assert impossible.poll() is None


TUNE = f"""
    import time
    from ray import tune
    trial = tune.with_resources(lambda config: time.sleep({2 * THRESHOLD}), {{"slot": 1}})
    tune.Tuner(trial, tune_config=tune.TuneConfig(num_samples=2)).fit()
"""
TRAIN = """
    from ray.train import ScalingConfig
    from ray.train.torch import TorchTrainer
    scaling = ScalingConfig(num_workers=2, resources_per_worker={"slot": 1})
    TorchTrainer(lambda: None, scaling_config=scaling).fit()
"""


def test_a_trial_that_waits_for_its_turn_is_healthy_and_a_train_run_that_is_too_big_is_not():
    with Cluster(env=SETTINGS) as cluster:
        cluster.start('--resources={"slot": 1}', cpus=2)
        cluster.drive(TUNE)
        assert cluster.incidents(cause="unschedulable") == []
        # Train gives each placement group less time than the threshold, and then makes another.
        cluster.popen(cluster.script(TRAIN), env={"RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "4"})
        found = cluster.incident(timeout=90, cause="unschedulable")
        assert "room for only 1 of 2" in found.summary
