"""`rayvitals.api`, and the options of `explain` that choose jobs."""

import json
import subprocess
import sys
import threading
import time
from datetime import timedelta

import pytest

from rayvitals import api
from rayvitals.causes import Cause
from rayvitals.cli import main
from rayvitals.explain.terminal import render
from tests.explain.journal_builder import EPOCH, Journal, report_of


@pytest.fixture
def journal():
    """An old failure, a job that handled an error, and a failure of a minute ago."""
    journal = Journal(1, skew=time.time() - EPOCH)
    journal.driver("wheel", Cause.RUNTIME_ENV_FAILED, -7200, job_id=None, submission_id="old")
    journal.job("old", "failed", -7200, job_id=None, incident_id="wheel", labels={"team": "ads"})
    journal.incident("caught", Cause.DEVICE_OOM, -610, may_be_handled=True).job("fine", "succeeded", -600)
    journal.driver("crash", Cause.NATIVE_CRASH, -60, job_id="0a000000", where="train.py:3 in step")
    return journal.job("new", "failed", -60, job_id="0a000000", incident_id="crash", exit_code=139)


@pytest.fixture
def path(journal, tmp_path):
    return str(journal.write(tmp_path))


def test_several_jobs_lead_with_a_table_and_the_newest_failure(path):
    lines = api.to_text(api.explain(path)).splitlines()
    assert [[line.split()[0], *line.split()[3:]] for line in lines[1:4]] == [
        ["new", "failed", "native_crash"],
        ["fine", "succeeded", "-", "(1", "recovered)"],
        ["old", "failed", "runtime_env_failed", "team=ads"],
    ]
    assert "Root cause of job new: native_crash" in lines
    assert lines[-2] == "Recovered"
    assert lines[-1].startswith("  job fine: device_oom (recovered)")


@pytest.mark.parametrize(
    ("options", "jobs", "incidents"),
    [
        ({}, ["new", "fine", "old"], ["crash", "wheel", "caught"]),
        ({"job": "old"}, ["old"], ["wheel"]),
        ({"job": "0A000000"}, ["new"], ["crash"]),
        ({"since": "1h"}, ["new", "fine"], ["crash", "caught"]),
        ({"since": "90s"}, ["new"], ["crash"]),
        ({"since": "0.5s"}, [], []),
        ({"since": "2d", "job": "fine"}, ["fine"], ["caught"]),
    ],
)
def test_every_output_is_narrowed_alike(path, journal, tmp_path, capsys, options, jobs, incidents):
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert main(["explain", path, "--json", "--html", str(tmp_path / "page"), *flags]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == json.loads(api.to_json(api.explain(path, **options)))
    assert [job["submission_id"] for job in printed["jobs"]] == jobs
    assert [incident["id"] for incident in printed["incidents"]] == incidents
    page = (tmp_path / "page").read_text()
    assert [name for name in ("new", "fine", "old") if f"<h2>Job {name} " in page] == jobs
    command = [sys.executable, "-m", "rayvitals", "explain", "--follow", "--json", *flags, "-"]
    followed = subprocess.check_output(command, input=bytes(journal)).splitlines()
    assert [json.loads(line)["id"] for line in followed] == incidents


def test_json_has_the_contracts_fields(path):
    document = json.loads(api.to_json(api.explain(path, since=timedelta(minutes=15))))
    names = ("job_id", "submission_id", "status", "cause", "incident")
    assert [[job[name] for name in names] for job in document["jobs"]] == [
        ["0a000000", "new", "failed", "native_crash", "crash"],
        ["01000000", "fine", "succeeded", "none", None],
    ]
    names = ("submission_id", "workload", "labels", "where", "child")
    assert [document["incidents"][0][name] for name in names] == ["new", None, {}, "train.py:3 in step", None]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--job", "nwe"], "no job 'nwe' in this input. Its jobs are, newest first: new, fine, old."),
        (["--since", "yesterday"], "such as 90s, 15m, 1h or 2d, not 'yesterday'"),
        (["--since", "5"], "such as 90s"),
        (["--job", "old", "--since", "1h"], "job old ended before"),
    ],
)
def test_what_fits_nothing_is_an_error_and_not_a_clean_bill(path, capsys, flags, message):
    assert main(["explain", path, *flags]) == 2
    output = capsys.readouterr()
    assert (output.out, message in output.err) == ("", True)


def test_a_program_gets_errors_that_it_can_catch(path):
    with pytest.raises(api.UnknownJob) as unknown:
        api.explain_job("nwe", path)
    assert unknown.value.known == ("new", "fine", "old")
    with pytest.raises(api.ExplainError, match="No such file"):
        api.explain(f"{path}.absent")


def test_a_launcher_can_wait_for_the_verdict(journal, path):
    journal.job("late", "running", job_id="0b000000")
    with open(path, "wb", buffering=0) as file:
        file.write(bytes(journal))
        assert api.explain_job("late", path).status == "running"
        end = Journal(1).job("late", "failed", job_id="0b000000", cause=Cause.DEPENDENCY_BROKEN)
        writer = threading.Timer(0.1, file.write, [bytes(end)])
        writer.start()
        job = api.explain_job("late", path, wait=60)
        writer.join()
    assert (job.settled, job.root.cause.blame) == (True, api.Blame.JOB)


def test_the_summary_under_a_failed_command_never_says_that_nothing_failed():
    report = report_of(Journal(1).incident("caught", Cause.DEVICE_OOM, may_be_handled=True, recovered=True))
    assert "no failure found" in render(report, brief=True)
    assert render(report, brief=True, ending="failed with exit code 1").splitlines() == [
        "rayvitals: the command failed with exit code 1, and nothing recorded in Ray says why.",
        "rayvitals: recovered from 1 device_oom",
    ]
