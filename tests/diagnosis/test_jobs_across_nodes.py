"""What two nodes conclude by themselves is enough for explain to find a job's one root."""

from dataclasses import replace

import pytest

from rayvitals import api, facts, journal
from rayvitals.causes import Cause, JobStatus
from rayvitals.incident import Origin
from tests.diagnosis.node.story import NODE, PID, Story, T, crashed, probe, raised
from tests.diagnosis.node.test_jobs import OWNER, alerting, leaves, reported, submitted, uncaught

OTHER = replace(NODE, node_id="other", ip="192.0.2.2", host="node-b")
THERE = Origin(node=OTHER.ip, pid=PID)


def explained(folder, on_the_worker, on_the_driver):
    """The job, and how many incidents alert."""
    worker = Story(PID, node=OTHER).tell(probe(facts.Owned, time=T - 5, owner=OWNER), *on_the_worker)
    head = submitted().tell(*on_the_driver)
    for node, story in ((NODE, head), (OTHER, worker)):
        lines = filter(None, map(journal.encode, (node, *story.events)))
        (folder / f"journal-{node.node_id}.jsonl").write_bytes(b"".join(lines))
    return api.explain_job("nightly", folder), len(alerting(head) + alerting(worker))


@pytest.mark.parametrize(
    ("on_the_worker", "on_the_driver", "cause"),
    [
        ([raised(Cause.DEVICE_OOM)], uncaught(Cause.DEVICE_OOM, THERE), Cause.DEVICE_OOM),
        ([raised(Cause.DISK_FULL)], uncaught(Cause.DISK_FULL, THERE), Cause.DISK_FULL),
        (crashed(), uncaught(origin=Origin(), is_a_death=True), Cause.NATIVE_CRASH),
        (crashed(), uncaught(origin=THERE, is_a_death=True), Cause.NATIVE_CRASH),
    ],
    ids=["error", "error_against_the_host", "task_crash", "actor_crash"],
)
def test_the_root_is_on_the_workers_node_and_one_incident_alerts(
    tmp_path, on_the_worker, on_the_driver, cause
):
    job, alerts = explained(
        tmp_path, on_the_worker, [*on_the_driver, reported(JobStatus.FAILED, exit_code=1)]
    )
    assert (job.status, job.cause, job.root.host, alerts) == (JobStatus.FAILED, cause, OTHER.host, 1)


def test_an_error_is_recovered_when_its_job_succeeds_on_another_node(tmp_path):
    ending = [*leaves(0), reported(JobStatus.SUCCEEDED, exit_code=0)]
    job, alerts = explained(tmp_path, [raised(Cause.DEVICE_OOM)], ending)
    assert (job.status, [each.recovered for each in job.incidents], alerts) == (
        JobStatus.SUCCEEDED,
        [True],
        0,
    )
