"""The design's four founding failures, from real Ray to a webhook. alert_story.py causes them."""

import json
import sys

import pytest

from tests.harness.boards import panel_targets
from tests.harness.cluster import ROOT, Cluster
from tests.harness.two_nodes import HEAD_IP, OTHER_IP, SecondHost

#: This story has no real device, flood or leak, and one set of versions. The simulated cluster fills these.
NOTHING_TO_SHOW = (
    "Device errors by code",
    "Nodes with faulty devices",
    "Nodes with a rare version",
    "Records dropped",
    "Unschedulable work",
    "Time until memory runs out",
    "What grew",
    # test_hangs.py fills these.
    "Blocked ranks",
    "Ranks in a long collective",
    "Ranks that others wait for",
)


@pytest.fixture(scope="module")
def seen():
    with Cluster(env={"RAYVITALS_STALL_SECONDS": "15"}) as cluster:
        SecondHost(cluster).start_nodes(cpus=0)
        (raylet,) = cluster.processes("--raylet_socket_name", f"--node_ip_address={OTHER_IP}")
        targets = [
            f"{ip}:{port}" for ip, port in zip((HEAD_IP, OTHER_IP), cluster.metrics_ports, strict=True)
        ]
        story = [sys.executable, "-m", "tests.e2e.alert_story", cluster.address, raylet.pid, *targets]
        cluster.run(story, env={"PYTHONPATH": str(ROOT)}, timeout=260)
        return json.loads((cluster.folder / "seen.json").read_text())


def test_a_healthy_run_sends_nothing(seen):
    assert seen["healthy"] == []


@pytest.mark.parametrize(
    ("name", "host", "words"),
    [
        ("RayCollectiveMisconfigured", "node-a", "collective_backend_mismatch"),
        ("RayBadNode", "node-b", "Drain it"),
        ("RayCollectiveCrashed", "node-b", "Rank 1"),
        ("RayUnexpectedSignal", "node-a", "SIGINT"),
        ("RayCollectiveStalled", "node-b", "for rank 1"),
        ("RayNodeLost", "node-b", "192.0.2.2"),
    ],
)
def test_each_failure_reaches_the_webhook_and_names_one_host(seen, name, host, words):
    alerts = [alert for alert in seen["delivered"] if alert["labels"]["alertname"] == name]
    assert {alert["labels"].get("host") for alert in alerts} == {host}
    assert words in alerts[-1]["annotations"]["summary"]


def test_six_root_causes_are_six_pages(seen):
    alerts = [alert["labels"] for alert in seen["delivered"]]
    # The first failed init may be sent before a third one marks its node as bad.
    assert len({labels["alertname"] for labels in alerts} - {"RayDeviceInitFailed"}) == 6, alerts


def test_every_panel_returns_data(seen):
    wanted = {where for where, panel, _ in panel_targets() if panel["title"] not in NOTHING_TO_SHOW}
    assert wanted - set(seen["panels"]) == set()


def test_the_series_of_rays_that_a_rule_reads_joins_with_ours(seen):
    assert seen["rays_own_series"] > 0
