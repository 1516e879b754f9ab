"""What only shows across incidents and nodes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from rayvitals.causes import Label, Role
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.incident_graph import groups_of
from rayvitals.diagnosis.cluster.ranks import few
from rayvitals.incident import Incident
from rayvitals.node import Node

MAX_DIFFERENCES = 20


class NoteKind(Label):
    BAD_NODE = "bad_node"
    ALL_NODES_FAIL = "all_nodes_fail"
    FAILURES_GATHER = "failures_gather"
    CRASH_LOOP = "crash_loop"
    SETTINGS_DIFFER = "settings_differ"
    VERSIONS_DIFFER = "versions_differ"


@dataclass(frozen=True)
class Note:
    kind: NoteKind
    text: str
    #: The hosts that it is about, or their addresses where the input has no host names.
    hosts: tuple[str, ...] = ()


def crash_loops(incidents: Iterable[Incident]) -> Iterator[Note]:
    for incident in incidents:
        if incident.role is Role.ROOT and not incident.recovered and len(groups_of(incident)) > 1:
            job = f"job {incident.job_id}" if incident.job_id else "a job"
            yield Note(
                NoteKind.CRASH_LOOP,
                f"Crash loop: {job} failed with {incident.cause} {incident.count} times, setting up a new "
                "group after each failure. Retrying has not helped; stop the run and fix the cause.",
            )


def node_differences(history: History) -> list[Note]:
    """Settings are compared within a group and versions within a session, where they should agree."""
    notes: list[Note] = []
    for members in history.groups.values():
        settings = {m.node: m.settings for m in members.values() if m.settings is not None}
        notes += _differences(NoteKind.SETTINGS_DIFFER, settings, absent="unset")
    sessions: dict[str, dict[Node, dict[str, str]]] = defaultdict(dict)
    for node, versions in history.versions.items():
        sessions[node.session][node] = {library: version for library, (_, version) in versions.items()}
    for nodes in sessions.values():
        # A node that never loaded torch does not differ from one that did.
        notes += _differences(NoteKind.VERSIONS_DIFFER, nodes, absent=None)
    return list(dict.fromkeys(notes))[:MAX_DIFFERENCES]


def _differences(kind: NoteKind, nodes: Mapping[Node, dict[str, str]], absent: str | None) -> Iterator[Note]:
    hosts_are_distinct = len({node.host for node in nodes}) == len(nodes)
    for name in sorted({name for values in nodes.values() for name in values}):
        holders: dict[str, list[Node]] = defaultdict(list)
        for node in sorted(nodes, key=lambda node: (node.host, node.ip)):
            if (value := nodes[node].get(name, absent)) is not None:
                holders[value].append(node)
        if len(holders) > 1:
            rarest_first = sorted(holders.items(), key=lambda item: len(item[1]))
            # NAME=value is the form in which masking knows a secret.
            parts = [
                f"{name}{' ' if value == absent or absent is None else '='}{value} on "
                + few(node.host if hosts_are_distinct else node.ip for node in its_nodes)
                for value, its_nodes in rarest_first[:6]
            ]
            odd = tuple(dict.fromkeys(node.host for node in rarest_first[0][1]))
            yield Note(kind, f"Nodes differ: {'; '.join(parts)}.", odd)
