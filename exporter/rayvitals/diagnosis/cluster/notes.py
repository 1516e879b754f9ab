"""What only shows across incidents and nodes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from rayvitals.causes import Label, Role
from rayvitals.diagnosis.cluster.differences import differences, releases
from rayvitals.diagnosis.cluster.group import few
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.job import Job
from rayvitals.node import Node

MAX_DIFFERENCES = 20


class NoteKind(Label):
    BAD_NODE = "bad_node"
    ALL_NODES_FAIL = "all_nodes_fail"
    FAILURES_GATHER = "failures_gather"
    CRASH_LOOP = "crash_loop"
    STANDSTILL = "standstill"
    LONG_WAIT = "long_wait"
    MEMORY_NEARLY_FULL = "memory_nearly_full"
    SETTINGS_DIFFER = "settings_differ"
    VERSIONS_DIFFER = "versions_differ"


@dataclass(frozen=True)
class Note:
    kind: NoteKind
    text: str
    #: The hosts that it is about, or their addresses where the input has no host names.
    hosts: tuple[str, ...] = ()
    #: The job that it is about, by the name that its user knows.
    job: str | None = None
    session: str | None = None


def crash_loops(jobs: Iterable[Job]) -> Iterator[Note]:
    for job in jobs:
        for incident in job.incidents:
            failed = incident.role is Role.ROOT and not incident.recovered
            if failed and len(job.attempts_hit_by(incident)) > 1:
                yield Note(
                    NoteKind.CRASH_LOOP,
                    f"Crash loop: job {job.id} failed with {incident.cause} {incident.count} times, setting "
                    "up a new group after each failure. Retrying has not helped; stop the run and fix the "
                    "cause.",
                )


def node_differences(history: History) -> list[Note]:
    """Settings are compared within a group and versions within a session, where they should agree."""
    notes: list[Note] = []
    for group in history.groups.values():
        settings = {each.node: each.settings for each in group.members.values() if each.settings is not None}
        notes += _differences(NoteKind.SETTINGS_DIFFER, settings)
    sessions: dict[str, dict[Node, dict[str, str]]] = defaultdict(dict)
    for node, versions in history.versions.items():
        sessions[node.session][node] = releases({name: version for name, (_, version) in versions.items()})
    for nodes in sessions.values():
        notes += _differences(NoteKind.VERSIONS_DIFFER, nodes)
    return list(dict.fromkeys(notes))[:MAX_DIFFERENCES]


def _differences(kind: NoteKind, nodes: Mapping[Node, dict[str, str]]) -> Iterator[Note]:
    hosts_are_distinct = len({node.host for node in nodes}) == len(nodes)
    by_host = {node: nodes[node] for node in sorted(nodes, key=lambda node: (node.host, node.ip))}
    # A node that never loaded torch does not differ from one that did.
    for name, rarest_first in differences(by_host, may_lack=lambda _: kind is NoteKind.VERSIONS_DIFFER):
        # Masking recognises a secret in the form NAME=value.
        separator = "=" if kind is NoteKind.SETTINGS_DIFFER else " "
        parts = [
            (f"{name} unset on " if value is None else f"{name}{separator}{value} on ")
            + few(node.host if hosts_are_distinct else node.ip for node in holders)
            for value, holders in rarest_first[:6]
        ]
        odd = tuple(dict.fromkeys(node.host for node in rarest_first[0][1]))
        yield Note(kind, f"Nodes differ: {'; '.join(parts)}.", odd)
