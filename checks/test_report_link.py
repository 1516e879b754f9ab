"""From an alert or a board to the report, in Chromium against a running Ray. Needs npm and Chromium."""

import re
import subprocess
import time

import pytest

from checks.programs import ROOT
from tests.harness.boards import RULES, answer, panel_of
from tests.harness.cluster import NEWEST, OLDEST, Cluster, json_in
from tests.harness.prometheus import Prometheus
from tests.harness.two_nodes import OTHER_IP, SecondHost
from tests.harness.waiting import wait_for

PREVIEW = ROOT / "dashboards/preview"
TOKEN = "a-token-for-this-check"
CRASH = """
    import ctypes
    ray.wait([ray.remote(resources={"b": 1}, max_retries=0)(lambda: ctypes.string_at(0)).remote()])
"""


def link_in_row(prometheus):
    """Fills in the link of the table's one row, as Grafana would."""
    panel = panel_of("rayvitals-jobs", "Recent incidents")
    (row,) = answer(prometheus, panel, panel["targets"][0], time.time())
    column = next(
        each for each in panel["fieldConfig"]["overrides"] if each["matcher"]["options"] == "Report"
    )
    (link,) = next(each["value"] for each in column["properties"] if each["id"] == "links")
    url = link["url"].replace("${__value.raw}", row["metric"]["incident"])
    return re.sub(r"\$\{__data\.fields\.(\w+)\}", lambda found: row["metric"][found[1]], url)


@pytest.mark.parametrize(("ray", "token"), [(NEWEST, TOKEN), (OLDEST, None)], ids=["newest", "oldest"])
def test_a_crash_on_another_node_is_one_click_away(ray, token, tmp_path):
    subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--prefer-offline"], cwd=PREVIEW, check=True)
    with Cluster(ray, {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token} if token else {}) as cluster:
        SecondHost(cluster).start_nodes(cpus=1)
        cluster.drive(CRASH)
        job = {"job_name": "ray", "static_configs": [{"targets": [f"{OTHER_IP}:{cluster.metrics_ports[1]}"]}]}
        job |= {"authorization": {"credentials": token}} if token else {}
        with Prometheus(tmp_path, [job], [RULES]) as prometheus:
            (alert,) = wait_for(prometheus.alerts, "the crash's alert")
            link = alert["annotations"]["report_url"]
            assert link_in_row(prometheus) == link
        command = ["node", PREVIEW / "report-link.js", link, "rayvitals explain", tmp_path / "report.png"]
        seen = json_in(cluster.run(command).stdout)
    assert "native_crash" in seen["after"] and "SIGSEGV" in seen["after"] and "node-b" in seen["after"]
    if token:
        assert "Token" in seen["before"] and "SIGSEGV" not in seen["before"]
