"""A driver's uncaught error that passes on a failure elsewhere."""

from dataclasses import replace

from rayvitals.causes import Blame, Cause, Certainty, Component, Role
from rayvitals.diagnosis.node.state import Draft, ProcessRecord, State
from rayvitals.incident import Incident, Origin

#: The node where one of these happens alerts at once.
ALERTED = (Cause.UNKNOWN, Cause.RAY_OOM_KILL, Cause.NODE_LOST, Cause.RUNTIME_ENV_FAILED)
#: An error that names no worker is put down only to a failure of its job that came this shortly before.
RECENT_SECONDS = 15.0


def linked(state: State, ip: str, driver: ProcessRecord, draft: Draft, time: float) -> Draft:
    """It is a cascade if that failure has alerted by itself. Otherwise this is the report that alerts."""
    if (failure := state.status.failure) is not None and failure.time <= time:
        return replace(draft, caused_by=failure.incident_id)
    if draft.origin is None:
        return draft
    first = _first_report(state, ip, driver, draft, draft.origin, time)
    if first is not None:
        draft = replace(draft, workload=first.workload or draft.workload, where=first.where or draft.where)
        if first.alerts:
            return replace(draft, caused_by=first.id)
    against_host = draft.cause.blame is Blame.HOST and draft.certainty is Certainty.OBSERVED
    return replace(draft, is_cascade=draft.cause in ALERTED or against_host)


def _first_report(
    state: State, ip: str, driver: ProcessRecord, draft: Draft, origin: Origin, time: float
) -> Incident | None:
    """The incident on this node that the error is about."""

    def fits(incident: Incident) -> bool:
        if incident.job_id != driver.job_id or incident.component is Component.DRIVER:
            return False
        if not (incident.cause is draft.cause or not incident.may_be_handled):
            return False
        if origin.pid is not None:
            return origin.node in (None, ip) and origin.pid in (incident.pid, *incident.pids)
        if origin.worker_id is not None:
            return origin.worker_id == incident.worker_id
        recent = incident.role is Role.ROOT and time - (incident.last_time or 0) < RECENT_SECONDS
        return recent and draft.cause in (incident.cause, Cause.UNKNOWN)

    return next(filter(fits, reversed(state.incidents.values())), None)


def awaits_a_worker(state: State, process: ProcessRecord) -> bool:
    """Whether a failure that the driver's error may be about is still to be reported."""
    raised = [symptom.time for symptom in process.symptoms if symptom.origin is not None]
    if not raised:
        return False
    pending = (state.processes[pid] for pid in (*state.verdict_due, *state.settle_due) if pid != process.pid)
    workers = (each for each in pending if each.component is Component.WORKER)
    return any(each.job_id == process.job_id and each.death_time() <= raised[0] for each in workers)
