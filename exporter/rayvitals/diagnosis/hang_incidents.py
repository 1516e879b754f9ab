"""A hang as incidents. A node and `explain` give them the same ids, so either may be the one to find it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from rayvitals.causes import Cause, Certainty, Role
from rayvitals.diagnosis.identifiers import digest, group_trace_id
from rayvitals.diagnosis.late_rank import Hang, Link, Member, Rank
from rayvitals.incident import Evidence, Incident
from rayvitals.rank_pause import Activity, GroupProgress
from rayvitals.settings.sources import SourceName

MOST_NAMED = 4
#: An error this close to the start of a pause is what began it.
SAME_MOMENT_SECONDS = 5.0
LINK_ADVICE = (
    "Check the network between these nodes (link state, switch and NIC error counters) and their devices. "
    "Then restart the job from its last checkpoint."
)
ORDER_ADVICE = (
    "Compare the ranks' stacks. Every rank must make the same collective calls in the same order, so "
    "look for a branch, an early `continue` or a number of batches that differs between ranks."
)
_ADVICE = {
    Activity.WORKING: "If that work is meant to take so long, raise the `timeout` of init_process_group.",
    Activity.STOPPED: "Find out what stopped the process. `kill -CONT` with its pid lets the job go on.",
    Activity.LEFT: ORDER_ADVICE,
}


def incident_id(rank: Rank) -> str:
    return digest(rank.process.life_id, rank.pid, rank.pause.since, Cause.COLLECTIVE_HANG, length=16)


def describe_hang(hang: Hang, timed_out: bool = False) -> list[tuple[Incident, Rank | None]]:
    """The root, then a cascade for each rank that is held up, each with the rank that it is about."""
    root, subject = _late(hang, timed_out) if hang.late else _all_blocked(hang)
    found: list[tuple[Incident, Rank | None]] = [(root, subject)]
    for rank in (member.rank for member in hang.blocked if member.rank is not subject):
        found.append((_cascade(root, rank, hang.world, f"is blocked in {_call(rank.pause.waits[0])}"), rank))
    links = {link.rank: link for link in hang.held_up}
    for link in hang.held_up:
        what = f"is blocked in {_call(link.progress)}. It waits for {_chain(link, links)}"
        found.append((_cascade(root, link.rank, link.progress.world, what), link.rank))
    return found


def own_failure(rank: Rank, incidents: Iterable[Incident]) -> Incident | None:
    """The error with which a late rank fell out of its loop, which then is the root of the hang."""
    pause = rank.pause
    for incident in incidents:
        pids = (incident.child.pid,) if incident.child else (incident.pid, *incident.pids)
        is_its_own = incident.node_id == rank.node.node_id and rank.pid in pids
        if is_its_own and not incident.cause.after_peer and incident.cause is not Cause.COLLECTIVE_HANG:
            time = incident.last_time or incident.time or 0
            if abs(time - pause.activity_since) <= SAME_MOMENT_SECONDS and _has_left(rank):
                return incident
    return None


def _late(hang: Hang, timed_out: bool) -> tuple[Incident, Rank]:
    first, others = hang.late[0], hang.late[1:]
    rank, progress = first.rank, first.progress
    waits = [link for link in hang.held_up if link.awaited is rank] or hang.held_up
    call = _call(waits[0].progress) if waits else "a collective"
    verb = "did not come to" if timed_out else "does not come to"
    summary = f"{_subject(rank, hang.world)} {verb} {call}: {_doing(rank)}."
    if hang.held_up:
        waiters = _ranks([link.progress.world_rank for link in hang.held_up]).capitalize()
        plural = len(hang.held_up) > 1
        summary += f" {waiters} {'waited until the timeout' if timed_out else 'wait' if plural else 'waits'}."
    if others:
        summary += f" Also late: {_ranks([other.progress.world_rank for other in others])}."
    evidence = [_stack(member.rank, hang.world) for member in hang.late[:MOST_NAMED]]
    # A stopped rank's count is from its last look, and may be lower than the truth.
    has_count = hang.is_counted and rank.pause.activity is not Activity.STOPPED
    if has_count and (waiter := next((each.progress for each in waits if _is_ahead(each, progress)), None)):
        counts = f"Rank {progress.world_rank} has begun {progress.calls} calls in group {progress.group}, "
        evidence.append(_evidence(f"{counts}and rank {waiter.world_rank} has begun {waiter.calls}."))
    links = {link.rank: link for link in hang.held_up}
    if hang.held_up and (furthest := hang.held_up[-1]).awaited in links:
        evidence.append(
            _evidence(f"Rank {furthest.progress.world_rank} waits for {_chain(furthest, links)}.")
        )
    evidence += [_stack(link.rank, link.progress.world) for link in hang.held_up[:1]]
    is_observed = hang.is_counted or rank.pause.activity is Activity.STOPPED
    root = replace(
        _incident(rank, hang.world, summary, evidence),
        certainty=Certainty.OBSERVED if is_observed else Certainty.INFERRED,
        advice=_ADVICE.get(
            rank.pause.activity, ORDER_ADVICE if _has_left(rank) else Cause.COLLECTIVE_HANG.advice
        ),
    )
    return root, rank


def _is_ahead(link: Link, late: GroupProgress) -> bool:
    return (
        link.progress.group == late.group and link.progress.peer is None and link.progress.calls > late.calls
    )


def _all_blocked(hang: Hang) -> tuple[Incident, Rank | None]:
    by_call: dict[tuple[str, str | None], list[Member]] = defaultdict(list)
    for member in hang.blocked:
        wait = member.rank.pause.waits[0]
        by_call[wait.group, wait.call].append(member)
    sides = sorted(by_call.values(), key=len)
    everyone = f"All {len(hang.blocked)} ranks of group {hang.blocked[0].progress.group}"
    evidence = [_stack(side[0].rank, hang.world) for side in sides[:MOST_NAMED]]
    calls, is_named = {call for _, call in by_call}, all(call for _, call in by_call)
    # On a device a rank enqueues calls in many groups before it blocks, so only names tell that they differ.
    if len(sides) > 1 and is_named:
        parts = [
            f"{_ranks([each.progress.world_rank for each in side])} in {_call(side[0].rank.pause.waits[0])}"
            for side in sides
        ]
        summary = f"{everyone} are blocked, in different collectives: {'; '.join(parts[:MOST_NAMED])}."
        if len(sides[0]) == 1 < len(sides[1]):
            odd = sides[0][0].rank
            summary += f" {_subject(odd, hang.world)} is the odd one out."
            return replace(_incident(odd, hang.world, summary, evidence), advice=ORDER_ADVICE), odd
        return replace(_about_no_rank(hang, summary, evidence), advice=ORDER_ADVICE), None
    hosts = list(dict.fromkeys(_host(member.rank) for member in hang.blocked))
    link = f"the link between {_few(hosts)}" if len(hosts) > 1 else f"the link between them on {hosts[0]}"
    if is_named:
        summary, advice = f"{everyone} are blocked in the same {calls.pop()}, so suspect {link}.", LINK_ADVICE
    else:
        places = {member.rank.pause.where: member.rank for member in hang.blocked}
        evidence = [_stack(rank, hang.world) for rank in list(places.values())[:MOST_NAMED]]
        summary = f"{everyone} are blocked. Unless their stacks show different collectives, suspect {link}."
        advice = f"{ORDER_ADVICE} If they agree: {LINK_ADVICE[0].lower()}{LINK_ADVICE[1:]}"
    return replace(_about_no_rank(hang, summary, evidence), advice=advice, certainty=Certainty.INFERRED), None


def _about_no_rank(hang: Hang, summary: str, evidence: list[Evidence]) -> Incident:
    first = _incident(hang.blocked[0].rank, hang.world, summary, evidence)
    root = replace(first, id=digest(first.id, length=16), pid=None, child=None, worker_id=None, rank=None)
    if len({member.rank.pause.where for member in hang.blocked}) > 1:
        root = replace(root, where=None)
    is_on_one_node = len({member.rank.node for member in hang.blocked}) == 1
    return root if is_on_one_node else replace(root, node=None, node_id=None, host=None)


def _cascade(root: Incident, rank: Rank, world: str, what: str) -> Incident:
    incident = _incident(rank, world, f"{_subject(rank, world)} {what}.", [_stack(rank, world)])
    return replace(incident, role=Role.CASCADE, caused_by=root.id, advice=root.advice)


def _incident(rank: Rank, world: str, summary: str, evidence: list[Evidence]) -> Incident:
    node, process, pause = rank.node, rank.process, rank.pause
    return Incident(
        id=incident_id(rank),
        time=pause.activity_since,
        last_time=pause.activity_since,
        cause=Cause.COLLECTIVE_HANG,
        session=node.session or None,
        node=node.ip or None,
        node_id=node.node_id or None,
        host=node.host or None,
        component=process.component,
        pid=process.pid,
        child=rank.child,
        worker_id=process.worker_id,
        job_id=process.job_id,
        submission_id=process.submission_id,
        workload=process.workload,
        labels=process.labels,
        name=process.name,
        where=pause.where,
        group=world,
        rank=_number(rank, world),
        trace_id=group_trace_id(world),
        summary=summary,
        advice=Cause.COLLECTIVE_HANG.advice,
        evidence=tuple(evidence),
    )


def _doing(rank: Rank) -> str:
    pause = rank.pause
    at = f" at {pause.where}" if pause.where else ""
    match pause.activity:
        case Activity.WORKING:
            return f"it was still working{at}"
        case Activity.SILENT:
            return f"it holds the GIL{at}, or is frozen"
        case Activity.STOPPED:
            return f"its process is stopped{at}"
        case Activity.LEFT:
            return "it has left the group"
    return f"it stands still{at}" if pause.stack else "it has left its loop, and runs none of the job's code"


def _has_left(rank: Rank) -> bool:
    return rank.pause.activity in (Activity.IDLE, Activity.LEFT) and not rank.pause.stack


def _call(wait: GroupProgress) -> str:
    if wait.peer is not None:
        return "a send or receive"
    call = "the backward pass" if wait.call == "backward" else wait.call or "a collective"
    return call if wait.group == wait.world else f"{call} in subgroup {wait.group}"


def _chain(link: Link, links: dict[Rank, Link]) -> str:
    path = [link]
    while path[-1].awaited in links:
        path.append(links[path[-1].awaited])
    steps = [f"rank {_number(each.awaited, each.progress.world)}" for each in path]
    if len(steps) > MOST_NAMED:
        return f"{steps[0]}, and through {len(steps) - 2} more for {steps[-1]}"
    return ", which waits for ".join(steps)


def _number(rank: Rank, world: str) -> int:
    return next(progress.world_rank for progress in rank.pause.groups if progress.world == world)


def _subject(rank: Rank, world: str) -> str:
    parent = f", a child of worker {rank.process.pid}" if rank.child else ""
    return f"Rank {_number(rank, world)} (pid {rank.pid}{parent}) on {_host(rank)}"


def _host(rank: Rank) -> str:
    return rank.node.host or rank.node.ip


def _stack(rank: Rank, world: str) -> Evidence:
    pause = rank.pause
    if pause.stack:
        return _evidence(f"Rank {_number(rank, world)} {'waits' if pause.waits else 'is'} at:\n{pause.stack}")
    if pause.activity in (Activity.SILENT, Activity.STOPPED):
        return _evidence(
            f"The stack of rank {_number(rank, world)} could not be read; `rayvitals stacks` says why."
        )
    return _evidence(f"No thread of rank {_number(rank, world)} is in its training loop.")


def _evidence(text: str) -> Evidence:
    return Evidence(SourceName.PROGRESS.value, text)


def _ranks(numbers: list[int]) -> str:
    return f"rank{'s' if len(numbers) > 1 else ''} {_few([str(number) for number in sorted(numbers)])}"


def _few(names: list[str]) -> str:
    if len(names) > MOST_NAMED:
        return f"{', '.join(names[:MOST_NAMED])} and {len(names) - MOST_NAMED} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
