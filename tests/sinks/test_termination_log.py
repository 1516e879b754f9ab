import os

from rayvitals.causes import Cause, Component, JobStatus, Role
from rayvitals.events import JobChanged, MemoryFilled
from rayvitals.incident import Evidence
from rayvitals.memory import LimitKind, Usage
from rayvitals.sinks.termination_log import RELATED_SECONDS, TerminationLog
from tests.explain.journal_builder import Journal, report_of
from tests.harness.waiting import wait_for
from tests.sinks.sample_events import Clock, T, report


def left_behind(path, events):
    sink = TerminationLog(path, Clock())
    for event in events:
        sink.handle([event])
    sink.close(30)
    return path.read_bytes() if path.exists() else None


def test_the_file_is_never_created(tmp_path):
    assert left_behind(tmp_path / "log", [report()]) is None


def test_the_best_recent_root_is_written(tmp_path):
    (tmp_path / "log").write_text("x" * 5000)
    events = [
        report("old", cause=Cause.DEVICE_HARDWARE_FAULT, time=T - 3600),
        report("root", cause=Cause.KERNEL_OOM_KILL),
        report("vague", cause=Cause.UNKNOWN, time=T + 9),
        report("follower", cause=Cause.DEVICE_OOM, role=Role.CASCADE),
    ]
    text = left_behind(tmp_path / "log", events)
    assert text.startswith(b"rayvitals: kernel_oom_kill: ")
    assert text.endswith(b"Read the stack.\n")


def test_a_recovered_incident_is_taken_back(tmp_path):
    (tmp_path / "log").touch()
    assert left_behind(tmp_path / "log", [report(), report(recovered=True)]) == b""


def test_long_evidence_fits_and_stays_text(tmp_path):
    (tmp_path / "log").touch()
    text = left_behind(
        tmp_path / "log", [report(evidence=(Evidence("worker_output", "\x1b[2J界" * 900),) * 9)]
    )
    assert 3000 < len(text) < 4096
    assert "\x1b" not in text.decode()


def test_the_root_is_the_one_that_explain_chooses(tmp_path):
    (tmp_path / "log").touch()
    journal = Journal(1).incident("raised", Cause.APPLICATION_ERROR)
    journal.incident("lost", Cause.NODE_LOST, 240, component=Component.RAYLET, signal="SIGKILL")
    assert report_of(journal).cause == "node_lost"
    assert left_behind(tmp_path / "log", journal.records[1:]).startswith(b"rayvitals: node_lost: ")


def test_a_verdict_is_taken_back_once_it_is_too_old_to_explain_the_containers_end(tmp_path):
    (path := tmp_path / "log").touch()
    sink = TerminationLog(path, clock := Clock())
    sink.handle([report()])
    wait_for(path.read_bytes, "the verdict")
    clock.now += RELATED_SECONDS + 9
    sink.handle([])
    sink.close(30)
    assert path.read_bytes() == b""


def test_a_restarted_agent_takes_back_an_old_verdict_but_not_what_the_job_wrote(tmp_path):
    path = tmp_path / "log"
    for text, age, left in (("rayvitals: x", 400, ""), ("rayvitals: x", 9, None), ("The job's", 400, None)):
        path.write_text(text)
        os.utime(path, (T - age, T - age))
        sink = TerminationLog(path, Clock())
        sink.handle([])
        sink.close(30)
        assert path.read_text() == (text if left is None else left)


def test_what_a_job_handled_or_outlived_is_no_verdict(tmp_path):
    (tmp_path / "log").touch()
    assert left_behind(tmp_path / "log", [report(cause=Cause.DEVICE_OOM, may_be_handled=True)]) == b""
    succeeded = JobChanged(time=T + 9, started=T, submission_id="a", status=JobStatus.SUCCEEDED)
    assert left_behind(tmp_path / "log", [report(submission_id="a"), succeeded]) == b""
    assert b"job=b" in left_behind(tmp_path / "log", [report(submission_id="b"), succeeded])


def test_while_memory_is_nearly_full_it_says_who_holds_it_before_any_older_verdict(tmp_path):
    (path := tmp_path / "log").touch()
    told = {"time": T + 20, "usage": Usage(LimitKind.CGROUP, 10, 9, 0), "summary": "Cache grew."}
    full, relieved = MemoryFilled(nearly_full=True, **told), MemoryFilled(nearly_full=False, **told)
    first, second, *_ = left_behind(path, [report(), full]).decode().splitlines()
    assert first == "rayvitals: memory was nearly full at 2027-01-15T08:00:20.000Z. Cache grew."
    assert second.startswith("rayvitals: native_crash")
    assert left_behind(path, [full, relieved]) == b""
