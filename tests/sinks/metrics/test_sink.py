import json
from dataclasses import replace
from pathlib import Path

import pytest
from prometheus_client import generate_latest

from rayvitals import events as ev
from rayvitals.causes import Cause, Phase, Routine, SenderKind, SourceState, Vendor
from rayvitals.sinks.metrics.sink import Metrics
from tests.sinks.sample_events import NODE, Clock, T, one_of_each, rank, report, routine_exit, worker

GOLDEN = Path(__file__).parents[2] / "fixtures/scrape.txt"
WAITING = "collective_waiting_since_timestamp_seconds"


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def metrics(clock):
    return Metrics(NODE, clock, clock)


def samples(metrics):
    return [sample for family in metrics.collect() for sample in family.samples]


def values(metrics, name, **labels):
    wanted = [sample for sample in samples(metrics) if sample.name == f"rayvitals_{name}"]
    return [sample.value for sample in wanted if labels.items() <= sample.labels.items()]


def test_the_scrape_is_the_golden_one(metrics):
    metrics.handle(one_of_each())
    lines = generate_latest(metrics).decode().splitlines()
    untouched = [
        line for line in lines if line.startswith("rayvitals_incidents_total") and line.endswith(" 0.0")
    ]
    assert len(untouched) == 2 * len(Cause) - 1
    assert [line for line in lines if line not in untouched] == GOLDEN.read_text().splitlines()


def test_a_repeated_incident_adds_what_its_count_rose_by(metrics):
    repeated = replace(report(count=5, last_time=T + 60), added=4)
    metrics.handle([report(), repeated, replace(repeated, added=0)])
    assert values(metrics, "incidents_total", cause="native_crash", role="root") == [5]
    assert values(metrics, "last_incident_timestamp_seconds") == [T + 60]


def test_a_corrected_cause_gets_its_timestamp_but_is_not_counted_again(metrics):
    metrics.handle([report(cause=Cause.KILLED), replace(report(cause=Cause.KERNEL_OOM_KILL), added=0)])
    assert sum(values(metrics, "incidents_total")) == 1
    assert values(metrics, "last_incident_timestamp_seconds", cause="kernel_oom_kill") == [T + 8]


def test_waiting_ends_at_once_and_membership_five_minutes_after_the_rank(metrics, clock):
    metrics.handle([rank(0, "waiting", 1), rank(0, "waiting", 2), rank(1, "joined")])
    assert values(metrics, WAITING) == [T + 1]
    metrics.handle([rank(0, "ok", seconds=1), rank(0, "ended")])
    assert (values(metrics, WAITING), values(metrics, "collective_member")) == ([], [1, 1])
    metrics.handle([rank(1, "ended")])
    clock.now += 300
    assert values(metrics, "collective_member") == values(metrics, "collective_world_size") == []


def test_the_late_end_of_a_former_rank_does_not_hide_its_retry(metrics):
    metrics.handle([rank(0, "waiting"), rank(0, "waiting", 5, process=worker(9)), rank(0, "ended", 6)])
    assert values(metrics, WAITING) == [T + 5]


def test_idle_groups_never_push_out_one_in_setup(metrics):
    metrics.handle([rank(0, "waiting", group="hung"), rank(1, "joined", group="late")])
    for number in range(1200):
        metrics.handle([rank(0, "ok", group=f"g{number}", seconds=1, subgroup=True)])
    assert values(metrics, WAITING, group="hung") == [T]
    assert values(metrics, "collective_member", group="late") == [1]
    assert values(metrics, "collective_member", group="g1199") == [1]
    assert len(values(metrics, "collective_member")) + values(metrics, "dropped_total")[0] == 1202


def test_a_busy_node_stays_within_300_series_and_flat(metrics):
    causes = [Cause.DEVICE_OOM, Cause.NATIVE_CRASH, Cause.KILLED, Cause.COLLECTIVE_CRASH, Cause.RAY_OOM_KILL]
    metrics.handle(one_of_each())
    metrics.handle([ev.SourceChanged(time=T, source=f"s{n}", state=SourceState.OK) for n in range(14)])
    counts = []
    for turn in range(200):
        cause, state = causes[turn % 5], ("ok", "failed")[turn % 2]
        device = {"time": T, "process": worker(), "vendor": Vendor.NVIDIA, "device": str(turn % 8)}
        events = [
            report(f"i{turn}", cause=cause),
            replace(routine_exit(), routine=list(Routine)[turn % len(Routine)]),
            ev.WorkerExited(time=T, process=worker(), cause=cause),
            ev.DeviceInitTimed(**device, seconds=1, cause=Cause.DEVICE_BUSY if turn % 2 else None),
            ev.DeviceInitFailed(**device, cause=Cause.DEVICE_BUSY),
        ]
        for number in range(8):
            events += [
                rank(number, state, group=f"t{turn}", phase=p, backend="nccl", seconds=1) for p in Phase
            ]
            events.append(rank(number, "ended", group=f"t{turn}"))
        metrics.handle(events)
        counts.append(len(samples(metrics)))
    assert counts[50] == counts[-1] <= 300


def test_values_from_outside_cannot_grow_labels_or_put_text_in_them(metrics):
    for number in range(300):
        text = f'secret "{number}"\n\udc80'
        seen = ev.SignalSeen(time=T, signal=text, sender_kind=SenderKind.UNKNOWN)
        metrics.handle(
            [
                ev.SignalCounted(time=T, process=worker(), seen=seen),
                ev.DeviceErrorCounted(time=T, vendor=Vendor.AMD, device=str(number), code=text),
                rank(-number - 1, "ok", backend=text, seconds=float("nan") if number else -1),
            ]
        )
    assert b"secret" not in generate_latest(metrics)
    assert values(metrics, "signals_received_total", signal="other") == [300]
    errors = values(metrics, "device_errors_total")
    assert (len(errors), sum(errors)) == (25, 300)
    assert values(metrics, "collective_setup_seconds_sum") == [0]


def test_a_restarted_agent_continues_without_a_dip(metrics, clock):
    metrics.handle([event for event in one_of_each() if not isinstance(event, ev.SourceChanged)])
    restarted = Metrics(NODE, clock, clock)
    restarted.restore(json.loads(json.dumps(metrics.save())))
    assert generate_latest(restarted) == generate_latest(metrics)


def test_saved_metrics_of_the_wrong_shape_are_refused_whole(metrics):
    saved = metrics.save()
    saved["series"]["rayvitals_workers"] = None
    metrics.handle([ev.WorkerSpawned(time=T, process=worker())])
    with pytest.raises(ValueError, match="damaged"):
        metrics.restore(saved)
    assert values(metrics, "worker_spawns_total") == [1]


@pytest.mark.parametrize("rows", [[[["extra"], [1]]], [[[], [1, 2]]], [[[], [5]], [[], [-1]]]])
def test_a_saved_metric_that_no_longer_fits_loses_only_itself(metrics, rows):
    metrics.handle([ev.WorkerSpawned(time=T, process=worker())])
    saved = metrics.save()
    saved["series"]["rayvitals_workers"] = rows
    saved["buckets"]["rayvitals_worker_start_seconds"][0] = 0.3
    assert metrics.restore(saved) == ["rayvitals_workers", "rayvitals_worker_start_seconds"]
    assert (values(metrics, "worker_spawns_total"), values(metrics, "workers")) == ([1], [0])


def test_up_falls_when_the_loop_stops(metrics, clock):
    clock.now += 60
    assert values(metrics, "up") == [0]
    metrics.handle([])
    assert values(metrics, "up") == [1]
