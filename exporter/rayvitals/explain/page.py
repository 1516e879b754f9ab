"""`explain --html`: one page that needs no other file and makes no request."""

import base64
import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from html import escape
from importlib import resources
from itertools import groupby

from rayvitals.causes import Cause, JobStatus, Role
from rayvitals.diagnosis.cluster.job import Job
from rayvitals.explain.job_table import job_sentence, job_table, most_telling, recorded_jobs
from rayvitals.explain.report import Report
from rayvitals.incident import Incident
from rayvitals.masking import mask, printable
from rayvitals.sinks.report.phrases import (
    circumstances,
    evidence_heading,
    label,
    one_line,
    ownership,
    title_of,
    whereabouts,
)

Failure = tuple[Incident, Sequence[Incident]]

MAX_FAILURES = 2000
MAX_FOLLOWERS = 100
MAX_JOBS = 2000

FILTERS = """<p id="filters">
<input id="filter" type="search" aria-label="Filter" placeholder="Filter by any text">
<select id="job" aria-label="Job"><option value="">All jobs</option>{options}</select>
<select id="since" aria-label="Time"><option value="">Any time</option>
<option value="900">Last 15 minutes of the input</option><option value="3600">Last hour of the input</option>
<option value="86400">Last day of the input</option></select></p>"""
TIMELINE = """<section id="timeline" hidden><h2>Timeline</h2>
<p class="legend"><span class="key root"></span>root incident
<span class="key cascade"></span>cascade or recovered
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
    jobs = most_telling(recorded_jobs(report), MAX_JOBS)
    unread = (f"Could not read node {node.node}: {node.reason}" for node in report.unread_nodes)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>rayvitals: {report.cause}</title><style>{style}</style>",
        '<main><p class="faint">rayvitals explain</p>',
        _headline(report, jobs),
        *(f'<p class="note">{_text(note.text)}</p>' for note in report.notes),
        *(f'<p class="problem">{_text(problem)}</p>' for problem in (*unread, *report.problems)),
    ]
    if failures or len(jobs) > 1:
        options = (f'<option value="{number}">{_text(job.id)}</option>' for number, job in enumerate(jobs))
        parts.append(FILTERS.format(options="".join(options)))
    if len(jobs) > 1:
        parts.append(_table(jobs, len(report.jobs)))
    parts += [TIMELINE, *_sections(jobs, shown)]
    if len(failures) > len(shown):
        parts.append(f'<p class="faint">These are the first {len(shown):,}; --json lists them all.</p>')
    # With no "<" in it, nothing in the data can end its element.
    data = json.dumps(_timeline(report, jobs, shown), separators=(",", ":")).replace("<", "\\u003c")
    parts.append(f'</main><script type="application/json" id="data">{data}</script><script>{script}</script>')
    return "\n".join(parts) + "</html>\n"


def _headline(report: Report, jobs: Sequence[Job]) -> str:
    best, failed = report.root, sum(job.status is JobStatus.FAILED for job in report.jobs)
    if best is None:
        return '<h1 class="good">No failure found</h1>'
    cause = f'<span class="cause">{best.cause}</span>'
    if len(jobs) > 1 and failed:
        whose = next(job.id for job in report.jobs if job.root is best)
        lead = f"Newest: job {_text(whose)}, {cause}. {_text(best.summary)}"
        return f'<h1>{failed:,} of {len(report.jobs):,} jobs failed</h1><p class="lead">{lead}</p>'
    return f'<h1>{title_of(best, "Root cause")}: {cause}</h1><p class="lead">{_text(best.summary)}</p>'


def _table(jobs: Sequence[Job], total: int) -> str:
    headings, *rows = job_table(jobs)
    parts = ['<div class="scroll"><table><tr>', *(f"<th>{heading}</th>" for heading in headings), "</tr>"]
    for number, (job, (name, *cells)) in enumerate(zip(jobs, rows, strict=True)):
        parts.append(f'<tr class="{job.status}" data-job="{number}" data-time="{_time_of(job)}">')
        parts.append(f'<td><a href="#job-{number}">{_text(name)}</a></td>')
        parts += [*(f"<td>{_text(cell)}</td>" for cell in cells), "</tr>"]
    parts.append("</table></div>")
    if total > len(jobs):
        parts.append(
            f'<p class="faint">These are {len(jobs):,} of {total:,} jobs; --json lists them all.</p>'
        )
    return "".join(parts)


def _time_of(job: Job) -> float | str:
    """As --since sees it: a running job is always recent."""
    times = (job.time, *(each.last_time or each.time for each in job.incidents))
    return "" if job.status is JobStatus.RUNNING else max(filter(None, times), default="")


def _sections(jobs: Sequence[Job], failures: Sequence[Failure]) -> Iterator[str]:
    """One for each job, and one for the rest. A lost node is shown under every job that it ended."""
    numbers = {head.id: number for number, (head, _) in enumerate(failures)}
    unshown = dict.fromkeys(range(len(failures)))

    def details(number: int, is_open: bool) -> str:
        anchor = f' id="failure-{number}"' if number in unshown else ""
        unshown.pop(number, None)
        return _failure(anchor + (" open" if is_open else ""), *failures[number])

    for index, job in enumerate(jobs):
        own = [numbers[each.id] for each in job.incidents if each.id in numbers]
        yield f'<section id="job-{index}" data-job="{index}" data-time="{_time_of(job)}"'
        yield f'class="{"" if own or len(jobs) == 1 else "quiet"}"><h2>{_text(job_sentence(job))}</h2>'
        yield from (details(number, number == 0) for number in own)
        yield "</section>"
    if unshown:
        yield f'<section data-job=""><h2>{"Other incidents" if jobs else "Incidents"} ({len(unshown):,})</h2>'
        yield from (details(number, number == 0) for number in list(unshown))
        yield "</section>"


def _failure(attributes: str, incident: Incident, followers: Sequence[Incident]) -> str:
    time = max(filter(None, (each.last_time or each.time for each in (incident, *followers))), default="")
    facts = (ownership(incident), incident.where, circumstances(incident))
    if incident.recovered:
        attributes += ' class="recovered"'
    parts = [
        f'<details{attributes} data-time="{time}"><summary>',
        f'<span class="cause">{_text(label(incident))}</span> ',
        '<span class="tag">cascade</span> ' if incident.role is Role.CASCADE else "",
        f'{_text(incident.summary)} <span class="faint">{_text(whereabouts(incident))}</span></summary>',
        f'<p class="faint">{"<br>".join(_text(fact) for fact in facts if fact)}</p>',
        "<h3>Evidence</h3>" if incident.evidence else "",
        *_evidence(incident),
        f"<h3>What to do</h3><p>{_text(incident.advice)}</p>",
    ]
    if followers:
        parts.append("<h3>What followed from it</h3><ul>")
        parts += [f"<li>{_text(one_line(follower))}</li>" for follower in followers[:MAX_FOLLOWERS]]
        if len(followers) > MAX_FOLLOWERS:
            parts.append(f"<li>and {len(followers) - MAX_FOLLOWERS:,} more</li>")
        parts.append("</ul>")
    return "".join(parts) + "</details>"


def _evidence(incident: Incident) -> Iterator[str]:
    for source, items in groupby(incident.evidence, lambda item: item.source):
        lines = "\n".join(_text(item.text) for item in items)
        yield f"<pre><b>{_text(evidence_heading(source))}</b>\n{lines}</pre>"


def _timeline(report: Report, jobs: Sequence[Job], failures: Sequence[Failure]) -> dict[str, object]:
    """Rows of numbers and a table of words, which keeps a page of 100,000 workers small."""
    words: dict[str, int] = {}

    def word(text: str | None) -> int:
        return words.setdefault(text or "", len(words))

    def lane(host: str | None, ip: str | None) -> int:
        return word(host or ip or "node not named")

    job_numbers = {
        (job.session or "", name): number
        for number, job in enumerate(jobs)
        for name in (job.id, *job.job_ids)
    }
    marks, numbers = [], {}
    for number, (head, followers) in enumerate(failures):
        for one in (head, *followers):
            numbers[one.id] = number
            if one.time is not None and math.isfinite(one.time):
                is_root = one.role is Role.ROOT and not one.recovered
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
            job_numbers.get((worker.node.session, worker.submission_id or worker.job_id or "")),
        ]
        for worker in report.lives
    ]
    of_jobs = [[numbers[each.id] for each in job.incidents if each.id in numbers] for job in jobs]
    texts = [printable(mask(text)) for text in words]
    return {"marks": marks, "workers": workers, "failuresOfJobs": of_jobs, "words": texts}


def _text(text: str) -> str:
    return escape("\n".join(map(printable, text.splitlines())))


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
