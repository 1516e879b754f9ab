"""`rayvitals explain`: what failed and why."""

import argparse
import io
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click

from rayvitals.explain.inputs import STDIN
from rayvitals.explain.journals import JournalReader, is_journal
from rayvitals.explain.json_output import incident_json, report_json
from rayvitals.explain.reading import Reading
from rayvitals.explain.report import Report, UnreadNode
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


class Refusal(Exception):
    pass


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="a journal, a state or session folder, an archive, any log, or - for standard input "
        "(default: this node's latest session)",
    )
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
            raise Refusal("--address needs --cluster.")
        return _follow(args, settings) if args.follow else _explain(args, settings)
    except Refusal as refusal:
        _say(str(refusal))
        return UNREADABLE


def _explain(args: argparse.Namespace, settings: Settings) -> int:
    with _progress() as on_read:
        reading = Reading(settings, on_read)
        unread = _read_cluster(reading, args.address, settings) if args.cluster else []
        for path in args.paths or ([] if args.cluster else _default_paths(args, settings)):
            reading.read(path)
        report = reading.report(unread)
    for problem in report.problems:
        _say(problem)
    # Saying "no failure" of an input that was not read would be a guess.
    if report.readable or report.incidents:
        show(report_json(report) if args.json else render(report, color=True))
        if args.html:
            _write_page(report, args.html, args.paths)
    no_node_answered = args.cluster and not report.nodes_read and not report.files_read
    return 0 if report.readable and not no_node_answered else UNREADABLE


def _default_paths(args: argparse.Namespace, settings: Settings) -> list[str]:
    paths = latest_session(args.temp_dir, settings.state_dir)
    if not paths:
        raise Refusal(
            f"there is no Ray session in {args.temp_dir}. Name a log, a folder or an archive, "
            "use - for standard input, or give Ray's --temp-dir."
        )
    _say(f"reading {' and '.join(paths)}")
    return paths


def _read_cluster(reading: Reading, address: str | None, settings: Settings) -> list[UnreadNode]:
    from rayvitals.explain.cluster import ClusterError, Dashboard, read_cluster

    try:
        return read_cluster(reading, Dashboard(address), settings.state_dir)
    except ClusterError as error:
        raise Refusal(
            f"cannot read the cluster{f' at {address}' if address else ''}: {error} "
            "(--cluster needs Ray's dashboard; --address takes its URL or Ray's address. "
            "If the cluster is gone, name its state folder instead.)"
        ) from error


def _write_page(report: Report, path: str, inputs: Sequence[str]) -> None:
    from rayvitals.explain.page import render_page

    if os.path.realpath(path) in map(os.path.realpath, inputs):
        raise Refusal(f"--html {path} would overwrite an input.")
    try:
        with open(path, "w", encoding="utf-8", errors="replace", newline="\n") as page:
            page.write(render_page(report))
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}.") from error
    _say(f"wrote {path}")


def _follow(args: argparse.Namespace, settings: Settings) -> int:
    if args.cluster or args.html:
        raise Refusal(
            "--follow goes with neither --html nor --cluster; follow a shared state folder instead."
        )
    if STDIN in args.paths and len(args.paths) > 1:
        raise Refusal("--follow reads standard input or files, not both.")
    for path in filter(os.path.isfile, args.paths):
        _require_journal(path)
    for incident in _updates(args, settings):
        show(incident_json(incident) if args.json else render_update(incident, color=True))
    return 0


def _updates(args: argparse.Namespace, settings: Settings) -> Iterator[Incident]:
    from rayvitals.explain.follow import Follower

    follower = Follower(lambda: args.paths or latest_session(args.temp_dir, settings.state_dir))
    if args.paths == [STDIN]:
        reader = JournalReader(follower.history, "stdin")
        while chunk := os.read(sys.stdin.fileno(), 1 << 20):
            reader.feed(chunk)
            yield from follower.changes()
        if loss := reader.finish():
            _say(loss)
        yield from follower.changes()
        return
    yield from follower.poll()
    if not follower.history.nodes:
        _say(f"waiting for a journal in {', '.join(args.paths) or args.temp_dir}")
    while True:
        time.sleep(POLL_SECONDS)
        yield from follower.poll()


def _require_journal(path: str) -> None:
    try:
        with open(path, "rb") as file:
            head = file.read(65536)
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}.") from error
    if b"\n" in head and not is_journal(head):
        raise Refusal(f"{path} is not a journal, and --follow reads only those. Leave --follow out.")


@contextmanager
def _progress() -> Iterator[Callable[[int], None]]:
    """Yields the function to call with each count of bytes read."""
    bar = click.progressbar(itertools.count(), file=sys.stderr, bar_template="%(label)s")
    read = 0

    def advance(size: int) -> None:
        nonlocal read
        before, read = read, read + size
        if read // PROGRESS_STEP > before // PROGRESS_STEP and sys.stderr.isatty():
            bar.label = f"rayvitals: read {read / 1e6:,.0f} MB"
            bar.update(1)

    try:
        yield advance
    finally:
        if bar.pos:
            bar.render_finish()


def _say(message: str) -> None:
    print(f"rayvitals: {printable(mask(' '.join(message.splitlines())))}", file=sys.stderr)
