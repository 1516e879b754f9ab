"""Who is a member of a group before any setup call. tests/peers/test_probe_ranks.py has the calls."""

import subprocess

import pytest

from rayvitals.probe.setups import backend_name
from tests.probe.probed import CONNECT

POD = {"MASTER_ADDR": "192.0.2.1", "MASTER_PORT": "23456", "RANK": "0", "WORLD_SIZE": "2"}
TRAIN = "def _setup_torch_process_group(backend, world_rank, world_size, init_method): ..."


@pytest.fixture
def places(probed):
    """Runs a worker under a raylet that has the pod's variables. Returns the places that it announced."""
    probed.fake_ray()
    with subprocess.Popen(["/bin/cat"], env=POD, stdin=subprocess.PIPE) as raylet:

        def run(code="", **runtime_env):
            outcome = probed.run(CONNECT + code, **{**POD, "RAY_RAYLET_PID": str(raylet.pid), **runtime_env})
            assert outcome.status == 0, outcome.stderr
            assert probed.records("connected")
            return [(each["address"], each["rank"], each["world_size"]) for each in probed.records("member")]

        yield run


@pytest.mark.parametrize(
    ("code", "runtime_env"),
    [
        pytest.param("", {}, id="as inherited"),
        pytest.param("os.environ['MASTER_PORT'] = '1'", {}, id="the job sets another port"),
        pytest.param("", {"MASTER_PORT": "1"}, id="the runtime env sets another port"),
        pytest.param("", {"RAY_RAYLET_PID": "0"}, id="the raylet's variables cannot be read"),
    ],
)
def test_a_rank_that_was_set_for_the_whole_pod_makes_no_member(places, code, runtime_env):
    assert places(code, **runtime_env) == []


def test_a_rank_from_the_runtime_env_is_a_member(places):
    assert places(RANK="5", WORLD_SIZE="8", MASTER_PORT="1") == [("192.0.2.1:1", 5, 8)]


def test_a_rank_that_the_job_sets_is_a_member_even_if_it_equals_the_pods(places):
    assert places("os.environ['RANK'] = '0'") == [("192.0.2.1:23456", 0, 2)]


def test_a_train_rank_in_such_a_pod_is_a_member_of_trains_group_alone(probed, places):
    probed.module("ray/train/torch/config.py", TRAIN)
    code = (
        "from ray.train.torch import config\n"
        "os.environ.update(MASTER_ADDR='192.0.2.7', MASTER_PORT='1')\n"
        "config._setup_torch_process_group('nccl', 3, 4, 'env://')"
    )
    assert places(code) == [("192.0.2.7:1", 3, 4)]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("cpu:gloo,cuda:nccl", "nccl"),
        ("cuda:nccl, cpu:gloo", "nccl"),
        ("cpu:gloo,npu:hccl", "hccl"),
        ("NCCL", "nccl"),
        # This one serves no model on the CPU, and the report of a mismatch has to show that.
        ("cuda:gloo", "cuda:gloo"),
        (None, "unknown"),
    ],
)
def test_a_group_is_labelled_with_its_accelerators_backend(given, name):
    assert backend_name(given) == name
