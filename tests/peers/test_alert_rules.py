"""Cases for `promtool test rules`. Each states every alert that fires, so none may fire by accident."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from rayvitals.causes import Cause
from rayvitals.diagnosis.cluster.bad_node import HOST_INIT_CAUSES
from tests.harness.boards import ALERTS, RULES
from tests.harness.paused_ranks import JOB, WORLD, blocked, idle, working
from tests.peers.promtool_cases import (
    ON_A,
    A,
    B,
    C,
    T,
    born,
    check_in_promtool,
    foreign,
    incident,
    inits,
    job_incident,
    node,
    paused_ranks,
    series,
)


def rank(number, ip, waits=0, **job):
    labels = {"group": "g", "rank": number}
    found = series("collective_member", born(1, T - 2), ip, **labels, **job)
    if waits:
        since = born((T - 2) * 60, T - 2, waits)
        found += series("collective_waiting_since_timestamp_seconds", since, ip, phase="rendezvous", **labels)
    return found


def pending(reason, name="i1", job="train-a", minute=T - 30, lasts=40, **labels):
    labels = {"incident": name, "ray_job": job, "team": "a", "node_id": "ab12", **labels}
    since = born((minute - 2) * 60, minute, lasts)
    return series("pending_since_timestamp_seconds", since, reason=reason, **labels)


def setups(seconds, count):
    labels = {"backend": "nccl", "phase": "model_wrap", "outcome": "ok"}
    total = series("collective_setup_seconds_sum", seconds, **labels)
    return total + series("collective_setup_seconds_count", count, **labels)


def repeats(cause, counts, role="root"):
    return series("incidents_total", counts, cause=cause, role=role) + incident(cause, role=role)


def signalled(sender, signal="SIGINT"):
    return series("signals_received_total", born(1), signal=signal, component="raylet", sender=sender)


def exhaustion(values):
    return series("memory_exhaustion_seconds", values, grower="Cache", memory_limit="cgroup", **OF_A)


def container(metric, values, **labels):
    return foreign(
        f"kube_pod_container_status_{metric}", values, namespace="n", pod="p", container="c", **labels
    )


@dataclass
class Case:
    series: list
    fires: list[str] = field(default_factory=list)
    #: Of the first alert that fires, up to the command that it ends with.
    summary: str | None = None
    labels: dict | None = None
    minute: int = T + 1
    #: The job that the command names, and the incident that the report link opens.
    job: str | None = None
    report: str | None = None


HUNG = {"SessionName": "s", "group": WORLD, "ray_job": JOB, "cause": "collective_hang"}
NODES = node(A) + node(B) + node(C)
#: A stall or hang alerts only while its ranks are seen to wait, and a failed health check only if it repeats.
NEED_MORE = (Cause.UNSCHEDULABLE, Cause.COLLECTIVE_STALLED, Cause.COLLECTIVE_HANG, Cause.HEALTH_CHECK_FAILED)
ALERTING_ALONE = [cause for cause in Cause if cause.alert and cause not in NEED_MORE]
OF_A = {"ray_job": "train-a", "team": "a"}
CRASH = NODES + incident("native_crash")
CRASHED = f"A process on node-a ({A}) died: native_crash."
STALL = NODES + incident("collective_stalled", minute=T - 1)

CASES = {
    **{
        f"one scrape of {cause} from a node that then vanishes": Case(
            node(values=born(1, lasts=0)) + incident(cause, lasts=0), [cause.alert], minute=T + 8
        )
        for cause in ALERTING_ALONE
    },
    "cascades of every cause": Case(NODES + [s for cause in Cause for s in incident(cause, role="cascade")]),
    "root incidents of every cause, over ten minutes ago": Case(
        NODES + [s for cause in Cause for s in incident(cause)], minute=T + 11
    ),
    "an application error, again and again": Case(NODES + repeats("application_error", "0x55 10+10x30")),
    "a crash names its node and cause": Case(
        NODES + incident("native_crash"),
        ["RayWorkerCrashed"],
        f"A process on node-a ({A}) died: native_crash.",
        {**ON_A, "cause": "native_crash"},
    ),
    "a crash on a node of unknown host": Case(
        incident("exited"),
        ["RayWorkerCrashed"],
        f"A process on {A} died: exited.",
        {"SessionName": "s", "ip": A, "cause": "exited"},
    ),
    "two raylets on one address, and node_info changing": Case(
        node(values="1x60 stale")
        + node(values=born(1), torch_version="2")
        + node(instance="other:2", node_id="2")
        + incident("native_crash")
        + incident("native_crash", instance="other:2"),
        ["RayWorkerCrashed"],
    ),
    "an agent restart, long after many failures": Case(
        node(values="1x55 stale _x3 1x30")
        + series("up", "1x55 0 0 0 1x30")
        + series("incidents_total", "9x55 stale _x3 9x30", cause="native_crash", role="root")
        + series("last_incident_timestamp_seconds", "1x55 stale _x3 1x30", cause="native_crash", role="root")
        + setups("500x48 stale _x10 500x30", "1x48 stale _x10 1x30")
    ),
    "a new session, a scale-down and heavy churn": Case(
        node(values="1x50 stale")
        + series("up", "1x50 stale")
        + foreign("ray_node_cpu_count", "4x50 stale", SessionName="s", ip=A)
        + node(values=born(1, 52), SessionName="next")
        + series("up", born(1, 52), SessionName="next")
        + series("worker_exits_total", "_x52 0+9000x30", SessionName="next", outcome="routine", reason="idle")
    ),
    "five of fifteen trials fail, all on one node": Case(
        NODES + inits(A, ok=3, failed=5) + inits(B, ok=7),
        ["RayBadNode", "RayDeviceInitFailed"],
        "Device init fails on node-a in 62.5% of attempts, far more than on other hosts. Drain it.",
        {"host": "node-a"},
    ),
    "a bad host whose pods come and go": Case(
        node(B)
        + inits(B, ok=9, minute=40)
        + [
            found
            for minute, pod in ((40, "192.0.2.7"), (45, "192.0.2.8"), (48, "192.0.2.9"))
            for found in series("node_info", born(1, minute, 1), pod, host="node-a")
            + inits(pod, failed=1, minute=minute, lasts=1)
        ],
        ["RayBadNode"],
    ),
    "every node fails alike": Case(
        NODES + inits(A, 5, 5) + inits(B, 4, 6) + inits(C, 7, 3), ["RayDeviceInitFailed"] * 3
    ),
    "a lone node is not compared with another session": Case(
        node(A) + node(B, SessionName="other") + inits(A, failed=9) + inits(B, ok=9, SessionName="other"),
        ["RayDeviceInitFailed"],
        f"Device init failed on node-a ({A}): device_init_failed. Device 0.",
        {**ON_A, "cause": "device_init_failed"},
    ),
    "CPU workers that try CUDA and carry on": Case(
        NODES + inits(B, ok=9) + series("device_init_failures_total", born(9), cause="device_not_visible")
    ),
    "an unhealthy device that has hit no worker": Case(
        NODES
        + series("devices", born(1), state="unhealthy")
        + series("device_errors_total", born(1), device=3, code=79),
        ["RayDeviceHardwareFault"],
        f"A device on node-a ({A}) has a hardware fault or is missing. Device 3 logged 79.",
        {**ON_A, "cause": "device_hardware_fault"},
    ),
    "healthy devices": Case(
        NODES + series("devices", "8x90", state="healthy") + series("devices", "0x90", state="missing")
    ),
    "a rank that crashed": Case(
        NODES + incident("collective_crash") + rank(3, A) + rank(0, B),
        ["RayCollectiveCrashed"],
        f"A rank on node-a ({A}) crashed in the collective library or during its setup. Rank 3 ran there.",
        {**ON_A, "cause": "collective_crash"},
    ),
    "a late rank": Case(
        STALL + rank(0, A, waits=9) + rank(1, B),
        ["RayCollectiveStalled"],
        f"Group g has waited 3m 0s for rank 1 on node-b ({B}).",
        {
            "SessionName": "s",
            "ip": B,
            "host": "node-b",
            "group": "g",
            "rank": "1",
            "cause": "collective_stalled",
        },
    ),
    "a rank that does not come in training": Case(
        NODES + paused_ranks([blocked(6), idle(5)]),
        ["RayCollectiveHung"],
        f"Group {WORLD} has been blocked for 3m 0s on rank 1 on node-b ({B}), which is not working. "
        f"Job {JOB}. At train.py:7 in step.",
        {**HUNG, "ip": B, "host": "node-b", "rank": "1", "where": "train.py:7 in step"},
        job=JOB,
    ),
    "a rank that is late in two groups": Case(
        NODES + paused_ranks([blocked(6), blocked({"12": 3}, "12"), idle({"12": 2})]), ["RayCollectiveHung"]
    ),
    "a hang in which every rank is blocked": Case(
        NODES + paused_ranks([blocked(6), blocked(6)]),
        ["RayCollectiveHung"],
        f"Group {WORLD} has been blocked for 3m 0s with no rank missing: "
        f"the ranks are in different collectives, or a link is down. Job {JOB}.",
        HUNG,
        job=JOB,
    ),
    "a long checkpoint": Case(NODES + paused_ranks([blocked(6), working(5)])),
    "a hang that is over": Case(NODES + paused_ranks([blocked(6), idle(5)], lasts=2), minute=T + 4),
    "a stall in which every known rank waits": Case(
        STALL + rank(0, A, waits=9) + rank(1, B, waits=9),
        ["RayCollectiveStalled"],
        "Group g has waited 3m 0s and every known rank has arrived: "
        "a rank never started, or the ranks cannot reach each other.",
        {"SessionName": "s", "group": "g", "cause": "collective_stalled"},
    ),
    "the moment at which a late rank arrives": Case(
        STALL
        + rank(0, A, waits=9)
        + rank(1, B)
        + series("collective_waiting_since_timestamp_seconds", born(3660, T + 1), B, group="g", rank=1)
    ),
    "a stall that recovered": Case(STALL + rank(0, A, waits=1) + rank(1, B)),
    "a wait below the threshold, after an earlier stall": Case(
        NODES + incident("collective_stalled", minute=T - 5) + rank(0, A, waits=9) + rank(1, B)
    ),
    "a slow first setup": Case(
        NODES + setups(born(90), born(2)),
        ["RayCollectiveSetupSlow"],
        f"The model_wrap phase of nccl took 45s on {A}.",
        {"SessionName": "s", "backend": "nccl", "phase": "model_wrap"},
    ),
    "quick setups after a slow one": Case(NODES + setups("900x59 904x30", "1x59 3x30")),
    "a crash loop": Case(
        NODES + repeats("native_crash", "0x57 2 4 6x30"),
        ["RayWorkerCrashLoop", "RayWorkerCrashed"],
        f"Processes on node-a ({A}) have failed with native_crash 6 times in 10 minutes.",
        {**ON_A, "cause": "native_crash"},
    ),
    "eight workers killed at one moment": Case(
        NODES + repeats("killed", "0x59 8x30"), ["RayUnexpectedSignal"]
    ),
    "a task that uses up its three retries": Case(
        NODES + repeats("exited", "0x56 1 2 3 4x30"), ["RayWorkerCrashed"]
    ),
    "the head reports a lost node": Case(
        node(A, "1x59 stale")
        + node(B)
        + series("node_lost_timestamp_seconds", born(T * 60), B, lost_ip=A)
        + incident("node_lost", B),
        ["RayNodeLost"],
        f"Ray lost the node node-a ({A}).",
        {**ON_A, "cause": "node_lost"},
    ),
    "a SIGINT from outside": Case(
        NODES + incident("interrupted") + signalled("external"),
        ["RayUnexpectedSignal"],
        f"A process on node-a ({A}) was interrupted. SIGINT, sender: external.",
        {**ON_A, "cause": "interrupted"},
    ),
    "Ctrl-C at a terminal": Case(NODES + incident("interrupted") + signalled("terminal")),
    "two driver versions": Case(
        node(A, driver_version="550.1") + node(B, driver_version="535.2"),
        ["RayVersionDrift"],
        "Nodes differ in their driver version. node-b has 535.2. node-a has 550.1.",
        {"SessionName": "s", "library": "driver"},
    ),
    "a head with CPU torch, a node without torch and another session": Case(
        node(A, torch_version="2.13.0+cpu")
        + node(B, torch_version="2.13.0+cu130")
        + node(C, torch_version="unknown")
        + node(C, SessionName="other", torch_version="2.4.0")
    ),
    "an agent that stays down": Case(
        NODES + series("up", "1x50 0x30"),
        ["RayvitalsDown"],
        f"rayvitals is not reporting on node-a ({A}), so failures there may go unseen.",
        ON_A,
    ),
    "an agent that vanishes from a live node": Case(
        NODES + series("up", "1x50 stale") + foreign("ray_node_cpu_count", "4x90", SessionName="s", ip=A),
        ["RayvitalsDown"],
    ),
    "a broken source": Case(
        NODES + series("source_state", "1x90", source="probe", state="broken"), ["RayvitalsDown"]
    ),
    "an unavailable source": Case(
        NODES + series("source_state", "1x90", source="kernel", state="unavailable")
    ),
    **{
        f"one scrape of a job's {cause}": Case(
            node(values=born(1, lasts=0)) + incident(cause, lasts=0) + job_incident(cause, lasts=0),
            [cause.alert],
            minute=T + 8,
        )
        for cause in {cause.alert: cause for cause in ALERTING_ALONE}.values()
    },
    "a crash names its job, workload, signal and code": Case(
        CRASH
        + job_incident("native_crash", workload="Trainer", signal="SIGSEGV", where="a.py:3 in f", pod="p"),
        ["RayWorkerCrashed"],
        f"{CRASHED} Job train-a. Workload Trainer. Signal SIGSEGV. At a.py:3 in f.",
        {**ON_A, **OF_A, "cause": "native_crash"},
        job="train-a",
        report="i1",
    ),
    "two jobs crash on one node": Case(
        CRASH + job_incident("native_crash") + job_incident("native_crash", "train-b", name="i2"),
        ["RayWorkerCrashed", "RayWorkerCrashed"],
    ),
    "many trials of one job crash": Case(
        CRASH
        + [s for n in range(9) for s in job_incident("native_crash", name=n, later=n, workload=f"t{n}")],
        ["RayWorkerCrashed"],
        f"{CRASHED} Job train-a. Workload t8.",
        {**ON_A, **OF_A, "cause": "native_crash"},
        job="train-a",
        report="8",
    ),
    "a driver on another node reports its worker's crash": Case(
        CRASH
        + job_incident("native_crash", signal="SIGSEGV")
        + incident("native_crash", B)
        + job_incident("native_crash", ip=B, name="i2", origin_ip=A),
        ["RayWorkerCrashed"],
        f"{CRASHED} Job train-a. Signal SIGSEGV.",
        {**ON_A, **OF_A, "cause": "native_crash"},
        job="train-a",
        report="i1",
    ),
    **{
        f"a job called {name} is asked for by Ray's id": Case(
            CRASH + job_incident("native_crash", name),
            ["RayWorkerCrashed"],
            f"{CRASHED} Job {name}.",
            {**ON_A, **OF_A, "ray_job": name, "cause": "native_crash"},
            job="02000000",
            report="i1",
        )
        for name in ("my_job~0a1b2c", "a; touch b", "--json")
    },
    "an incident whose job is learnt later": Case(
        CRASH
        + job_incident("native_crash", "02000000", lasts=0)
        + job_incident("native_crash", minute=T + 1, later=-59.999),
        ["RayWorkerCrashed"],
    ),
    "an error that the job may handle": Case(NODES + job_incident("device_oom", state="may_be_handled")),
    "a failure that the job then outlives": Case(
        NODES
        + incident("collective_timeout")
        + job_incident("collective_timeout", lasts=0)
        + job_incident("collective_timeout", minute=T + 1, later=-59.999, state="recovered")
    ),
    "a failure whose own series was dropped, after an error that was handled": Case(
        NODES + incident("device_oom") + job_incident("device_oom", minute=T - 2, state="recovered"),
        ["RayWorkerOutOfMemory"],
    ),
    "many handled errors and one failure are no loop": Case(
        NODES
        + repeats("device_oom", "0x57 20 40 61x30")
        + series("quiet_incidents_total", "_x58 20 40 60x30", cause="device_oom"),
        ["RayWorkerOutOfMemory"],
    ),
    "one job's crash loop beside another's crash": Case(
        NODES
        + repeats("native_crash", "0x57 2 4 6x30")
        + job_incident("native_crash", count=5)
        + job_incident("native_crash", "train-b", name="i2", team="b"),
        ["RayWorkerCrashLoop", "RayWorkerCrashed", "RayWorkerCrashed"],
        f"Processes on node-a ({A}) have failed with native_crash 6 times in 10 minutes. Job train-a.",
        {**ON_A, **OF_A, "cause": "native_crash"},
        job="train-a",
        report="i1",
    ),
    "a hardware fault stays the host's, and names the job that it hit": Case(
        NODES + incident("device_hardware_fault") + job_incident("device_hardware_fault"),
        ["RayDeviceHardwareFault"],
        f"A device on node-a ({A}) has a hardware fault or is missing. Job train-a.",
        {**ON_A, "cause": "device_hardware_fault"},
        job="train-a",
        report="i1",
    ),
    "a job's late rank": Case(
        STALL + rank(0, A, waits=9, **OF_A) + rank(1, B, **OF_A) + job_incident("collective_stalled"),
        ["RayCollectiveStalled"],
        f"Group g has waited 3m 0s for rank 1 on node-b ({B}). Job train-a.",
        {**ON_A, **OF_A, "ip": B, "host": "node-b", "group": "g", "rank": "1", "cause": "collective_stalled"},
        job="train-a",
        report="i1",
    ),
    "a stall that is seen before the late rank's node is": Case(
        NODES + incident("collective_stalled") + rank(0, A, waits=9), minute=T
    ),
    "work that has waited for longer than its incident's series lasts": Case(
        NODES + pending("too_big", workload="Old") + pending("too_big", "i2", minute=T - 20, workload="New"),
        ["RayWorkUnschedulable"],
        "Work has waited 33m 0s and cannot be placed: too_big. Job train-a. Workload Old.",
        {"SessionName": "s", **OF_A, "reason": "too_big", "cause": "unschedulable"},
        job="train-a",
        report="i1",
    ),
    "two jobs that cannot be placed": Case(
        NODES + pending("held") + pending("held", "i2", "train-b"), ["RayWorkUnschedulable"] * 2
    ),
    "much work that has been placed at last": Case(
        NODES + repeats("unschedulable", "0x57 2 4 6x30") + pending("held", minute=T - 2, lasts=1)
    ),
    "a replica that is replaced on one node after another": Case(
        NODES
        + job_incident("health_check_failed", workload="app/Model", count=2)
        + job_incident("health_check_failed", ip=B, name="i2", later=1, workload="app/Model")
        + job_incident("health_check_failed", name="i3", workload="app/Other"),
        ["RayReplicaUnhealthy"],
        "Serve keeps replacing replicas whose health check fails or hangs, 3 times so far. "
        "Job train-a. Workload app/Model.",
        {"SessionName": "s", **OF_A, "workload": "app/Model", "cause": "health_check_failed"},
        job="train-a",
        report="i2",
    ),
    "three deployments that each lose one replica": Case(
        NODES
        + repeats("health_check_failed", "0x57 1 2 3x30")
        + [s for name in "abc" for s in job_incident("health_check_failed", name=name, workload=name)]
    ),
    "replaced replicas whose own series were dropped": Case(
        NODES + repeats("health_check_failed", "0x57 2 4 6x30"), ["RayReplicaUnhealthy"]
    ),
    "a SIGINT from outside, while Ray stops idle workers": Case(
        NODES
        + incident("interrupted")
        + signalled("external")
        + signalled("ray")
        + signalled("unknown", "SIGTERM")
        + signalled("external", "SIGKILL"),
        ["RayUnexpectedSignal"],
        f"A process on node-a ({A}) was interrupted. SIGINT, sender: external.",
        {**ON_A, "cause": "interrupted"},
    ),
    "a leak that will fill the node in ten minutes": Case(
        NODES + exhaustion(born(600)),
        ["RayMemoryRunningOut"],
        f"Memory on node-a ({A}) will run out in 10m 0s, because Cache keeps growing. Job train-a.",
        {**ON_A, **OF_A, "grower": "Cache", "memory_limit": "cgroup"},
    ),
    "growth with hours to go": Case(NODES + exhaustion(born(7200))),
    "growth that has only just been seen": Case(NODES + exhaustion(born(600)), minute=T),
    "a container killed whole": Case(
        node(values="1x59 stale", namespace="n", pod="p")
        + container("terminated_reason", born(1), reason="OOMKilled"),
        ["RayContainerOOMKilled"],
        f"The kernel killed the container c of p on node-a ({A}) for its memory use.",
        {**ON_A, "namespace": "n", "pod": "p", "container": "c", "cause": "kernel_oom_kill"},
    ),
    "a container killed whole and restarted": Case(
        node(namespace="n", pod="p")
        + container("last_terminated_reason", born(1), reason="OOMKilled")
        + container("restarts_total", "0x59 1x30"),
        ["RayContainerOOMKilled"],
    ),
    "a container killed long ago": Case(
        node(namespace="n", pod="p")
        + container("last_terminated_reason", "1x90", reason="OOMKilled")
        + container("restarts_total", "1x90")
    ),
    "a killed container that is not Ray's": Case(
        NODES + container("terminated_reason", born(1), reason="OOMKilled")
    ),
}


def expected_alert(case):
    rule = ALERTS[case.fires[0]]
    board = rule["annotations"]["dashboard_url"].split("{{")[0]
    variables = {"var-SessionName": case.labels.get("SessionName"), "var-Node": case.labels.get("ip")}
    query = urlencode({name: value for name, value in variables.items() if value})
    notes = {"summary": case.summary, "dashboard_url": f"{board}&{query}".rstrip("&")}
    if case.fires[0] not in (
        "RayCollectiveSetupSlow",
        "RayMemoryRunningOut",
        "RayVersionDrift",
        "RayvitalsDown",
    ):
        notes["summary"] += " Run: rayvitals explain --cluster" + (f" --job {case.job}" if case.job else "")
    if "report_url" in rule["annotations"]:
        notes["report_url"] = "http://localhost:8265/#/logs"
        if case.report:
            notes["report_url"] += f"/viewer?nodeId=ab12&fileName=rayvitals%2Fincident-{case.report}.txt"
    return {
        "exp_labels": {**case.labels, "severity": rule["labels"]["severity"]},
        "exp_annotations": {**rule["annotations"], **notes},
    }


@pytest.mark.parametrize("name", CASES)
def test_exactly_the_right_alerts_fire(name, tmp_path):
    case = CASES[name]
    when = f"{case.minute}m"
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": when,
        "exp_samples": [
            {"labels": f'{{alertname="{alert}"}}', "value": count}
            for alert, count in Counter(case.fires).items()
        ],
    }
    test = {"interval": "1m", "input_series": case.series, "promql_expr_test": [firing]}
    if case.summary:
        wording = {"eval_time": when, "alertname": case.fires[0], "exp_alerts": [expected_alert(case)]}
        test["alert_rule_test"] = [wording]
    check_in_promtool(test, tmp_path)


def test_every_alert_has_a_case_that_fires():
    assert {alert for case in CASES.values() for alert in case.fires} == set(ALERTS)


def test_every_cause_has_an_alert_or_is_meant_to_have_none():
    the_jobs_own = {"application_error", "dependency_broken"}
    consequences = {"collective_peer_lost", "object_lost"}
    only_in_logs = {"ray_start_failed", "worker_stalled"}
    harmless_so_far = {"device_held"}
    silent = {cause for cause in Cause if not cause.alert} - {"health_check_failed"}
    assert silent == the_jobs_own | consequences | only_in_logs | harmless_so_far


def test_the_docs_list_each_cause_beside_its_alert():
    rows = (Path(__file__).parents[2] / "docs/alerts.md").read_text().splitlines()
    for cause in Cause:
        if cause.alert:
            assert any(row.startswith(f"| `{cause.alert}` ") and f"`{cause}`" in row for row in rows), cause


def test_the_bad_node_holds_back_the_causes_that_count_against_it():
    rules = yaml.safe_load((RULES.parent.parent / "inhibit.yml").read_text())["inhibit_rules"]
    [rule] = [rule for rule in rules if rule["source_matchers"] == ['alertname="RayBadNode"']]
    pattern = rule["target_matchers"][1].split('"')[1]
    assert [cause for cause in Cause if re.fullmatch(pattern, cause)] == HOST_INIT_CAUSES
