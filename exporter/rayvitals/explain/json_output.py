"""`explain --json`. Scripts are written against it, so it may only grow."""

import json
from dataclasses import asdict

from rayvitals.diagnosis.cluster.job import Job
from rayvitals.explain.report import Report
from rayvitals.incident import Incident
from rayvitals.sinks.report.phrases import iso_time, times_of

SCHEMA_VERSION = 1


def report_json(report: Report) -> str:
    document = {
        "schema_version": SCHEMA_VERSION,
        "cause": report.cause,
        "incidents": [_fields(incident) for incident in report.incidents],
        "jobs": [_job_fields(job) for job in report.jobs],
        "notes": [asdict(note) for note in report.notes],
        "unread_nodes": [asdict(node) for node in report.unread_nodes],
        "problems": report.problems,
    }
    return json.dumps(document, indent=2)


def incident_json(incident: Incident) -> str:
    return json.dumps(_fields(incident))


def _fields(incident: Incident) -> dict[str, object]:
    first, last = times_of(incident)
    return asdict(incident) | {"time": first, "last_time": last}


def _job_fields(job: Job) -> dict[str, object]:
    return {
        "job_id": job.job_id,
        "submission_id": job.submission_id,
        "status": job.status,
        "cause": job.cause,
        "incident": job.root.id if job.root else None,
        "session": job.session,
        "name": job.name,
        "labels": job.labels,
        "started": iso_time(job.started),
        "ended": iso_time(job.ended),
        "exit_code": job.exit_code,
    }
