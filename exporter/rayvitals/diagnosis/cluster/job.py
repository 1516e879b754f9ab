"""A job, and its attempts to run."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rayvitals.diagnosis.cluster.group import Group
from rayvitals.diagnosis.cluster.incident_graph import groups_of
from rayvitals.diagnosis.cluster.root import best_first
from rayvitals.incident import Incident


@dataclass(frozen=True)
class Attempt:
    """One try at a distributed run: a group and its subgroups. A retry sets up new ones."""

    groups: frozenset[str]


@dataclass(frozen=True)
class Job:
    session: str | None
    #: None for the incidents that name no job, such as a daemon's.
    job_id: str | None
    #: By the name of each of its groups.
    attempts: Mapping[str, Attempt]
    #: The best root comes first.
    incidents: tuple[Incident, ...]

    def attempts_hit_by(self, incident: Incident) -> set[Attempt]:
        return {self.attempts[group] for group in groups_of(incident)}


def find_jobs(incidents: Iterable[Incident], groups: Iterable[Group]) -> list[Job]:
    """Each job that had an incident or set up a group."""
    found: dict[tuple[str | None, str | None], tuple[list[Incident], list[Group]]]
    found = defaultdict(lambda: ([], []))
    for incident in incidents:
        found[incident.session, incident.job_id][0].append(incident)
    for group in groups:
        found[group.session, group.job_id][1].append(group)
    return [
        Job(session, job_id, _attempts(its_incidents, its_groups), tuple(best_first(its_incidents)))
        for (session, job_id), (its_incidents, its_groups) in found.items()
    ]


def _attempts(incidents: Sequence[Incident], groups: Sequence[Group]) -> dict[str, Attempt]:
    """A group is a subgroup if one of its processes joined it while it was still in an earlier group."""
    parents = {name: name for incident in incidents for name in groups_of(incident)}
    outermost: dict[tuple[str, int | None], tuple[str, float]] = {}
    memberships = ((member, group.name) for group in groups for member in group.members.values())
    for member, name in sorted(memberships, key=lambda membership: membership[0].joined):
        process = (member.node.node_id, member.pid)
        if process not in outermost or outermost[process][1] <= member.joined:
            outermost[process] = (name, member.left)
        parents[name] = outermost[process][0]
    families = defaultdict(set)
    for name, parent in parents.items():
        families[parent].add(name)
    attempts = {parent: Attempt(frozenset(names)) for parent, names in families.items()}
    return {name: attempts[parent] for name, parent in parents.items()}
