"""Each job's outcome. Ray's job API gives that of a submitted job, and its driver's end that of any other."""

from dataclasses import replace

from rayvitals import facts
from rayvitals.causes import Cause, JobStatus, Routine
from rayvitals.diagnosis.node import entrypoint_verdict, signals
from rayvitals.diagnosis.node.incident_log import IncidentLog
from rayvitals.diagnosis.node.state import ProcessRecord, State, Submission, remember
from rayvitals.diagnosis.node.verdict import Verdict, ending_code
from rayvitals.events import JobChanged

#: Longer than it takes to see that the driver has ended.
OUTCOME_DELAY = 0.4
REMEMBERED = 2000


def on_reported(log: IncidentLog, fact: facts.JobReported) -> None:
    submissions, key = log.state.submissions, fact.owner.submission_id or ""
    job = submissions.get(key)
    # An id can be used again once its job is deleted, and that job may have ended on another node.
    if job is None or (fact.status is None and not job.runs_here):
        job = Submission(owner=fact.owner, started=fact.submitted or fact.time, name=fact.entrypoint)
        remember(submissions, key, job, REMEMBERED)
    if fact.status is None:
        job.submitted_here = True
    elif fact.status is JobStatus.RUNNING:
        job.runs_here = True
        _publish(log, job, JobStatus.RUNNING, fact.time)
    else:
        job.ending = fact
        log.state.outcome_due[key] = log.now.steady + OUTCOME_DELAY


def on_driver_connected(log: IncidentLog, driver: ProcessRecord, time: float) -> None:
    job = log.state.submission_of(driver) or _own_job(driver)
    job.owner, job.incident_id = driver.owner(), None
    _publish(log, job, JobStatus.RUNNING, time)


def on_driver_ended(
    log: IncidentLog, driver: ProcessRecord, ruling: Verdict, incident_id: str | None, code: int | None
) -> None:
    incident_id = signals.settle_stop(log, driver, code) or incident_id or driver.uncaught_id
    if job := log.state.submission_of(driver):
        job.incident_id = incident_id
        return
    if incident_id is not None:
        status = JobStatus.FAILED
    elif code != 0 and ruling in (Routine.RAY_STOPPED, Routine.NODE_SHUTDOWN):
        status = JobStatus.STOPPED
    else:
        # A program that has left Ray and goes on has finished its job.
        went_on = driver.goodbye is not None and driver.winding_down is None and driver.probed
        status = JobStatus.SUCCEEDED if code == 0 or went_on else JobStatus.UNKNOWN
    # Without the probe, Ray's dashboard looks like a driver, which ends only with its node.
    with_the_node = log.state.status.stop is not None or log.state.status.failure is not None
    if driver.probed or (not with_the_node and driver.end is not None and driver.end.seen):
        _publish(log, _own_job(driver), status, driver.end_time(), incident_id, code)


def publish_due(log: IncidentLog, everything: bool) -> None:
    state, now = log.state, log.now.steady
    for key, due in list(state.outcome_due.items()):
        if due > now and not everything:
            continue
        job = state.submissions.get(key)
        judged_soon = (state.processes[pid] for pid in (*state.verdict_due, *state.settle_due))
        if job and not everything and any(state.submission_of(each) is job for each in judged_soon):
            state.outcome_due[key] = now + 0.05
            continue
        del state.outcome_due[key]
        if job and job.ending:
            del state.submissions[key]
            _finish(log, job, job.ending)


def end_with_the_node(log: IncidentLog) -> None:
    """The agent is leaving a node that has ended, so nobody else will report these jobs."""
    state, failure = log.state, log.state.status.failure
    incident_id = failure.incident_id if failure else None
    for driver in state.drivers():
        if driver.goodbye is not None:
            on_driver_ended(log, driver, Routine.JOB_FINISHED, None, ending_code(driver))
        else:
            on_driver_ended(log, driver, Routine.NODE_SHUTDOWN, incident_id, None)
        state.forget(driver)
    # If it was submitted elsewhere, that node reports the loss of its supervisor.
    for job in (job for job in state.submissions.values() if job.runs_here and job.submitted_here):
        _publish(log, job, JobStatus.FAILED if failure else JobStatus.STOPPED, log.now.wall, incident_id)
    state.submissions.clear()


def _finish(log: IncidentLog, job: Submission, ending: facts.JobReported) -> None:
    incident_id = None
    if ending.status is JobStatus.FAILED:
        # With no exit code, the supervisor failed first, and took the driver with it.
        incident_id = job.incident_id if ending.exit_code is not None else _supervisors_death(log.state, job)
        if log.state.incident(incident_id) is None:
            draft = replace(entrypoint_verdict.judge(ending), owner=job.owner)
            incident_id = log.report(None, draft, ending.time)
    _publish(log, job, ending.status or JobStatus.UNKNOWN, ending.time, incident_id, ending.exit_code)


def _supervisors_death(state: State, job: Submission) -> str | None:
    own = (each for each in state.incidents.values() if each.submission_id == job.owner.submission_id)
    return next((each.id for each in own if each.job_id is None and (each.time or 0) >= job.started), None)


def _own_job(driver: ProcessRecord) -> Submission:
    return Submission(owner=driver.owner(), started=driver.started, name=driver.name)


def _publish(
    log: IncidentLog,
    job: Submission,
    status: JobStatus,
    time: float,
    incident_id: str | None = None,
    code: int | None = None,
) -> None:
    cause: Cause | None = None
    if incident := log.state.incident(incident_id):
        root = log.state.incident(incident.caused_by) or incident
        cause = root.cause
        if (root.job_id, root.submission_id) == (incident.job_id, incident.submission_id):
            incident = root
        incident_id = incident.id
    log.events.append(
        JobChanged(
            time=time,
            job_id=job.owner.job_id,
            submission_id=job.owner.submission_id,
            labels=job.owner.labels,
            status=status,
            started=job.started,
            name=job.name,
            exit_code=code,
            cause=cause,
            incident_id=incident_id,
        )
    )
