"""The pauses of this node's ranks, and the hangs that they alone are enough to show."""

from dataclasses import replace

from rayvitals.causes import Cause, Role
from rayvitals.diagnosis.hang_incidents import describe_hang, own_failure
from rayvitals.diagnosis.late_rank import Hang, Rank, find_hangs
from rayvitals.diagnosis.node.incident_log import REMEMBERED, IncidentLog
from rayvitals.diagnosis.node.state import OpenHang, ProcessRecord, remember
from rayvitals.events import PauseChanged, PauseKept
from rayvitals.facts import RankPaused, RankSeen
from rayvitals.rank_pause import Ending, RankPause


def on_paused(log: IncidentLog, process: ProcessRecord, fact: RankPaused) -> None:
    if process.pause and process.pause.since != fact.pause.since:
        _end(log, process, Ending.WENT_ON, fact.time)
    _change(log, process, fact.pause, fact.time, fact.kept)
    log.state.pauses_changed = True


def on_seen(log: IncidentLog, process: ProcessRecord, fact: RankSeen) -> None:
    if (pause := process.pause) and pause.since != fact.since:
        # Nothing saw in which groups it went on.
        process.pause = replace(pause, moved_in=tuple(each.group for each in pause.groups))
        _end(log, process, Ending.WENT_ON, fact.time)


def on_process_end(log: IncidentLog, process: ProcessRecord) -> None:
    _end(log, process, Ending.PROCESS_ENDED, process.death_time())


def report_hangs(log: IncidentLog) -> None:
    """After all of a step's facts, so that no rank is judged by a state that it has already left."""
    state = log.state
    if not state.pauses_changed:
        return
    state.pauses_changed = False
    living = (each for each in state.processes.values() if each.end is None)
    ranks = [Rank(log.node, each.identity(), each.pause, each.child) for each in living if each.pause]
    for hang in find_hangs(ranks):
        _report(log, hang)


def _report(log: IncidentLog, hang: Hang) -> None:
    state, ((root, subject), *cascades) = log.state, describe_hang(hang)
    known = state.hangs.get(hang.world)
    if known is None or not known.waiting:
        late = next(((each.rank.pid, each.progress.group) for each in hang.late), None)
        known = OpenHang(root.id, late=late)
        remember(state.hangs, hang.world, known, REMEMBERED)
        if subject and (failure := own_failure(subject, state.incidents.values())):
            root = replace(root, role=Role.CASCADE, caused_by=failure.id)
        if root.id not in state.incidents:
            log.open(root, state.processes[subject.pid] if subject else None)
    waiters = (*(member.rank for member in hang.blocked), *(link.rank for link in hang.held_up))
    known.waiting = sorted({*known.waiting, *(rank.pid for rank in waiters)})
    for incident, rank in cascades:
        if rank and incident.id not in state.incidents:
            known.cascades.append(incident.id)
            log.open(replace(incident, caused_by=known.root), state.processes[rank.pid])


def _end(log: IncidentLog, process: ProcessRecord, ending: Ending, time: float) -> None:
    if process.pause:
        _change(log, process, replace(process.pause, ending=ending), time, kept=True)


def _change(log: IncidentLog, process: ProcessRecord, pause: RankPause, time: float, kept: bool) -> None:
    kind = PauseKept if kept else PauseChanged
    log.events.append(kind(time=time, process=process.identity(), pause=pause, child=process.child))
    process.pause = None if pause.ending else pause
    for world, hang in list(log.state.hangs.items()) if pause.ending else ():
        if process.pid in hang.waiting:
            hang.waiting.remove(process.pid)
            hang.has_moved |= bool(pause.moved_in)
        elif hang.late and hang.late[0] == process.pid:
            hang.has_moved |= hang.late[1] in pause.moved_in
        else:
            continue
        if pause.ending is Ending.PROCESS_ENDED or (hang.has_moved and not hang.waiting):
            del log.state.hangs[world]
            if pause.ending is Ending.WENT_ON and not _ended_in_errors(log, hang):
                for incident_id in (hang.root, *hang.cascades):
                    log.recover(incident_id, time)


def _ended_in_errors(log: IncidentLog, hang: OpenHang) -> bool:
    """A rank that comes after the others have timed out mends nothing."""
    followers = (each for each in log.state.incidents.values() if each.caused_by == hang.root)
    return any(each.cause is not Cause.COLLECTIVE_HANG for each in followers)
