"""Which job a process works for."""

from rayvitals import facts
from rayvitals.causes import Component
from rayvitals.diagnosis.node.state import ProcessRecord, State, remember

REMEMBERED = 1000


def on_owned(state: State, process: ProcessRecord, fact: facts.Owned) -> None:
    if fact.owner.job_id:
        remember(state.owners, fact.owner.job_id, fact.owner, REMEMBERED)
    if fact.overrides_ray or not process.overrides_ray:
        process.overrides_ray = fact.overrides_ray
        _assign(process, fact.owner)


def on_job_id(state: State, process: ProcessRecord, job_id: str) -> None:
    """Ray's logs or the probe named the job that Ray counts the process under."""
    runs_a_job = process.component in (Component.WORKER, Component.DRIVER)
    if process.component is Component.DASHBOARD_AGENT:
        state.supervisors_job_id = job_id
    elif runs_a_job and not process.overrides_ray and job_id != process.job_id:
        _assign(process, of_job(state, job_id))


def of_job(state: State, job_id: str | None) -> facts.Owner:
    return state.owners.get(job_id or "") or facts.Owner(job_id=job_id)


def _assign(process: ProcessRecord, owner: facts.Owner) -> None:
    process.job_id, process.submission_id, process.labels = owner.job_id, owner.submission_id, owner.labels
