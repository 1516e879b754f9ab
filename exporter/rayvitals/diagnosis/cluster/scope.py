"""Narrows a verdict to some jobs or to a time. It follows the linking, so no root changes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from rayvitals.causes import Blame, JobStatus
from rayvitals.diagnosis.cluster.history import Worker
from rayvitals.diagnosis.cluster.incident_graph import IncidentGraph
from rayvitals.diagnosis.cluster.job import Job
from rayvitals.diagnosis.cluster.notes import Note, NoteKind, crash_loops
from rayvitals.diagnosis.cluster.verdict import Verdict, in_order
from rayvitals.incident import Incident

_FURTHEST_BEHIND_UTC = 12 * 3600
V = TypeVar("V", bound=Verdict)


def named(jobs: Sequence[Job], name: str) -> list[Job]:
    """Several, if the input holds several sessions: Ray's job ids start anew in each."""
    submitted = [job for job in jobs if job.submission_id == name]
    return submitted or [job for job in jobs if name.lower() in job.job_ids]


def only_jobs(verdict: V, jobs: Sequence[Job], with_nodes: bool = False) -> V:
    """`with_nodes` also keeps the incidents that are no job's, such as a daemon's."""
    ids = {incident.id for job in jobs for incident in job.incidents}
    if with_nodes:
        ids |= {each.id for each in verdict.incidents if not (each.job_id or each.submission_id)}
    names = {(job.session, name) for job in jobs for name in (job.id, *job.job_ids)}
    lives = [
        each
        for each in verdict.lives
        if (each.node.session or None, each.submission_id or each.job_id) in names
    ]
    return _narrowed(verdict, jobs, ids, lives)


def only_since(verdict: V, since: float) -> V:
    """What has no time is kept, since nothing shows that it is older."""

    def is_recent(time: float | None) -> bool:
        return time is None or time >= since

    def latest(incident: Incident) -> float | None:
        time = incident.last_time or incident.time
        return time if time is None or incident.zone_known else time + _FURTHEST_BEHIND_UTC

    ids = {each.id for each in verdict.incidents if is_recent(latest(each))}
    jobs = [
        job
        for job in verdict.jobs
        if job.status is JobStatus.RUNNING
        or is_recent(job.time)
        or any(each.id in ids for each in job.incidents)
    ]
    return _narrowed(verdict, jobs, ids, [each for each in verdict.lives if is_recent(each.ended)])


def _narrowed(verdict: V, jobs: Sequence[Job], ids: set[str], lives: Sequence[Worker]) -> V:
    """Whatever a kept job or incident names as its cause is kept too."""
    graph = IncidentGraph(verdict.incidents)
    wanted, ids = [*ids, *(job.root.id for job in jobs if job.root)], set()
    while wanted:
        if (incident := graph.find(wanted.pop())) and incident.id not in ids:
            ids.add(incident.id)
            wanted.append(incident.caused_by or "")
    jobs = [replace(job, incidents=tuple(each for each in job.incidents if each.id in ids)) for job in jobs]
    incidents = in_order((each for each in verdict.incidents if each.id in ids), jobs)
    notes = (*(note for note in verdict.notes if _bears_on(note, incidents, jobs)), *crash_loops(jobs))
    return replace(verdict, jobs=tuple(jobs), incidents=incidents, notes=notes, lives=tuple(lives))


def _bears_on(note: Note, incidents: Sequence[Incident], jobs: Sequence[Job]) -> bool:
    if note.job is not None:
        return any((job.session, job.id) == (note.session, note.job) for job in jobs)
    if note.kind is NoteKind.MEMORY_NEARLY_FULL:
        # It may be all that is known of a job that went down with its node.
        return True
    suspects = [each for each in incidents if each.cause.blame is not Blame.JOB]
    if note.kind in (NoteKind.SETTINGS_DIFFER, NoteKind.VERSIONS_DIFFER):
        return bool(incidents)
    return any((each.host or each.node) in note.hosts for each in suspects)
