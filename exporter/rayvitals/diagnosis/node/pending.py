"""Opens an incident for work that cannot be placed, and closes it when the work leaves the queue."""

from dataclasses import replace

from rayvitals import facts
from rayvitals.causes import Cause, Certainty
from rayvitals.diagnosis.identifiers import digest
from rayvitals.diagnosis.node.incident_log import IncidentLog, tidy
from rayvitals.diagnosis.node.state import Draft
from rayvitals.diagnosis.placement.wording import ADVICE
from rayvitals.events import PendingChanged
from rayvitals.incident import Evidence
from rayvitals.masking import mask


def on_stuck(log: IncidentLog, fact: facts.WorkStuck) -> None:
    state, known = log.state, log.state.unplaced.get(fact.key)
    evidence = tuple(Evidence(fact.source, line) for line in fact.evidence)
    certainty = Certainty.OBSERVED if fact.proven else Certainty.INFERRED
    if known is None:
        # The GCS has no metadata of a job whose entrypoint has yet to run.
        submitted = None if fact.owner.job_id else state.submissions.get(fact.owner.submission_id or "")
        draft = Draft(
            cause=Cause.UNSCHEDULABLE,
            summary=fact.summary,
            evidence=evidence,
            certainty=certainty,
            advice=ADVICE[fact.reason],
            dedup_key=fact.key,
            fold_at_once=True,
            owner=submitted.owner if submitted else fact.owner,
            workload=fact.workload,
            trace_id=digest(log.node.session, fact.key, fact.since, length=32),
        )
        incident = state.incidents[log.report(None, draft, fact.time)]
    else:
        incident = known.incident
    incident = replace(
        incident,
        summary=mask(fact.summary),
        evidence=tidy(evidence),
        advice=ADVICE[fact.reason],
        certainty=certainty,
    )
    if incident.id in state.incidents:
        log.amend(incident, fact.time)
    since = known.since if known else fact.since
    change = PendingChanged(time=fact.time, incident=incident, reason=fact.reason, since=since, waiting=True)
    state.unplaced[fact.key] = change
    if known is None or known.reason is not fact.reason:
        log.events.append(change)


def on_left(log: IncidentLog, fact: facts.WorkLeftQueue) -> None:
    if known := log.state.unplaced.pop(fact.key, None):
        log.events.append(replace(known, time=fact.time, waiting=False))
        # Work that went with its job was never placed, and may be why that job failed.
        if not fact.with_its_job:
            log.recover(known.incident.id, fact.time)
