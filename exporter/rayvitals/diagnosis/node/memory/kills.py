"""Puts the culprit before the victim of a kill for memory, and gives all of one shortage's kills one root."""

import math
from dataclasses import replace

from rayvitals.causes import Cause
from rayvitals.diagnosis.node.memory import culprit
from rayvitals.diagnosis.node.memory.history import MemoryHistory, Shortage
from rayvitals.diagnosis.node.memory.holders import whose
from rayvitals.diagnosis.node.state import Draft, Moment, ProcessRecord, State
from rayvitals.incident import Evidence, Incident
from rayvitals.memory import NEARLY_FULL, Usage
from rayvitals.settings.sources import SourceName

#: Kills this close together are of one shortage, and so are those that go on while its culprit stays.
TOGETHER_SECONDS, GOING_ON_SECONDS = 2.0, 60.0
#: Cascades do not alert, so a shortage that lasts is reported again.
LONGEST_SECONDS = 300.0
#: Memory that would have run out within this time, at its latest speed, was as good as full.
RUSH_SECONDS = 3.0
ALSO_KILLED, MOST_NAMED = "was killed with it.", 3


def is_kill(draft: Draft) -> bool:
    """As opposed to a driver's error that tells of one."""
    return draft.cause in (Cause.RAY_OOM_KILL, Cause.KERNEL_OOM_KILL) and draft.signal == "SIGKILL"


def with_culprit(state: State, victim: ProcessRecord, draft: Draft, time: float, now: Moment) -> Draft:
    """If it begins a shortage, the caller then gives that the id of its incident."""
    history = state.memory
    account = _account(history, victim, now.steady - (now.wall - time))
    if account is not None:
        history.ran_out = now.steady
    shortage = history.shortage
    if shortage and shortage.incident_id in state.incidents and time - shortage.first_kill < LONGEST_SECONDS:
        same_culprit = account is not None and account.culprit == shortage.culprit
        if abs(time - shortage.last_kill) < (GOING_ON_SECONDS if same_culprit else TOGETHER_SECONDS):
            shortage.last_kill = time
            return replace(draft, caused_by=shortage.incident_id, dedup_key=shortage.incident_id)
    history.shortage = Shortage(account.culprit if account else None, time, time)
    if account is None:
        return draft
    return replace(
        draft,
        summary=f"{account.summary} {draft.summary}".strip(),
        evidence=(Evidence(SourceName.MEMORY, account.table), *draft.evidence),
        advice=account.advice or draft.advice,
        dedup_key=account.workload_key,
    )


def with_victim(root: Incident, victim: str) -> Incident:
    """Ray may kill the grower and its bystanders at once, and then which is first is chance."""
    if root.summary.count(ALSO_KILLED) >= MOST_NAMED:
        return root
    return replace(root, summary=f"{root.summary} {victim} {ALSO_KILLED}")


def _account(history: MemoryHistory, victim: ProcessRecord, steady: float) -> culprit.Account | None:
    """None unless the node as a whole ran out. The kernel also enforces limits on single processes."""
    if history.usage is None:
        return None
    before = _fullest_before(history, victim, steady)
    if victim.dismissal and victim.dismissal.memory is not None:
        history.add_victim(steady, victim.life_id, whose(victim), victim.pid, victim.dismissal.memory)
    elif not _was_running_out(history, history.usage, before):
        return None
    return culprit.account(history, history.usage, before, victim.submission_id or victim.job_id)


def _fullest_before(history: MemoryHistory, victim: ProcessRecord, death: float) -> float:
    """The time of the sample that shows the shortage. A victim is seen to end only after it has let go."""
    known = history.trees.get(victim.life_id)
    if known and 0 < death - known.private.updated < GOING_ON_SECONDS:
        death = known.private.updated
    earlier = history.excess.between(-math.inf, death)
    recent = [each for each in earlier[:-1] if each.end > death - RUSH_SECONDS] + earlier[-1:]
    return max(recent, key=lambda each: (each.high, each.end)).end if recent else death


def _was_running_out(history: MemoryHistory, usage: Usage, steady: float) -> bool:
    room = -history.excess.at(steady)
    recent = history.excess.between(steady - 3 * RUSH_SECONDS, steady)[-2:]
    speed = (recent[1].high - recent[0].high) / (recent[1].end - recent[0].end or 1) if len(recent) > 1 else 0
    return room <= max((1 - NEARLY_FULL) * usage.limit, speed * RUSH_SECONDS)
