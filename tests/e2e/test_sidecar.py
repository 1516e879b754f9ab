"""`rayvitals agent` as its own process, beside a Ray that knows nothing of it."""

import os
import re
import signal
import sys
import urllib.request
from importlib.metadata import version
from pathlib import Path

import pytest

from rayvitals.agent.discovery import running_nodes
from rayvitals.causes import Cause, Component
from tests.harness.cluster import NEWEST, OLDEST, ROOT, Cluster, exhaustive
from tests.harness.privileges import needs_real_root
from tests.harness.waiting import free_port, wait_for

STOCK_RAY = {"RAYVITALS": None}
RAY_GROUP, SIDECAR_USER = 64100, 64101
OWN_PIDS = ["unshare", "--pid", "--mount-proc", "--fork", "--kill-child=TERM"]
OWN_FOLDER = 'mount -t tmpfs none ray/session_1 && exec "$0" "$@"'
ONE_CRASH_AND_ONE_KILL = """
    import ctypes, os

    @ray.remote(max_retries=0)
    def crash():
        ctypes.string_at(0)

    @ray.remote
    class Idle:
        def pid(self):
            return os.getpid()

    actor = Idle.remote()
    print("dismissed", ray.get(actor.pid.remote()))
    ray.kill(actor)
    ray.wait([crash.remote()])
"""

pytestmark = needs_real_root


def start_agent(cluster, prefix=()):
    port = free_port()
    command = [*prefix, NEWEST / "rayvitals", "agent", "--temp-dir", cluster.temp_dir, "--port", port]
    agent = cluster.popen(command)
    wait_for(lambda: "waiting for Ray" in agent.output.read_text() or agent.poll(), "the agent to listen")
    assert agent.poll() is None, agent.output.read_text()
    return agent, port


def see_one_crash_and_one_kill(cluster, port):
    dismissed = int(re.search(r"dismissed (\d+)", cluster.drive(ONE_CRASH_AND_ONE_KILL))[1])
    crash = cluster.incident(session=cluster.session_dir.name, cause=Cause.NATIVE_CRASH)
    assert crash.signal == "SIGSEGV"
    assert cluster.exit_of(dismissed).routine.value == "ray_kill"
    assert cluster.incidents(session=cluster.session_dir.name) == [crash]
    labels = {"SessionName": cluster.session_dir.name, "cause": "native_crash"}
    wait_for(lambda: cluster.metric("rayvitals_incidents_total", port, **labels) == 1, "the crash's metric")


def kill_ray(cluster, agent):
    """The raylet first, and the rest once the agent has seen that."""
    ended = agent.output.read_text().count("has ended")
    cluster.processes("raylet/raylet")[0].kill()
    wait_for(lambda: agent.output.read_text().count("has ended") > ended, "the agent to let the node go")
    for process in set(cluster.processes()) - set(cluster.processes("rayvitals agent")):
        process.kill()
    cluster.address = None


def as_another_user(cluster):
    """In a mount namespace, the checkout and its Python are within reach even below a private home."""
    mounts = []
    for path in sorted({ROOT, Path(sys.base_prefix).resolve()}):
        if closed := next((up for up in reversed(path.parents) if not up.stat().st_mode & 0o001), None):
            mounts.append((closed, path))
    script = [f"exec {3 + index}<'{path}'" for index, (_, path) in enumerate(mounts)]
    script += [f"mount -t tmpfs -o mode=755 none '{closed}'" for closed in {closed for closed, _ in mounts}]
    for index, (_, path) in enumerate(mounts):
        script += [f"mkdir -p '{path}'", f"mount --no-canonicalize --bind /proc/self/fd/{3 + index} '{path}'"]
    script.append(f'exec setpriv --reuid={SIDECAR_USER} --regid={SIDECAR_USER} --groups={RAY_GROUP} "$@"')
    os.chown(cluster.folder, -1, RAY_GROUP)
    cluster.folder.chmod(0o750)
    return ["unshare", "--mount", "sh", "-ec", "\n".join(script), "sh"]


def test_it_waits_for_ray_and_follows_it_to_a_second_session():
    with Cluster(env=STOCK_RAY) as cluster:
        agent, port = start_agent(cluster)
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz") as answer:
            assert answer.status == 200
        cluster.start(cpus=1)
        kill_ray(cluster, agent)
        assert cluster.incident(component=Component.RAYLET).cause is Cause.NODE_LOST

        cluster.start(cpus=1)
        see_one_crash_and_one_kill(cluster, port)
        assert cluster.metric("rayvitals_node_info", port, ray_version=version("ray")) == 1
        agent.send_signal(signal.SIGTERM)
        assert agent.wait(10) == 0


def test_another_user_in_rays_group_catches_up_with_a_running_ray():
    with Cluster(env=STOCK_RAY) as cluster:
        prefix = as_another_user(cluster)
        cluster.start(cpus=1, prefix=["setpriv", f"--regid={RAY_GROUP}", "--clear-groups"], wait=False)
        cluster.drive(ONE_CRASH_AND_ONE_KILL)
        _, port = start_agent(cluster, prefix)

        assert cluster.incident().cause is Cause.NATIVE_CRASH
        wait_for(lambda: cluster.metric("rayvitals_worker_exits_total", port, reason="ray_kill"), "the kill")
        assert len(cluster.incidents()) == 1
        written = cluster.journals()[0].stat()
        assert (written.st_uid, written.st_gid) == (SIDECAR_USER, RAY_GROUP)
        assert not cluster.metric("rayvitals_source_state", port, state="broken")


@pytest.mark.parametrize("ray", [NEWEST, exhaustive(OLDEST)], ids=["newest", "oldest"])
def test_it_works_with_no_view_of_rays_pids(ray):
    with Cluster(ray, STOCK_RAY) as cluster:
        agent, port = start_agent(cluster, OWN_PIDS)
        cluster.start(cpus=1)
        see_one_crash_and_one_kill(cluster, port)
        assert cluster.metric("rayvitals_source_state", port, source="exit_status", state="unavailable") == 1
        # Not the version of the Ray in the sidecar's own image.
        watched = "2.40.0" if ray is OLDEST else version("ray")
        assert cluster.metric("rayvitals_node_info", port, ray_version=watched) == 1

        kill_ray(cluster, agent)
        assert cluster.incident(component=Component.RAYLET).cause is Cause.NODE_LOST


@pytest.mark.parametrize(
    ("walls", "in_sight"),
    [([], True), (OWN_PIDS, False), (["unshare", "--mount", "sh", "-c", OWN_FOLDER], False)],
    ids=["beside us", "in a container below us", "in another pod with the host's pids"],
)
def test_a_raylets_pid_is_used_only_if_it_means_the_same_to_our_logs(walls, in_sight):
    with Cluster(env=STOCK_RAY) as cluster:
        session = cluster.temp_dir / "session_1"
        (session / "logs").mkdir(parents=True)
        (cluster.temp_dir / "session_latest").symlink_to(session)
        program = cluster.folder / "raylet"
        program.symlink_to("/bin/sh")
        flags = [
            "--session_name=session_1",
            f"--session_dir={session}",
            "--node_id=ab",
            "--node_ip_address=::1",
        ]
        raylet = cluster.popen([*walls, program, "-c", "echo up; sleep 60; :", *flags])
        wait_for(lambda: "up" in raylet.output.read_text(), "the stand-in raylet")
        assert [pid for _, pid in running_nodes(cluster.temp_dir, "host")] == [raylet.pid] * in_sight


def test_a_user_outside_rays_group_is_told_so():
    with Cluster(env=STOCK_RAY) as cluster:
        prefix = as_another_user(cluster)
        cluster.temp_dir.mkdir(0o700)
        agent, _ = start_agent(cluster, prefix)
        wait_for(lambda: "permission denied" in agent.output.read_text(), "the agent to say why it is blind")
