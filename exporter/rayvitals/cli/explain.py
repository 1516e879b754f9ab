"""`rayvitals explain`: what failed and why."""

import argparse
import io
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rayvitals import api
from rayvitals.explain.inputs import STDIN
from rayvitals.explain.journals import JournalReader, is_journal
from rayvitals.explain.json_output import incident_json
from rayvitals.explain.narrowing import ExplainError, start_of
from rayvitals.explain.report import Report
from rayvitals.explain.session_layout import latest_session
from rayvitals.explain.terminal import render, render_update, show
from rayvitals.incident import Incident
from rayvitals.masking import mask, printable
from rayvitals.settings import Settings, read_settings
from rayvitals.system.temp_dir import ray_temp_dir

UNREADABLE = 2
POLL_SECONDS = 0.5
#: A read of less than this is over too soon to show its progress.
PROGRESS_STEP = 8 << 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="a journal, a state or session folder, an archive, any log, or - for standard input "
        "(default: this node's latest session)",
    )
    parser.add_argument("--job", metavar="ID", help="only this job: its submission id or Ray's job id")
    parser.add_argument("--since", metavar="TIME", help="only the last 90s, 15m, 1h, 2d and so on")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--html", metavar="FILE", help="also write one self-contained page with a timeline")
    parser.add_argument("--cluster", action="store_true", help="read every node's journals through Ray")
    parser.add_argument("--address", help="with --cluster: Ray's address or its dashboard's URL")
    parser.add_argument("--follow", action="store_true", help="print incidents as journals record them")
    parser.add_argument("--temp-dir", metavar="DIR", help="Ray's temp dir, if it is not the default")


def run(args: argparse.Namespace) -> int:
    settings = read_settings(os.environ)
    args.temp_dir = args.temp_dir or ray_temp_dir(os.environ)
    for problem in settings.problems:
        _say(problem)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if args.address and not args.cluster:
            raise ExplainError("--address needs --cluster.")
        return _follow(args, settings) if args.follow else _explain(args)
    except ExplainError as error:
        _say(str(error))
        return UNREADABLE


def _explain(args: argparse.Namespace) -> int:
    paths = args.paths
    if not paths and not args.cluster:
        paths = api.default_paths(args.temp_dir)
        _say(f"reading {' and '.join(paths)}")
    with _progress() as on_read:
        report = api.explain(
            *paths,
            cluster=args.cluster,
            address=args.address,
            job=args.job,
            since=args.since,
            on_read=on_read,
        )
    for problem in report.problems:
        _say(problem)
    show(api.to_json(report) if args.json else render(report, color=True))
    if args.html:
        _write_page(report, args.html, args.paths)
    return 0 if report.readable else UNREADABLE


def _write_page(report: Report, path: str, inputs: Sequence[str]) -> None:
    from rayvitals.explain.page import render_page

    if os.path.realpath(path) in map(os.path.realpath, inputs):
        raise ExplainError(f"--html {path} would overwrite an input.")
    try:
        with open(path, "w", encoding="utf-8", errors="replace", newline="\n") as page:
            page.write(render_page(report))
    except OSError as error:
        raise ExplainError(f"cannot write {path}: {error.strerror}.") from error
    _say(f"wrote {path}")


def _follow(args: argparse.Namespace, settings: Settings) -> int:
    if args.cluster or args.html:
        raise ExplainError(
            "--follow goes with neither --html nor --cluster; follow a shared state folder instead."
        )
    if STDIN in args.paths and len(args.paths) > 1:
        raise ExplainError("--follow reads standard input or files, not both.")
    for path in filter(os.path.isfile, args.paths):
        _require_journal(path)
    for incident in _updates(args, settings):
        show(incident_json(incident) if args.json else render_update(incident, color=True))
    return 0


def _updates(args: argparse.Namespace, settings: Settings) -> Iterator[Incident]:
    from rayvitals.explain.follow import Follower

    follower = Follower(
        lambda: args.paths or latest_session(args.temp_dir, settings.state_dir),
        args.job,
        start_of(args.since),
    )
    if args.paths == [STDIN]:
        reader = JournalReader(follower.history, "stdin")
        while chunk := os.read(sys.stdin.fileno(), 1 << 20):
            reader.feed(chunk)
            yield from follower.changes()
        if loss := reader.finish():
            _say(loss)
        yield from follower.changes()
        if follower.unknown_job:
            raise follower.unknown_job
        return
    yield from follower.poll()
    if not follower.history.nodes:
        _say(f"waiting for a journal in {', '.join(args.paths) or args.temp_dir}")
    elif follower.unknown_job:
        _say(f"{follower.unknown_job} Waiting for it.")
    while True:
        time.sleep(POLL_SECONDS)
        yield from follower.poll()


def _require_journal(path: str) -> None:
    try:
        with open(path, "rb") as file:
            head = file.read(65536)
    except OSError as error:
        raise ExplainError(f"{path}: {error.strerror}.") from error
    if b"\n" in head and not is_journal(head):
        raise ExplainError(f"{path} is not a journal, and --follow reads only those. Leave --follow out.")


@contextmanager
def _progress() -> Iterator[Callable[[int], None]]:
    """Yields the function to call with each count of bytes read."""
    read, shown = 0, sys.stderr.isatty()

    def advance(size: int) -> None:
        nonlocal read
        before, read = read, read + size
        if read // PROGRESS_STEP > before // PROGRESS_STEP and shown:
            print(f"\rrayvitals: read {read / 1e6:,.0f} MB", end="", file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        if shown and read >= PROGRESS_STEP:
            print(file=sys.stderr)


def _say(message: str) -> None:
    print(f"rayvitals: {printable(mask(' '.join(message.splitlines())))}", file=sys.stderr)
