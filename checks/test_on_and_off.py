"""Racy, ordinary jobs end as often in each way with the plugin on as with it off.

A single run of each would miss a race that is lost once in a hundred. Run this whenever the probe changes.
"""

import math
from pathlib import Path

import pytest

from checks.racy_jobs import MARK
from rayvitals.causes import Cause
from tests.harness.cluster import Cluster, json_in
from tests.harness.waiting import wait_for

JOB = Path(__file__).with_name("racy_jobs.py")
#: Jobs that share the cluster. They mostly wait, and their contention makes the races likelier.
AT_ONCE = 3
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


def run(patterns, plugin):
    """The output of each pattern, and the causes that the agent reported."""
    with Cluster(env={"RAYVITALS": "1" if plugin else None, "GLOO_SOCKET_IFNAME": "lo"}) as cluster:
        cluster.start(cpus=AT_ONCE, wait=plugin)
        running, outputs = [], {}
        for pattern in patterns:
            wait_for(lambda: sum(job.poll() is None for job in running) < AT_ONCE, "a free turn", 1500)
            command = [cluster.bin / "python", JOB, cluster.address, pattern, PATTERNS[pattern][0]]
            running.append(cluster.popen(command))
        for pattern, job in zip(patterns, running, strict=True):
            job.wait(1500)
            outputs[pattern] = job.output.read_text()
        return outputs, {incident.cause for incident in cluster.incidents()}


@pytest.fixture(scope="module")
def runs(request):
    """Only of the patterns that were selected."""
    chosen = [
        item.callspec.params["pattern"] for item in request.session.items if "pattern" in item.fixturenames
    ]
    return {plugin: run(chosen, plugin) for plugin in (False, True)}


def outcomes_in(output):
    assert MARK in output, output[-4000:]
    return json_in(output.partition(MARK)[2])


def chance_of_so_many(on, off):
    """The chance that so many of these outcomes fall in one of two equal runs by luck alone."""
    return sum(math.comb(on + off, count) for count in range(on, on + off + 1)) / 2 ** (on + off)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_plugin_makes_no_outcome_more_common(runs, pattern):
    off, on = (outcomes_in(runs[plugin][0][pattern]) for plugin in (False, True))
    print(f"\n{pattern}: off {off}, on {on}")
    times, usual = PATTERNS[pattern]
    assert on[usual] > 0.9 * times or on[usual] > 0.9 * off[usual]
    assert on.keys().isdisjoint({"died", "WorkerCrashedError", "'swallowed'"} - off.keys())
    for outcome in on.keys() - {usual}:
        assert chance_of_so_many(on[outcome], off.get(outcome, 0)) > 0.001, outcome


def test_the_patterns_raise_no_alarm(runs):
    # The hooks are set off by making Ray's report of a task's error.
    assert runs[True][1] <= {Cause.APPLICATION_ERROR}
