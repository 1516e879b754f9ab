"""On made-up /proc and /sys folders, in the layouts of cgroup v1 and v2."""

import pytest

from rayvitals import facts
from rayvitals.causes import Component
from rayvitals.sources.kernel.oom_counters import OomCounters

GIB = 2**30
V2 = ("0::/pod/ray\n", "sys/fs/cgroup", "memory.events", "memory.peak", "memory.max", "max")
V1 = (
    "5:cpu,cpuacct:/other\n4:memory:/pod/ray\n0::/\n",
    "sys/fs/cgroup/memory",
    "memory.oom_control",
    "memory.max_usage_in_bytes",
    "memory.limit_in_bytes",
    2**63 - 4096,
)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}")


def kills(source):
    source.process_ended(7)
    return [fact for fact in source.poll(1.0) if isinstance(fact, facts.OomKill)]


@pytest.mark.parametrize("in_container", [False, True], ids=["host", "container"])
@pytest.mark.parametrize("layout", [V1, V2], ids=["v1", "v2"])
def test_a_kill_in_our_cgroup_is_told_once_with_its_peak_and_limit(tmp_path, layout, in_container):
    membership, top, counter, peak, limit, unlimited = layout
    own = top if in_container else f"{top}/pod/ray"
    write(tmp_path, {f"{own}/{limit}": unlimited, f"{own}/{peak}": GIB})
    write(
        tmp_path,
        {f"{top if in_container else f'{top}/pod'}/{limit}": 2 * GIB, "proc/self/cgroup": membership},
    )
    write(tmp_path, {"proc/vmstat": "oom_kill 40\n", f"{own}/{counter}": "oom_kill_disable 0\noom_kill 3\n"})
    source = OomCounters(tmp_path)
    assert kills(source) == []
    write(tmp_path, {"proc/vmstat": "oom_kill 42\n", f"{own}/{counter}": "oom_kill_disable 0\noom_kill 5\n"})
    (kill,) = kills(source)
    assert kill.count == 2
    assert "the cgroup's oom_kill counter rose" in kill.text
    assert "peak usage 1.0 GiB, limit 2.0 GiB" in kill.text
    assert kills(source) == []


@pytest.mark.parametrize("layout", [V1, V2], ids=["v1", "v2"])
def test_a_neighbour_pods_kill_is_not_ours(tmp_path, layout):
    membership, top, counter, *_ = layout
    counts = {"proc/vmstat": "oom_kill 0\n", f"{top}/other/{counter}": "oom_kill 0\n"}
    write(tmp_path, counts | {"proc/self/cgroup": membership, f"{top}/pod/ray/{counter}": "oom_kill 0\n"})
    source = OomCounters(tmp_path)
    write(tmp_path, dict.fromkeys(counts, "oom_kill 1\n"))
    assert kills(source) == []


def test_with_rays_resource_isolation_the_workers_cgroup_beside_ours_counts(tmp_path):
    node = "sys/fs/cgroup/ray-node_3f2a"
    counters = [f"{node}/{below}memory.events" for below in ("", "user/", "user/workers/")]
    write(tmp_path, dict.fromkeys([*counters, f"{node}/system/leaf/memory.events"], "oom_kill 0\n"))
    write(tmp_path, {"proc/self/cgroup": "0::/ray-node_3f2a/system/leaf\n", f"{node}/user/memory.max": GIB})
    source = OomCounters(tmp_path)
    write(tmp_path, dict.fromkeys(counters, "oom_kill 1\n"))
    (kill,) = kills(source)
    assert kill.count == 1
    assert "cgroup workers: " in kill.text and "limit 1.0 GiB" in kill.text


def test_a_driver_in_another_job_step_is_watched_from_its_start(tmp_path):
    steps = {f"sys/fs/cgroup/step_{number}/memory.events": "oom_kill 2\n" for number in (0, 1)}
    write(tmp_path, steps | {"proc/self/cgroup": "0::/step_0\n", "proc/9/cgroup": "0::/step_1\n"})
    source = OomCounters(tmp_path)
    source.notice(facts.ProcessStarted(time=0, source="probe", pid=9, component=Component.DRIVER))
    assert kills(source) == []
    write(tmp_path, {"sys/fs/cgroup/step_1/memory.events": "oom_kill 3\n"})
    assert [kill.count for kill in kills(source)] == [1]


def test_where_no_cgroup_counts_a_kill_is_said_to_be_the_hosts(tmp_path):
    write(tmp_path, {"proc/vmstat": "oom_kill 0\n"})
    source = OomCounters(tmp_path)
    write(tmp_path, {"proc/vmstat": "oom_kill 1\n"})
    assert "the host's oom_kill counter rose" in kills(source)[0].text


def test_without_counters_it_is_unavailable_and_never_wakes_the_agent(tmp_path):
    source = OomCounters(tmp_path)
    assert [fact.state for fact in source.poll(1.0)] == ["unavailable"]
    assert source.wait_seconds() is None


@pytest.mark.parametrize(
    "death",
    [
        facts.OomKill(time=1.0, source="kernel", text="Killed process 7"),
        facts.ChildFoundDead(time=1.0, source="children", pid=6, child_pid=7, by_pid=6, signal="SIGKILL"),
    ],
    ids=["in_the_kernels_log", "of_a_child"],
)
def test_news_of_a_death_brings_a_reading_at_once(tmp_path, death):
    write(tmp_path, {"proc/vmstat": "oom_kill 0\n"})
    source = OomCounters(tmp_path)
    assert (kills(source), source.wait_seconds()) == ([], None)
    write(tmp_path, {"proc/vmstat": "oom_kill 1\n"})
    source.notice(death)
    assert source.wait_seconds() == 0
    assert [kill.count for kill in source.poll(1.0)] == [1]


def test_where_the_host_has_no_count_the_cgroups_is_read_without_a_death(tmp_path, monkeypatch):
    monkeypatch.setattr("rayvitals.sources.kernel.oom_counters.READ_SECONDS", 0)
    write(tmp_path, {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.events": "oom_kill 0\n"})
    source = OomCounters(tmp_path)
    assert kills(source) == []
    write(tmp_path, {"sys/fs/cgroup/memory.events": "oom_kill 1\n"})
    assert [kill.count for kill in source.poll(1.0)] == [1]
