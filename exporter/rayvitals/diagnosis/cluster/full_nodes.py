"""Nodes whose last word was that their memory was nearly full. A killed container says no more."""

from collections.abc import Iterator
from dataclasses import replace

from rayvitals.causes import Cause
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.incident_graph import IncidentGraph
from rayvitals.diagnosis.cluster.notes import Note, NoteKind
from rayvitals.incident import Evidence
from rayvitals.settings.sources import SourceName


def full_node_notes(history: History) -> Iterator[Note]:
    for node, said in history.memory.items():
        if said.nearly_full:
            name = node.host or node.ip
            text = f"Memory was nearly full at the last report from {name}. {said.summary}"
            yield Note(NoteKind.MEMORY_NEARLY_FULL, text, (name,))


def add_to_lost_nodes(graph: IncidentGraph, history: History) -> None:
    """The cause stays `node_lost`: a full node can also be lost for another reason."""
    full = {node.node_id: said for node, said in history.memory.items() if said.nearly_full}
    for incident in list(graph.incidents.values()):
        is_loss = incident.cause is Cause.NODE_LOST and not incident.caused_by
        if is_loss and (said := full.get(incident.node_id or "")):
            summary = f"{incident.summary} Its memory was nearly full. {said.summary}"
            evidence = (*incident.evidence, Evidence(SourceName.MEMORY, said.table))
            graph.update(replace(incident, summary=summary, evidence=evidence))
