"""Jobs in words, for the terminal and the page alike."""

from collections.abc import Sequence

from rayvitals.causes import JobStatus
from rayvitals.diagnosis.cluster.job import Job
from rayvitals.explain.report import Report
from rayvitals.sinks.report.phrases import iso_time, label, listed_labels, plural

_VERBS = {
    JobStatus.RUNNING: "is running",
    JobStatus.SUCCEEDED: "succeeded",
    JobStatus.FAILED: "failed",
    JobStatus.STOPPED: "was stopped",
    JobStatus.UNKNOWN: "has no recorded outcome",
}


def recorded_jobs(report: Report) -> Sequence[Job]:
    """None of them if the input has no record of any job, since every row would say 'unknown'."""
    return report.jobs if any(job.started is not None for job in report.jobs) else ()


def most_telling(jobs: Sequence[Job], limit: int) -> list[Job]:
    """On a busy cluster the newest jobs may all be healthy, and must not push the failures out."""
    chosen = sorted(range(len(jobs)), key=lambda index: jobs[index].root is None)[:limit]
    return [jobs[index] for index in sorted(chosen)]


def job_sentence(job: Job) -> str:
    about = ", ".join(filter(None, (job.name and job.name[:120], listed_labels(job.labels))))
    code = f" with exit code {job.exit_code}" if job.exit_code else ""
    ended = f" at {_time(job)} UTC" if job.ended else ""
    return f"Job {job.id}{f' ({about})' if about else ''} {_VERBS[job.status]}{code}{ended}."


def job_table(jobs: Sequence[Job]) -> list[list[str]]:
    """The headings, then a row for each job. A column with nothing in it is left out."""
    columns = {
        "JOB": [job.id for job in jobs],
        "TIME (UTC)": [_time(job) for job in jobs],
        "OUTCOME": [str(job.status) for job in jobs],
        "ROOT": [_root(job) for job in jobs],
        "WORKLOAD": [_workload(job) for job in jobs],
        "LABELS": [listed_labels(job.labels) for job in jobs],
    }
    filled = ([heading, *cells] for heading, cells in columns.items() if any(cells))
    return [list(row) for row in zip(*filled, strict=True)]


def _time(job: Job) -> str:
    return (iso_time(job.time) or "")[:19].replace("T", " ")


def _workload(job: Job) -> str:
    """Ray's own id says little, so a job that has no other shows its script."""
    script = None if job.submission_id else job.name
    return ", ".join(filter(None, (script, job.root.workload if job.root else None)))


def _root(job: Job) -> str:
    if job.root:
        return label(job.root)
    if unrecovered := sum(not each.recovered for each in job.incidents):
        return f"- ({plural(unrecovered, 'incident')})"
    return f"- ({len(job.incidents)} recovered)" if job.incidents else "-"
