"""Two teams' healthy and failing jobs on real Ray, through explain, the API, Prometheus and Alertmanager."""

import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest

from rayvitals import api
from rayvitals.events import JobChanged
from tests.harness.alertmanager import Alertmanager
from tests.harness.boards import RULES
from tests.harness.cluster import NEWEST, OLD_KERNEL, OLDEST, Cluster, exhaustive
from tests.harness.job_api import JobApi
from tests.harness.prometheus import Prometheus
from tests.harness.two_nodes import HEAD_IP, OTHER_IP, SecondHost
from tests.harness.waiting import wait_for

# The first test's time includes running every job.
pytestmark = pytest.mark.timeout(900)

PROGRAMS = Path(__file__).with_name("job_programs.py")
#: Ray's default, which is free in the cluster's own network namespace.
DASHBOARD_PORT = 8265
TEAMS = ("vision", "search")
OUT_OF_MEMORY, CRASHED = "RayWorkerOutOfMemory", "RayWorkerCrashed"


class Expected(NamedTuple):
    team: str
    status: str
    cause: str = "none"
    #: Of the root: words of its summary, its workload, and the function in its `where`.
    words: str = ""
    workload: str | None = None
    function: str | None = None
    alerts: tuple[str, ...] = ()
    in_worker: bool = False


def failed(team, cause, words, workload=None, function=None, *alerts):
    return Expected(team, "failed", cause, words, workload, function, alerts, in_worker=workload is not None)


#: By submission id, which is the name of a function in job_programs.py unless ENTRYPOINTS has it.
CORE = {
    "healthy": Expected("vision", "succeeded"),
    "ignores_sigterm": Expected("search", "stopped"),
    "task_out_of_memory": failed("vision", "device_oom", "memory", "allocate", "allocate", OUT_OF_MEMORY),
    "crash_loop": failed("search", "native_crash", "SIGSEGV", "segfault", "segfault", CRASHED),
    "driver_crash": failed("vision", "native_crash", "SIGSEGV", None, "segfault", CRASHED),
    "task_misses_module": failed("search", "dependency_broken", "driver_only"),
    "actor_misses_module": failed("search", "dependency_broken", "driver_only", "Reader"),
    "unpicklable_result": failed("vision", "application_error", "pickle"),
    "error_after_timeout": failed("vision", "application_error", "LookupError", None, "error_after_timeout"),
    "lost_object": failed("search", "object_lost", "", None, "lost_object"),
    "bare_exit": failed("search", "exited", "exit code 3"),
    "import_error": failed("vision", "dependency_broken", "transformerz"),
    "bad_env": failed("vision", "runtime_env_failed", "absent.zip", None, None, "RayWorkerStartFailing"),
    "mistyped": failed("search", "application_error", "pyhton"),
}
LIBRARIES = {
    "serve_healthy": Expected("vision", "succeeded"),
    "train": failed("vision", "device_oom", "memory", "nightly", "allocate", OUT_OF_MEMORY),
    "tune": failed("search", "device_oom", "memory", "size-2", "allocate", OUT_OF_MEMORY),
    "data": failed("vision", "application_error", "KeyError", "ReadRange->Map(parse)", "parse"),
    "serve_constructor": failed("vision", "application_error", "weights.bin", "broken/Model", "__init__"),
    "serve_unhealthy": Expected("search", "succeeded", alerts=(CRASHED, "RayReplicaUnhealthy")),
}
ENTRYPOINTS = {"import_error": "python -c 'import transformerz'", "mistyped": "pyhton train.py"}

RUNTIME_ENVS = {"bad_env": {"working_dir": "file:///absent.zip"}}


class Layout(NamedTuple):
    jobs: dict[str, Expected]
    bin_dir: Path = NEWEST
    nodes: int = 1
    env: dict[str, str] = {}  # noqa: RUF012


LAYOUTS = [
    pytest.param(Layout(LIBRARIES | CORE), id="newest"),
    exhaustive(Layout(CORE, bin_dir=OLDEST), id="oldest"),
    exhaustive(Layout(CORE, nodes=2), id="two_nodes"),
    exhaustive(Layout(CORE, env=OLD_KERNEL), id="old_kernel"),
]


@pytest.fixture(scope="module", params=LAYOUTS)
def cluster(request):
    """Has run every job to its end."""
    layout = request.param
    if not layout.bin_dir.exists():
        pytest.skip("scripts/setup has not installed the oldest supported Ray")
    with (
        Cluster(layout.bin_dir, layout.env | {"RAYVITALS_JOB_LABELS": "team"}) as cluster,
        ExitStack() as peers,
    ):
        cluster.layout, cluster.env["MARKS"] = layout, str(cluster.folder)
        targets = start_nodes(cluster)
        cluster.jobs = JobApi(DASHBOARD_PORT)
        cluster.alertmanager = peers.enter_context(Alertmanager(cluster.folder, TEAMS))
        scrapes = [{"job_name": "ray", "static_configs": [{"targets": targets}]}]
        cluster.prometheus = Prometheus(cluster.folder, scrapes, [RULES], cluster.alertmanager.port)
        peers.enter_context(cluster.prometheus)
        with ThreadPoolExecutor(3) as pool:
            statuses = pool.map(lambda name: run_job(cluster, name), layout.jobs)
            cluster.statuses = dict(zip(layout.jobs, statuses, strict=True))
        wait_for(lambda: len(endings(cluster)) >= len(layout.jobs), "every job's outcome")
        yield cluster


def start_nodes(cluster):
    """Returns the addresses of their metrics."""
    if cluster.layout.nodes == 1:
        port = cluster.start('--resources={"b": 100}', dashboard=True, cpus=8)
        return [f"127.0.0.1:{port}"]
    SecondHost(cluster).start_nodes()
    return [f"{ip}:{port}" for ip, port in zip((HEAD_IP, OTHER_IP), cluster.metrics_ports, strict=True)]


def run_job(cluster, name):
    entrypoint = ENTRYPOINTS.get(name, f"python -u {PROGRAMS} {name}")
    metadata = {"team": cluster.layout.jobs[name].team, "ticket": "not asked for"}
    cluster.jobs.submit(name, entrypoint, metadata=metadata, runtime_env=RUNTIME_ENVS.get(name))
    if name == "ignores_sigterm":
        wait_for(lambda: "waiting" in cluster.jobs.output(name), "the job to ignore SIGTERM", 90)
        cluster.jobs.stop(name)
    return cluster.jobs.wait(name)


def endings(cluster):
    return [change for change in cluster.records(JobChanged) if change.status != "running"]


def sessions(cluster):
    return sorted(cluster.folder.glob("*/session_2*"))


def expected(cluster, field):
    return {name: getattr(job, field) for name, job in cluster.layout.jobs.items()}


def test_each_job_ends_once_and_as_ray_says(cluster):
    assert cluster.statuses == expected(cluster, "status")
    assert sorted((each.submission_id, each.status) for each in endings(cluster)) == sorted(
        cluster.statuses.items()
    )


def test_explain_gives_each_job_its_outcome_and_cause(cluster):
    jobs = cluster.explain("--cluster", "--address", cluster.jobs.url)["jobs"]
    assert {job["submission_id"]: job["status"] for job in jobs} == expected(cluster, "status")
    assert {job["submission_id"]: job["cause"] for job in jobs} == expected(cluster, "cause")


def test_the_api_gives_each_failed_job_one_root_with_its_team_workload_and_place(cluster):
    wrong = {}
    for job in api.explain(*sessions(cluster)).jobs:
        want, root = cluster.layout.jobs[job.id], job.root
        assert job.labels == {"team": want.team}
        if want.status == "failed":
            checks = {
                "one root": [each for each in job.incidents if each.role == "root" and not each.recovered]
                == [root],
                "owner": (root.submission_id, root.labels) == (job.id, job.labels),
                "summary": want.words in root.summary,
                "workload": want.workload in (None, root.workload),
                "where": want.function is None or (root.where or "").endswith(f" in {want.function}"),
                "node": not want.in_worker or root.component == "worker",
                "no colour codes": "\\x1b" not in repr(job.incidents),
            }
            if failures := [name for name, holds in checks.items() if not holds]:
                wrong[job.id] = (failures, job.incidents)
    assert not wrong


def test_what_a_job_handled_is_recovered(cluster):
    healthy = api.explain_job("healthy", *sessions(cluster))
    assert {(each.cause, each.recovered) for each in healthy.incidents} == {("device_oom", True)}
    doomed = api.explain_job("task_out_of_memory", *sessions(cluster))
    assert [each.cause for each in doomed.incidents if each.recovered] == ["application_error"]


def test_a_failed_runtime_env_is_its_jobs_alone(cluster):
    assert [each.submission_id for each in cluster.incidents(cause="runtime_env_failed")] == ["bad_env"]


def test_a_crash_loop_is_one_incident_with_its_count(cluster):
    (crash,) = cluster.incidents(submission_id="crash_loop", component="worker")
    assert crash.count == 2


def test_serves_failures_name_their_deployment_and_the_job_that_deployed_it(cluster):
    if "serve_unhealthy" not in cluster.layout.jobs:
        pytest.skip("this layout runs only the core jobs")
    ranker = {"submission_id": "serve_unhealthy", "workload": "search/Ranker", "labels": {"team": "search"}}
    cluster.incident(**ranker, cause="native_crash", timeout=60)
    cluster.incident(**ranker, cause="health_check_failed", may_be_handled=False, count=3, timeout=90)
    assert cluster.incidents(submission_id="serve_healthy") == []


def test_prometheus_counts_the_outcomes_and_knows_what_ended_each_job(cluster):
    def counted():
        found = cluster.prometheus.query("sum by (status) (rayvitals_jobs_total) > 0")
        return {each["metric"]["status"]: float(each["value"][1]) for each in found}

    wait_for(lambda: counted() == Counter(cluster.statuses.values()), "every outcome to be counted")
    ended = cluster.prometheus.query(
        'last_over_time(rayvitals_incident_timestamp_seconds{ended_job="true"}[1h])'
    )
    found = {each["metric"]["ray_job"]: (each["metric"]["team"], each["metric"]["cause"]) for each in ended}
    jobs = cluster.layout.jobs
    wanted = {name: (job.team, job.cause) for name, job in jobs.items() if job.status == "failed"}
    if cluster.layout.nodes > 1:
        # The driver's node counts the job, and Ray does not tell it why a worker elsewhere died.
        wanted["crash_loop"] = ("search", "unknown")
    assert found == wanted


def test_each_team_is_paged_for_its_own_failures_and_nobody_for_anything_else(cluster):
    def pages():
        hooks = cluster.alertmanager.delivered_to.items()
        return {
            (team, each["labels"]["ray_job"], each["labels"]["alertname"])
            for team, sent in hooks
            for each in sent
        }

    wanted = {(job.team, name, alert) for name, job in cluster.layout.jobs.items() for alert in job.alerts}
    evaluated = f"timestamp(target:rayvitals_host:info) > {time.time() + 2}"
    wait_for(lambda: cluster.prometheus.query(evaluated), "the rules to see every job")
    wait_for(lambda: pages() >= wanted, f"the pages {wanted - pages()}")
    unwanted = {job for _, job, _ in pages() - wanted}
    assert pages() == wanted, [each for each in cluster.incidents() if each.submission_id in unwanted]
    assert [each["labels"] for each in cluster.alertmanager.alerts() if "team" not in each["labels"]] == []
    for page in cluster.alertmanager.delivered:
        assert f"--job {page['labels']['ray_job']}" in page["annotations"]["summary"]


def test_a_plain_driver_has_an_outcome_too(cluster):
    before = len(endings(cluster))
    program, env = [cluster.bin / "python", PROGRAMS], {"RAY_ADDRESS": cluster.address}
    replaced = cluster.popen([*program, "replaces_itself"], env, stdin=subprocess.PIPE)
    # Its exit status can be had only if the agent has seen it alive.
    wait_for(lambda: any(each.submission_id is None for each in cluster.records(JobChanged)), "its start", 90)
    replaced.communicate()
    cluster.run([*program, "healthy"], env)
    ran = cluster.rayvitals("run", "--", *program, "task_misses_module", env=env, check=False)
    assert (
        "dependency_broken"
        in ran.stdout.rpartition("ModuleNotFoundError: No module named 'driver_only'\n")[2]
    )
    wait_for(lambda: len(endings(cluster)) == before + 3, "the drivers' outcomes")
    jobs = [job for job in api.explain(*sessions(cluster)).jobs if job.submission_id is None]
    outcomes = [(job.status, job.cause) for job in sorted(jobs, key=lambda job: job.job_id)]
    after_exec = "succeeded" if cluster.knows_exit_statuses else "unknown"
    assert outcomes == [(after_exec, "none"), ("succeeded", "none"), ("failed", "dependency_broken")]
