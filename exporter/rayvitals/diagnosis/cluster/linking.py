"""Joins what separate nodes and logs reported into failures with one root each.

Incidents are linked by identity (a group, a node id, a pid), never by one node's clock against another's.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rayvitals.causes import Cause, Component, Kind, Role, Routine
from rayvitals.diagnosis.cluster.group_roots import link_groups, name_missing_ranks
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.incident_graph import IncidentGraph, groups_of, pids_of
from rayvitals.events import IncidentReported, WorkerExited
from rayvitals.incident import Incident
from rayvitals.journal import Record


def combine(history: History, consoles: Sequence[Sequence[Incident]]) -> list[Incident]:
    """The incidents of the journals and of each console, with each failure of a process in it once."""
    graph = IncidentGraph(reported.incident for reported in history.reported.values())
    _join_lost_nodes(graph, history)
    routine = {
        (each.node.ip, each.pid) for each in history.workers.values() if isinstance(each.outcome, Routine)
    }
    for console in consoles:
        _add_console(graph, [told for told in console if not _was_routine(told, routine)])
    _follow_the_scheduler(graph)
    return graph.settled()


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
    """Gives each group one root, and folds each crash loop into one incident."""
    graph = IncidentGraph(incidents)
    link_groups(graph, history.groups)
    # Roots are folded first, so that the cascades of all attempts then point to one root and fold too.
    _fold_crash_loops(graph, Role.ROOT)
    _fold_crash_loops(graph, Role.CASCADE)
    name_missing_ranks(graph, history.groups)
    return graph.settled()


def _was_routine(told: Incident, routine_exits: set[tuple[str, int]]) -> bool:
    """Ray tells a driver that a worker died even when the node is being stopped."""
    only_ended = told.cause is Cause.UNKNOWN or told.cause.kind is Kind.STOP
    return only_ended and (told.node, told.pid) in routine_exits


def _follow_the_scheduler(graph: IncidentGraph) -> None:
    """A journal knows that Slurm sent the signal, but only the job's output says why."""
    roots = [
        each for each in graph.incidents.values() if each.cause is Cause.TERMINATED and not each.caused_by
    ]
    why = next((each for each in roots if each.host and not (each.pid or each.session)), None)
    for incident in roots:
        by_slurm = incident.sender is not None and (incident.sender.name or "").startswith("slurmstepd")
        if why is not None and by_slurm:
            graph.follow(incident, why)


def _join_lost_nodes(graph: IncidentGraph, history: History) -> None:
    """The head saw only that a node went. The node's own last verdict says why."""
    verdicts = {
        by.node_id: incident
        for incident, by, _ in sorted(history.reported.values(), key=lambda reported: reported.revision.time)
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
                graph.join(verdict, incident)


def _add_console(graph: IncidentGraph, console: Sequence[Incident]) -> None:
    """A driver's console repeats what its workers' own logs and journals say."""
    by_pid: dict[int, list[Incident]] = defaultdict(list)
    for known in graph.incidents.values():
        for pid in pids_of(known):
            by_pid[pid].append(known)
    for incident in console:
        if graph.find(incident.id):
            continue
        graph.update(incident)
        candidates = [known for pid in pids_of(incident) for known in by_pid.get(pid, ())]
        same = next((known for known in candidates if _is_same_failure(known, incident)), None)
        if same is None or (same := graph.find(same.id)) is None:
            continue
        graph.join(same, incident)
        if same.cause is Cause.UNKNOWN and incident.cause is not Cause.UNKNOWN:
            told = replace(graph.incidents[same.id], cause=incident.cause, certainty=incident.certainty)
            graph.update(replace(told, summary=incident.summary, advice=incident.advice))


def _is_same_failure(known: Incident, told: Incident) -> bool:
    if known.node and told.node and told.node not in (known.node, known.host):
        return False
    if Cause.UNKNOWN in (known.cause, told.cause):
        return not known.recovered and Cause.APPLICATION_ERROR not in (known.cause, told.cause)
    died = known.signal is not None or known.exit_code is not None
    # Only a journal knows a process well enough to overrule a console on why it died.
    return known.cause is told.cause or (died and known.session is not None)


def _fold_crash_loops(graph: IncidentGraph, role: Role) -> None:
    """Each retry of a Train run has a new group and new pids, and may land on other nodes."""
    first: dict[tuple[object, ...], Incident] = {}
    for incident in sorted(graph.incidents.values(), key=lambda incident: incident.id):
        if incident.role is not role or incident.recovered or not groups_of(incident):
            continue
        cause = graph.find(incident.caused_by)
        raised = re.sub(r"\d+", "", incident.summary) if incident.cause is Cause.APPLICATION_ERROR else None
        key = (
            *(incident.session, incident.job_id, incident.rank, incident.phase),
            *(incident.cause, incident.signal, raised, cause.id if cause else None),
        )
        kept = first.setdefault(key, incident)
        if set(groups_of(kept)).isdisjoint(groups_of(incident)):
            graph.repeat(kept, incident)
