"""The catalogue's faults in a worker's children, and their healthy twins, on real Ray."""

import subprocess
from contextlib import ExitStack

import pytest

from rayvitals.causes import Cause, Certainty, Role
from rayvitals.events import RankChanged
from rayvitals.faults.catalogue import MARK
from rayvitals.faults.children import CHILD_SCENARIOS, NEVER_RETURNS
from tests.harness.cgroups import NodeCgroup
from tests.harness.cluster import NEWEST, OLD_KERNEL, OLDEST, Cluster, exhaustive, json_in
from tests.harness.waiting import wait_for

EVERY = list(CHILD_SCENARIOS)
WITHOUT_TORCH = [name for name in EVERY if "data_loader" not in name and "group" not in name]
#: Those that start further Pythons or import torch are slow, so CI plays one of each kind.
SLOW = {name for name in EVERY if name.startswith(("spawn", "forkserver", "data_loader", "pools", "joins"))}
QUICK = [name for name in EVERY if name not in SLOW]
SOME = {"data_loader_crashes", "spawn_engine_has_no_device", "forkserver_engine_killed"}
MODES = {
    "old_kernel": (NEWEST, OLD_KERNEL, [name for name in EVERY if name in QUICK or name in SOME]),
    "full": (NEWEST, {}, EVERY),
    "old_kernel-every": (NEWEST, OLD_KERNEL, EVERY),
    "oldest_ray-old_kernel": (OLDEST, OLD_KERNEL, WITHOUT_TORCH),
}


def play(cluster, cgroup, held, names):
    if cgroup.folder is None:
        names = [name for name in names if "memory" not in name]
    else:
        (cluster.folder / "engine_out_of_memory").mkdir()
        (cluster.folder / "engine_out_of_memory/cgroup").symlink_to(
            held.enter_context(cgroup.capped(100 << 20))
        )
    command = [cluster.bin / "python", "-m", "rayvitals.faults.children", cluster.address, cluster.folder]
    driver = cluster.popen([*command, *names], stdin=subprocess.PIPE)
    held.callback(driver.stdin.close)

    def told():
        assert driver.poll() is None, driver.output.read_text()[-4000:]
        lines = [line for line in driver.output.read_text().splitlines() if line.startswith(MARK)]
        return len(lines) == len(names) and {each["name"]: each for each in map(json_in, lines)}

    return wait_for(told, "the scenarios", timeout=400)


@pytest.fixture(scope="module", params=[mode if mode == "old_kernel" else exhaustive(mode) for mode in MODES])
def played(request):
    bin_dir, env, names = MODES[request.param]
    env = env | {"GLOO_SOCKET_IFNAME": "lo"}
    with NodeCgroup() as cgroup, Cluster(bin_dir, env) as cluster, ExitStack() as held:
        cluster.start(prefix=cgroup.prefix, cpus=1)
        cluster.told, cluster.old_kernel = play(cluster, cgroup, held, names), "old_kernel" in request.param
        yield cluster


def scenes(played, healthy):
    for name, told in played.told.items():
        if (CHILD_SCENARIOS[name].expected is None) == healthy:
            yield CHILD_SCENARIOS[name], told


def roots_and_cascades(played, scenario, told):
    def found():
        incidents = played.incidents(pid=told["pid"])
        return len(incidents) > (scenario.outcome != NEVER_RETURNS) and incidents

    incidents = wait_for(found, f"the incidents of {scenario.name}", timeout=40)
    return ([each for each in incidents if each.role is role] for role in (Role.ROOT, Role.CASCADE))


def test_every_call_ends_as_it_does_without_us(played):
    assert {name: told["outcome"] for name, told in played.told.items()} == {
        name: CHILD_SCENARIOS[name].outcome for name in played.told
    }


@pytest.mark.exhaustive
def test_the_outcomes_in_the_catalogue_are_those_of_ray_alone():
    env = {"RAYVITALS": None, "GLOO_SOCKET_IFNAME": "lo"}
    with NodeCgroup() as cgroup, Cluster(env=env) as cluster, ExitStack() as held:
        cluster.start(prefix=cgroup.prefix, cpus=1, wait=False)
        for name, told in play(cluster, cgroup, held, EVERY).items():
            assert (name, told["outcome"]) == (name, CHILD_SCENARIOS[name].outcome)


def test_the_childs_failure_is_the_one_root_and_the_workers_follows_from_it(played):
    for scenario, told in scenes(played, healthy=False):
        roots, cascades = roots_and_cascades(played, scenario, told)
        said = [(each.cause, each.signal, each.child and each.child.pid, each.recovered) for each in roots]
        assert said == [(scenario.expected, scenario.signal, told["child"], False)], scenario.name
        (root,) = roots
        assert root.child.name, scenario.name
        assert (root.name, root.count) == (scenario.name, 1)
        followed = [] if scenario.outcome == NEVER_RETURNS else [(root.id, None)]
        assert [(each.caused_by, each.child) for each in cascades] == followed, scenario.name


def test_the_root_has_the_frames_the_sender_or_the_limit(played):
    for scenario, told in scenes(played, healthy=False):
        (root,), _ = roots_and_cascades(played, scenario, told)
        if scenario.expected is Cause.NATIVE_CRASH and scenario.name.startswith(("fork_", "data", "pool")):
            assert "in segfault" in root.where, scenario.name
            assert "libc" in root.summary, scenario.name
        elif scenario.expected is Cause.NATIVE_CRASH:
            assert "RAYVITALS_WATCH_SIGNALS" in root.advice, scenario.name
        elif scenario.signal == "SIGTERM":
            assert root.sender.name == "python"
        elif scenario.expected is Cause.KERNEL_OOM_KILL:
            assert root.certainty is (Certainty.INFERRED if played.old_kernel else Certainty.OBSERVED)
            assert "limit 100 MiB" in " ".join(line.text for line in root.evidence)


def test_a_healthy_twin_has_no_incident_but_the_workers_own_error(played):
    # The twins began before the hangs, so their time is up once those are reported.
    for scenario, told in scenes(played, healthy=False):
        roots_and_cascades(played, scenario, told)
    for scenario, told in scenes(played, healthy=True):
        own = [(Role.ROOT, None)] if scenario.outcome.endswith("Error") else []
        assert [(each.role, each.child) for each in played.incidents(pid=told["pid"])] == own, scenario.name
    workers = {told["pid"] for told in played.told.values()}
    assert [each for each in played.incidents() if each.pid not in workers] == []


def test_a_childs_device_and_group_count_as_its_workers(played):
    failed = sum("no_device" in name for name in played.told)
    wait_for(lambda: played.metric("rayvitals_device_init_failures_total") == failed, "the failures' count")
    if group := played.told.get("joins_a_group"):
        ranks = [each for each in played.records(RankChanged) if each.state == "ok"]
        assert sorted((each.rank, each.process.pid) for each in ranks) == [
            (0, group["pid"]),
            (1, group["pid"]),
        ]
    assert played.metric("rayvitals_source_state", state="broken") in (None, 0)


def test_explain_names_the_child(played):
    told = played.told["fork_engine_crashes"]
    listed = played.explain()["incidents"]
    (root,) = (each for each in listed if each["pid"] == told["pid"] and each["role"] == "root")
    assert (root["child"].keys(), root["child"]["pid"]) == ({"pid", "name"}, told["child"])
