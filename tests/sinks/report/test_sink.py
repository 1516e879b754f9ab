from dataclasses import replace

import pytest

from rayvitals.causes import Cause, JobStatus, SourceState
from rayvitals.events import JobChanged, SourceChanged
from rayvitals.incident import Evidence
from rayvitals.sinks.report.sink import Reports
from tests.harness.waiting import wait_for
from tests.sinks.sample_events import NODE, T, report


@pytest.fixture
def node(tmp_path):
    (tmp_path / "logs").mkdir()
    return replace(NODE, session_dir=str(tmp_path))


@pytest.fixture
def written(node, tmp_path):
    def written(*events, **options):
        sink = Reports(node, **options)
        sink.handle(events)
        sink.close(30)
        return {file.name: file.read_text() for file in (tmp_path / "logs/rayvitals").iterdir()}

    return written


def test_a_report_says_whose_it_is_and_ends_with_the_command(written):
    fields = {"submission_id": "my job", "labels": {"team": "ads"}, "where": "train.py:3 in step"}
    [(name, text)] = written(report(**fields), report(count=3, **fields)).items()
    assert name == "incident-i1.txt"
    for part in ("native_crash", "job my job (team=ads)", "train.py:3 in step", "3 times", "Read the stack."):
        assert part in text
    assert text.endswith("rayvitals explain --cluster --job 'my job'\n")


def test_it_is_rewritten_when_its_job_has_ended(written):
    caught = report(cause=Cause.DEVICE_OOM, may_be_handled=True, submission_id="a")
    assert "may have handled" in written(caught)["incident-i1.txt"]
    ended = JobChanged(time=T + 9, started=T, submission_id="a", status=JobStatus.SUCCEEDED)
    assert "device_oom (recovered)" in written(caught, ended)["incident-i1.txt"]


def test_log_text_stays_text_and_secrets_are_masked(written):
    evidence = (Evidence("worker_output", "\x1b[2J password=hunter2\nWhat to do"),)
    [text] = written(report(evidence=evidence)).values()
    assert "\x1b" not in text
    assert "hunter2" not in text
    assert "    | What to do\n" in text


def test_the_cap_holds_across_restarts(written):
    assert len(written(*(report(f"old{number}") for number in range(9)), most_files=3)) == 3
    files = written(report("new1"), report("new2"), most_files=3)
    assert len(files) == 3
    assert {"incident-new1.txt", "incident-new2.txt"} < files.keys()


def test_a_report_waits_for_a_folder_that_cannot_be_written(node, tmp_path):
    (tmp_path / "logs/rayvitals").symlink_to(tmp_path)
    sink = Reports(node)
    sink.handle([report()])
    [change] = wait_for(sink.feedback, "the fault")
    assert isinstance(change, SourceChanged)
    assert change.state is SourceState.BROKEN
    (tmp_path / "logs/rayvitals").unlink()
    sink.close(30)
    assert [file.name for file in tmp_path.rglob("incident-*")] == ["incident-i1.txt"]


def test_a_cascade_sends_the_reader_to_its_root(written):
    [text] = written(report(caused_by="first")).values()
    assert "incident-first.txt" in text
    assert "Read the stack." not in text
