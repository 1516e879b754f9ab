"""The forecast on recordings of real programs. docs/memory.md has the figures for every node size."""

import pytest

from benchmarks.memory import healthy_runs, peak_of, replay, with_a_leak

RUNS = dict(healthy_runs())


# A buffer that is still filling cannot be told from a leak.
@pytest.mark.parametrize("name", sorted(RUNS.keys() - {"replay_buffer"}))
def test_a_healthy_run_that_takes_most_of_its_node_raises_nothing(name):
    forecasts, _, _ = replay(RUNS[name], int(peak_of(RUNS[name]) / 0.85))
    assert forecasts == []


@pytest.mark.parametrize("name", RUNS)
def test_a_leak_beside_it_raises_the_alert_in_time_and_is_named(name):
    forecasts, alerted, ran_out = with_a_leak(RUNS[name])
    assert alerted < ran_out
    assert forecasts[-1].grower.whose.name == "Leak"
