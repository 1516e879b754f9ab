"""Healthy jobs raise no alert in a real Prometheus, however much they look like failures."""

import time

import pytest

from rayvitals.events import JobChanged, RankChanged, WorkerExited, WorkerSpawned
from tests.e2e.healthy_jobs import IGNORES_SIGTERM, JOBS, POD_VARIABLES
from tests.harness.boards import RULES
from tests.harness.cluster import OLD_KERNEL, Cluster, exhaustive
from tests.harness.job_api import JobApi
from tests.harness.prometheus import Prometheus
from tests.harness.waiting import free_port, wait_for

# The first test's time includes running every job.
pytestmark = pytest.mark.timeout(600)

AT_ONCE = 3


@pytest.fixture(scope="module", params=[pytest.param({}, id="full"), exhaustive(OLD_KERNEL, id="old_kernel")])
def cluster(request):
    """Has run every job, judged every worker that ended, and evaluated the rules on that."""
    with Cluster(env=request.param | POD_VARIABLES) as cluster:
        jobs = JobApi(dashboard_port := free_port())
        port = cluster.start(f"--dashboard-port={dashboard_port}", dashboard=True)
        scrapes = [{"job_name": "ray", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}]
        with Prometheus(cluster.folder, scrapes, [RULES]) as cluster.prometheus:
            jobs.submit("deaf", " ".join(map(str, cluster.script(IGNORES_SIGTERM))))
            run_drivers(cluster)
            wait_for((cluster.folder / "ignoring").exists, "the job to ignore SIGTERM", 60)
            jobs.stop("deaf")
            wait_for(lambda: len(outcomes(cluster)) > len(JOBS), "every job's outcome")
            wait_for(lambda: all_judged(cluster), "every ended worker's verdict")
            evaluated = f"timestamp(target:rayvitals_host:info) > {time.time() + 2}"
            wait_for(lambda: cluster.prometheus.query(evaluated), "the rules to see it", 60)
            yield cluster


def run_drivers(cluster):
    drivers = {}
    for name, code in JOBS.items():
        wait_for(lambda: sum(each.poll() is None for each in drivers.values()) < AT_ONCE, "a job to end", 150)
        drivers[name] = cluster.popen(command := cluster.script(code))
        if name == "replaces_itself":
            # Its exit status can be had only if the agent has seen it alive.
            script = command[-1].name
            wait_for(lambda s=script: any(job.name == s for job in cluster.records(JobChanged)), name, 90)
            (cluster.folder / "seen").touch()
    for name, driver in drivers.items():
        assert driver.wait(150) == 0, f"{name} failed:\n{driver.output.read_text()[-4000:]}"


def outcomes(cluster):
    return sorted(change.status for change in cluster.records(JobChanged) if change.status != "running")


def all_judged(cluster):
    spawned, exited = cluster.records(WorkerSpawned), cluster.records(WorkerExited)
    alive = {each.pid for each in cluster.processes("ray::")} - {
        each.pid for each in cluster.processes("Agent")
    }
    all_seen = len(spawned) - len(exited) <= len(alive)
    return all_seen and cluster.metric("rayvitals_worker_exits_total") == len(exited)


def test_no_alert_was_ever_pending_or_firing(cluster):
    assert [alert["metric"] for alert in cluster.prometheus.query("last_over_time(ALERTS[1h])")] == []


def test_each_job_succeeded_or_was_stopped_and_recovered_from_its_errors(cluster):
    after_exec = "succeeded" if cluster.knows_exit_statuses else "unknown"
    assert outcomes(cluster) == ["stopped", *["succeeded"] * (len(JOBS) - 1), after_exec]
    report = cluster.explain()
    assert report["cause"] == "none"
    assert sorted((each["cause"], each["recovered"]) for each in report["incidents"]) == [
        ("application_error", True),
        ("host_alloc_failed", True),
        ("host_alloc_failed", True),
        ("interrupted", True),
    ]


def test_they_leave_no_failed_worker_no_group_and_no_kill_by_a_stranger(cluster):
    assert [each for each in cluster.records(WorkerExited) if each.cause] == []
    assert cluster.records(RankChanged) == []
    assert cluster.metric("rayvitals_signals_received_total", signal="SIGKILL", sender="unknown") is None
