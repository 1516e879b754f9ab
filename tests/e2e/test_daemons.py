"""Ray's own processes dying, and a node being stopped on purpose."""

import signal

import pytest

from rayvitals.causes import Cause
from rayvitals.events import WorkerExited
from rayvitals.sources.processes.table import command_line, component
from tests.harness.cluster import NEWEST, OLD_KERNEL, OLDEST, Cluster, exhaustive
from tests.harness.waiting import wait_for

DETACHED = """
from rayvitals.faults import injections
victim = ray.remote(injections.Victim).options(name="victim", lifetime="detached").remote()
print("victim", ray.get(victim.pid.remote()))
"""
#: Ray's stop command ends every Ray on the machine. This has its name and manner, and ends given pids.
STOP_STAND_IN = """
import psutil, sys
for pid in open("pids").read().split():
    psutil.Process(int(pid)).kill()
while not __import__("os").path.exists("judged"):
    __import__("time").sleep(0.05)
"""
MODES = pytest.mark.parametrize(
    ("bin_dir", "env"), [(NEWEST, {}), exhaustive(OLDEST, OLD_KERNEL)], ids=["newest", "oldest-old_kernel"]
)


def daemon(cluster, name):
    (found,) = wait_for(lambda: [p for p in cluster.processes() if component(command_line(p)) == name], name)
    return found


def with_a_worker(cluster, **options):
    cluster.start(cpus=1, **options)
    return int(cluster.drive(DETACHED).partition("victim ")[2].split()[0])


def after_the_agent_has_left(cluster):
    wait_for(lambda: not cluster.agents(), "the agent to leave", 60)
    return cluster.incidents(role="root"), cluster.incidents(role="cascade")


@MODES
@pytest.mark.parametrize(
    ("name", "sent", "cause"),
    [
        ("raylet", signal.SIGKILL, Cause.NODE_LOST),
        ("raylet", signal.SIGTERM, Cause.TERMINATED),
        ("dashboard_agent", signal.SIGKILL, Cause.AGENT_DIED),
        exhaustive("runtime_env_agent", signal.SIGKILL, Cause.AGENT_DIED),
        ("gcs_server", signal.SIGKILL, Cause.GCS_UNREACHABLE),
    ],
)
def test_a_daemon_is_the_one_root_of_all_that_it_takes_down(bin_dir, env, name, sent, cause):
    with Cluster(bin_dir, env | {"RAY_gcs_rpc_server_reconnect_timeout_s": "2"}) as cluster:
        worker = with_a_worker(cluster, env={"RAYVITALS_STATE_DIR": str(cluster.folder / "state")})
        victim = daemon(cluster, name)
        victim.send_signal(sent)
        (root,), cascades = after_the_agent_has_left(cluster)
        assert (root.cause, root.component, root.pid) == (cause, name, victim.pid)
        assert root.signal == sent.name or (env and root.signal is None)
        assert {cascade.caused_by for cascade in cascades} == {root.id}
        assert cluster.exit_of(worker).incident_id in {cascade.id for cascade in cascades}
        assert cluster.explain(cluster.folder / "state")["cause"] == cause


@MODES
def test_the_log_monitor_and_the_dashboard_die_alone_and_a_forced_stop_is_routine(bin_dir, env):
    with Cluster(bin_dir, env) as cluster:
        worker = with_a_worker(cluster)
        for name, cause in (("dashboard", Cause.DASHBOARD_DIED), ("log_monitor", Cause.LOG_MONITOR_FAILED)):
            victim = daemon(cluster, name)
            victim.kill()
            incident = cluster.incident(pid=victim.pid)
            assert (incident.cause, incident.signal) == (cause, "SIGKILL")

        (cluster.folder / "pids").write_text(
            f"{daemon(cluster, 'raylet').pid} {daemon(cluster, 'gcs_server').pid}"
        )
        (cluster.folder / "stand-in").mkdir()
        (cluster.folder / "stand-in/ray").write_text(STOP_STAND_IN)
        cluster.popen([bin_dir / "python", "stand-in/ray", "stop"])
        roots, cascades = after_the_agent_has_left(cluster)
        assert (len(roots), cascades) == (2, [])
        assert cluster.exit_of(worker).routine == "node_shutdown"


@pytest.mark.parametrize(
    "env", [{}, exhaustive({"RAYVITALS_DISABLE": "probe,exit_status,kernel"})], ids=["full", "no_probe"]
)
def test_sigterm_to_a_blocking_ray_start_is_a_shutdown(env):
    with Cluster(env=env | {"RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "1"}) as cluster:
        cluster.address = "127.0.0.1:6390"
        start = [
            "start",
            "--head",
            "--block",
            "--port=6390",
            "--node-ip-address=127.0.0.1",
            "--include-dashboard=0",
        ]
        node = cluster.popen([cluster.bin / "ray", *start, "--object-store-memory=100000000"])
        wait_for(cluster.journals, "the agent", 60)
        cluster.drive(DETACHED)
        node.terminate()
        assert after_the_agent_has_left(cluster) == ([], [])
        assert "node_shutdown" in {exit.routine for exit in cluster.records(WorkerExited)}


def test_a_killed_driver_is_the_root_of_the_ray_that_it_started():
    with Cluster() as cluster:
        driver = cluster.popen(cluster.script(DETACHED + "__import__('time').sleep(600)"))
        wait_for(lambda: "victim " in driver.output.read_text() and cluster.journals(), "the job", 60)
        driver.kill()
        (root,), cascades = after_the_agent_has_left(cluster)
        assert (root.cause, root.pid) == (Cause.KILLED, driver.pid)
        assert {cascade.caused_by for cascade in cascades} <= {root.id}


@pytest.mark.parametrize("bin_dir", [NEWEST, OLDEST], ids=["newest", "oldest"])
def test_rays_memory_monitor_is_told_from_the_kernel(bin_dir):
    # The threshold is set below what is in use already, so that nothing has to be allocated.
    env = {"RAY_memory_usage_threshold": "0.001", "RAY_task_oom_retries": "0"}
    with Cluster(bin_dir, env) as cluster:
        cluster.run(
            cluster.script(
                "import time\nray.get(ray.remote(max_retries=0)(lambda: time.sleep(60)).remote())"
            ),
            check=False,
        )
        incident = cluster.incident(cause=Cause.RAY_OOM_KILL)
        (rays_account,) = [line.text for line in incident.evidence if "memory users" in line.text]
        assert "GB" in rays_account
        wait_for(lambda: not cluster.agents(), "the agent to leave")
        assert {incident.cause for incident in cluster.incidents()} == {Cause.RAY_OOM_KILL}
