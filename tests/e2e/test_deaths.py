"""The endings that need more than a worker's own doing: the kernel, a driver, a start that fails."""

import os
import signal
from pathlib import Path

import pytest

from rayvitals.causes import Cause, Certainty
from rayvitals.events import SignalCounted
from tests.harness.cgroups import NodeCgroup
from tests.harness.cluster import NEWEST, OLD_KERNEL, OLDEST, Cluster, exhaustive
from tests.harness.native import build_crasher
from tests.harness.privileges import is_real_root
from tests.harness.waiting import wait_for

VICTIM = """
import ctypes, os, signal, sys, time
from rayvitals.faults import injections
victim = ray.remote(num_cpus=0)(injections.Victim).remote()
pid = ray.get(victim.pid.remote())
print("victim", pid)
"""
#: Runs in every worker before Ray's own code, as a broken library's import would.
SITECUSTOMIZE = """
import os, sys, time
if "default_worker" in sys.argv[0] and os.path.exists("trouble"):
    trouble = open("trouble").read()
    os.rename("trouble", f"troubled-{os.getpid()}")
    __import__("ctypes").string_at(0) if trouble == "crash" else time.sleep(600)
"""
MODES = {
    "newest": (NEWEST, False),
    "newest-old_kernel": (NEWEST, True),
    "oldest": (OLDEST, False),
    "oldest-old_kernel": (OLDEST, True),
}


@pytest.fixture(
    scope="module",
    params=["newest", exhaustive("oldest-old_kernel"), exhaustive("newest-old_kernel"), exhaustive("oldest")],
)
def cluster(request):
    bin_dir, old_kernel = MODES[request.param]
    if not old_kernel and not is_real_root():
        pytest.skip("the kernel's log and tracefs need root")
    with NodeCgroup() as cgroup, Cluster(bin_dir, OLD_KERNEL if old_kernel else {}) as cluster:
        cluster.old_kernel, cluster.cgroup = old_kernel, cgroup
        (cluster.folder / "site").mkdir()
        (cluster.folder / "site/sitecustomize.py").write_text(SITECUSTOMIZE)
        (cluster.folder / "tracefs").mkdir()
        tracefs = ["unshare", "--mount", "sh", "-c", 'mount -t tracefs none tracefs && exec "$@"', "sh"]
        env = {"PYTHONPATH": str(cluster.folder / "site"), "RAY_worker_register_timeout_seconds": "12"}
        prefix = cgroup.prefix if old_kernel else [*cgroup.prefix, *tracefs]
        cluster.start(env=env | {"RAY_enable_worker_prestart": "0"}, prefix=prefix)
        yield cluster


def victim_of(cluster, code):
    output = cluster.run(cluster.script(VICTIM + code), check=False).stdout
    return int(output.partition("victim ")[2].split()[0]), output


def only_incident(cluster, pid):
    cluster.exit_of(pid)
    (incident,) = cluster.incidents(pid=pid)
    return incident


def waiting_driver(cluster, code, ready="ready"):
    driver = cluster.popen(cluster.script(code))
    wait_for(lambda: ready in driver.output.read_text(), "the driver", 90)
    return driver


def test_a_crash_names_the_frame_its_library_and_the_users_line_in_the_console(cluster):
    library = build_crasher(cluster.folder)
    code = (
        f"def step():\n    ctypes.CDLL('{library}').decode_frame()\nvictim.do.remote(step)\ntime.sleep(600)"
    )
    driver = waiting_driver(cluster, VICTIM + code, ready="rayvitals: native_crash")
    (line,) = [line for line in driver.output.read_text().splitlines() if "rayvitals:" in line]
    assert "decode_frame (libcrasher.so)" in line
    assert f"{Path(driver.args[-1]).name}:10 in step" in line

    driver.kill()
    incident = cluster.incident(pid=driver.pid)
    assert (incident.cause, incident.component) == (Cause.KILLED, "driver")
    assert incident.sender is None if cluster.old_kernel else incident.sender.pid == os.getpid()


def test_a_cgroup_oom_kill_has_its_usage_and_limit(cluster):
    with cluster.cgroup.capped(100 << 20) as cgroup:
        code = f"open('{cgroup}/cgroup.procs', 'w').write(str(pid))\n"
        code += "ray.get(victim.do.remote(lambda: len(b'x' * (400 << 20))))"
        pid, _ = victim_of(cluster, code)
        incident = only_incident(cluster, pid)
    assert (incident.cause, incident.signal) == (Cause.KERNEL_OOM_KILL, "SIGKILL")
    assert incident.certainty is (Certainty.INFERRED if cluster.old_kernel else Certainty.OBSERVED)
    evidence = " ".join(line.text for line in incident.evidence)
    assert "limit 100 MiB" in evidence
    assert "biggest" in evidence.lower()


@pytest.mark.parametrize("trouble", ["crash", "hang"])
def test_a_worker_that_never_registers_has_failed_to_start(cluster, trouble):
    def troubled():
        return next(cluster.folder.glob("troubled-*"), None)

    code = f"open('trouble', 'w').write('{trouble}')\n"
    code += "more = [ray.remote(injections.Victim).remote() for _ in range(2)]"
    driver = cluster.popen(cluster.script(VICTIM + code + "\ntime.sleep(600)"))
    marker = wait_for(troubled, "a worker to start", 60)
    marker.unlink()
    incident = only_incident(cluster, int(marker.name.partition("-")[2]))
    driver.terminate()
    assert incident.cause is Cause.WORKER_START_FAILED
    assert incident.signal == ("SIGSEGV" if trouble == "crash" else "SIGKILL")

    stopped = cluster.incident(pid=driver.pid)
    assert (stopped.cause, stopped.signal, stopped.sender.pid) == (Cause.TERMINATED, "SIGTERM", os.getpid())


def test_a_failed_runtime_env_says_why(cluster):
    cluster.run(
        cluster.script(
            "ray.get(ray.remote(runtime_env={'working_dir': 'file:///absent.zip'})(lambda: 1).remote())"
        ),
        check=False,
    )
    assert "absent.zip" in cluster.incident(cause=Cause.RUNTIME_ENV_FAILED).summary


def test_signals_that_a_worker_survives_are_counted_and_are_no_incident(cluster):
    code = """
ray.get(victim.do.remote(lambda: signal.signal(signal.SIGTERM, lambda *_: None) and None))
print("ready")
while not os.path.exists(f"done-{pid}"):
    time.sleep(0.05)
"""
    driver = waiting_driver(cluster, VICTIM + code)
    pid = int(driver.output.read_text().partition("victim ")[2].split()[0])
    os.kill(pid, signal.SIGTERM)
    os.kill(pid, signal.SIGINT)

    def counted():
        return sorted(
            event.seen.signal for event in cluster.records(SignalCounted) if event.process.pid == pid
        )

    wait_for(lambda: counted() == ["SIGINT", "SIGTERM"], "both signals")
    (cluster.folder / f"done-{pid}").touch()
    assert cluster.exit_of(pid).routine is not None
    assert cluster.incidents(pid=pid) == []


def test_many_failing_tasks_are_a_few_incidents_with_a_count(cluster):
    code = """
        @ray.remote(num_cpus=4)
        def shard(index):
            raise LookupError(f"no shard {index}")
        ray.wait([shard.remote(index) for index in range(2000)], num_returns=2000)
    """
    cluster.drive(code)

    def found():
        return [incident for incident in cluster.incidents() if "LookupError" in incident.summary]

    wait_for(lambda: sum(incident.count for incident in found()) == 2000, "all 2,000 to be counted")
    assert len(found()) <= 5


def test_a_tune_driver_that_swallows_sigint_is_interrupted_and_early_stopping_is_not_a_failure(cluster):
    code = """
        import time
        from ray import tune
        def trial(config):
            while True:
                yield {"score": 1}
                time.sleep(0.05)
        tune.run(trial, num_samples=2, stop={"training_iteration": 2}, verbose=0)
        def endless(config):
            print("ready")
            yield from trial(config)
        tune.run(endless, verbose=0)
    """
    known = {incident.id for incident in cluster.incidents()}
    driver = waiting_driver(cluster, code)
    workers = [worker.pid for worker in cluster.processes("ray::ImplicitFunc")]
    driver.send_signal(signal.SIGINT)
    assert driver.wait(60) == 0
    for pid in workers:
        cluster.exit_of(pid)
    wait_for(lambda: cluster.incidents(pid=driver.pid, exit_code=0), "the driver's verdict")
    (incident,) = [incident for incident in cluster.incidents() if incident.id not in known]
    assert (incident.cause, incident.sender.pid) == (Cause.INTERRUPTED, os.getpid())
