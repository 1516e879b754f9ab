"""`rayvitals stacks` as text and as JSON. Scripts are written against the JSON, so it may only grow."""

import json
from collections.abc import Iterator
from dataclasses import asdict

from rayvitals.masking import printable
from rayvitals.probe.stacks import Place, is_own
from rayvitals.sinks.report.phrases import plural
from rayvitals.sources.stacks.stack import Obstacle, Thread, describe
from rayvitals.stacks.report import Group, Member, Report

SCHEMA_VERSION = 1
LISTED_PROCESSES, LISTED_FRAMES, LISTED_THREADS = 8, 8, 4
#: A process in one of these states is listed even in a long group.
USUAL_STATES = ("running", "sleeping")
WITHOUT_STACK = {
    Obstacle.REFUSED: "whose stack is refused",
    Obstacle.SWITCHED_OFF: "whose stack is not read",
    Obstacle.NO_PY_SPY: "whose stack is not read",
    Obstacle.NOT_PYTHON: "not running Python",
}


def as_json(report: Report) -> str:
    groups = [
        {
            "stack": list(map(describe, group.places)),
            "where": group.where,
            "threads": [
                {"name": thread.name, "stack": list(map(describe, thread.places))} for thread in group.threads
            ],
            "unreadable": group.obstacle,
            "processes": list(map(_fields, group.members)),
        }
        for group in report.groups
    ]
    document = {
        "schema_version": SCHEMA_VERSION,
        "groups": groups,
        "unread_nodes": list(map(asdict, report.unread_nodes)),
        "problems": report.problems,
    }
    return json.dumps(document, indent=2)


def _fields(member: Member) -> dict[str, object]:
    node, sample = member
    return {
        **asdict(sample.target),
        "node": node.ip or node.host,
        "host": node.host,
        "node_id": node.node_id,
        "state": sample.state,
        "cpu_percent": sample.cpu_percent,
        "holds_gil": any(thread.holds_gil for thread in sample.stack.threads),
        "kernel_wait": sample.kernel_wait,
        "error": sample.stack.detail or None,
    }


def as_text(report: Report) -> str:
    # Idle workers and shells are rare too, but seldom what is looked for.
    groups = sorted(report.groups, key=_is_bystander)
    blocks = [list(_group(group)) for group in groups] or [["No driver or worker is running."]]
    unread = [f"Node {each.node} could not be read: {each.reason}" for each in report.unread_nodes]
    blocks += [[line] for line in (*report.problems, *unread)]
    return "\n\n".join("\n".join(printable(line).replace("\n", " ") for line in block) for block in blocks)


def _is_bystander(group: Group) -> bool:
    is_idle = group.where is None and group.obstacle in (None, Obstacle.NOT_PYTHON)
    return is_idle and all(member.sample.state == "sleeping" for member in group.members)


def _group(group: Group) -> Iterator[str]:
    count = len(group.members)
    yield f"{count:,} {'process' if count == 1 else 'processes'} {_situation(group)}"
    members = sorted(group.members, key=lambda member: member.sample.state in USUAL_STATES)
    yield from (f"  {_process(member)}" for member in members[:LISTED_PROCESSES])
    if count > LISTED_PROCESSES:
        yield f"  and {count - LISTED_PROCESSES:,} more, which --json lists"
    threads = group.threads if group.where else ()
    for thread in threads[:LISTED_THREADS]:
        if len(threads) > 1:
            yield f"    Thread {thread.name or 'without a name'}:"
        yield from (f"      {line}" for line in _frames(thread))
    if len(threads) > LISTED_THREADS:
        yield f"    and {plural(len(threads) - LISTED_THREADS, 'more thread')}"


def _situation(group: Group) -> str:
    if group.obstacle is not None:
        return WITHOUT_STACK.get(group.obstacle, "whose stack could not be read")
    if group.where:
        return f"at {group.where}"
    return (
        f"in none of the job's code, at {_shortened(group.places[0])}"
        if group.places
        else "in no Python code"
    )


def _process(member: Member) -> str:
    node, sample = member
    target = sample.target
    kind = f"child of {target.parent_pid}" if target.parent_pid else target.kind
    job = target.submission_id or target.job_id
    parts = [
        f"{node.host} pid {target.pid}",
        target.rank is not None and f"rank {target.rank}",
        f"{target.name} ({kind})",
        job and f"job {job}",
        sample.state
        + (f" in {sample.kernel_wait}" if sample.kernel_wait and not sample.stack.threads else ""),
        f"{sample.cpu_percent:g}% CPU",
        any(thread.holds_gil for thread in sample.stack.threads) and "holds the GIL",
        sample.stack.detail,
    ]
    return ", ".join(part for part in parts if part)


def _frames(thread: Thread) -> Iterator[str]:
    """The job's own frames, and then what the innermost of them has called."""
    own = [place for place in thread.places if is_own(place)]
    called = thread.places[: thread.places.index(own[0])] if own else thread.places
    yield from _listed(own, "")
    if own and called:
        yield "which is inside"
    yield from _listed(list(called), "  " if own else "")


def _shortened(place: Place) -> str:
    return describe(place).rpartition("-packages/")[2]


def _listed(places: list[Place], indent: str) -> Iterator[str]:
    yield from (indent + _shortened(place) for place in places[:LISTED_FRAMES])
    if len(places) > LISTED_FRAMES:
        yield f"{indent}and {plural(len(places) - LISTED_FRAMES, 'more frame')}"
