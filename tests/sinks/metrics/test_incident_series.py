import json
import re
import shlex
from dataclasses import replace

import pytest
from prometheus_client import generate_latest

from rayvitals import events as ev
from rayvitals.causes import Cause, JobStatus
from rayvitals.incident import Evidence, Origin
from rayvitals.plugin.bridge import Bridge, encode_snapshot
from rayvitals.sinks.metrics.incident_series import MOST_INCIDENTS
from rayvitals.sinks.metrics.sink import Metrics
from tests.sinks.metrics.test_sink import samples, values
from tests.sinks.sample_events import NODE, Clock, T, rank, report, worker

INCIDENT, LAST = "incident_timestamp_seconds", "last_incident_timestamp_seconds"


@pytest.fixture
def metrics():
    return Metrics(NODE, Clock(), Clock())


def listed(metrics, name=INCIDENT):
    return [sample.labels for sample in samples(metrics) if sample.name == f"rayvitals_{name}"]


def ended(status, **fields):
    return ev.JobChanged(**{"time": T + 9, "started": T, "status": JobStatus(status), **fields})


def test_an_incident_says_whose_it_is_and_holds_no_log_text(metrics):
    whose = {"submission_id": "train-a", "job_id": "02000000", "labels": {"owner": "ann@example.com"}}
    text = {"summary": "secret", "advice": "secret", "evidence": (Evidence("worker_output", "secret"),)}
    metrics.handle([report(**whose, **text, workload="app/Model", rank=0, where="a.py:3 in <module>")])
    (labels,) = listed(metrics)
    wanted = {"ray_job": "train-a", "owner": "ann@example.com", "rank": "0", "where": "a.py:3 in module"}
    assert labels.items() >= {**wanted, "workload": "app/Model", "state": "failure"}.items()
    assert b"secret" not in generate_latest(metrics)


@pytest.mark.parametrize(
    "folder", ["/tmp/ray/session/working_dir_files/_ray_pkg_" + "0" * 60 + "/", "C:\\My jobs\\"]
)
def test_a_long_folder_does_not_push_the_file_and_line_out_of_the_label(metrics, folder):
    metrics.handle([report(where=f"{folder}train.py:41 in step")])
    assert listed(metrics)[0]["where"] == "train.py:41 in step"


@pytest.mark.parametrize("name", ["my job", "a;b", "$(date)", "--json", 'a"\n\udc80', "x" * 500, "a~b"])
def test_odd_job_names_are_safe_and_stay_apart(metrics, name):
    odd = {"workload": name, "where": name, "labels": {name: name}}
    metrics.handle([report("a", submission_id=f"{name} ", **odd), report("b", submission_id=f"{name};")])
    first, second = listed(metrics)
    assert first["ray_job"] != second["ray_job"]
    assert re.fullmatch(r"\w[\w-]*~[0-9a-f]{6}", first["ray_job"])
    assert all(re.fullmatch(r"[A-Za-z]\w*", key) for key in first)
    assert all(re.fullmatch(r"[\w .~-]{0,80}", value) for value in first.values())


@pytest.mark.parametrize("name", ["raysubmit_9fXk", "team/run-7.a", "ann@lab:3"])
def test_a_name_that_a_shell_leaves_alone_is_kept(metrics, name):
    metrics.handle([report(submission_id=name)])
    assert listed(metrics)[0]["ray_job"] == name == shlex.quote(name)


def test_a_jobs_label_never_replaces_another(metrics):
    keys = ["cause", "ip", "severity", "__name__", "a.b", "a-b", "2nd"]
    metrics.handle([report(labels=dict.fromkeys(keys, "x"))])
    theirs = {name for name, value in listed(metrics)[0].items() if value == "x"}
    assert theirs == {"job_cause", "job_ip", "job_severity", "job___name__", "a_b", "job_a_b", "job_2nd"}


def test_a_digit_in_a_labels_name_reaches_the_bridge_in_a_form_that_the_first_release_accepts(metrics):
    metrics.handle([report(labels={"k8s_team_10": "a"})])
    line = encode_snapshot(metrics.labels, metrics.collect())
    assert all(re.fullmatch(rb"[A-Za-z][A-Za-z_]*", name) for name in re.findall(rb'"(\w+)":', line))
    bridge = Bridge()
    bridge.receive(line)
    assert values(bridge, INCIDENT, k8s_team_10="a") == [T + 8]


@pytest.mark.parametrize("state", ["may_be_handled", "recovered"])
def test_what_must_not_alert_is_counted_but_sets_no_timestamp_that_alerts(metrics, state):
    metrics.handle([report(cause=Cause.DEVICE_OOM, **{state: True})])
    assert (values(metrics, LAST), values(metrics, INCIDENT, state=state)) == ([], [T + 8])
    assert sum(values(metrics, "incidents_total")) == 1
    assert values(metrics, "quiet_incidents_total") == [1]


def test_a_fault_of_the_host_alerts_though_the_job_may_handle_it(metrics):
    metrics.handle([report(cause=Cause.DEVICE_INIT_FAILED, may_be_handled=True)])
    assert values(metrics, LAST) == values(metrics, INCIDENT, state="failure") == [T + 8]


@pytest.mark.parametrize(
    ("fields", "state"),
    [
        ({"cause": Cause.COLLECTIVE_TIMEOUT}, "recovered"),
        ({"cause": Cause.DISK_FULL}, "failure"),
        ({"signal": "SIGSEGV"}, "failure"),
    ],
)
def test_recovery_takes_back_neither_a_death_nor_a_fault_of_the_host(metrics, fields, state):
    metrics.handle([report(**fields), replace(report(**fields, recovered=True), added=0)])
    (value,) = values(metrics, INCIDENT, state=state)
    assert (value > T + 8) == (state == "recovered")


def test_a_drivers_report_of_another_hosts_fault_is_not_held_against_its_own(metrics):
    metrics.handle([report(cause=Cause.DEVICE_INIT_FAILED, origin=Origin(node="192.0.2.9"))])
    assert (values(metrics, LAST), values(metrics, INCIDENT, origin_ip="192.0.2.9")) == ([], [T + 8])


def test_jobs_are_counted_as_they_end_and_a_failed_one_marks_its_incident(metrics):
    failed = ended("failed", cause=Cause.NATIVE_CRASH, incident_id="i1")
    metrics.handle([ended("running"), ended("succeeded"), ended("failed"), report(), failed, report(count=3)])
    counted = {(labels["status"], labels["cause"]) for labels in listed(metrics, "jobs_total")}
    assert counted == {("succeeded", "none"), ("failed", "unknown"), ("failed", "native_crash")}
    assert [labels["ended_job"] for labels in listed(metrics)] == ["true"]
    assert values(metrics, "incident_repeats") == [2]


def test_a_flood_does_not_push_out_another_jobs_only_failure(metrics):
    metrics.handle([report("only", submission_id="a")])
    for number in range(100):
        handled = report(f"h{number}", submission_id=f"c{number}", may_be_handled=True)
        metrics.handle([report(f"f{number}", submission_id="b"), handled])
    assert sorted(labels["ray_job"] for labels in listed(metrics)) == ["a", *"b" * (MOST_INCIDENTS - 1)]
    assert values(metrics, "dropped_total", kind="incident_series") == [201 - MOST_INCIDENTS]


def test_an_incident_that_the_cap_removed_returns_when_it_ends_its_job(metrics):
    metrics.handle([report(f"f{number}", submission_id="loud") for number in range(MOST_INCIDENTS)])
    metrics.handle([report("quiet", submission_id="a", may_be_handled=True)])
    assert "quiet" not in [labels["incident"] for labels in listed(metrics)]
    metrics.handle([ended("failed", incident_id="quiet")])
    assert [labels["incident"] for labels in listed(metrics) if labels["ended_job"]] == ["quiet"]


def test_ten_thousand_jobs_a_day_stay_flat_and_then_expire():
    clock = Clock()
    metrics, sizes = Metrics(NODE, clock, clock), set()
    for number in range(10_000):
        clock.now += 8.64
        failure = replace(report(f"i{number}", submission_id=f"job-{number}", time=clock.now), time=clock.now)
        metrics.handle([failure, ended("failed", time=clock.now, incident_id=f"i{number}")])
        if number % 100 == 99:
            sizes.add((len(samples(metrics)), len(metrics.save()["incidents"])))
    assert len(sizes) == 1
    clock.now += 600
    assert (listed(metrics), values(metrics, "jobs_total")) == ([], [10_000])


def test_a_rank_carries_its_jobs_labels_across_a_restart(metrics):
    process = replace(worker(), submission_id="train-a", labels={"team": "a"})
    metrics.handle([rank(0, "waiting", process=process), report(labels={"team": "a"}, count=2)])
    restarted = Metrics(NODE, Clock(), Clock())
    restarted.restore(json.loads(json.dumps(metrics.save())))
    assert values(restarted, "collective_member", ray_job="train-a", team="a") == [1]
    assert samples(restarted) == samples(metrics)
