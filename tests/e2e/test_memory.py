"""The catalogue's memory scenarios, all at once on one real Ray.

Each has a node of its own, in a cgroup of its own and with a lowered threshold. The drivers run on the head.
"""

import re
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import datetime

import pytest

from rayvitals.events import MemoryFilled
from rayvitals.faults.catalogue import HEALTHY_GROWTH, MARK, MEMORY_FAULTS
from rayvitals.sources.kernel.cgroups import MemoryCgroup
from rayvitals.sources.memory.limits import cgroup_usage
from tests.harness.cluster import NEWEST, OLD_KERNEL, OLDEST, Cluster, json_in
from tests.harness.container import container
from tests.harness.waiting import wait_for

GAUGE = "rayvitals_memory_exhaustion_seconds"
LIMIT, THRESHOLD = 2 * 10**9, 0.75
#: What two workers add to an idle node.
WORKERS = 120 * 10**6
#: Just over the minute for which growth must last.
SECONDS = 75
[LEAK] = MEMORY_FAULTS
MODES = {"newest": (NEWEST, {}), "old_kernel": (NEWEST, OLD_KERNEL), "oldest": (OLDEST, OLD_KERNEL)}


def size_and_seconds(name, room):
    if name == LEAK.name:
        return int(room * 1.2), SECONDS * 1.2
    # Past the three quarters of the limit from which brief growth counts, and short of nearly full.
    return LIMIT if name == "page_cache" else int(room * 0.8), SECONDS


# Growth must last for over a minute, which CI has no time for. It runs test_memory_without_ray.py.
pytestmark = [pytest.mark.timeout(600), pytest.mark.exhaustive]


@pytest.fixture(scope="module", params=MODES)
def played(request):
    names = [scenario.name for scenario in (LEAK, *HEALTHY_GROWTH)]
    with ExitStack() as held:
        containers = {name: held.enter_context(container(LIMIT)) for name in names}
        cluster = held.enter_context(Cluster(*MODES[request.param]))
        cluster.start(cpus=0)
        env = {
            "RAY_memory_usage_threshold": str(THRESHOLD),
            "RAYVITALS_STATE_DIR": str(cluster.folder / "state"),
        }
        ports = {
            name: cluster.start(f'--resources={{"{name}": 1}}', prefix=inside, cpus=0, env=env)
            for name, (_, inside) in containers.items()
        }
        drivers, cluster.forecasts = {}, defaultdict(list)
        for name, (cgroup, _) in containers.items():
            wait_for(lambda name=name: cluster.metric("rayvitals_up", ports[name]), "the node's metrics")
            room = LIMIT * THRESHOLD - cgroup_usage(MemoryCgroup(cgroup), LIMIT).used - WORKERS
            command = [cluster.bin / "python", "-m", "rayvitals.faults.memory", cluster.address, name]
            drivers[name] = cluster.popen([*command, *size_and_seconds(name, room)])

        def all_have_ended():
            for name, port in ports.items():
                cluster.forecasts[name] += re.findall(f"^{GAUGE}.*", cluster.scrape(port), re.MULTILINE)
            time.sleep(2)
            return all(driver.poll() is not None for driver in drivers.values())

        wait_for(all_have_ended, "the scenarios", 4 * SECONDS)
        outputs = {name: driver.output.read_text() for name, driver in drivers.items()}
        assert all(MARK in output for output in outputs.values()), outputs
        cluster.told = {name: json_in(output.partition(MARK)[2]) for name, output in outputs.items()}
        cluster.exit_codes = {name: driver.returncode for name, driver in drivers.items()}
        for told in cluster.told.values():
            cluster.exit_of(told["pid"])
        wait_for(lambda: all(job["ended"] for job in cluster.explain()["jobs"]), "each job's outcome")
        cluster.report, cluster.ports = cluster.explain(), ports
        yield cluster


def root_of(played):
    [root] = [each for each in played.report["incidents"] if each["role"] == "root"]
    return root


def test_one_root_names_the_grower_and_then_the_bystander_that_ray_killed(played):
    root, leaker = root_of(played), played.told[LEAK.name]["pid"]
    grower = (
        rf"FeatureCache \(pid {leaker}\), the biggest of Ray's processes, grew from [\d.]+ to [\d.]+ [GM]B"
    )
    culprit, _, victims = root["summary"].partition(" s. ")
    assert re.fullmatch(rf"{grower} in \d+", culprit)
    assert re.match(r"Worker \d+ \(\S+\) was killed by Ray's memory monitor\.", victims)
    assert "innocent" in victims
    assert leaker in [each["pid"] for each in played.report["incidents"]]
    [failed] = [job for job in played.report["jobs"] if job["status"] != "succeeded"]
    assert (failed["cause"], failed["incident"]) == (LEAK.expected, root["id"])


def test_the_leak_is_foreseen_until_it_has_ended(played):
    assert played.forecasts[LEAK.name]
    for line in played.forecasts[LEAK.name]:
        assert 'grower="FeatureCache"' in line
        assert 'memory_limit="ray_threshold"' in line
    wait_for(lambda: played.metric(GAUGE, played.ports[LEAK.name]) is None, "the forecast to end")


def test_the_state_folder_named_the_grower_before_the_first_kill(played):
    killed = datetime.fromisoformat(root_of(played)["time"].replace("Z", "+00:00")).timestamp()
    first = min(
        played.records(MemoryFilled), key=lambda each: ("FeatureCache" not in each.summary, each.time)
    )
    assert first.time < killed
    assert any(first.summary in path.read_text() for path in played.folder.glob("state/*/journal-*"))


@pytest.mark.parametrize("scenario", HEALTHY_GROWTH, ids=lambda scenario: scenario.name)
def test_healthy_growth_is_neither_foreseen_nor_an_incident(played, scenario):
    told = played.told[scenario.name]
    assert (played.exit_codes[scenario.name], played.forecasts[scenario.name]) == (0, [])
    assert played.incidents(job_id=played.exit_of(told["pid"]).process.job_id) == []
