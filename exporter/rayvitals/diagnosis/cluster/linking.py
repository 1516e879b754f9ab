"""Joins what separate nodes and logs reported into failures with one root each.

Links come from identity (a group, a node id, a pid), never from one node's clock against another's.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rayvitals.causes import Cause, Component, Role, Routine
from rayvitals.diagnosis.cluster.group_roots import link_groups, name_missing_ranks
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.incident_graph import Links, groups_of, pids_of
from rayvitals.events import IncidentReported, WorkerExited
from rayvitals.incident import Incident
from rayvitals.journal import Record

_MERE_ENDS = (Cause.UNKNOWN, Cause.TERMINATED, Cause.KILLED)


def combine(history: History, consoles: Sequence[Sequence[Incident]]) -> list[Incident]:
    """The incidents of the journals and of each console, with each failure of a process in it once."""
    links = Links(reported.incident for reported in history.reported.values())
    _join_lost_nodes(links, history)
    routine: dict[int, set[str]] = defaultdict(set)
    for life in history.lives.values():
        if isinstance(life.outcome, Routine):
            routine[life.pid].add(life.node.ip)
    for console in consoles:
        # Ray tells a driver that a worker died even when the node is being stopped.
        _add_console(
            links,
            [
                told
                for told in console
                if told.cause not in _MERE_ENDS or told.node not in routine.get(told.pid or 0, ())
            ],
        )
    _follow_the_scheduler(links)
    return links.settled()


def news_in(console: Sequence[Incident], records: Sequence[Record]) -> list[Incident]:
    """What a session's console adds to the records made from that session's other logs.

    A driver's console seldom names the pid, and cannot tell a worker that Ray ended from one that died.
    """
    causes = {record.incident.cause for record in records if isinstance(record, IncidentReported)}
    routine = {
        record.process.pid for record in records if isinstance(record, WorkerExited) and record.routine
    }

    def is_known(incident: Incident) -> bool:
        if incident.pid is not None:
            return incident.cause is Cause.UNKNOWN and incident.pid in routine
        if incident.cause is Cause.UNKNOWN:
            return bool(causes - {Cause.APPLICATION_ERROR})
        return incident.cause in causes

    return [incident for incident in console if not is_known(incident)]


def link(incidents: Sequence[Incident], history: History) -> list[Incident]:
    """One root a group, and one incident a crash loop."""
    links = Links(incidents)
    link_groups(links, history.groups)
    # Roots go first, so that what followed from each attempt has the same cause by its turn.
    _fold_crash_loops(links, Role.ROOT)
    _fold_crash_loops(links, Role.CASCADE)
    name_missing_ranks(links, history.groups)
    return links.settled()


def _follow_the_scheduler(links: Links) -> None:
    """A journal knows that Slurm sent the signal, and only the job's output why."""
    roots = [
        each for each in links.incidents.values() if each.cause is Cause.TERMINATED and not each.caused_by
    ]
    why = next((each for each in roots if each.host and not (each.pid or each.session)), None)
    for incident in roots:
        by_slurm = incident.sender is not None and (incident.sender.name or "").startswith("slurmstepd")
        if why is not None and by_slurm:
            links.follow(incident, why)


def _join_lost_nodes(links: Links, history: History) -> None:
    """The head saw only that a node went. The node's own last verdict says why."""
    verdicts = {
        by.node_id: incident
        for incident, by, _ in sorted(history.reported.values(), key=lambda reported: reported.progress[1])
        if incident.node_id == by.node_id
        and not incident.recovered
        and (
            incident.component is Component.RAYLET
            or (incident.component is Component.NODE and incident.cause is Cause.NODE_LOST)
        )
    }
    for incident, by, _ in history.reported.values():
        if incident.cause is Cause.NODE_LOST and (verdict := verdicts.get(incident.node_id or "")):
            seen_from_outside = incident.node_id != by.node_id or incident.component is Component.NODE
            if seen_from_outside and verdict.id != incident.id:
                links.join(verdict, incident)


def _add_console(links: Links, console: Sequence[Incident]) -> None:
    """A driver's console repeats what its workers' own logs and journals say."""
    by_pid: dict[int, list[Incident]] = defaultdict(list)
    for known in links.incidents.values():
        for pid in pids_of(known):
            by_pid[pid].append(known)
    for incident in console:
        if links.find(incident.id):
            continue
        links.update(incident)
        candidates = [known for pid in pids_of(incident) for known in by_pid.get(pid, ())]
        same = next((known for known in candidates if _is_same_failure(known, incident)), None)
        if same is None or (same := links.find(same.id)) is None:
            continue
        links.join(same, incident)
        if same.cause is Cause.UNKNOWN and incident.cause is not Cause.UNKNOWN:
            told = replace(links.incidents[same.id], cause=incident.cause, certainty=incident.certainty)
            links.update(replace(told, summary=incident.summary, advice=incident.advice))


def _is_same_failure(known: Incident, told: Incident) -> bool:
    if known.node and told.node and told.node not in (known.node, known.host):
        return False
    if Cause.UNKNOWN in (known.cause, told.cause):
        return not known.recovered and Cause.APPLICATION_ERROR not in (known.cause, told.cause)
    died = known.signal is not None or known.exit_code is not None
    # Only a journal knows a process well enough to overrule a console on why it died.
    return known.cause is told.cause or (died and known.session is not None)


def _fold_crash_loops(links: Links, role: Role) -> None:
    """Each retry of a Train run has a new group and new pids, and may land on other nodes."""
    first: dict[tuple[object, ...], Incident] = {}
    for incident in sorted(links.incidents.values(), key=lambda incident: incident.id):
        if incident.role is not role or incident.recovered or not groups_of(incident):
            continue
        cause = links.find(incident.caused_by)
        raised = re.sub(r"\d+", "", incident.summary) if incident.cause is Cause.APPLICATION_ERROR else None
        key = (
            *(incident.session, incident.job_id, incident.rank, incident.phase),
            *(incident.cause, incident.signal, raised, cause.id if cause else None),
        )
        kept = first.setdefault(key, incident)
        if set(groups_of(kept)).isdisjoint(groups_of(incident)):
            links.repeat(kept, incident)
