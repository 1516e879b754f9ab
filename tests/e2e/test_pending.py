"""Work that cannot be placed, on two real Ray nodes with a real Prometheus. pending_story.py asks for it."""

import json
import urllib.request
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from rayvitals.causes import PendingReason
from tests.harness.boards import RULES, answer, panel_of
from tests.harness.cluster import NEWEST, OLDEST, Cluster, exhaustive
from tests.harness.prometheus import Prometheus
from tests.harness.two_nodes import HEAD_IP, OTHER_IP, SecondHost
from tests.harness.waiting import wait_for

THRESHOLD, TOKEN = 6, "a-token-for-this-test"
#: On a busy machine, Ray's own port takes longer to answer than the second between two scrapes.
PORT = 9478
SETTINGS = {
    "RAYVITALS_PORT": str(PORT),
    "RAYVITALS_PENDING_SECONDS": str(THRESHOLD),
    "RAYVITALS_JOB_LABELS": "team",
}
ON_EACH_NODE = {"wide": 2, "piece": 2, "slot": 1, "inner": 1, "slow": 1, "lane": 1}
GAUGE = "rayvitals_pending_since_timestamp_seconds"
HOLDER = """
    import time
    group = ray.util.placement_group([{"slot": 1}] * 2, name="all-slots")
    ray.get(group.ready())
    print("holding")
    waiting = ray.remote(num_cpus=0, num_gpus=1)(lambda: None).options(name="on_gpu").remote()
    time.sleep(600)
"""
#: By workload: the reason, and what the summary must say.
STUCK = {
    "on_gpu": ("no_such_resource", "It asks for 1 GPU. No node has the resource GPU."),
    "JobSupervisor": ("no_such_resource", "of job needs-tpu cannot be placed. It asks for 1 TPU."),
    "typo": ("no_such_resource", "No node has the resource Wide. The closest that a node has is wide."),
    "by_selector": ("no_such_label", "1 wide on a node with zone=b|c. No node has those labels."),
    "by_strategy": ("no_such_label", "the work probably asks for a node label"),
    "nowhere": ("no_such_address", f"No node has the address 192.0.2.9. Ray knows {HEAD_IP} and {OTHER_IP}."),
    "big": ("too_big", "It needs 3 wide on one node, and no node has more than 2 wide."),
    "three": (
        "too_few_nodes",
        "3 bundles of 1 wide (STRICT_SPREAD). Even when idle, the cluster has room for only 2",
    ),
    "whole": ("fragmented", "not on one node. The rest is held by placement group halves of job train-a."),
    "Worker": ("held", "The slot that it needs is held by placement group all-slots of job 01000000."),
    "second": ("held", "1 inner in its placement group. The inner that it needs is held by actor Worker"),
}
PLACED_LATER = {"whole", "second"}


def submit(name, entrypoint, **fields):
    job = {"submission_id": name, "entrypoint": entrypoint, "metadata": {"team": "a"}, **fields}
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {TOKEN}"}
    request = urllib.request.Request("http://127.0.0.1:8265/api/jobs/", json.dumps(job).encode(), headers)
    urllib.request.urlopen(request, timeout=60).close()


def by_workload(verdict):
    found = [each for each in verdict["incidents"] if each["cause"] == "unschedulable"]
    assert len({each["workload"] for each in found}) == len(found), found
    return {each["workload"]: each for each in found}


@pytest.fixture(scope="module", params=[NEWEST, exhaustive(OLDEST)], ids=["newest", "oldest"])
def seen(request, tmp_path_factory):
    # Ray 2.40 has no label selectors, and no token.
    seen = SimpleNamespace(stuck=STUCK.keys() - ({"by_selector"} if request.param == OLDEST else set()))
    with Cluster(request.param, SETTINGS | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": TOKEN}) as cluster:
        SecondHost(cluster).start_nodes(f"--resources={json.dumps(ON_EACH_NODE)}", cpus=0)
        holder = cluster.popen(cluster.script(HOLDER))
        wait_for(lambda: "holding" in holder.output.read_text(), "the other job's group", 60)
        story = f"python {Path(__file__).with_name('pending_story.py')}"
        submit("train-a", story, runtime_env={"env_vars": {"STORY_FOLDER": str(cluster.folder)}})
        submit("needs-tpu", "true", entrypoint_resources={"TPU": 1})
        job = {"job_name": "rayvitals", "static_configs": [{"targets": [f"{HEAD_IP}:{PORT}"]}]}
        with Prometheus(tmp_path_factory.mktemp("prometheus"), [job], [RULES]) as prometheus:

            def reasons():
                return {
                    each["metric"]["workload"]: each["metric"]["reason"] for each in prometheus.query(GAUGE)
                }

            wait_for(lambda: reasons().keys() >= seen.stuck, "every request's series", 90)
            seen.reasons, seen.began = reasons(), json.loads((cluster.folder / "began.json").read_text())
            seen.waiting = by_workload(cluster.explain("--cluster"))
            # The other two jobs have one alert each.
            wait_for(lambda: len(prometheus.alerts()) >= len(PendingReason) + 2, "the alerts")
            seen.alerts = prometheus.alerts()
            panel = panel_of("rayvitals-jobs", "Unschedulable work")
            seen.rows = answer(prometheus, panel, panel["targets"][0], datetime.now().timestamp())
            (cluster.folder / "let go").touch()
            wait_for(lambda: not reasons().keys() & PLACED_LATER, "two requests to be placed")
            (cluster.folder / "give up").touch()
            wait_for(
                lambda: reasons().keys() == {"on_gpu", "JobSupervisor"}, "the job's requests to go with it"
            )
        seen.verdict = cluster.explain("--cluster")
        seen.recovered = {each.workload for each in cluster.incidents(cause="unschedulable", recovered=True)}
        seen.consoles = {"plain": holder.output.read_text()}
        seen.consoles["submitted"] = (cluster.session_dir / "logs/job-driver-train-a.log").read_text()
    return seen


@pytest.mark.parametrize("workload", STUCK)
def test_each_reason_is_told_by_explain_and_by_prometheus(seen, workload):
    if workload in seen.stuck:
        reason, words = STUCK[workload]
        assert seen.reasons[workload] == reason
        assert words in seen.waiting[workload]["summary"]
        assert not seen.waiting[workload]["recovered"]


def test_work_that_waits_for_its_turn_or_for_its_group_is_not_reported(seen):
    assert by_workload(seen.verdict).keys() == seen.stuck


def test_each_job_and_reason_is_one_alert_within_ten_seconds_of_the_threshold(seen):
    assert {alert["labels"]["alertname"] for alert in seen.alerts} == {"RayWorkUnschedulable"}
    ours = [alert for alert in seen.alerts if alert["labels"]["ray_job"] == "train-a"]
    assert sorted(alert["labels"]["reason"] for alert in ours) == sorted(PendingReason)
    for alert in ours:
        fired = datetime.fromisoformat(alert["activeAt"][:19] + "+00:00").timestamp()
        assert THRESHOLD - 1 <= fired - seen.began <= THRESHOLD + 10
        assert alert["labels"]["team"] == "a"
        assert alert["annotations"]["summary"].endswith("rayvitals explain --cluster --job train-a")
        reports = [f"incident-{each['id']}.txt" for each in seen.waiting.values()]
        assert alert["annotations"]["report_url"].endswith(tuple(reports))


def test_a_job_whose_entrypoint_cannot_start_is_named_with_its_labels(seen):
    incident = seen.waiting["JobSupervisor"]
    assert (incident["submission_id"], incident["labels"]) == ("needs-tpu", {"team": "a"})


def test_the_jobs_board_lists_the_work(seen):
    assert {row["metric"]["workload"] for row in seen.rows} == seen.stuck


def test_the_line_reaches_each_drivers_console(seen):
    assert "rayvitals: unschedulable: Task on_gpu of job 01000000" in seen.consoles["plain"]
    assert "rayvitals: unschedulable: Placement group big of job train-a" in seen.consoles["submitted"]
    assert "train-a" not in seen.consoles["plain"]


def test_only_work_that_was_placed_is_recovered(seen):
    assert seen.recovered == PLACED_LATER


def test_a_job_that_gives_up_waiting_failed_as_unschedulable(seen):
    (job,) = (job for job in seen.verdict["jobs"] if job["submission_id"] == "train-a")
    assert (job["status"], job["cause"]) == ("failed", "unschedulable")
