"""Notes on groups that have long been blocked without a hang, so that `explain` still says what goes on."""

from collections import defaultdict
from collections.abc import Iterator

from rayvitals.diagnosis.cluster.group import few
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.incident_graph import IncidentGraph, groups_of
from rayvitals.diagnosis.cluster.notes import Note, NoteKind
from rayvitals.diagnosis.cluster.pauses import PauseRecord
from rayvitals.diagnosis.cluster.root import holds_up
from rayvitals.rank_pause import Activity, GroupProgress


def long_waits(graph: IncidentGraph, history: History) -> Iterator[Note]:
    explained = {group for each in graph.incidents.values() if holds_up(each) for group in groups_of(each)}
    worlds: dict[str, list[tuple[PauseRecord, GroupProgress]]] = defaultdict(list)
    for record in history.pauses.values():
        for progress in record.last.groups if record.is_open else ():
            if progress.group == progress.world and progress.world not in explained:
                worlds[progress.world].append((record, progress))
    for world, ranks in sorted(worlds.items()):
        ranks.sort(key=lambda rank: rank[1].rank)
        if waiting := [(each, progress) for each, progress in ranks if each.last.waits and each.last.overdue]:
            first = waiting[0][0]
            numbers = few(str(progress.rank) for _, progress in waiting)
            who = f"ranks {numbers} have" if len(waiting) > 1 else f"rank {numbers} has"
            text = f"In group {world}, {who} been blocked for at least {first.seconds:.0f} s."
            hosts = tuple(dict.fromkeys(record.node.host for record, _ in waiting))
            job = first.process.submission_id or first.process.job_id
            yield Note(NoteKind.LONG_WAIT, f"{text} {_meanwhile(ranks)}", hosts, job, first.node.session)


def _meanwhile(ranks: list[tuple[PauseRecord, GroupProgress]]) -> str:
    for record, progress in ranks:
        if record.last.activity is Activity.WORKING:
            at = f", and was seen at {record.last.where}" if record.last.where else ""
            return f"Rank {progress.rank} on {record.node.host} is working{at}."
    if len(ranks) < ranks[0][1].size:
        return (
            "The others are making calls, or are on nodes that were not read; `--cluster` reads every node."
        )
    return "No other rank has been idle for as long."
