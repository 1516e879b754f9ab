"""An incident as lines of text: the cause first, then the evidence, then what to do."""

import textwrap
from collections.abc import Iterator
from enum import Enum, auto

from rayvitals.causes import Role
from rayvitals.incident import Incident
from rayvitals.masking import printable
from rayvitals.sinks.report.phrases import (
    MAX_LINE,
    circumstances,
    evidence_heading,
    label,
    ownership,
    whereabouts,
)

WIDTH = 100
MAX_EVIDENCE_LINES = 40


class Style(Enum):
    PLAIN = auto()
    HEADING = auto()
    FAULT = auto()
    NOTE = auto()
    GOOD = auto()
    FAINT = auto()


Line = tuple[Style, str]
BLANK: Line = (Style.PLAIN, "")


def in_full(incident: Incident, title: str) -> Iterator[Line]:
    yield style_of(incident), f"{title}: {label(incident, counted=False)}"
    yield from wrapped(incident.summary, "  ")
    rows = {
        "Whose": ownership(incident),
        "Where": whereabouts(incident),
        "Code": incident.where,
        "Seen": circumstances(incident),
    }
    for name, text in rows.items():
        if text:
            yield Style.PLAIN, f"  {name + ':':<6} {text}"
    if incident.evidence:
        yield BLANK
        yield Style.HEADING, "  Evidence"
        yield from _evidence(incident)
    yield BLANK
    yield Style.HEADING, "  What to do"
    yield from wrapped(incident.advice, "    ")


def style_of(incident: Incident) -> Style:
    return Style.FAULT if incident.role is Role.ROOT and not incident.recovered else Style.NOTE


def wrapped(text: str, indent: str, style: Style = Style.PLAIN) -> Iterator[Line]:
    for line in textwrap.wrap(text, WIDTH - len(indent), break_long_words=False, break_on_hyphens=False):
        yield style, indent + line


def safe(text: str) -> str:
    """Text from a log may not start a line of its own and pass for ours."""
    return printable(" ".join(text.splitlines()))


def _evidence(incident: Incident) -> Iterator[Line]:
    source = None
    for item in incident.evidence:
        if item.source != source:
            source = item.source
            yield Style.FAINT, f"    {evidence_heading(source)}"
        lines = item.text.splitlines()
        if len(lines) > MAX_EVIDENCE_LINES:
            half = MAX_EVIDENCE_LINES // 2
            lines[half:-half] = [f"... {len(lines) - 2 * half} lines ..."]
        for line in lines:
            yield Style.PLAIN, f"    | {line[:MAX_LINE]}{'...' if len(line) > MAX_LINE else ''}"
