from dataclasses import replace

import pytest

from rayvitals import events, facts
from rayvitals.causes import Cause, Component, JobStatus, Role
from rayvitals.facts import ExitType
from rayvitals.incident import Origin
from tests.diagnosis.node.story import (
    DRIVER,
    MODES,
    NODE,
    PID,
    START,
    Story,
    T,
    crashed,
    ended,
    error,
    exits,
    finding,
    goodbye,
    probe,
    raised,
    sent,
    started,
)

SUPERVISOR = 30
SUBMITTED = facts.Owner(submission_id="nightly", labels={"team": "vision"})
OWNER = replace(SUBMITTED, job_id="01000000")
WORKER = Origin(node=NODE.ip, pid=PID)


def reported(status, time=T + 0.1, owner=SUBMITTED, **fields):
    return facts.JobReported(source="probe", time=time, owner=owner, status=status, **fields)


def submitted(*pids, mode="full", connects=True):
    told = [
        reported(None, START + 2),
        *started(SUPERVISOR, START + 2),
        reported(JobStatus.RUNNING, START + 3),
        probe(facts.Owned, SUPERVISOR, START + 3, owner=SUBMITTED, overrides_ray=True),
    ]
    owned = [probe(facts.Owned, pid, START + 4, owner=OWNER) for pid in (DRIVER, *pids) if connects]
    return Story(*pids, mode=mode).tell(*told, *owned)


def leaves(code, time=T + 0.03):
    return [
        probe(facts.WindingDown, DRIVER, time),
        goodbye(ExitType.INTENDED_USER_EXIT, "", DRIVER, time),
        *exits(code, DRIVER, time + 0.01),
    ]


def uncaught(cause=None, origin=WORKER, **fields):
    failure = replace(error(cause), origin=origin, **fields)
    return [probe(facts.ErrorRaised, DRIVER, T + 0.03, error=failure), *leaves(1)]


def endings(story):
    changes = story.of(events.JobChanged)
    return [(each.status, each.cause) for each in changes if each.status is not JobStatus.RUNNING]


def alerting(story):
    return [
        (each.component, each.cause) for each in story.incidents if each.alerts and each.role is Role.ROOT
    ]


@pytest.mark.parametrize("mode", MODES[:2])
def test_an_error_that_the_job_handles_alerts_nobody(mode):
    story = Story(PID, mode=mode).tell(raised(Cause.DEVICE_OOM), *leaves(0))
    assert (story.causes, alerting(story)) == ([Cause.DEVICE_OOM], [])
    assert endings(story) == [(JobStatus.SUCCEEDED, None)]


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("pids", [[PID], []], ids=["same_node", "worker_elsewhere"])
def test_an_error_that_ends_the_job_alerts_once_from_its_driver(pids, mode):
    story = Story(*pids, mode=mode).tell(raised(Cause.DEVICE_OOM), *uncaught(Cause.DEVICE_OOM))
    assert alerting(story) == [(Component.DRIVER, Cause.DEVICE_OOM)]
    assert endings(story) == [(JobStatus.FAILED, Cause.DEVICE_OOM)]


@pytest.mark.parametrize("cause", [Cause.DISK_FULL, Cause.DEVICE_INIT_FAILED])
def test_an_error_against_the_host_alerts_at_once_and_only_from_that_host(cause):
    story = Story(PID).tell(raised(cause))
    assert alerting(story) == [(Component.WORKER, cause)]
    assert alerting(story.tell(*uncaught(cause))) == [(Component.WORKER, cause)]
    assert alerting(Story().tell(*uncaught(cause))) == []


def test_a_workers_death_that_ends_the_job_is_its_cause():
    story = Story(PID).tell(*crashed(), *uncaught(origin=Origin(), is_a_death=True))
    assert alerting(story) == [(Component.WORKER, Cause.NATIVE_CRASH)]
    assert endings(story) == [(JobStatus.FAILED, Cause.NATIVE_CRASH)]
    assert story.of(events.JobChanged)[-1].incident_id == story.incidents[0].id


def test_a_crash_loop_is_one_incident_with_its_true_count():
    story = Story()
    for turn in range(37):
        story.tell(*started(PID + turn, T + 5 * turn), *crashed(PID + turn, T + 5 * turn + 1))
    assert [each.count for each in story.incidents] == [37]


def test_two_jobs_that_crash_alike_are_two_incidents_each_with_its_owner():
    other = facts.Owner(job_id="02000000", submission_id="index", labels={"team": "search"})
    story = submitted(PID, PID + 1).tell(probe(facts.Owned, PID + 1, T - 5, owner=other))
    story.tell(*crashed(PID), *crashed(PID + 1))
    owners = [(each.submission_id, each.labels["team"], each.where) for each in story.incidents]
    assert owners == [("nightly", "vision", "job.py:7 in step"), ("index", "search", "job.py:7 in step")]


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_submitted_job_ends_once_with_its_drivers_failure(mode):
    story = submitted(mode=mode).tell(*uncaught(origin=None), reported(JobStatus.FAILED, exit_code=1))
    (incident,) = story.incidents
    assert endings(story) == [(JobStatus.FAILED, Cause.APPLICATION_ERROR)]
    assert story.of(events.JobChanged)[-1].incident_id == incident.id


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_driver_that_ray_job_stop_has_to_kill_is_no_failure(mode):
    stop = probe(facts.StopAsked, SUPERVISOR, T - 3), ended(DRIVER, signal="SIGKILL")
    story = submitted(mode=mode).tell(*stop, reported(JobStatus.STOPPED))
    assert (story.incidents, endings(story)) == ([], [(JobStatus.STOPPED, None)])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"exit_code": 127, "said": ("/bin/sh: 1: pyhton: not found",)}, Cause.APPLICATION_ERROR),
        ({"exit_code": 1, "error": error(Cause.DEPENDENCY_BROKEN)}, Cause.DEPENDENCY_BROKEN),
        ({"exit_code": 3, "said": ("done",)}, Cause.EXITED),
        ({"exit_code": 139}, Cause.NATIVE_CRASH),
        ({"exit_code": -9}, Cause.KILLED),
        ({"said": ("runtime_env setup failed: no", "ERROR: No such wheel")}, Cause.RUNTIME_ENV_FAILED),
        ({"said": ("Something new",)}, Cause.UNKNOWN),
    ],
)
def test_a_job_that_never_connects_still_has_one_root(fields, cause):
    story = submitted(connects=False).tell(reported(JobStatus.FAILED, **fields))
    (incident,) = story.incidents
    assert (incident.cause, incident.submission_id, incident.labels) == (cause, "nightly", SUBMITTED.labels)
    assert (incident.job_id, endings(story)) == (None, [(JobStatus.FAILED, cause)])


def test_a_job_that_another_node_on_this_host_reports_is_not_reported_twice():
    assert endings(Story().tell(reported(JobStatus.FAILED, node_id="another"))) == []


def test_a_notebooks_interrupt_is_recovered_at_once():
    story = Story().tell(probe(facts.Named, DRIVER, T - 9, interactive=True), sent("SIGINT", DRIVER))
    assert [(each.recovered, each.alerts) for each in story.incidents] == [(True, False)]
    assert endings(story.tell(*leaves(0, T + 5))) == [(JobStatus.SUCCEEDED, None)]


@pytest.mark.parametrize(
    ("later", "alerts", "ending"),
    [(1, True, (JobStatus.FAILED, Cause.INTERRUPTED)), (300, False, (JobStatus.SUCCEEDED, None))],
)
def test_an_interrupt_alerts_only_if_the_driver_ends_of_it(later, alerts, ending):
    story = Story().tell(sent("SIGINT", DRIVER))
    assert alerting(story) == []
    (incident,) = story.tell(*leaves(0, T + later)).incidents
    assert (incident.alerts, incident.recovered, endings(story)) == (alerts, not alerts, [ending])


def test_replicas_that_serve_stops_as_unhealthy_are_one_incident_of_their_deployment_and_node():
    def unhealthy(pid, node_id):
        about = {"owner": OWNER, "workload": "search/Ranker", "failures": 3, "timeout": 30.0}
        return facts.ReplicaUnhealthy(source="probe", time=T + pid, pid=pid, node_id=node_id, **about)

    story = Story().tell(unhealthy(1, "other"), unhealthy(2, "other"), unhealthy(3, NODE.node_id))
    found = [(each.cause, each.workload, each.node_id, each.count, each.alerts) for each in story.incidents]
    assert found == [
        (Cause.HEALTH_CHECK_FAILED, "search/Ranker", "other", 2, True),
        (Cause.HEALTH_CHECK_FAILED, "search/Ranker", NODE.node_id, 1, True),
    ]


def test_a_replica_keeps_its_deployer_whatever_job_ray_counts_it_under():
    deployer = facts.Owner(job_id="07000000", submission_id="deploy")
    story = Story(PID).tell(probe(facts.Owned, time=T - 5, owner=deployer, overrides_ray=True))
    (incident,) = story.tell(raised(job_id="01000000")).incidents
    assert (incident.job_id, incident.submission_id) == ("07000000", "deploy")


def test_one_cause_at_two_places_is_two_incidents():
    told = (raised(Cause.RESOURCE_LIMIT, pid, where=f"job.py:{pid} in task") for pid in (PID, PID + 1))
    assert [each.count for each in Story(PID, PID + 1).tell(*told).incidents] == [1, 1]


def test_words_against_the_host_that_the_job_only_quotes_alert_only_if_they_end_it():
    quoted = finding(Cause.DISK_FULL, quoted=True)
    story = Story(PID).tell(probe(facts.ErrorRaised, error=replace(error(), finding=quoted)))
    assert (story.causes, alerting(story)) == ([Cause.DISK_FULL], [])
    assert alerting(story.tell(*uncaught(finding=quoted))) == [(Component.DRIVER, Cause.DISK_FULL)]


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize(
    ("code", "ending"), [(0, (JobStatus.SUCCEEDED, None)), (130, (JobStatus.FAILED, Cause.INTERRUPTED))]
)
def test_a_driver_that_catches_an_interrupt_decides_by_its_exit_code(code, ending, mode):
    caught = probe(facts.WindingDown, DRIVER, T + 0.5, catches_interrupts=True)
    story = Story(mode=mode).tell(sent("SIGINT", DRIVER), caught, *leaves(code, T + 1))
    assert (endings(story), bool(alerting(story))) == ([ending], bool(code))
