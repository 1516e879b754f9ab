"""Gives the incidents of one collective group one root: the rank that the others lost or waited for."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from rayvitals.causes import Cause, Component, Kind, Role
from rayvitals.diagnosis.cluster.group import Group
from rayvitals.diagnosis.cluster.incident_graph import IncidentGraph, groups_of, pids_of
from rayvitals.diagnosis.cluster.root import best_first
from rayvitals.incident import Evidence, Incident


def link_groups(graph: IncidentGraph, groups: Mapping[str, Group]) -> None:
    for name, ids in _incidents_by_group(graph, groups).items():
        found = {incident.id: incident for incident in map(graph.find, ids) if incident}
        # A stall that ended well owes nothing to what came later, in another phase or in another group.
        episodes = defaultdict(list)
        for incident in found.values():
            if not incident.recovered:
                episodes["open"].append(incident)
            elif incident.cause.kind is Kind.WAIT and name in groups_of(incident):
                episodes[f"{incident.cause} in {incident.phase}"].append(incident)
        for incidents in episodes.values():
            _link_group(graph, incidents, groups.get(name) or Group(name))


def name_missing_ranks(graph: IncidentGraph, groups: Mapping[str, Group]) -> None:
    for incident in list(graph.incidents.values()):
        if incident.role is not Role.ROOT or incident.cause.kind is not Kind.WAIT:
            continue
        for group in filter(None, map(groups.get, groups_of(incident))):
            if not group.failed_at_once(incident) and (absence := group.absence(incident)):
                evidence = absence.evidence or (Evidence("ranks", absence.sentence),)
                summary = f"{incident.summary} {absence.sentence}"
                graph.update(replace(incident, summary=summary, evidence=(*evidence, *incident.evidence)))
                break


def _incidents_by_group(graph: IncidentGraph, groups: Mapping[str, Group]) -> dict[str, list[str]]:
    """An incident names one group at most, but its process, or its node, may have been in several."""
    of_process, of_node = defaultdict(list), defaultdict(list)
    for group in groups.values():
        for member in group.members.values():
            of_process[member.node.node_id, member.pid].append(group.name)
            if not member.ended:
                of_node[member.node.node_id].append(group.name)
    by_group: dict[str, list[str]] = defaultdict(list)
    for incident in sorted(graph.incidents.values(), key=lambda incident: incident.id):
        its_groups = list(groups_of(incident))
        if incident.node_id:
            for pid in pids_of(incident):
                its_groups += of_process.get((incident.node_id, pid), ())
            if incident.component is Component.RAYLET or incident.cause is Cause.NODE_LOST:
                its_groups += of_node.get(incident.node_id, ())
        for name in dict.fromkeys(its_groups):
            by_group[name].append(incident.id)
    return dict(sorted(by_group.items()))


def _link_group(graph: IncidentGraph, incidents: list[Incident], group: Group) -> None:
    waiter = next((incident for incident in incidents if incident.cause.kind is Kind.WAIT), None)
    absence = group.absence(waiter) if waiter else None
    if absence:
        # An exception in a rank that turned up all the same is not why the others waited.
        awaited = {member.pid for rank, member in group.members.items() if rank in absence.ranks}
        incidents = [
            incident
            for incident in incidents
            if incident.cause is not Cause.APPLICATION_ERROR
            or incident.rank in absence.ranks
            or awaited.intersection(pids_of(incident))
        ]
    origins = {origin.id: origin for origin in map(graph.origin, incidents)}
    by_rank = sorted(origins.values(), key=lambda origin: math.inf if origin.rank is None else origin.rank)
    root = best_first(by_rank, group)[0]
    if root.cause is Cause.COLLECTIVE_PEER_LOST:
        return
    for incident in incidents:
        if incident.id == root.id or graph.find(incident.caused_by) or not _is_of_a_rank(incident):
            continue
        same = (incident.cause, incident.signal) == (root.cause, root.signal)
        if same and incident.cause.kind is not Kind.WAIT:
            graph.repeat(root, incident)
        elif incident.cause.after_peer:
            graph.follow(incident, root)


def _is_of_a_rank(incident: Incident) -> bool:
    return incident.component in (Component.WORKER, Component.DRIVER, None)
