"""`doctor --cluster` on two real Ray nodes. Gloo has a link of its own, which can fail while Ray works on."""

import json
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.harness.cluster import Cluster, json_in
from tests.harness.two_nodes import HEAD_IP as HEAD
from tests.harness.two_nodes import OTHER_IP as SECOND
from tests.harness.two_nodes import SecondHost

pytestmark = pytest.mark.exhaustive


def python_without_rayvitals(folder):
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in entry.name for name in ("rayvitals", "torch")):
            (packages / entry.name).symlink_to(entry)


@pytest.fixture(scope="module")
def results():
    with Cluster() as cluster:
        host, gloo = SecondHost(cluster), {"GLOO_SOCKET_IFNAME": "gloo0"}
        host.link("gloo0", "198.51.100.1", "198.51.100.2")
        host.start_nodes(head_env=gloo, other_env=gloo | {"NCCL_DEBUG": "INFO"}, cpus=0)
        python_without_rayvitals(cluster.folder / "bare")

        def doctor(seconds, *more):
            arguments = ("--cluster", "--json", "--address", cluster.address, "--timeout", seconds, *more)
            ended = cluster.rayvitals("doctor", *arguments, check=False)
            return ended.returncode, json_in(ended.stdout)

        results = {"healthy": doctor(30)}
        bare = {"py_executable": str(cluster.folder / "bare/bin/python")}
        results["bare"] = doctor(30, "--runtime-env", json.dumps(bare))
        host.ip("route add blackhole 198.51.100.2")
        results["blocked"] = doctor(4)
        host.ip("addr flush dev gloo0", host.prefix)
        results["broken"] = doctor(4)
        return results


def said(report, status):
    return "\n".join(check["summary"] for check in report["cluster"] if check["status"] == status)


def test_two_healthy_nodes_reduce_and_their_drift_is_shown(results):
    status, report = results["healthy"]
    assert status == 0, report
    assert [node["ip"] for node in report["nodes"]] == [HEAD, SECOND]
    assert "gloo works across 2 nodes" in said(report, "ok")
    assert f"INFO on {SECOND}" in said(report, "warning")


def test_a_blocked_link_is_named(results):
    status, report = results["blocked"]
    assert status == 1 and f"between {HEAD} and {SECOND}" in said(report, "failed"), report


def test_the_failing_node_is_named_and_the_other_is_not(results):
    status, report = results["broken"]
    assert status == 1 and said(report, "failed").startswith(f"{SECOND} fails"), report
    assert HEAD not in said(report, "failed")


def test_a_runtime_env_without_the_package_is_told_what_it_loses(results):
    status, report = results["bare"]
    [check] = report["nodes"][1]["checks"]
    assert (status, check["name"]) == (0, "runtime_env") and "go unseen" in check["summary"], report
    assert "lack of torch" in said(report, "warning")
