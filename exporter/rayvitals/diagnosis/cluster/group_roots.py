"""Gives the incidents of one collective group one root: the rank that the others lost or waited for."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from rayvitals.causes import Cause, Component, Role
from rayvitals.diagnosis.cluster.incident_graph import Links, groups_of, pids_of
from rayvitals.diagnosis.cluster.ranks import Member, find_absence, own_call
from rayvitals.events import RankState
from rayvitals.incident import Evidence, Incident
from rayvitals.rules.precedence import explains

WAITED = frozenset({Cause.COLLECTIVE_STALLED, Cause.COLLECTIVE_TIMEOUT, Cause.COLLECTIVE_RENDEZVOUS_FAILED})
#: What a healthy rank sees when a peer fails, from least to most telling. Any other cause beats them.
SYMPTOMS = (
    Cause.COLLECTIVE_PEER_LOST,
    Cause.COLLECTIVE_STALLED,
    Cause.COLLECTIVE_TIMEOUT,
    Cause.COLLECTIVE_RENDEZVOUS_FAILED,
    Cause.COLLECTIVE_NETWORK_ERROR,
)
#: A peer's failure can lead to these. It cannot fill a disk or break a device, so those stay roots.
CAN_FOLLOW = frozenset(
    {
        *SYMPTOMS,
        Cause.COLLECTIVE_CRASH,
        Cause.NATIVE_CRASH,
        Cause.APPLICATION_ERROR,
        Cause.EXITED,
        Cause.TERMINATED,
        Cause.KILLED,
        Cause.UNKNOWN,
    }
)

Members = Mapping[int, Member]


def link_groups(links: Links, groups: Mapping[str, Members]) -> None:
    for group, ids in _incidents_by_group(links, groups).items():
        # A stall that ended well owes nothing to a crash that came later.
        for recovered in (False, True):
            found = {incident.id: incident for incident in map(links.find, ids) if incident}
            alike = [incident for incident in found.values() if incident.recovered is recovered]
            if recovered:
                alike = [incident for incident in alike if incident.cause in WAITED]
            if alike:
                _link_group(links, alike, groups.get(group, {}))


def name_missing_ranks(links: Links, groups: Mapping[str, Members]) -> None:
    for incident in list(links.incidents.values()):
        if incident.role is not Role.ROOT or incident.cause not in WAITED:
            continue
        for group in groups_of(incident):
            members = groups.get(group, {})
            if not _failed_at_once(incident, members) and (absence := find_absence(incident, members)):
                evidence = absence.evidence or (Evidence("ranks", absence.sentence),)
                summary = f"{incident.summary} {absence.sentence}"
                links.update(replace(incident, summary=summary, evidence=(*evidence, *incident.evidence)))
                break


def _incidents_by_group(links: Links, groups: Mapping[str, Members]) -> dict[str, list[str]]:
    """An incident names one group at most, but its process, or its node, may have been in several."""
    of_process, of_node = defaultdict(list), defaultdict(list)
    for group, members in groups.items():
        for member in members.values():
            of_process[member.node.node_id, member.pid].append(group)
            if not member.ended:
                of_node[member.node.node_id].append(group)
    by_group: dict[str, list[str]] = defaultdict(list)
    for incident in sorted(links.incidents.values(), key=lambda incident: incident.id):
        its_groups = list(groups_of(incident))
        if incident.node_id:
            for pid in pids_of(incident):
                its_groups += of_process.get((incident.node_id, pid), ())
            if incident.component is Component.RAYLET or incident.cause is Cause.NODE_LOST:
                its_groups += of_node.get(incident.node_id, ())
        for group in dict.fromkeys(its_groups):
            by_group[group].append(incident.id)
    return dict(sorted(by_group.items()))


def _link_group(links: Links, incidents: list[Incident], members: Members) -> None:
    waiter = next((incident for incident in incidents if incident.cause in WAITED), None)
    absence = find_absence(waiter, members) if waiter else None
    if absence:
        # An exception in a rank that turned up all the same is not why the others waited.
        awaited = {members[rank].pid for rank in absence.ranks if rank in members}
        incidents = [
            incident
            for incident in incidents
            if incident.cause is not Cause.APPLICATION_ERROR
            or incident.rank in absence.ranks
            or awaited.intersection(pids_of(incident))
        ]
    origins = {origin.id: origin for origin in map(links.origin, incidents)}
    root = max(origins.values(), key=lambda incident: _claim(incident, members))
    if root.cause is Cause.COLLECTIVE_PEER_LOST:
        return
    for incident in incidents:
        if incident.id == root.id or links.find(incident.caused_by) or not _is_of_a_rank(incident):
            continue
        if incident.cause not in WAITED and (incident.cause, incident.signal) == (root.cause, root.signal):
            links.repeat(root, incident)
        elif incident.cause in CAN_FOLLOW:
            links.follow(incident, root)


def _is_of_a_rank(incident: Incident) -> bool:
    return incident.component in (Component.WORKER, Component.DRIVER, None)


def _claim(incident: Incident, members: Members) -> tuple[float, ...]:
    return (
        SYMPTOMS.index(incident.cause) if incident.cause in SYMPTOMS else len(SYMPTOMS),
        incident.role is Role.ROOT,
        # gloo and NCCL abort the process when a peer goes away.
        not (incident.cause is Cause.COLLECTIVE_CRASH and incident.signal == "SIGABRT"),
        explains(incident.cause),
        _failed_at_once(incident, members),
        -(incident.rank if incident.rank is not None else math.inf),
    )


def _failed_at_once(incident: Incident, members: Members) -> bool:
    """It hit an error of its own, such as a taken port, before it had waited for anyone."""
    own = own_call(incident, members)
    return bool(own and own[1].state is RankState.FAILED and (own[1].seconds or 0) < 1)
