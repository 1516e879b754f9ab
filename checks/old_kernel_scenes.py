"""Real Ray as an ordinary user, on a kernel with cgroup v2 and Yama. test_old_kernel.py runs this in QEMU."""

import os
import re
from pathlib import Path

import pytest

from rayvitals.causes import Cause
from rayvitals.faults.catalogue import FAULTS
from rayvitals.sources.kernel.cgroups import MemoryCgroup
from rayvitals.sources.memory.limits import cgroup_usage
from rayvitals.sources.processes.exit_status import exit_status_available
from tests.harness.cgroups import NodeCgroup
from tests.harness.cluster import NEWEST, Cluster, json_in
from tests.harness.waiting import wait_for

DEATHS = [scenario for scenario in FAULTS if not scenario.survives]
#: The guest is like one core at 1 GHz.
PATIENT_RAY = {
    "RAY_raylet_start_wait_time_s": "600",
    "RAY_worker_register_timeout_seconds": "600",
    "RAY_agent_register_timeout_ms": "600000",
    "RAY_health_check_timeout_ms": "600000",
    "RAY_enable_worker_prestart": "0",
    "RAY_memory_monitor_refresh_ms": "0",
}
#: One driver serves every scene, since each start of Python takes most of a minute.
DRIVER = """
import os, sys, time
from rayvitals.faults.injections import Victim
victims = {}
def start(name, **options):
    victims[name] = ray.remote(num_cpus=0, **options)(Victim).remote()
    return ray.get(victims[name].pid.remote())
def hoard():
    os.hoard = b"x" * (1200 << 20)
def wait_here():
    time.sleep(3000)
for number, line in enumerate(sys.stdin):
    print(f"answer {number}: {eval(line)}.", flush=True)
"""


@pytest.fixture(scope="module")
def cluster():
    with NodeCgroup() as cgroup, Cluster(env=PATIENT_RAY) as cluster:
        cluster.cgroup = cgroup
        cluster.state = cluster.folder / "state"
        cluster.start(
            cpus=1, env={"RAYVITALS_STATE_DIR": str(cluster.state)}, prefix=cgroup.prefix, wait=False
        )
        wait_for(cluster.journals, "the agent", 300)
        yield cluster


@pytest.fixture(scope="module")
def ask(cluster):
    """Evaluates an expression in the driver."""
    driver, asked = cluster.popen(cluster.script(DRIVER), stdin=-1, bufsize=0), []

    def ask(expression):
        driver.stdin.write(f"{expression}\n".encode())
        answer = re.compile(rf"answer {len(asked)}: (.*)\.")
        asked.append(expression)
        return wait_for(lambda: answer.search(driver.output.read_text()), expression, 300)[1]

    return ask


def only_incident(cluster, pid):
    cluster.exit_of(pid)
    (incident,) = [each for each in cluster.incidents() if pid in (each.pid, *each.pids)]
    return incident


def test_this_is_the_kind_of_machine_that_users_have():
    assert os.geteuid() != 0
    assert not exit_status_available()
    assert Path("/sys/fs/cgroup/cgroup.controllers").exists()
    assert Path("/proc/sys/kernel/yama/ptrace_scope").read_text() == "1\n"


def test_stacks_are_read_under_yama_unless_the_grant_is_withheld(cluster, ask):
    granting = int(ask("start('granting')"))
    withholding = int(ask("start('withholding', runtime_env={'env_vars': {'RAYVITALS_DISABLE': 'stacks'}})"))
    ask("[victim.do.remote(wait_here) for victim in victims.values()]")

    def look():
        groups = json_in(cluster.rayvitals("stacks", "--json").stdout)["groups"]
        stacks = {process["pid"]: str(group["stack"]) for group in groups for process in group["processes"]}
        return stacks if "wait_here" in stacks.get(granting, "") else None

    assert "wait_here" not in wait_for(look, "the worker's stack", 120)[withholding]
    stranger = cluster.run([NEWEST / "py-spy", "dump", "--pid", granting], check=False)
    assert "Permission Denied" in stranger.stdout
    ask("[ray.kill(victims.pop(name)) for name in list(victims)]")


def test_a_kill_by_a_cgroups_limit_names_that_limit(cluster, ask):
    with cluster.cgroup.capped(100 << 20) as cgroup:
        pid = int(ask("start('greedy')"))
        (cgroup / "cgroup.procs").write_text(str(pid))
        ask("victims['greedy'].do.remote(lambda: len(b'x' * (400 << 20)))")
        incident = only_incident(cluster, pid)
    assert (incident.cause, incident.signal) == (Cause.KERNEL_OOM_KILL, "SIGKILL")
    assert "limit 100 MiB" in " ".join(line.text for line in incident.evidence)


def test_with_oom_group_the_innocent_worker_is_an_oom_kill_too(cluster, ask):
    with cluster.cgroup.capped(100 << 20) as cgroup:
        (cgroup / "memory.oom.group").write_text("1")
        pids = [int(ask(f"start('{name}')")) for name in ("hungry", "innocent")]
        for pid in pids:
            (cgroup / "cgroup.procs").write_text(str(pid))
        ask("victims['hungry'].do.remote(lambda: len(b'x' * (400 << 20)))")
        assert [cluster.exit_of(pid).cause for pid in pids] == [Cause.KERNEL_OOM_KILL] * 2


@pytest.fixture(scope="module")
def played(cluster):
    return cluster.play([scenario.name for scenario in DEATHS], timeout=1500)


@pytest.mark.parametrize("scenario", DEATHS, ids=lambda scenario: scenario.name)
def test_each_death_of_the_catalogue_gets_its_cause(cluster, played, scenario):
    incident = only_incident(cluster, played[scenario.name]["pid"])
    if scenario.signal == "SIGHUP" and incident.certainty == "inferred":
        # It leaves as little trace as a SIGKILL, and the incident says so.
        assert incident.cause is Cause.KILLED
        assert any("SIGHUP" in line.text for line in incident.evidence)
        return
    assert (incident.cause, incident.signal) == (scenario.expected, scenario.signal)
    assert scenario.exit_code in (None, incident.exit_code)


def test_no_source_is_broken(cluster):
    assert cluster.metric("rayvitals_up") == 1
    assert not cluster.metric("rayvitals_source_state", state="broken")


def test_a_container_that_is_killed_whole_has_already_said_who_held_its_memory(cluster, ask):
    """The last scene, since it ends the node."""
    pid = ask("start('hoarder')")
    ask("ray.get(victims['hoarder'].do.remote(hoard))")
    container, message = cluster.cgroup.folder, Path("/dev/termination-log")
    used = cgroup_usage(MemoryCgroup(container), limit=1).used
    (container / "memory.oom.group").write_text("1")
    (container / "memory.max").write_text(str(int(used / 0.915)))
    wait_for(lambda: "nearly full" in message.read_text(), "the termination message", 180)
    wait_for(lambda: "nearly full" in str(cluster.explain(cluster.state)["notes"]), "the state folder", 60)

    (container / "memory.max").write_text(str(used // 2))
    wait_for(lambda: "populated 0" in (container / "cgroup.events").read_text(), "the whole container to die")
    assert cluster.agents() == []
    assert f"Victim (pid {pid}," in message.read_text()
    assert f"Victim (pid {pid}," in str(cluster.explain(cluster.state)["notes"])
