"""How often the memory warning fires on recorded healthy runs, and whether it finds a leak added to them.

`benchmarks.memory_recording` makes the recordings. Each is replayed on nodes of several sizes.
"""

import gzip
import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from rayvitals.diagnosis.node.memory.forecast import forecast
from rayvitals.diagnosis.node.memory.history import MemoryHistory, Whose
from rayvitals.diagnosis.node.memory.samples import HOLD_SECONDS
from rayvitals.memory import LimitKind, TreeMemory, Usage

RUNS = Path(__file__).parent / "memory_runs"
#: The share of the limit that a run takes at its peak.
PEAKS = (0.6, 0.75, 0.85, 0.95)
#: As in the rule of RayMemoryRunningOut.
ALERT_BELOW, ALERT_FOR = 1800, 30
LEAK = Whose("Leak", workload_key="Leak")


def healthy_runs():
    for path in sorted(RUNS.glob("*.json.gz")):
        run = json.loads(gzip.decompress(path.read_bytes()))
        names = {int(pid): Whose(name, workload_key=name) for pid, name in run["names"].items()}
        samples = [
            (*totals, {tree[0]: (names[tree[0]], TreeMemory(*tree)) for tree in trees})
            for *totals, trees in run["samples"]
        ]
        yield path.name.removesuffix(".json.gz"), samples


def slowed(samples, factor):
    """The same curve over a longer time, with straight lines between the recorded samples."""
    for earlier, later in pairwise(samples):
        for step in range(factor):

            def between(a, b, part=step / factor):
                return a + (b - a) * part

            trees = {}
            for pid, (whose, tree) in earlier[4].items():
                end = later[4].get(pid, (whose, tree))[1]
                sizes = {
                    name: int(between(getattr(tree, name), getattr(end, name)))
                    for name in ("private", "read")
                }
                trees[pid] = (whose, replace(tree, **sizes))
            time, *totals = map(between, earlier[:4], later[:4])
            yield time * factor, *map(int, totals), trees


def replay(samples, limit, leak_a_second=0.0):
    """The forecasts, the time at which the alert fired if it did, and the time at which the run ended."""
    history, found, pending, confirmed, alerted = MemoryHistory(), [], None, 0, None
    for time, used, shared, private, trees in samples:
        leaked = int(leak_a_second * time)
        listed = [(str(pid), *each) for pid, each in trees.items()] + [("leak", LEAK, TreeMemory(0, leaked))]
        history.add(time, Usage(LimitKind.CGROUP, limit, used + leaked, shared), private + leaked, listed)
        if used + leaked > limit:
            break
        if ahead := forecast(history, time):
            found.append(ahead)
        if ahead and ahead.seconds < ALERT_BELOW:
            pending, confirmed = time if pending is None else pending, time
        elif time - confirmed >= HOLD_SECONDS:
            pending = None
        if alerted is None and pending is not None and time - pending >= ALERT_FOR:
            alerted = time
    return found, alerted, time


def peak_of(samples):
    return max(sample[1] for sample in samples)


def with_a_leak(samples):
    """The job takes half of the node, and the leak alone would take the other half and more by its end."""
    limit = 2 * peak_of(samples)
    return replay(samples, limit, 0.75 * limit / samples[-1][0])


def main():
    recorded = dict(healthy_runs())
    for factor in (1, 10):
        runs = {job: list(slowed(samples, factor)) for job, samples in recorded.items()}
        minutes = sum(samples[-1][0] for samples in runs.values()) / 60
        print(f"{len(runs)} runs, {factor} times as slow as recorded, {minutes:.0f} minutes in all")
        for peak in PEAKS:
            results = {job: replay(samples, int(peak_of(samples) / peak)) for job, samples in runs.items()}
            gauges = [job for job, (found, _, _) in results.items() if found]
            alerts = [job for job, (_, alerted, _) in results.items() if alerted is not None]
            print(f"  peak at {peak:.0%} of the limit: a gauge for {gauges}, an alert for {alerts}")
        for job, samples in runs.items():
            found, alerted, end = with_a_leak(samples)
            named = sum(each.grower is not None and each.grower.whose is LEAK for each in found)
            ahead = "no alert" if alerted is None else f"alert {end - alerted:.0f} s ahead"
            print(f"  {job} with a leak: full at {end:.0f} s, {ahead}; {named} of {len(found)} name it")


if __name__ == "__main__":
    main()
