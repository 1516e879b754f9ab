"""Racy, ordinary jobs end as often in each way with the plugin on as with it off.

A single run of each would miss a race that is lost once in a hundred. Run this whenever the probe changes.
"""

import math
from pathlib import Path

import pytest

from checks.racy_jobs import MARK
from rayvitals.causes import Cause
from tests.harness.cluster import Cluster, json_in

#: How often to repeat each pattern, and its usual outcome. Those that start a Python each time are slow.
PATTERNS = {
    "pool_fork": (5000, "6"),
    "pool_forkserver": (40, "6"),
    "pool_spawn": (40, "6"),
    "executor_fork": (1000, "6"),
    "executor_forkserver": (40, "6"),
    "executor_spawn": (40, "6"),
    "data_loader": (500, "1"),
    "subprocess_timeout": (3000, "'timed out'"),
    "alarm_in_hooks": (5000, "'raised'"),
    "cancel_in_hooks": (1000, "TaskCancelledError"),
    "cancel_in_setup": (300, "TaskCancelledError"),
    "kill_in_hooks": (40, "ActorDiedError"),
}


def run(pattern, plugin):
    with Cluster(env={"RAYVITALS": "1" if plugin else None, "GLOO_SOCKET_IFNAME": "lo"}) as cluster:
        cluster.start(cpus=1, wait=plugin)
        job = Path(__file__).with_name("racy_jobs.py")
        command = [cluster.bin / "python", job, cluster.address, pattern, PATTERNS[pattern][0]]
        outcomes = json_in(cluster.run(command, timeout=1500).stdout.partition(MARK)[2])
        return outcomes, {incident.cause for incident in cluster.incidents()}


def chance_of_so_many(on, off):
    """The chance that so many of these outcomes fall in one of two equal runs by luck alone."""
    return sum(math.comb(on + off, count) for count in range(on, on + off + 1)) / 2 ** (on + off)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_plugin_makes_no_outcome_more_common(pattern):
    (off, _), (on, causes) = run(pattern, plugin=False), run(pattern, plugin=True)
    print(f"\n{pattern}: off {off}, on {on}")
    times, usual = PATTERNS[pattern]
    assert on[usual] > 0.9 * times or on[usual] > 0.9 * off[usual]
    assert on.keys().isdisjoint({"died", "WorkerCrashedError", "'swallowed'"} - off.keys())
    for outcome in on.keys() - {usual}:
        assert chance_of_so_many(on[outcome], off.get(outcome, 0)) > 0.001, outcome
    # The hooks are set off by making Ray's report of a task's error.
    assert causes <= {Cause.APPLICATION_ERROR}
