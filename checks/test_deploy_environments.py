"""What docs/deploy says of runtime envs and of the laptop's variables, on a real Ray with a token."""

import sys
import sysconfig

import pytest

from checks.programs import ROOT, conda_env, from_conda_forge, output_of, uv
from rayvitals.causes import Cause
from tests.harness.cluster import Cluster
from tests.harness.waiting import wait_for

BOTH = {Cause.DEVICE_INIT_FAILED, Cause.EXITED}
#: A line that a built-in rule knows is no incident by itself, since a job may print anything.
RULES = """
rules:
  - {id: no-accelerator, cause: device_init_failed, stands_alone: true, match: ['the accelerator is gone']}
"""
WARNS_AND_DIES = """
    import os, sys

    @ray.remote(max_retries=0, runtime_env=%r)
    def die():
        with open("seen.txt", "w") as file:
            print(os.getpid(), "rayvitals.probe" in sys.modules, file=file)
        print("the accelerator is gone", file=sys.stderr, flush=True)
        os._exit(1)

    ray.wait([die.remote()])
"""


@pytest.fixture(scope="module")
def cluster():
    laptop = ["sh", "-c", '. "$0" && exec "$@"', ROOT / "deploy/compose/ray.env"]
    # Fetched first, since the cluster has no network.
    tools = {"CONDA_EXE": str(from_conda_forge("conda")), "PYTHONPATH": str(uv().parents[1])}
    conda_env()
    with Cluster(env={"RAYVITALS": None, "RAY_AUTH_MODE": None} | tools) as cluster:
        cluster.run([cluster.bin / "ray", "get-auth-token", "--generate"])
        (rules := cluster.folder / "rules.yaml").write_text(RULES)
        cluster.start(cpus=1, prefix=laptop, env={"RAYVITALS_RULES": str(rules)})
        yield cluster


def causes_and_probe(cluster, runtime_env):
    cluster.drive(WARNS_AND_DIES % runtime_env)
    pid, has_probe = (cluster.folder / "seen.txt").read_text().split()
    assert cluster.exit_of(int(pid)).cause is Cause.EXITED
    return {incident.cause for incident in cluster.incidents(pid=int(pid))}, has_probe == "True"


def test_the_laptops_variables_open_the_metrics(cluster):
    wait_for(lambda: cluster.metric("rayvitals_up") == 1, "a scrape without the token")


def lend_ray(prefix):
    # A path in a .pth file brings Ray, but not the .pth files that lie there.
    (next(prefix.glob("lib/python*/site-packages")) / "ray.pth").write_text(sysconfig.get_path("purelib"))


def test_a_conda_env_without_the_package_keeps_exits_and_log_rules(cluster):
    lend_ray(conda_env())
    assert causes_and_probe(cluster, {"conda": str(conda_env())}) == (BOTH, False)


def test_a_python_without_the_package_keeps_exits_and_log_rules(cluster):
    bare = cluster.folder / "bare"
    output_of(sys.executable, "-m", "venv", "--without-pip", bare)
    lend_ray(bare)
    assert causes_and_probe(cluster, {"py_executable": f"{bare}/bin/python"}) == (BOTH, False)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_env_that_starts_from_the_nodes_inherits_the_probe(cluster, installer):
    already_installed = {installer: {"packages": ["--no-index", "pyyaml"]}}
    assert causes_and_probe(cluster, already_installed) == (BOTH, True)
