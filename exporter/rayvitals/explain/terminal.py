"""The report for people: the cause first, then the evidence, then what to do."""

import os
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

from rayvitals.causes import Role
from rayvitals.explain.report import MAX_LINE, Report, circumstances, label, one_line, whereabouts
from rayvitals.incident import Incident
from rayvitals.masking import printable

WIDTH = 100
MAX_DETAILED = 5
MAX_LISTED = 20
MAX_FOLLOWERS = 6
MAX_EVIDENCE_LINES = 40

#: The arguments of `click.style`.
Style = dict[str, Any]
PLAIN: Style = {}
HEADING: Style = {"bold": True}
FAULT: Style = {"bold": True, "fg": "red"}
NOTE: Style = {"fg": "yellow"}
GOOD: Style = {"fg": "green"}
FAINT: Style = {"dim": True}

Line = tuple[Style, str]
BLANK: Line = (PLAIN, "")


def show(text: str, *, err: bool = False) -> None:
    """Prints it. The colours are kept only on a terminal, and only if the user has not turned them off."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    click.echo(text, err=err, color=False if plain else None)


def render(report: Report, *, brief: bool = False, color: bool = False) -> str:
    """The text, with no final newline."""
    return _paint(_brief(report) if brief else _full(report), color)


def render_update(incident: Incident, *, color: bool = False) -> str:
    """One incident, as `--follow` prints it."""
    lines = [(_style(incident), one_line(incident))]
    if incident.role is Role.ROOT and not incident.recovered:
        lines += _wrapped(incident.advice, "  ")
    return _paint(lines, color)


def _paint(lines: Iterable[Line], color: bool) -> str:
    painted = []
    for style, text in lines:
        # Text from a log may not start a line of its own and pass for ours.
        safe = printable(" ".join(text.splitlines()))
        painted.append(click.style(safe, **style) if color and style else safe)
    return "\n".join(painted)


def _brief(report: Report) -> Iterator[Line]:
    failures = report.failures()
    if not failures:
        yield GOOD, f"rayvitals: {_nothing(report)}"
    for index, (incident, followers) in enumerate(failures[:3]):
        yield _style(incident), f"rayvitals: {one_line(incident)}"
        if index == 0 and not incident.recovered:
            yield from _wrapped(f"What to do: {incident.advice}", "  ")
        if followers:
            yield FAINT, f"  Followed from it: {_tally(followers)}"
    if rest := [incident for incident, _ in failures[3:]]:
        yield PLAIN, f"rayvitals: also {_tally(rest)}"
    for note in report.notes[:3]:
        yield NOTE, f"rayvitals: {note.text}"


def _full(report: Report) -> Iterator[Line]:
    failures = report.failures()
    if failures:
        yield from _detailed(*failures[0], "Root cause")
    else:
        yield GOOD, _nothing(report).capitalize()
    for note in report.notes:
        yield BLANK
        yield from _wrapped(note.text, "", NOTE)
    # Each cause is shown in full once; its other cases get a line each.
    shown = {report.cause}
    listed = []
    for incident, followers in failures[1:]:
        if incident.cause in shown or len(shown) >= MAX_DETAILED:
            listed.append(incident)
        else:
            shown.add(incident.cause)
            yield BLANK
            yield from _detailed(incident, followers, "Also")
    if listed:
        yield BLANK
        yield HEADING, "Other incidents"
        yield from _list(listed, MAX_LISTED, "  ")
    if report.unread_nodes:
        yield BLANK
        yield NOTE, "Nodes that could not be read"
        for node in report.unread_nodes:
            yield PLAIN, f"  {node.node} ({node.node_id[:8]}): {node.reason}"


def _detailed(incident: Incident, followers: Sequence[Incident], title: str) -> Iterator[Line]:
    if incident.role is Role.CASCADE:
        title = "Followed from a failure that is not in this input"
    yield _style(incident), f"{title}: {label(incident, counted=False)}"
    yield from _wrapped(incident.summary, "  ")
    for name, text in (("Where", whereabouts(incident)), ("Seen", circumstances(incident))):
        if text:
            yield PLAIN, f"  {name + ':':<6} {text}"
    if incident.evidence:
        yield BLANK
        yield HEADING, "  Evidence"
        yield from _evidence(incident)
    yield BLANK
    yield HEADING, "  What to do"
    yield from _wrapped(incident.advice, "    ")
    if followers:
        yield BLANK
        yield HEADING, "  What followed from it"
        yield from _list(followers, MAX_FOLLOWERS, "    ")


def _evidence(incident: Incident) -> Iterator[Line]:
    source = None
    for item in incident.evidence:
        if item.source != source:
            source = item.source
            yield FAINT, f"    {source}"
        lines = item.text.splitlines()
        if len(lines) > MAX_EVIDENCE_LINES:
            half = MAX_EVIDENCE_LINES // 2
            lines[half:-half] = [f"... {len(lines) - 2 * half} lines ..."]
        for line in lines:
            yield PLAIN, f"    | {line[:MAX_LINE]}{'...' if len(line) > MAX_LINE else ''}"


def _list(incidents: Sequence[Incident], limit: int, indent: str) -> Iterator[Line]:
    for incident in incidents[:limit]:
        yield PLAIN, indent + one_line(incident)
    if rest := incidents[limit:]:
        yield FAINT, f"{indent}and {_tally(rest)} (--json and --html list them)"


def _tally(incidents: Sequence[Incident]) -> str:
    counts = Counter[str]()
    for incident in incidents:
        counts[incident.cause] += incident.count
    return ", ".join(f"{count} {cause}" for cause, count in counts.most_common())


def _nothing(report: Report) -> str:
    for count, where, noun in ((report.nodes_read, "on", "node"), (report.files_read, "in", "file")):
        if count:
            return f"no failure found {where} {count} {noun}{'s' if count > 1 else ''}."
    return "there was nothing to read."


def _style(incident: Incident) -> Style:
    return FAULT if incident.role is Role.ROOT and not incident.recovered else NOTE


def _wrapped(text: str, indent: str, style: Style = PLAIN) -> Iterator[Line]:
    for line in textwrap.wrap(text, WIDTH - len(indent), break_long_words=False, break_on_hyphens=False):
        yield style, indent + line
