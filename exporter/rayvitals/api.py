"""What `rayvitals explain` prints, for programs. docs/api.md describes it."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta

from rayvitals.causes import Blame, Cause, JobStatus
from rayvitals.diagnosis.cluster.job import Job
from rayvitals.explain.json_output import report_json as to_json
from rayvitals.explain.narrowing import ExplainError, UnknownJob, narrow, start_of
from rayvitals.explain.reading import Reading
from rayvitals.explain.report import Report, UnreadNode
from rayvitals.explain.session_layout import latest_session
from rayvitals.explain.terminal import render
from rayvitals.incident import Incident
from rayvitals.settings import Settings, read_settings
from rayvitals.system.temp_dir import ray_temp_dir

__all__ = [
    "Blame",
    "Cause",
    "ExplainError",
    "Incident",
    "Job",
    "JobStatus",
    "Report",
    "UnknownJob",
    "explain",
    "explain_job",
    "to_json",
    "to_text",
]

_POLL_SECONDS = 1.0


def explain(
    *paths: str | os.PathLike[str],
    cluster: bool = False,
    address: str | None = None,
    job: str | None = None,
    since: str | timedelta | None = None,
    on_read: Callable[[int], None] = lambda size: None,
) -> Report:
    """Reads the paths, the cluster or both. With neither, it reads this node's latest session.

    Raises ExplainError if there is nothing to report on, so that an unread input never passes for healthy.
    """
    start = start_of(since)
    cluster = cluster or address is not None
    settings = read_settings(os.environ)
    reading = Reading(settings, on_read)
    unread = _read_cluster(reading, address, settings) if cluster else []
    for path in paths or (() if cluster else default_paths()):
        reading.read(os.fspath(path))
    report = reading.report(unread)
    if not report.readable and not report.incidents:
        raise ExplainError(" ".join(report.problems))
    if cluster and not report.nodes_read and not report.files_read:
        report = replace(report, readable=False)
    return narrow(report, job, start)


def explain_job(
    job: str,
    *paths: str | os.PathLike[str],
    cluster: bool = False,
    address: str | None = None,
    wait: float = 0.0,
) -> Job:
    """The newest job with this id. Waits up to `wait` seconds for an agent to record how it ended."""
    deadline = time.monotonic() + wait
    while True:
        is_last_try = time.monotonic() >= deadline
        try:
            found = explain(*paths, cluster=cluster, address=address, job=job).jobs[0]
            if found.settled or is_last_try:
                return found
        except UnknownJob:
            if is_last_try:
                raise
        time.sleep(max(0.0, min(_POLL_SECONDS, deadline - time.monotonic())))


def to_text(report: Report) -> str:
    return render(report)


def default_paths(temp_dir: str | None = None) -> Sequence[str]:
    """This node's latest session, and its part of the state folder."""
    temp_dir = temp_dir or ray_temp_dir(os.environ)
    if paths := latest_session(temp_dir, read_settings(os.environ).state_dir):
        return paths
    raise ExplainError(
        f"there is no Ray session in {temp_dir}. Name a log, a folder or an archive, "
        "use - for standard input, or give Ray's --temp-dir."
    )


def _read_cluster(reading: Reading, address: str | None, settings: Settings) -> list[UnreadNode]:
    from rayvitals.explain.cluster import ClusterError, Dashboard, read_cluster

    try:
        return read_cluster(reading, Dashboard(address), settings)
    except ClusterError as error:
        raise ExplainError(
            f"cannot read the cluster{f' at {address}' if address else ''}: {error} "
            "(--cluster needs Ray's dashboard; --address takes its URL or Ray's address. "
            "If the cluster is gone, name its state folder instead.)"
        ) from error
