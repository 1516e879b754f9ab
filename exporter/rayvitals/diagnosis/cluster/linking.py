"""Joins what separate nodes and logs reported into failures with one root each.

Incidents are linked by identity (a group, a node id, a pid), never by one node's clock against another's.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from rayvitals.causes import Blame, Cause, Component, Kind, Role, Routine
from rayvitals.diagnosis.cluster.drivers import link_drivers
from rayvitals.diagnosis.cluster.group_roots import link_groups, name_missing_ranks
from rayvitals.diagnosis.cluster.hangs import add_hangs
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.incident_graph import IncidentGraph, groups_of, pids_of
from rayvitals.diagnosis.cluster.job import JobIndex
from rayvitals.events import IncidentReported, WorkerExited
from rayvitals.incident import Incident
from rayvitals.journal import Record

#: Pids, addresses, sizes and ids differ from one occurrence to the next.
_VARYING = re.compile(r"[0-9a-f]*\d[0-9a-f]*")


def combine(history: History, consoles: Sequence[Sequence[Incident]]) -> list[Incident]:
    """The incidents of the journals and of each console, with each failure of a process in it once."""
    graph = IncidentGraph(reported.incident for reported in history.reported.values())
    _join_lost_nodes(graph, history)
    add_hangs(graph, history.pauses.values())
    routine = {
        (each.node.ip, each.pid) for each in history.workers.values() if isinstance(each.outcome, Routine)
    }
    by_process = _ByProcess(graph.incidents.values())
    for console in consoles:
        _add_console(graph, by_process, [told for told in console if not _was_routine(told, routine)])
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


def link(graph: IncidentGraph, history: History, jobs: JobIndex) -> None:
    """Gives each group one root, traces each driver's error to its worker, and folds each crash loop."""
    link_groups(graph, history.groups)
    link_drivers(graph, jobs)
    # Roots are folded first, so that the cascades of all attempts then point to one root and fold too.
    for role in (Role.ROOT, Role.CASCADE):
        _fold_retried_runs(graph, role)
        _fold_alike_workers(graph, role, jobs)
    name_missing_ranks(graph, history.groups)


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


class _ByProcess:
    """Finds incidents by pid and node. Containers reuse a few pids, so the pid alone would be slow."""

    ANY_NODE = "*"

    def __init__(self, incidents: Iterable[Incident]) -> None:
        self._known: dict[tuple[int, str | None], list[Incident]] = defaultdict(list)
        self.add(incidents)

    def add(self, incidents: Iterable[Incident]) -> None:
        for incident in incidents:
            for key in product(
                pids_of(incident), {self.ANY_NODE, incident.node, incident.host or incident.node}
            ):
                self._known[key].append(incident)

    def matching(self, incident: Incident) -> Iterator[Incident]:
        nodes = (incident.node, None) if incident.node else (self.ANY_NODE,)
        for key in product(pids_of(incident), nodes):
            yield from self._known.get(key, ())


def _add_console(graph: IncidentGraph, by_process: _ByProcess, console: Sequence[Incident]) -> None:
    """A driver's console repeats what its workers' own logs and journals say."""
    new = [incident for incident in console if not graph.find(incident.id)]
    for incident in new:
        graph.update(incident)
        candidates = filter(None, (graph.find(known.id) for known in by_process.matching(incident)))
        same = next((known for known in candidates if _is_same_failure(known, incident)), None)
        if same is not None:
            graph.join(same, incident)
            graph.learn_cause(same, incident)
    by_process.add(incident for incident in new if incident.id in graph.incidents)


def _is_same_failure(known: Incident, told: Incident) -> bool:
    if Cause.UNKNOWN in (known.cause, told.cause):
        return not known.recovered and Cause.APPLICATION_ERROR not in (known.cause, told.cause)
    died = known.signal is not None or known.exit_code is not None
    # Only a journal knows a process well enough to overrule a console on why it died.
    return known.cause is told.cause or (died and known.session is not None)


def _fold_retried_runs(graph: IncidentGraph, role: Role) -> None:
    """Each retry of a Train run has a new group and new pids, and may land on other nodes."""
    first: dict[tuple[object, ...], Incident] = {}
    for incident in sorted(graph.incidents.values(), key=lambda incident: incident.id):
        if incident.role is not role or incident.recovered or not groups_of(incident):
            continue
        cause = graph.find(incident.caused_by)
        raised = re.sub(r"\d+", "", incident.summary) if incident.cause is Cause.APPLICATION_ERROR else None
        hung_at = (incident.workload, incident.where) if incident.cause is Cause.COLLECTIVE_HANG else None
        key = (
            *(incident.session, incident.job_id, incident.rank, incident.phase, hung_at),
            *(incident.cause, incident.signal, raised, cause.id if cause else None),
        )
        kept = first.setdefault(key, incident)
        if set(groups_of(kept)).isdisjoint(groups_of(incident)):
            graph.repeat(kept, incident)


def _fold_alike_workers(graph: IncidentGraph, role: Role, jobs: JobIndex) -> None:
    """An agent reports the first few workers that fail alike one by one, and each node has its own few."""
    first: dict[tuple[object, ...], Incident] = {}
    for incident in sorted(graph.incidents.values(), key=lambda incident: (incident.time or 0, incident.id)):
        job = jobs.key_of(incident)
        # Without a workload or a record of the job, nothing shows that two workers did the same work.
        is_placed = job is not None and (incident.workload or job in jobs.records)
        if (
            incident.role is role
            and is_placed
            and incident.component is Component.WORKER
            and not incident.group
        ):
            cause = graph.find(incident.caused_by)
            key = (
                *(job, incident.name, incident.where, incident.cause, incident.signal, incident.exit_code),
                *(incident.recovered, incident.may_be_handled, cause.id if cause else None),
                _VARYING.sub("", f"{incident.workload} {incident.summary}"),
                incident.node_id if incident.cause.blame is Blame.HOST else None,
            )
            if (kept := first.setdefault(key, incident)) is not incident:
                graph.repeat(kept, incident)
