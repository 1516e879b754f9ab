"""Every panel against a real Prometheus that holds a simulated cluster."""

import itertools
import subprocess
import time

import pytest

from rayvitals.cli import main
from tests.harness.boards import answer, panel_of, panel_targets
from tests.harness.prometheus import Prometheus, program
from tests.harness.simulated_cluster import backfill

END = int(time.time())
CHURN = "Spawns and routine exits"


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boards")
    backfill(folder, nodes=6, end=END)
    with Prometheus(folder, []) as server:
        yield server


def rows(prometheus, board, title, label):
    panel = panel_of(board, title)
    return {
        row["metric"][label]: float(row["value"][1])
        for row in answer(prometheus, panel, panel["targets"][0], END)
    }


def test_every_query_returns_data(prometheus):
    assert [
        where for where, panel, target in panel_targets() if not answer(prometheus, panel, target, END)
    ] == []


def test_bars_and_points_show_what_happened_after_the_last_whole_step(prometheus):
    # A step so long that the whole simulated hour comes after the end that Grafana asks for.
    step = next(step for step in itertools.count(7200) if END % step > 3700)
    charts = [
        (where, panel, target)
        for where, panel, target in panel_targets()
        if panel["type"] == "timeseries"
        and panel["fieldConfig"]["defaults"]["custom"]["drawStyle"] != "line"
        and target["legendFormat"] != "none"
    ]
    assert charts
    for where, panel, target in charts:
        assert answer(prometheus, panel, target, END, step * panel["maxDataPoints"]), where


@pytest.mark.parametrize(
    ("legend", "counter"),
    [
        ("spawned", "rayvitals_worker_spawns_total"),
        ("{{reason}}", 'rayvitals_worker_exits_total{outcome="routine"}'),
    ],
)
def test_the_churn_adds_up_to_every_worker_from_the_first_to_the_last(prometheus, legend, counter):
    ((panel, target),) = (
        (panel, target)
        for _, panel, target in panel_targets()
        if (panel["title"], target.get("legendFormat")) == (CHURN, legend)
    )
    # Two hours begin before any series is born.
    shown = answer(prometheus, panel, target, END, seconds=7200)
    minutes = 120 / panel["maxDataPoints"]
    workers = sum(float(value) * minutes for each in shown for _, value in each["values"])
    (total,) = prometheus.query(f"sum({counter} @ {END})")
    assert round(workers) == float(total["value"][1]) > 0


def test_the_bad_host_and_the_missing_rank_are_named(prometheus):
    assert rows(prometheus, "rayvitals-devices", "Init failure rate by host", "host") == {"node-0": 1}
    # The rank on node-1 failed in the call, which does not count while another has yet to come.
    assert rows(prometheus, "rayvitals-collectives", "Missing ranks", "host") == {"node-2": 105}


def test_a_healthy_node_reads_zero_and_no_node_reads_nothing(prometheus):
    for where, panel, target in panel_targets():
        if panel["type"] == "stat" and "$Node" in target["expr"]:
            healthy = {**target, "expr": target["expr"].replace("$Node", "10.0.0.6")}
            (figure,) = answer(prometheus, panel, healthy, END - 1800, seconds=600)
            alarms = len(panel["fieldConfig"]["defaults"]["thresholds"]["steps"]) > 1
            # These two compare a node with the whole session, which has a bad node.
            if alarms and panel["title"] not in ("Cluster failure rate", "Libraries that differ"):
                assert figure["value"][1] == "0", where
            assert answer(prometheus, panel, target, END - 86400) == [], where


def test_prometheus_accepts_the_written_configuration(tmp_path):
    main(["dashboards", str(tmp_path), "--runbook-url", "https://example.com/docs"])
    command = [program("promtool"), "check", "config", tmp_path / "prometheus/prometheus.yml"]
    assert "rayvitals.rules.yml" in subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_the_churn_falls_to_zero_between_exits(prometheus):
    # Were those steps left out, a lone exit would be a point, and a line chart draws none.
    panel = panel_of("rayvitals-overview", CHURN)
    shown = [line for target in panel["targets"] for line in answer(prometheus, panel, target, END, 720)]
    assert len({len(line["values"]) for line in shown}) == 1
    assert any(float(value) == 0 for line in shown if line["metric"] for _, value in line["values"])
