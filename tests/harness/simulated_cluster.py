"""An hour in the life of a made-up cluster, as the real metrics sink reports it, in Prometheus's storage.

One node in fifty fails its device inits, one crashes, one has a late rank, and one has a faulty device.
The faulty one also runs drivers: a job a minute, so 28,800 a day on 1,000 nodes.
"""

import subprocess

from rayvitals import events as ev
from rayvitals.causes import (
    Cause,
    Component,
    DeviceState,
    JobStatus,
    PendingReason,
    Phase,
    Role,
    Routine,
    SenderKind,
    SourceState,
    Vendor,
)
from rayvitals.incident import Incident
from rayvitals.memory import LimitKind
from rayvitals.node import Node
from rayvitals.rank_pause import Activity, GroupProgress, RankPause
from rayvitals.sinks.metrics.sink import Metrics
from tests.harness.prometheus import program

SCRAPE_SECONDS = 15
SCRAPES = 240
KINDS = ("bad", "crashing", "late", "faulty")
#: No query looks back over these, which are most of the series, so only their last scrapes are stored.
WITHOUT_HISTORY = ("rayvitals_incidents_total", "_bucket")
WORKER = ev.Process(life_id="0" * 32, pid=1, component=Component.WORKER, started=0)


def backfill(folder, nodes, end):
    """Fills the data folder of a `Prometheus(folder, ...)`. Returns the number of series."""
    histories = {kind: _history(kind, end) for kind in (*KINDS, "healthy")}
    text, count = folder / "history.txt", 0
    with text.open("w") as out:
        for number in range(nodes):
            history, series = histories[KINDS[number % 50] if number % 50 < len(KINDS) else "healthy"]
            ip = f"10.0.{number // 250}.{number % 250 + 1}"
            for slot, value in {"IP": ip, "HOST": f"node-{number}", "GROUP": f"g{number // 50}"}.items():
                history = history.replace(f"_{slot}", value)
            out.write(history.replace('rank="0"', f'rank="{number % 50}"'))
            count += series
        out.write("# EOF\n")
    command = [
        program("promtool"),
        "tsdb",
        "create-blocks-from",
        "openmetrics",
        text,
        folder / "prometheus-data",
    ]
    subprocess.run(command, check=True, capture_output=True)
    text.unlink()
    return count


def _history(kind, end):
    now = end
    metrics = Metrics(Node("session_1", "id_HOST", "_IP", "_HOST", ray_version="2.61.0"), clock=lambda: now)
    lines = {}
    for scrape in range(SCRAPES):
        now = end - (SCRAPES - 1 - scrape) * SCRAPE_SECONDS
        metrics.handle(
            [*_routine(kind, scrape, now), *_trouble(kind, scrape, now), *_jobs(kind, scrape, now)]
        )
        for sample in (sample for family in metrics.collect() for sample in family.samples):
            if scrape >= SCRAPES - 4 or not sample.name.endswith(WITHOUT_HISTORY):
                labels = ",".join(f'{key}="{value}"' for key, value in sample.labels.items() if value)
                name = f'{sample.name}{{{labels},instance="_IP:8080"}}'
                lines.setdefault(name, []).append(f"{name} {float(sample.value)} {now}\n")
    return "".join(line for series in lines.values() for line in series), len(lines)


def _rank(now, state, **details):
    return ev.RankChanged(
        time=now,
        process=WORKER,
        group="_GROUP",
        rank=0,
        world_size=50,
        state=state,
        backend="nccl",
        **details,
    )


def _routine(kind, scrape, now):
    if scrape == 0:
        driver = "535.183" if kind == "bad" else "550.90"
        yield ev.VersionsChanged(time=now, versions={"driver": driver, "torch": "2.13.0", "nccl": "2.27.3"})
        yield ev.DevicesCounted(time=now, vendor=Vendor.NVIDIA, counts={DeviceState.HEALTHY: 8})
        yield from [ev.WorkerSpawned(time=now, process=WORKER)] * 8
        for source in ("probe", "worker_output", "ray_logs", "exit_status", "kernel", "devices"):
            yield ev.SourceChanged(time=now, source=source, state=SourceState.OK)
    reason = (Routine.IDLE, Routine.RAY_KILL, Routine.JOB_FINISHED)[scrape % 3]
    yield ev.WorkerSpawned(time=now, process=WORKER)
    yield ev.WorkerReady(time=0.6 + scrape % 7 / 10, process=WORKER)
    yield ev.WorkerExited(time=now, process=WORKER, routine=reason)
    if scrape % 20 == 0:
        yield _signal(now, "SIGTERM", SenderKind.RAY)
        for phase, seconds in ((Phase.RENDEZVOUS, 2), (Phase.MODEL_WRAP, 9)):
            yield _rank(now, ev.RankState.OK, phase=phase, seconds=seconds)
        if kind != "bad":
            yield ev.DeviceInitTimed(time=now, process=WORKER, vendor=Vendor.NVIDIA, seconds=1.5)
    if scrape == SCRAPES - 8 and kind != "late":
        yield _rank(now, ev.RankState.WAITING, phase=Phase.RENDEZVOUS)
    if scrape == SCRAPES - 4 and kind != "late":
        yield _incident(now, Cause.COLLECTIVE_STALLED)


def _pause(kind, now):
    """In a group of its own, since the other is in setup."""
    waits, group = kind != "late", "t_GROUP"
    progress = GroupProgress(
        group=group, world=group, size=50, rank=0, world_rank=0, calls=5 + waits, waits=waits
    )
    activity = Activity.BLOCKED if waits else Activity.WORKING
    pause = RankPause(since=now, activity=activity, activity_since=now, groups=(progress,))
    return ev.PauseChanged(time=now, process=WORKER, pause=pause)


def _trouble(kind, scrape, now):
    if scrape == SCRAPES - 6:
        yield _pause(kind, now)
    if kind == "bad" and scrape % 20 == 0:
        cause = Cause.DEVICE_INIT_FAILED
        yield ev.DeviceInitFailed(time=now, process=WORKER, vendor=Vendor.NVIDIA, device="0", cause=cause)
        yield from _failure(now, cause)
    if kind == "crashing" and scrape > 200 and scrape % 4 == 0:
        yield _rank(now, ev.RankState.FAILED, phase=Phase.MODEL_WRAP, seconds=1)
        yield from _failure(now, Cause.COLLECTIVE_CRASH)
    if kind == "healthy" and scrape == 204:
        yield _incident(now, Cause.COLLECTIVE_PEER_LOST, Role.CASCADE)
    if kind == "faulty" and scrape > 120:
        left = (SCRAPES + 30 - scrape) * SCRAPE_SECONDS
        grower = {"grower": "FeatureCache", "job": "train-_HOST"}
        yield ev.MemoryForecast(time=now, seconds=left, limit_kind=LimitKind.RAY_THRESHOLD, **grower)
    if kind == "faulty" and scrape == 150:
        yield ev.DeviceErrorCounted(time=now, vendor=Vendor.NVIDIA, device="3", code="79")
        yield ev.DevicesCounted(
            time=now, vendor=Vendor.NVIDIA, counts={DeviceState.HEALTHY: 7, DeviceState.MISSING: 1}
        )
        yield from _failure(now, Cause.DEVICE_HARDWARE_FAULT)
        yield _signal(now, "SIGINT", SenderKind.EXTERNAL)
        yield _incident(now, Cause.LOG_MONITOR_FAILED)
        yield ev.NodeLost(time=now, lost_ip="10.9.9.9")
        yield ev.Dropped(time=now, kind="spans", count=3)


def _jobs(kind, scrape, now):
    if kind != "faulty" or scrape % 4:
        return
    job = f"train-_HOST-{scrape}"
    ended = {"time": now, "submission_id": job, "started": now - 50}
    if scrape % 28 == 0:
        cause = (Cause.APPLICATION_ERROR, Cause.DEVICE_OOM, Cause.DEPENDENCY_BROKEN)[scrape % 3]
        report = _incident(now, cause, submission_id=job, where="train.py:41 in step")
        yield report
        yield ev.JobChanged(**ended, status=JobStatus.FAILED, cause=cause, incident_id=report.incident.id)
    else:
        yield ev.JobChanged(**ended, status=JobStatus.SUCCEEDED if scrape % 40 else JobStatus.STOPPED)
    if scrape == 200:
        report = _incident(now, Cause.UNSCHEDULABLE, submission_id=f"tune-{job}", workload="RayTrainWorker")
        yield report
        reason = PendingReason.TOO_FEW_NODES
        yield ev.PendingChanged(
            time=now, incident=report.incident, reason=reason, since=now - 120, waiting=True
        )
    if scrape % 44 == 4:
        yield _incident(now, Cause.APPLICATION_ERROR, submission_id=job, may_be_handled=True, count=7)


def _signal(now, name, sender):
    return ev.SignalCounted(
        time=now, process=WORKER, seen=ev.SignalSeen(time=now, signal=name, sender_kind=sender)
    )


def _incident(now, cause, role=Role.ROOT, **fields):
    usual = {"submission_id": "pretrain-_GROUP", "workload": "TorchTrainer", "labels": {"team": "vision"}}
    name = f"_HOST-{cause}-{now}"
    incident = Incident(id=name, time=now, cause=cause, role=role, summary="", advice="", **usual | fields)
    return ev.IncidentReported(time=now, incident=incident, added=1, first=True)


def _failure(now, cause):
    yield ev.WorkerSpawned(time=now, process=WORKER)
    yield ev.WorkerExited(time=now, process=WORKER, cause=cause)
    yield _incident(now, cause)
