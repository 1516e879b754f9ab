"""`explain --html`: one page that needs no other file and makes no request."""

import base64
import hashlib
import json
import math
from collections.abc import Sequence
from html import escape
from importlib import resources

from rayvitals.causes import Cause, Role
from rayvitals.explain.report import Report, circumstances, label, one_line, whereabouts
from rayvitals.incident import Incident
from rayvitals.masking import mask, printable

MAX_FAILURES = 2000
MAX_FOLLOWERS = 100

TIMELINE = """<section id="timeline" hidden><h2>Timeline</h2>
<p class="legend"><span class="key root"></span>root incident <span class="key cascade"></span>cascade
<span class="key failed"></span>failed worker <span class="key routine"></span>worker that ended normally
<span class="key running"></span>no end recorded <button id="reset" hidden>Show all</button></p>
<canvas role="img" aria-label="Incidents and workers over time, by node"></canvas>
<div id="tip" hidden></div>
<p class="faint"><span id="census"></span> Drag to zoom; click a mark for its incident.
Times are UTC, each by its own node's clock.</p></section>"""


def render_page(report: Report) -> str:
    style, script = (
        resources.files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("css", "js")
    )
    policy = f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'"
    failures = report.failures()
    shown = failures[:MAX_FAILURES]
    unread = (f"Could not read node {node.node}: {node.reason}" for node in report.unread_nodes)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>rayvitals: {report.cause}</title><style>{style}</style>",
        '<main><p class="faint">rayvitals explain</p>',
        _headline(report),
        *(f'<p class="note">{_text(note.text)}</p>' for note in report.notes),
        *(f'<p class="problem">{_text(problem)}</p>' for problem in (*unread, *report.problems)),
        TIMELINE,
    ]
    if failures:
        parts.append(f"<h2>Failures ({len(failures):,})</h2>")
        parts.append('<input id="filter" type="search" aria-label="Filter" placeholder="Filter by any text">')
        parts += [_failure(number, *failure) for number, failure in enumerate(shown)]
    if len(failures) > len(shown):
        parts.append(f'<p class="faint">These are the first {len(shown):,}; --json lists them all.</p>')
    # With no "<" in it, nothing in the data can end its element.
    data = json.dumps(_timeline(report, shown), separators=(",", ":")).replace("<", "\\u003c")
    parts.append(f'</main><script type="application/json" id="data">{data}</script><script>{script}</script>')
    return "\n".join(parts) + "</html>\n"


def _headline(report: Report) -> str:
    if not report.incidents:
        return '<h1 class="good">No failure found</h1>'
    best = report.incidents[0]
    title = "Root cause" if best.role is Role.ROOT else "The root is not in this input"
    return (
        f'<h1>{title}: <span class="cause">{best.cause}</span></h1><p class="lead">{_text(best.summary)}</p>'
    )


def _failure(number: int, incident: Incident, followers: Sequence[Incident]) -> str:
    parts = [
        f'<details id="failure-{number}"{" open" if number == 0 else ""}><summary>',
        f'<span class="cause">{_text(label(incident))}</span> ',
        '<span class="tag">cascade</span> ' if incident.role is Role.CASCADE else "",
        f'{_text(incident.summary)} <span class="faint">{_text(whereabouts(incident))}</span></summary>',
        f'<p class="faint">{_text(circumstances(incident))}</p>',
        "<h3>Evidence</h3>" if incident.evidence else "",
        *(f"<pre><b>{_text(item.source)}</b>\n{_text(item.text)}</pre>" for item in incident.evidence),
        f"<h3>What to do</h3><p>{_text(incident.advice)}</p>",
    ]
    if followers:
        parts.append("<h3>What followed from it</h3><ul>")
        parts += [f"<li>{_text(one_line(follower))}</li>" for follower in followers[:MAX_FOLLOWERS]]
        if len(followers) > MAX_FOLLOWERS:
            parts.append(f"<li>and {len(followers) - MAX_FOLLOWERS:,} more</li>")
        parts.append("</ul>")
    return "".join(parts) + "</details>"


def _timeline(report: Report, failures: Sequence[tuple[Incident, Sequence[Incident]]]) -> dict[str, object]:
    """Rows of numbers and a table of words, which keeps a page of 100,000 workers small."""
    words: dict[str, int] = {}

    def word(text: str | None) -> int:
        return words.setdefault(text or "", len(words))

    def lane(host: str | None, ip: str | None) -> int:
        return word(host or ip or "node not named")

    marks, numbers = [], {}
    for number, (head, followers) in enumerate(failures):
        for one in (head, *followers):
            numbers[one.id] = number
            if one.time is not None and math.isfinite(one.time):
                is_root = one.role is Role.ROOT
                marks.append(
                    [lane(one.host, one.node), one.time, one.last_time, is_root, word(one.cause), number]
                )
    workers = [
        [
            lane(worker.node.host, worker.node.ip),
            round(worker.started, 3),
            worker.ended and round(worker.ended, 3),
            *(isinstance(worker.outcome, Cause), word(worker.outcome), worker.pid, word(worker.name)),
            numbers.get(worker.incident_id or ""),
        ]
        for worker in report.lives
    ]
    return {"marks": marks, "workers": workers, "words": [printable(mask(text)) for text in words]}


def _text(text: str) -> str:
    return escape("\n".join(map(printable, text.splitlines())))


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
