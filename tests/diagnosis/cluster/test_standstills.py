from dataclasses import replace

import pytest

from rayvitals.causes import Cause
from rayvitals.diagnosis.cluster.scope import named, only_jobs
from rayvitals.events import Standstill
from rayvitals.explain.reading import Reading
from rayvitals.incident import Sender
from rayvitals.settings import Settings
from tests.explain.journal_builder import Journal, report_of

END = 2600
SAID = "Worker 7 (Rollout) on node-2 had been at rollout.py:88 for 41 minutes, printing nothing."
TIME_LIMIT = "slurmstepd: error: *** JOB 12 ON n1 CANCELLED AT 2025-01-01T10:00:00 DUE TO TIME LIMIT ***\n"


def stood(journal=None, pid=7, line=88, moved_at=None, **fields):
    journal, where = journal or Journal(2), f"/job/rollout.py:{line} in run"
    since, last = journal.epoch + 30, journal.epoch + 30 + 41 * 60
    process = journal.process(pid, name="Rollout")
    event = Standstill(
        time=last, process=process, since=since, last_look=last, looks=9, where=where, stack=where, **fields
    )
    journal.records.append(event)
    if moved_at:
        journal.records.append(replace(event, time=journal.epoch + moved_at, moved=True))
    return journal


def running():
    return Journal(1).job("train", "running")


def ended_by(cause, **fields):
    return running().driver("end", cause, END, **fields).job("train", "failed", END + 1, incident_id="end")


@pytest.mark.parametrize("cause", [Cause.INTERRUPTED, Cause.TERMINATED])
def test_a_signal_to_the_driver_says_where_a_worker_on_another_node_stood(cause):
    report = report_of(ended_by(cause), stood(moved_at=END + 0.5))
    root = report.root
    assert (root.cause, root.summary, report.notes) == (cause, f"It was {cause}. {SAID}", ())
    assert root.where == "/job/rollout.py:88 in run" and "rollout.py:88" in root.advice
    assert "9 looks in a row" in root.evidence[-1].text


@pytest.mark.parametrize("head", [running(), ended_by(Cause.TERMINATED, sender=Sender(1, "slurmstepd"))])
def test_a_time_limit_is_not_to_be_raised_for_a_job_that_stood_still(tmp_path, head):
    def root(*journals):
        reading = Reading(Settings())
        for path in (tmp_path / "slurm-12.out", *(each.write(tmp_path) for each in journals)):
            reading.read(str(path))
        return reading.report().root

    (tmp_path / "slurm-12.out").write_text(TIME_LIMIT)
    assert "Raise --time" in root(head).advice
    stuck = root(head, stood())
    assert "time limit" in stuck.summary and SAID in stuck.summary and "Raise" not in stuck.advice


def test_a_running_or_stopped_job_gets_a_note_and_no_incident():
    for head, opening in ((running(), "is running"), (running().job("train", "stopped", END), "was stopped")):
        report = report_of(head.job("other", "running", job_id="02000000"), stood())
        assert (report.cause, [note.text for note in report.notes]) == (
            "none",
            [f"Job train {opening}. {SAID}"],
        )
        assert only_jobs(report, named(report.jobs, "train")).notes == report.notes
        assert only_jobs(report, named(report.jobs, "other")).notes == ()


@pytest.mark.parametrize(
    "journals",
    [
        pytest.param((ended_by(Cause.INTERRUPTED), stood(moved_at=END - 60)), id="it had moved on"),
        pytest.param((ended_by(Cause.INTERRUPTED), stood().life(7, 0, END - 60)), id="it had ended"),
        pytest.param((running().job("train", "succeeded", END), stood()), id="the job succeeded"),
        pytest.param((ended_by(Cause.APPLICATION_ERROR), stood()), id="the job failed by itself"),
        pytest.param((running(), stood(waits_for_ray=True)), id="a running job waits for Ray"),
        pytest.param((running(), stood().incident("h", Cause.COLLECTIVE_HANG)), id="a hang says more"),
    ],
)
def test_nothing_is_said(journals):
    report = report_of(*journals)
    assert "rollout.py" not in str((report.incidents, report.notes))


def test_the_rarest_line_comes_first_and_those_who_wait_for_it_are_left_out():
    workers = stood(stood(stood(stood(), 1, line=5), 2, line=5), 3, line=9, waits_for_ray=True)
    summary = report_of(ended_by(Cause.INTERRUPTED), workers).root.summary
    assert summary.index(SAID) < summary.index("rollout.py:5") and "rollout.py:9" not in summary
    assert summary.endswith("One other process was there too.")


def test_a_wait_for_ray_alone_is_told_but_changes_no_advice():
    root = report_of(ended_by(Cause.INTERRUPTED), stood(waits_for_ray=True)).root
    assert "had been waiting for Ray at rollout.py:88" in root.summary and root.advice == "Mend it."
