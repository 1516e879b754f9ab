"""Ray's own list of jobs, which tells of those whose node has no journal or has gone."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from rayvitals.causes import Cause, JobStatus
from rayvitals.diagnosis.cluster.history import History, JobRecord
from rayvitals.diagnosis.cluster.job import JobIndex
from rayvitals.events import JobChanged
from rayvitals.incident import Evidence, Incident
from rayvitals.masking import mask
from rayvitals.node import Node

SOURCE = "Ray's job list"
MESSAGE_LENGTH = 2000
_NO_NODE = Node(session="", node_id="", ip="", host="")
_ENDS = {"SUCCEEDED": JobStatus.SUCCEEDED, "FAILED": JobStatus.FAILED, "STOPPED": JobStatus.STOPPED}


@dataclass(frozen=True)
class ListedJob:
    status: str
    job_id: str | None = None
    submission_id: str | None = None
    entrypoint: str | None = None
    #: For a failed job, it ends with the last lines of the job's log.
    message: str | None = None
    #: In milliseconds since the epoch.
    start_time: float | None = None
    end_time: float | None = None
    metadata: dict[str, str] | None = None
    driver_node_id: str | None = None
    driver_exit_code: int | None = None


def add_listed_jobs(
    history: History,
    jobs: Iterable[ListedJob],
    nodes: Mapping[str, Node],
    label_keys: Iterable[str],
    read_log: Callable[[str], list[Incident]],
) -> None:
    """`nodes` are the cluster's, by id."""
    index = JobIndex(history)
    session = next((node.session for node in nodes.values() if node.session), "")
    for job in jobs:
        key = index.key(session, job.submission_id, job.job_id)
        if key is None or any(each.change.status in _ENDS.values() for each in index.records.get(key, ())):
            continue
        status = _ENDS.get(job.status, JobStatus.RUNNING)
        if status is not JobStatus.RUNNING and not job.submission_id:
            # Ray lists a plain driver as succeeded however it ended.
            status = JobStatus.UNKNOWN
        metadata = job.metadata or {}
        change = JobChanged(
            time=(job.end_time or job.start_time or 0) / 1000,
            started=(job.start_time or 0) / 1000,
            job_id=job.job_id,
            submission_id=job.submission_id,
            status=status,
            name=job.entrypoint,
            labels={name: metadata[name] for name in label_keys if name in metadata},
            exit_code=job.driver_exit_code,
        )
        node = replace(nodes.get(job.driver_node_id or "", _NO_NODE), session=session)
        told = _told(job.message or "", read_log) if status is JobStatus.FAILED else None
        history.add_job(JobRecord(change, node, listed=True, told=told))


def _told(message: str, read_log: Callable[[str], list[Incident]]) -> Incident:
    return next((each for each in read_log(message) if not each.recovered), None) or Incident(
        id="",
        cause=Cause.UNKNOWN,
        summary="Ray lists the job as failed, and no journal that was read says why.",
        advice=Cause.UNKNOWN.advice,
        evidence=(Evidence(SOURCE, mask(message)[-MESSAGE_LENGTH:]),),
    )
