"""The ways in which a node comes to be watched, or not."""

import os
import signal
import socket
import urllib.error

import psutil
import pytest

from rayvitals.causes import Cause
from rayvitals.events import WorkerExited, WorkerSpawned
from tests.harness.cluster import NEWEST, OLDEST, Cluster
from tests.harness.waiting import free_port, wait_for

HEALTHY = """
@ray.remote
class Counter:
    def add(self, x):
        return x + 1
counter = Counter.remote()
print("result", ray.get(counter.add.remote(ray.remote(lambda: 41).remote())))
"""
CRASH = """
from rayvitals.faults import injections
ray.get(ray.remote(max_retries=0)(injections.segfault).remote())
"""
MEDDLES = """
import faulthandler, multiprocessing, os, signal, subprocess, sys, time

def idle(ready):
    os.write(ready, b".")
    while True:
        time.sleep(0.01)

def meddle():
    heard = []
    signal.signal(signal.SIGUSR1, lambda number, _: heard.append(number))
    faulthandler.register(signal.SIGUSR1, chain=True, file=os.open(os.devnull, os.O_WRONLY))
    for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR1):
        signal.raise_signal(number)
    forking = multiprocessing.get_context("fork")
    with forking.Pool(2) as pool:
        sizes = pool.map(abs, [-1, -2])
        # Even without us, a child that inherited Ray's handler can miss a SIGTERM as it blocks on a lock.
        pool.close()
        pool.join()
    started, ready = os.pipe()
    child = forking.Process(target=idle, args=[ready])
    child.start()
    os.read(started, 1)
    child.terminate()
    child.join()
    return heard, sizes, subprocess.call(["sh", "-c", "kill -HUP $$; kill -TERM $$"])

print("result", meddle(), ray.get(ray.remote(max_retries=0)(meddle).remote()))
sys.exit(3)
"""


@pytest.fixture
def cluster():
    with Cluster() as cluster:
        yield cluster


def run(cluster, code, **options):
    return cluster.rayvitals("run", "--", *cluster.script(code), **options)


@pytest.mark.parametrize("bin_dir", [NEWEST, OLDEST], ids=["newest", "oldest"])
def test_a_healthy_job_under_ray_init_has_no_incident_and_leaves_no_process(bin_dir):
    with Cluster(bin_dir, {"RAYVITALS": None, "RAY_AUTH_MODE": None}) as cluster:
        assert "result 42" in run(cluster, HEALTHY + "ray.shutdown()").stdout
        wait_for(lambda: not cluster.agents(), "our agent to end")
        # Ray 2.40's raylet can fail as it stops. Its dashboard agent then tries to say so for a minute.
        wait_for(lambda: not cluster.processes(), "every process to end", 120)
        assert cluster.explain()["cause"] == "none"
        assert len(cluster.records(WorkerExited)) == len(cluster.records(WorkerSpawned)) >= 2


def test_run_passes_on_the_status_and_ends_with_the_cause(cluster):
    ended = run(cluster, CRASH, env={"RAYVITALS": ""}, check=False)
    assert ended.returncode == 1
    assert "rayvitals: native_crash" in ended.stdout.rpartition("WorkerCrashedError")[2]
    (root,), (drivers,) = cluster.incidents(role="root"), cluster.incidents(role="cascade")
    assert (root.cause, drivers.component, drivers.caused_by) == (Cause.NATIVE_CRASH, "driver", root.id)


def test_run_passes_on_a_signal_with_its_first_sender(cluster):
    job = cluster.script("import time\nprint('ready')\ntime.sleep(600)")
    runner = cluster.popen([cluster.bin / "rayvitals", "run", "--", *job])
    wait_for(lambda: "ready" in runner.output.read_text(), "the job", 60)
    runner.send_signal(signal.SIGINT)
    # As Ray's driver ends without us.
    assert runner.wait(60) == 1
    (incident,) = cluster.incidents()
    assert (incident.cause, incident.component) == (Cause.INTERRUPTED, "driver")
    assert incident.sender.pid == os.getpid()


def test_without_the_switch_the_package_does_nothing(cluster):
    loaded = "[name for name in __import__('sys').modules if name.startswith('rayvitals')]"
    code = f"print('loaded', {loaded} + ray.get(ray.remote(lambda: {loaded}).remote()))"
    assert "loaded []" in cluster.drive(code, env={"RAYVITALS": ""})
    assert list(cluster.temp_dir.glob("**/*rayvitals*")) == []


def test_nohup_multiprocessing_and_the_jobs_own_handlers_work_as_without_us(cluster):
    def outcome(switch):
        ended = cluster.run(["nohup", *cluster.script(MEDDLES)], env={"RAYVITALS": switch}, check=False)
        return ended.returncode, [line for line in ended.stdout.splitlines() if line.startswith("result")]

    each = ([signal.SIGUSR1.value] * 2, [1, 2], -signal.SIGTERM)
    assert outcome("") == outcome("1") == (3, [f"result {each} {each}"])
    wait_for(lambda: not cluster.agents(), "the agent to leave")
    assert cluster.records(WorkerExited)
    assert [(each.component, each.cause, each.exit_code) for each in cluster.incidents()] == [
        ("driver", Cause.EXITED, 3)
    ]


def test_rays_token_guards_our_metrics_too(cluster):
    cluster.env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "a-token-for-this-test"}
    cluster.start()
    cluster.run(cluster.script(CRASH), check=False)

    def crash_counted():
        try:
            lines = cluster.scrape(headers={"Authorization": "Bearer a-token-for-this-test"}).splitlines()
        except OSError:
            return False
        return any('reason="native_crash"' in line and line.endswith(" 1.0") for line in lines)

    wait_for(crash_counted, "the crash on Ray's port")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        cluster.scrape()


def test_two_raylets_on_one_host_each_count_their_own_and_a_port_moves_the_metrics(cluster):
    own_port = free_port()
    first = cluster.start()
    second = cluster.start('--resources={"second": 1}', env={"RAYVITALS_PORT": str(own_port)})
    cluster.run(
        cluster.script(CRASH.replace("max_retries=0", "max_retries=0, resources={'second': 1}")), check=False
    )
    crashes = {"name": "rayvitals_worker_exits_total", "reason": "native_crash"}
    wait_for(lambda: cluster.metric(port=own_port, **crashes) == 1, "the crash on its own port")
    wait_for(lambda: cluster.metric("rayvitals_up", first) == 1, "the first node's metrics")
    assert not cluster.metric(port=first, **crashes)
    assert "rayvitals_" not in cluster.scrape(second)
    assert len(cluster.incidents(role="root")) == 1
    pids = [spawn.process.pid for spawn in cluster.records(WorkerSpawned)]
    assert len(pids) == len(set(pids))


def test_each_bad_setting_gets_one_message_and_the_job_runs_on(cluster):
    (cluster.folder / "a-file").touch()
    (cluster.folder / "site.yaml").write_text("rules: 3\n")
    with socket.create_server(("", 0)) as taken:
        bad = {
            "RAYVITALS_PORT": str(taken.getsockname()[1]),
            "RAYVITALS_STALL_SECONDS": "soon",
            "RAYVITALS_DISABLE": "prob",
            "RAYVITALS_STATE_DIR": str(cluster.folder / "a-file/state"),
        }
        output = cluster.drive(HEALTHY, env=bad | {"RAYVITALS_RULES": "site.yaml"})
    assert "result 42" in output
    said = [line for line in output.splitlines() if "rayvitals: " in line]
    assert [sum(name in line for line in said) for name in (*bad, "site.yaml")] == [1] * 5
    assert len(said) == 5
    wait_for(lambda: cluster.records(WorkerExited), "the journal")


def test_the_demo_names_each_fault_and_leaves_nothing_behind(cluster):
    before = set(psutil.pids())
    output = cluster.rayvitals("demo", env={"RAYVITALS": ""}).stdout
    for cause in ("native_crash", "killed", "terminated", "exited", "device_init_failed"):
        assert f"rayvitals: {cause}:" in output
    assert "rayvitals: collective_hang: Rank 1 " in output
    assert "Get timed out" in " ".join(output.split())
    assert "staged" in output
    assert 'rayvitals_collective_setup_seconds_count{backend="gloo"' in output
    own_network = os.readlink("/proc/thread-self/ns/net")
    assert [pid for pid in set(psutil.pids()) - before if network_of(pid) == own_network] == []


def network_of(pid):
    try:
        return os.readlink(f"/proc/{pid}/ns/net")
    except OSError:
        return None
