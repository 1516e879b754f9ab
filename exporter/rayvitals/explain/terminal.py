"""The report for people: the jobs, then each failure with its evidence, then what was recovered."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

from rayvitals.causes import JobStatus, Role
from rayvitals.diagnosis.cluster.job import Job
from rayvitals.diagnosis.cluster.verdict import matters
from rayvitals.explain.job_table import job_sentence, job_table, most_telling, recorded_jobs
from rayvitals.explain.report import Report
from rayvitals.incident import Incident
from rayvitals.sinks.report.phrases import one_line, ownership, plural, tally, title_of
from rayvitals.sinks.report.text import BLANK, Line, Style, in_full, safe, style_of, wrapped

MAX_DETAILED = 5
MAX_LISTED = 20
MAX_FOLLOWERS = 6
MAX_RECOVERED = 5
MAX_JOBS = 30
MAX_CELL = 48

#: The arguments of `click.style`.
COLORS: dict[Style, dict[str, Any]] = {
    Style.HEADING: {"bold": True},
    Style.FAULT: {"bold": True, "fg": "red"},
    Style.NOTE: {"fg": "yellow"},
    Style.GOOD: {"fg": "green"},
    Style.FAINT: {"dim": True},
}


def show(text: str, *, err: bool = False) -> None:
    """Prints it. The colours are kept only on a terminal, and only if the user has not turned them off."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    click.echo(text, err=err, color=False if plain else None)


def render(report: Report, *, brief: bool = False, ending: str | None = None, color: bool = False) -> str:
    """The text, with no final newline. The brief one goes under a command; `ending` says how that failed."""
    return _paint(_brief(report, ending) if brief else _full(report), color)


def render_update(incident: Incident, *, color: bool = False) -> str:
    """One incident, as `--follow` prints it."""
    lines = [(style_of(incident), one_line(incident))]
    if whose := ownership(incident):
        lines.append((Style.FAINT, f"  {whose}"))
    if incident.role is Role.ROOT and not incident.recovered:
        lines += wrapped(incident.advice, "  ")
    return _paint(lines, color)


def _paint(lines: Iterable[Line], color: bool) -> str:
    return "\n".join(
        click.style(safe(text), **COLORS[style]) if color and style in COLORS else safe(text)
        for style, text in lines
    )


def _brief(report: Report, ending: str | None) -> Iterator[Line]:
    failures, recovered = _split(report)
    if ending and all(incident.recovered for incident in report.incidents):
        yield Style.NOTE, f"rayvitals: the command {ending}, and nothing recorded in Ray says why."
    elif not failures:
        yield Style.GOOD, f"rayvitals: {_nothing(report)}"
    for index, (incident, followers) in enumerate(failures[:3]):
        yield style_of(incident), f"rayvitals: {one_line(incident)}"
        if index == 0 and not incident.recovered:
            yield from wrapped(f"What to do: {incident.advice}", "  ")
        if followers:
            yield Style.FAINT, f"  Followed from it: {tally(followers)}"
    if rest := [incident for incident, _ in failures[3:]]:
        yield Style.PLAIN, f"rayvitals: also {tally(rest)}"
    if recovered:
        yield Style.FAINT, f"rayvitals: recovered from {tally(recovered)}"
    for note in report.notes[:3]:
        yield Style.NOTE, f"rayvitals: {note.text}"


def _full(report: Report) -> Iterator[Line]:
    jobs = recorded_jobs(report)
    if jobs:
        yield from _table(jobs) if len(jobs) > 1 else [(Style.HEADING, job_sentence(jobs[0]))]
        yield BLANK
    failures, recovered = _split(report)
    # Where several jobs have one root, the newest names it.
    ended = {job.root.id: job for job in reversed(jobs) if job.root and job.status is not JobStatus.UNKNOWN}

    def detailed(incident: Incident, followers: Sequence[Incident], title: str) -> Iterator[Line]:
        if incident.id in ended and len(jobs) > 1:
            title = f"Root cause of job {ended[incident.id].id}"
        yield from in_full(incident, title_of(incident, title))
        yield from _list("What followed from it", followers, MAX_FOLLOWERS, "  ")

    if failures:
        yield from detailed(*failures[0], "Root cause")
    else:
        yield Style.GOOD, _nothing(report).capitalize()
    for note in report.notes:
        yield BLANK
        yield from wrapped(note.text, "", Style.NOTE)
    # Each cause is shown in full once; its other cases get a line each.
    shown = {report.cause}
    listed = []
    for incident, followers in failures[1:]:
        if incident.recovered:
            recovered.append(incident)
        elif incident.cause not in shown and len(shown) < MAX_DETAILED:
            shown.add(incident.cause)
            yield BLANK
            yield from detailed(incident, followers, "Also")
        else:
            listed.append(incident)
    yield from _list("Other incidents", listed, MAX_LISTED, name_jobs=len(report.jobs) > 1)
    yield from _list("Recovered", recovered, MAX_RECOVERED, name_jobs=len(report.jobs) > 1)
    if report.unread_nodes:
        yield BLANK
        yield Style.NOTE, "Nodes that could not be read"
        for node in report.unread_nodes:
            yield Style.PLAIN, f"  {node.node} ({node.node_id[:8]}): {node.reason}"


def _split(report: Report) -> tuple[list[tuple[Incident, list[Incident]]], list[Incident]]:
    """The failures, and the incidents that deserve only a mention."""
    failures, recovered = [], []
    for head, followers in report.failures():
        if any(map(matters, (head, *followers))):
            failures.append((head, followers))
        else:
            recovered.append(head)
    return failures, recovered


def _table(jobs: Sequence[Job]) -> Iterator[Line]:
    shown = most_telling(jobs, MAX_JOBS)
    rows = job_table(shown)
    # The id stays whole, so that it can be pasted after --job.
    rows = [[row[0], *(_cut(safe(cell)) for cell in row[1:])] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    styles = [Style.HEADING, *(Style.FAULT if job.root else Style.PLAIN for job in shown)]
    for style, row in zip(styles, rows, strict=True):
        yield style, "  ".join(map(str.ljust, row, widths)).rstrip()
    if left_out := Counter(job.status for job in jobs) - Counter(job.status for job in shown):
        counts = ", ".join(f"{count:,} {status}" for status, count in left_out.most_common())
        yield Style.FAINT, f"and {counts} (--since narrows the list; --json has them all)"
    yield Style.FAINT, "Add --job ID to see one job."


def _cut(cell: str) -> str:
    return cell if len(cell) <= MAX_CELL else f"{cell[: MAX_CELL - 3]}..."


def _list(
    title: str, incidents: Sequence[Incident], limit: int, indent: str = "", name_jobs: bool = False
) -> Iterator[Line]:
    if incidents:
        yield BLANK
        yield Style.HEADING, indent + title
    for incident in incidents[:limit]:
        job = name_jobs and (incident.submission_id or incident.job_id)
        yield Style.PLAIN, f"{indent}  {f'job {job}: ' if job else ''}{one_line(incident)}"
    if rest := incidents[limit:]:
        yield Style.FAINT, f"{indent}  and {tally(rest)} (--json and --html list them)"


def _nothing(report: Report) -> str:
    for count, where, noun in ((report.nodes_read, "on", "node"), (report.files_read, "in", "file")):
        if count:
            return f"no failure found {where} {plural(count, noun)}."
    return "there was nothing to read."
