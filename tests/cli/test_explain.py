import html
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from rayvitals.causes import Cause
from rayvitals.cli import main
from rayvitals.explain.page import render_page
from rayvitals.explain.terminal import render
from rayvitals.incident import Evidence, Sender
from tests.explain.journal_builder import SESSION, Journal, report_of

CONTRACT = {
    *("id", "caused_by", "time", "cause", "role", "certainty", "count", "recovered", "session", "node"),
    *("node_id", "host", "component", "pid", "worker_id", "job_id", "name", "group", "rank", "phase"),
    *("device", "trace_id", "exit_code", "signal", "sender", "summary", "advice", "evidence"),
}
HOSTILE = "\x1b[2J</script><img src=x> password=hunter2secret"


@pytest.fixture
def journal():
    evidence = (Evidence("worker_output", HOSTILE),)
    return Journal(1).incident(
        "a", Cause.TERMINATED, 0.5, sender=Sender(412, "bash"), name=HOSTILE, evidence=evidence
    )


def test_json_is_the_contracts_object(journal, tmp_path, capsys):
    assert main(["explain", "--json", str(journal.write(tmp_path))]) == 0
    document = json.loads(capsys.readouterr().out)
    [incident] = document["incidents"]
    assert (document["schema_version"], document["cause"]) == (1, "terminated")
    assert set(incident) >= CONTRACT
    assert (incident["time"], incident["rank"]) == ("2027-01-15T08:00:00.500Z", None)
    assert incident["sender"] == {"pid": 412, "name": "bash"}


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_log_text_stays_text_and_secrets_are_masked(journal, tmp_path, capsys, flags):
    page = tmp_path / "page.html"
    main(["explain", *flags, "--html", str(page), str(journal.life(1, 0, 1, name=HOSTILE).write(tmp_path))])
    for output in (capsys.readouterr().out, page.read_text()):
        assert "password" in output
        assert "hunter2secret" not in output
        assert "\x1b" not in output
    assert "<img" not in page.read_text()


def test_the_page_and_the_terminal_phrase_an_incident_alike():
    journal = Journal(1).incident("crash", Cause.NATIVE_CRASH, group="g", rank=1, count=3)
    report = report_of(journal.incident("lost", Cause.COLLECTIVE_PEER_LOST, group="g", rank=0, name="<img>"))
    follower = "collective_peer_lost: It was collective_peer_lost. [rank 0, worker <img>, on node-1"
    assert follower in render(report)
    assert html.escape(follower) in render_page(report)
    assert "native_crash x3" in render(report, brief=True)
    assert "native_crash x3" in render_page(report)


def test_people_get_the_cause_then_the_evidence_then_the_advice(journal):
    report = report_of(journal)
    text = render(report)
    assert text.startswith("Root cause: terminated")
    assert text.index("From the worker's output") < text.index("Mend it.")
    assert len(render(report, brief=True).splitlines()) == 2


def test_without_a_path_the_latest_session_is_read(journal, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    assert main(["explain"]) == 2
    assert "no Ray session" in capsys.readouterr().err
    Journal(2).incident("old", Cause.KILLED).write(tmp_path / "ray/session_2025-01-01_1/logs/rayvitals")
    journal.write(tmp_path / "ray" / SESSION / "logs/rayvitals")
    assert main(["explain", "--json"]) == 0
    assert [incident["id"] for incident in json.loads(capsys.readouterr().out)["incidents"]] == ["a"]


def test_a_missing_input_is_not_called_healthy(tmp_path, capsys):
    assert main(["explain", str(tmp_path / "absent.log")]) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert "absent.log: No such file" in output.err


def test_following_standard_input_prints_one_incident_a_line(journal):
    command = [sys.executable, "-m", "rayvitals", "explain", "--follow", "--json", "-"]
    done = subprocess.run(
        command, input=bytes(journal.incident("b", Cause.KILLED)), capture_output=True, check=True
    )
    assert sorted(json.loads(line)["id"] for line in done.stdout.splitlines()) == ["a", "b"]


def on_a_terminal(path, **env):
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "rayvitals", "explain", path]
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env}
    shown = b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=env), suppress(OSError):
        os.close(terminal)
        while more := os.read(reader, 65536):
            shown += more
    os.close(reader)
    return shown.decode()


@pytest.mark.parametrize("env", [{}, {"NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_a_terminal_gets_colour_unless_it_is_turned_off(journal, tmp_path, env):
    (tmp_path / "journal").write_bytes(bytes(journal))
    shown = on_a_terminal(tmp_path / "journal", **env)
    assert "Root cause" in shown
    assert ("\x1b[" in shown) == (not env)


def test_only_a_terminal_is_shown_the_progress_of_a_long_read(tmp_path, capsys):
    (tmp_path / "log").write_bytes(b"step done\n" * 1_000_000)
    assert "rayvitals: read 8 MB" in on_a_terminal(tmp_path / "log")
    assert main(["explain", str(tmp_path / "log")]) == 0
    assert capsys.readouterr() == ("No failure found in 1 file.\n", "")
