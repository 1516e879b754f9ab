"""How each job ended: its one root, and what it handled or outlived."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from rayvitals.causes import Cause, Component, JobStatus, Role
from rayvitals.diagnosis.cluster.drivers import is_node_down, may_have_caused
from rayvitals.diagnosis.cluster.group import Group
from rayvitals.diagnosis.cluster.history import JobRecord
from rayvitals.diagnosis.cluster.incident_graph import IncidentGraph, groups_of
from rayvitals.diagnosis.cluster.job import Job, JobIndex, JobKey, find_attempts
from rayvitals.diagnosis.cluster.root import best_first, is_a_wait
from rayvitals.diagnosis.identifiers import digest
from rayvitals.incident import Evidence, Incident, Origin
from rayvitals.masking import mask

#: Detached actors and Serve replicas fail long after their job has ended. This allows for unequal clocks.
AFTERWARDS_SECONDS = 2.0


def add_endings(graph: IncidentGraph, jobs: JobIndex) -> dict[JobKey, str]:
    """The id of the incident with which each failed job ended. One is added if no journal holds it."""
    by_job = jobs.sort(graph.incidents.values())
    nodes_down = _nodes_down(graph.incidents.values())
    endings = {}
    for key, records in jobs.records.items():
        record = records[-1]
        if record.change.status is not JobStatus.FAILED:
            continue
        drivers = [each for each in by_job.get(key, ()) if each.component is Component.DRIVER]
        ending = (
            graph.find(record.change.incident_id)
            or next(iter(best_first(each for each in drivers if not each.recovered)), None)
            or _node_down(records, nodes_down, by=record.change.time)
            or _stand_in(key, record)
        )
        graph.update(replace(ending, recovered=False))
        endings[key] = ending.id
    return endings


def mark_recovered(graph: IncidentGraph, jobs: JobIndex, endings: Mapping[JobKey, str]) -> None:
    roots = {key: graph.origin(ending) for key, id in endings.items() if (ending := graph.find(id))}
    # One job's actor can be what ended another job.
    fatal = {root.id for root in roots.values()}
    for incident in list(graph.incidents.values()):
        key = jobs.key_of(incident)
        if key is None or key not in jobs.records:
            continue
        change, root = jobs.records[key][-1].change, roots.get(key)
        if incident.id in fatal:
            recovered = False
        elif (incident.last_time or incident.time or 0) > change.time + AFTERWARDS_SECONDS:
            continue
        elif root is not None:
            same_attempt = not set(groups_of(root)).isdisjoint(groups_of(incident))
            recovered = incident.recovered or not (graph.origin(incident).id == root.id or same_attempt)
        elif change.status is JobStatus.STOPPED:
            recovered = incident.recovered or (incident.may_be_handled and not incident.group)
        else:
            recovered = incident.recovered or change.status is JobStatus.SUCCEEDED
        graph.update(replace(incident, recovered=recovered))


def find_jobs(
    graph: IncidentGraph, jobs: JobIndex, endings: Mapping[JobKey, str], groups: Iterable[Group]
) -> list[Job]:
    """Each job that has a record, had an incident or set up a group. The newest comes first."""
    by_job = jobs.sort(graph.incidents.values())
    groups_by_job = defaultdict(list)
    for group in groups:
        groups_by_job[jobs.key(group.session, None, group.job_id)].append(group)
    nodes_down = _nodes_down(graph.incidents.values())
    found = []
    for key in filter(None, dict.fromkeys((*jobs.records, *by_job, *groups_by_job))):
        own, records = best_first(by_job.get(key, ())), jobs.records.get(key, [])
        job = _described(key, records, own)
        ending = graph.find(endings.get(key))
        if job.status is JobStatus.RUNNING and (ending := _node_down(records, nodes_down)):
            # The agent that would have told of its end has gone too.
            job = replace(job, status=JobStatus.UNKNOWN)
        ending = ending or _open_failure(job.status, own)
        root = graph.origin(ending) if ending else None
        causes = (graph.origin(each) for each in own)
        incidents = {each.id: each for each in (root, *own, ending, *causes) if each}
        attempts = find_attempts(own, groups_by_job.get(key, ()))
        found.append(replace(job, root=root, incidents=tuple(incidents.values()), attempts=attempts))
    return sorted(found, key=lambda job: (job.time or 0, job.id), reverse=True)


def _described(key: JobKey, records: Sequence[JobRecord], own: Sequence[Incident]) -> Job:
    changes = [record.change for record in reversed(records)]
    told = [each.job_id for each in changes] if changes else [each.job_id for each in own]
    job_ids = tuple(dict.fromkeys(filter(None, (key.job_id, *told))))
    labels = next(filter(None, [each.labels for each in changes] + [each.labels for each in own]), {})
    job = Job(
        session=key.session,
        submission_id=key.submission_id,
        job_id=next(iter(job_ids), None),
        job_ids=job_ids,
        labels={name: mask(value) for name, value in labels.items()},
    )
    if not changes:
        return job
    has_ended = changes[0].status is not JobStatus.RUNNING
    return replace(
        job,
        status=changes[0].status,
        name=next((mask(each.name) for each in changes if each.name), None),
        started=min(each.started for each in changes),
        ended=changes[0].time if has_ended else None,
        exit_code=changes[0].exit_code,
        settled=has_ended and not records[-1].listed,
    )


def _open_failure(status: JobStatus, best: Sequence[Incident]) -> Incident | None:
    """What holds up a job that has not failed, or the best candidate if nothing says how it ended."""
    unrecovered = (each for each in best if not each.recovered)
    if status is JobStatus.UNKNOWN:
        return next(unrecovered, None)
    if status in (JobStatus.RUNNING, JobStatus.STOPPED):
        return next((each for each in unrecovered if is_a_wait(each)), None)
    return None


def _nodes_down(incidents: Iterable[Incident]) -> dict[str, Incident]:
    return {each.node_id: each for each in incidents if each.node_id and is_node_down(each)}


def _node_down(
    records: Sequence[JobRecord], nodes_down: Mapping[str, Incident], by: float | None = None
) -> Incident | None:
    """The loss of the node on which the job's driver ran, unless that came after the given time."""
    losses = filter(None, (nodes_down.get(record.node.node_id) for record in records))
    return next((loss for loss in losses if may_have_caused(loss, by, None)), None)


def _stand_in(key: JobKey, record: JobRecord) -> Incident:
    change, node, name = record.change, record.node, key.submission_id or key.job_id
    cause = change.cause or Cause.UNKNOWN
    code = "" if change.exit_code is None else f" with exit code {change.exit_code}"
    told = record.told or Incident(
        id="",
        cause=cause,
        summary=f"Job {name} failed{code}. No journal that was read holds the details.",
        advice=cause.advice,
        evidence=(Evidence("journal", f"The job's recorded status is {change.status}."),),
    )
    return replace(
        told,
        id=change.incident_id or digest(*key, length=16),
        role=Role.ROOT,
        caused_by=None,
        time=change.time,
        last_time=None,
        session=key.session,
        node=node.ip or None,
        host=node.host or None,
        pid=None,
        name=None,
        component=Component.DRIVER,
        origin=Origin(node=told.node, pid=told.pid) if told.pid else None,
        job_id=change.job_id,
        submission_id=change.submission_id,
        labels=change.labels,
        exit_code=change.exit_code,
    )
