"""Finds the hangs of a whole cluster, which no node may have been able to see alone."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from rayvitals.causes import Family, Role
from rayvitals.diagnosis.cluster.incident_graph import IncidentGraph, pids_of
from rayvitals.diagnosis.cluster.pauses import PauseRecord, Timeline
from rayvitals.diagnosis.hang_incidents import SAME_MOMENT_SECONDS, describe_hang, incident_id, own_failure
from rayvitals.diagnosis.late_rank import Hang, Rank, find_hangs
from rayvitals.incident import Incident
from rayvitals.rank_pause import Activity

_ByProcess = dict[tuple[str | None, int], list[Incident]]


def add_hangs(graph: IncidentGraph, records: Collection[PauseRecord]) -> None:
    by_process: _ByProcess = defaultdict(list)
    for incident in graph.incidents.values() if records else ():
        for pid in pids_of(incident):
            by_process[incident.node_id, incident.child.pid if incident.child else pid].append(incident)
    waits = sorted((record for record in records if record.last.waits), key=lambda record: record.last.since)
    _add_errors(waits, by_process)
    timeline, explained = Timeline(records), set[PauseRecord]()
    for first in sorted(waits, key=lambda record: (not record.timed_out, not record.is_open)):
        if first in explained or not (first.timed_out or first.last_overdue):
            continue
        ranks = timeline.during(first)
        explained.update(record for record in ranks.values() if record.last.waits)
        hangs = find_hangs(ranks)
        if first.timed_out and not hangs:
            ranks = _without_excuses(ranks)
            hangs = [hang for hang in find_hangs(ranks) if hang.is_counted]
        for hang in hangs:
            _add(graph, hang, ranks, by_process, first.timed_out)


def _add_errors(waits: list[PauseRecord], by_process: _ByProcess) -> None:
    """An error belongs to its process's last wait before it. The two were timed by one clock."""
    taken = set[tuple[str, str]]()
    for record in reversed(waits):
        record.errors, pid = [], (record.child or record.process).pid
        for error in filter(_ends_a_wait, by_process.get((record.node.node_id, pid), ())):
            key = (error.id, record.whose)
            if (error.last_time or error.time or 0) >= record.last.since and key not in taken:
                taken.add(key)
                if record.is_open or (error.time or 0) <= record.last_time + SAME_MOMENT_SECONDS:
                    record.errors.append(error)


def _ends_a_wait(incident: Incident) -> bool:
    return incident.cause.family is Family.COLLECTIVE and incident.cause.after_peer and not incident.phase


def _without_excuses(ranks: dict[Rank, PauseRecord]) -> dict[Rank, PauseRecord]:
    """Work that outlasts torch's timeout ends the job all the same."""
    return {
        replace(rank, pause=replace(rank.pause, overdue=True))
        if rank.pause.activity is Activity.WORKING
        else rank: record
        for rank, record in ranks.items()
    }


def _add(
    graph: IncidentGraph, hang: Hang, ranks: dict[Rank, PauseRecord], by_process: _ByProcess, timed_out: bool
) -> None:
    involved = [ranks[member.rank] for member in (*hang.late, *hang.blocked)]
    involved += (ranks[link.rank] for link in hang.held_up)
    recovered = all(record.went_on for record in involved if record.last.waits)
    recovered &= all(ranks[late.rank].went_on for late in hang.late)
    (root, subject), *cascades = describe_hang(hang, timed_out)
    if subject and (failure := own_failure(subject, by_process[subject.node.node_id, subject.pid])):
        root = replace(root, role=Role.CASCADE, caused_by=failure.id)
    graph.update(replace(root, recovered=recovered))
    for incident, rank in cascades:
        # A rank that timed out has an incident already.
        if not (rank and ranks[rank].errors) or graph.find(incident.id):
            graph.update(replace(incident, recovered=recovered))
    for record in involved:
        for error in record.errors:
            if known := graph.find(error.id):
                graph.follow(known, root)
    # Each node that could see the hang has named the first of its own late ranks.
    for late in hang.late[1:]:
        if (known := graph.find(incident_id(late.rank))) and known.id != root.id:
            graph.join(root, replace(known, evidence=()))
