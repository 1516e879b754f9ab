"""`rayvitals run -- CMD`: the command with the plugin on, then a summary."""

import argparse
import os
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from rayvitals import journal
from rayvitals.cli.relay import end_like, run_through
from rayvitals.system import layout

#: Enough for a verdict on what died with the command, and for the journal to be written.
VERDICT_SECONDS = 1.0
LONGEST_WAIT = 6.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- CMD...", help="the command to run")


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        print("rayvitals run: name a command, as in: rayvitals run -- python train.py", file=sys.stderr)
        return 2
    began = time.time()
    notes = _notes_file()
    env = {**os.environ, "RAYVITALS": "1", layout.RUN_NOTES: notes or ""}
    try:
        status = run_through(command, env)
    except OSError as error:
        print(f"rayvitals run: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        status = 127 if isinstance(error, FileNotFoundError) else 126
    else:
        # Whatever goes wrong with the summary, the command's status stands.
        try:
            from rayvitals.explain.terminal import show

            show(_summary(notes, began, status), err=True)
        except (Exception, KeyboardInterrupt) as error:
            with suppress(OSError):
                print(f"rayvitals: no summary ({error!r}); try `rayvitals explain`.", file=sys.stderr)
    with suppress(OSError):
        os.unlink(notes or "")
    return end_like(status)


def _notes_file() -> str | None:
    """The command's processes note here which sessions and jobs were theirs."""
    with suppress(OSError):
        descriptor, path = tempfile.mkstemp(prefix="rayvitals-run-")
        os.close(descriptor)
        return path
    return None


def _summary(notes: str | None, began: float, status: int) -> str:
    from rayvitals import api
    from rayvitals.diagnosis.cluster.scope import only_jobs, only_since
    from rayvitals.explain.terminal import render
    from rayvitals.sinks.report.phrases import explain_command

    lines = Path(notes).read_text(errors="replace").splitlines() if notes else []
    noted = [line.split("\t") for line in lines if line.count("\t") == 2]
    sessions = sorted({session for _, _, session in noted})
    if not sessions:
        return "rayvitals: the command started no Ray and joined none, in a Python that has rayvitals."
    started = [(int(value), session) for kind, value, session in noted if kind == "raylet"]
    _wait_for_verdicts(started)
    watched = [
        session for session in sessions if any(Path(session, "logs", journal.FOLDER).glob("journal-*"))
    ]
    if not watched and not started:
        return "rayvitals: no agent watches this Ray. Start it with RAYVITALS=1, or run `rayvitals agent`."
    report = api.explain(*(watched or sessions))
    if not started:
        # Other jobs on a shared cluster must not sway the choice of this command's root.
        ids = {(Path(session).name, value) for kind, value, session in noted if kind == "job"}
        ours = [job for job in report.jobs if any((job.session, each) in ids for each in job.job_ids)]
        report = only_jobs(only_since(report, began), ours, with_nodes=True)
    text = render(report, brief=True, ending=_ending(status), color=True)
    if not report.incidents:
        return text
    job = report.jobs[0].id if len(report.jobs) == 1 and not started else None
    return f"{text}\nrayvitals: details: {explain_command(sessions[-1], job)}"


def _ending(status: int) -> str | None:
    if status < 0:
        return f"was ended by signal {-status}"
    return f"failed with exit code {status}" if status else None


def _wait_for_verdicts(started: list[tuple[int, str]]) -> None:
    """An agent leaves once it has judged everything on a node that has ended."""
    deadline = time.monotonic() + LONGEST_WAIT
    time.sleep(VERDICT_SECONDS)
    ended = [session for raylet, session in started if not _runs(raylet)]
    while time.monotonic() < deadline and any(map(_has_agent, ended)):
        time.sleep(0.1)


def _runs(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def _has_agent(session: str) -> bool:
    from rayvitals.agent.lock import try_lock
    from rayvitals.system.private_files import Folder

    with suppress(OSError), Folder.open(Path(session, layout.WORK)) as work:
        for name in (name for name in work.names() if name.endswith(".lock")):
            if (lock := try_lock(work, name)) is None:
                return True
            os.close(lock)
    return False
