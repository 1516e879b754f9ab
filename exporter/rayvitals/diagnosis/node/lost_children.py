"""What follows from a child's death: its worker's error, its exit or its wait. Until one does, nothing."""

import re
from dataclasses import replace
from typing import TypeVar

from rayvitals import facts
from rayvitals.causes import Blame, Cause, Family, Kind
from rayvitals.diagnosis.node.incident_log import IncidentLog, tidy
from rayvitals.diagnosis.node.state import Draft, Kin, Loss, ProcessRecord, State, Symptom
from rayvitals.facts import Waiting
from rayvitals.incident import Evidence

#: How long a worker's call must stand still after a death.
STILL_SECONDS = 10.0
#: Of one core. Ray's own threads take about a hundredth in a worker that does nothing.
BUSY_SHARE = 0.1
#: A worker that has not noticed the death may still be using up what the child had given it.
WORK_SECONDS = 20.0
#: For an exit or an error that says nothing of a child; and for one that does, once the worker has gone on.
AT_ONCE_SECONDS, SOON_SECONDS = 2.0, 10.0
#: While it has not gone on: for an exit, and for an error that may be of a timeout.
EXIT_SECONDS, TIMEOUT_SECONDS = 30.0, 600.0
#: A parent can see the child's pipes close before the kernel says that it has ended.
SKEW_SECONDS = 1.0
#: Children that die so close together died of one thing, and the first is the root.
TOGETHER_SECONDS = 5.0
REMEMBERED = 16

_CLOSED = r"EOFError|BrokenPipe|ConnectionReset"
_OF_A_DEATH = re.compile(
    r"Dead(?!l)|Died|BrokenProcessPool|ProcessExited|ChildFailed|SIG[A-Z]{3,4}\b"
    r"|(?i:\b(?:dead|died|killed|crashed|not alive)\b)"
)
_OF_SILENCE = re.compile(
    rf"{_CLOSED}|ConnectionRefused|ConnectionError|^Empty\b|^TimeoutError"
    r"|(?i:\b(?:exited|terminated|(?:exit|return) ?(?:code|status)|engine|child|subprocess)\b)"
)
_OF_A_MISTAKE = re.compile(r"(?:Key|Value|Type|Index|Attribute|Name|ZeroDivision|Import|NotImplemented)Error")
#: The worker has itself seen that command end in another way.
_OF_ANOTHER_COMMAND = re.compile(r"non-zero exit status (?:\d\d?|1[01]\d|12[0-8])\b")

Followed = TypeVar("Followed", bound=Draft)


def add(kin: Kin, loss: Loss) -> None:
    kin.losses = [*kin.losses[1 - REMEMBERED :], loss]


def report(log: IncidentLog, loss: Loss) -> str | None:
    """Opens its incident, or opens it again."""
    if incident := log.state.incident(loss.incident_id):
        log.amend(replace(incident, recovered=False, may_be_handled=False, blocks_worker=False), log.now.wall)
    elif loss.draft is not None:
        loss.incident_id = log.report(loss.child, loss.draft, loss.time)
    return loss.incident_id if log.state.incident(loss.incident_id) else None


def on_childs_error(state: State, child: ProcessRecord, draft: Draft, incident_id: str, time: float) -> None:
    """The worker's error may follow from that one too."""
    kept = replace(child, symptoms=[], tallies={}, memberships={})
    loss = Loss(time=time, child=kept, incident_id=draft.caused_by or incident_id)
    add(state.kin[child.worker_pid or 0], loss)


def on_drivers_failure(state: State, driver: ProcessRecord, incident_id: str | None) -> None:
    """An engine that connects to Ray has incidents of its own, and its worker's error still follows."""
    if incident_id and (kin := state.kin.get(driver.started_by or 0)):
        time = driver.death_time()
        kept = ProcessRecord(driver.life_id, driver.pid, driver.component, driver.started, time)
        add(kin, Loss(time=time, child=kept, incident_id=incident_id))


def is_part_of_a_shutdown(state: State, child: ProcessRecord, symptom: Symptom) -> bool:
    """A child that is told to stop, or whose parent hangs up on it, often ends with an error."""
    if child.worker_pid is None or symptom.channel != "error":
        return False
    left, told = leaving_since(state.processes[child.worker_pid]), state.kin[child.worker_pid].signalled
    if any(since is not None and since <= symptom.time for since in (left, told.get(child.pid))):
        return True
    return bool(re.match(_CLOSED, symptom.said)) and _behind_error(state, child, symptom) is None


def leaving_since(worker: ProcessRecord) -> float | None:
    signs = (worker.end, worker.exit_call, worker.goodbye, worker.disconnect, worker.winding_down)
    return min((sign.time for sign in (*signs, worker.dismissal, worker.fatal_signal) if sign), default=None)


def awaits_a_child(state: State, process: ProcessRecord) -> bool:
    """Whether a failure that its error may follow from is still to be judged."""
    worker = process.worker_pid or process.pid
    if not process.symptoms or worker not in state.kin:
        return False
    raised = process.symptoms[0].time
    pending = (state.processes[pid] for pid in (*state.verdict_due, *state.settle_due) if pid != process.pid)
    return any(
        (each.end is not None and each.end.time < raised + SKEW_SECONDS)
        or any(symptom.time < raised for symptom in each.symptoms)
        for each in pending
        if worker in (each.worker_pid, each.started_by)
    )


def explain_error(log: IncidentLog, process: ProcessRecord, draft: Symptom) -> Symptom:
    """Makes a cascade of a worker's or a child's error, if it follows from a child's failure."""
    loss = _behind_error(log.state, process, draft)
    if loss is None:
        return draft
    # A DataLoader knows what its worker's SIGBUS means.
    if loss.draft and loss.draft.cause is Cause.NATIVE_CRASH and draft.cause is Cause.SHM_EXHAUSTED:
        evidence = (*loss.draft.evidence, *draft.evidence[:1])
        loss.draft = replace(loss.draft, cause=draft.cause, advice=draft.advice, evidence=evidence)
    return _following(log, loss, draft)


def explain_exit(log: IncidentLog, worker: ProcessRecord, failure: Draft) -> Draft:
    """The same for a worker that ended itself, or that its family ended."""
    kin, time = log.state.kin.get(worker.pid), worker.death_time()
    if kin is None or failure.caused_by:
        return failure
    signalled = max(kin.signalled.get(worker.pid, 0.0), kin.swept.get(failure.signal or "", 0.0))
    by_family = failure.cause.kind is Kind.STOP and time - signalled < SOON_SECONDS
    if not (failure.cause is Cause.EXITED or by_family):
        return failure
    fitting = [
        loss
        for loss in kin.losses
        if (gap := time - _known_since(kin, loss)) > -SKEW_SECONDS
        and (gap < AT_ONCE_SECONDS or (not loss.outlived and (gap < EXIT_SECONDS or loss.holds_up)))
    ]
    return _following(log, _first(kin, fitting), failure) if fitting else failure


def on_observed(log: IncidentLog, worker: ProcessRecord, seen: facts.WorkerObserved) -> None:
    kin = log.state.kin.get(worker.pid)
    if kin is None or leaving_since(worker) is not None:
        return
    hung = []
    for loss in [each for each in kin.losses if each.time < seen.time - seen.seconds]:
        if seen.cpu_share > BUSY_SHARE:
            loss.worked_seconds += seen.seconds
        if loss.outlived:
            continue
        noticed = _was_noticed(kin, loss, seen)
        went_on = seen.call is None or seen.cpu_share > BUSY_SHARE
        loss.outlived = (went_on and noticed) or loss.worked_seconds > WORK_SECONDS
        if loss.outlived or (loss.holds_up and (went_on or seen.call != loss.call)):
            _recover(log, loss, seen.time)
        if not _stands_still(log.state, loss, seen, noticed) or seen.call != loss.call:
            loss.still_seconds = 0.0
        else:
            loss.still_seconds += seen.seconds
        loss.call = seen.call
        if loss.still_seconds >= STILL_SECONDS and not loss.followed:
            hung.append(loss)
    if hung and not any(loss.holds_up for loss in kin.losses):
        _report_wait(log, worker, _first(kin, hung), seen)


def _stands_still(state: State, loss: Loss, seen: facts.WorkerObserved, noticed: bool) -> bool:
    if seen.call is None or max(seen.cpu_share, seen.children_cpu_share) > BUSY_SHARE:
        return False
    if not noticed:
        # A loop that sleeps between its steps looks like a job that has little to do.
        return not seen.woke or seen.waiting in (Waiting.EVENTS, Waiting.OTHER)
    others = (each for each in state.processes.values() if each.worker_pid == loss.child.worker_pid)
    replaced = any(each.started > loss.time - SKEW_SECONDS and each.end is None for each in others)
    return seen.waiting is Waiting.OTHER and not seen.woke and not replaced


def _was_noticed(kin: Kin, loss: Loss, seen: facts.WorkerObserved) -> bool:
    """By the job's own code. A pool's thread or a fork server reaps a child and tells nobody."""
    reaped = kin.reaped.get(loss.child.pid)
    if reaped is None:
        return loss.draft is None
    # The main thread of an async or threaded actor only waits for events, and other threads run its calls.
    return reaped.by_pid == seen.pid and (reaped.by_main_thread or seen.waiting is Waiting.EVENTS)


def _report_wait(log: IncidentLog, worker: ProcessRecord, loss: Loss, seen: facts.WorkerObserved) -> None:
    text = f"worker {worker.pid} has stood still in {seen.call} for {loss.still_seconds:.0f} s since then"
    waits, more = f" The worker has been waiting in {seen.call} ever since.", Evidence(seen.source, text)
    if loss.draft is not None and loss.incident_id is None:
        draft = loss.draft
        loss.draft = replace(draft, summary=draft.summary + waits, evidence=(*draft.evidence, more))
    if incident := log.state.incident(report(log, loss)):
        log.amend(replace(incident, blocks_worker=True, evidence=tidy((*incident.evidence, more))), seen.time)
    loss.holds_up = True


def _recover(log: IncidentLog, loss: Loss, time: float) -> None:
    incident, loss.holds_up = log.state.incident(loss.incident_id), False
    # A device that would not initialise speaks against the host, whatever the job does next.
    if incident and not loss.followed and incident.cause.blame is not Blame.HOST:
        log.recover(incident.id, time)


def _behind_error(state: State, process: ProcessRecord, symptom: Symptom) -> Loss | None:
    kin = state.kin.get(process.worker_pid or process.pid)
    if kin is None or symptom.channel != "error" or symptom.said.startswith("TimeoutExpired"):
        return None
    earlier = [
        loss
        for loss in kin.losses
        if loss.child.pid != process.pid
        and loss.time < symptom.time + (SKEW_SECONDS if _is_a_death(loss) else 0.0)
    ]
    fitting = [loss for loss in earlier if re.search(rf"\b{loss.child.pid}\b", symptom.said)]
    # An error that names a fault of its own is no mere consequence.
    if not fitting and (symptom.cause.family is Family.PROCESS or symptom.cause.after_peer):
        fitting = [loss for loss in earlier if _fits(kin, loss, process, symptom)]
    elif not fitting:
        fitting = [loss for loss in earlier if _is_passed_on(state, loss, process, symptom)]
    return _first(kin, fitting) if fitting else None


def _is_passed_on(state: State, loss: Loss, process: ProcessRecord, symptom: Symptom) -> bool:
    """Whether the worker raises its child's error again. Two children may each have the same fault."""
    failure = loss.draft or state.incident(loss.incident_id)
    recent = process.child is None and symptom.time - loss.time < SOON_SECONDS
    return recent and failure is not None and failure.cause is symptom.cause


def _fits(kin: Kin, loss: Loss, process: ProcessRecord, symptom: Symptom) -> bool:
    gap, reaped = symptom.time - _known_since(kin, loss), kin.reaped.get(loss.child.pid)
    if reaped and reaped.signal and reaped.by_pid == process.pid and _OF_ANOTHER_COMMAND.search(symptom.said):
        return False
    if _OF_A_DEATH.search(symptom.said):
        # An engine that died in an idle worker is missed only by the next call, however late that comes.
        replaced = kin.newest_started > loss.time or loss.worked_seconds > WORK_SECONDS
        return gap < SOON_SECONDS or not (loss.outlived and replaced)
    if _OF_SILENCE.search(symptom.said):
        return gap < SOON_SECONDS or (not loss.outlived and (gap < TIMEOUT_SECONDS or loss.holds_up))
    # A child's vague error may as well be its own, the same as its sibling's.
    may_follow = process.child is None or loss.draft is not None
    return may_follow and gap < AT_ONCE_SECONDS and not _OF_A_MISTAKE.match(symptom.said)


def _is_a_death(loss: Loss) -> bool:
    return loss.draft is not None or loss.child.child is None


def _known_since(kin: Kin, loss: Loss) -> float:
    reaped = kin.reaped.get(loss.child.pid)
    return max(loss.time, reaped.time) if reaped else loss.time


def _first(kin: Kin, fitting: list[Loss]) -> Loss:
    """The latest of them, or the death that it came of. One that the worker had dealt with is not that."""
    latest = max(fitting, key=lambda loss: loss.time)

    def led_to_it(loss: Loss) -> bool:
        reaped = kin.reaped.get(loss.child.pid)
        dealt_with = reaped and reaped.by_pid == loss.child.worker_pid and reaped.time < latest.time
        return 0 < latest.time - loss.time < TOGETHER_SECONDS and not (dealt_with or loss.outlived)

    return min([latest, *filter(led_to_it, kin.losses)], key=lambda loss: loss.time)


def _following(log: IncidentLog, loss: Loss, draft: Followed) -> Followed:
    root = report(log, loss)
    if root is None:
        return draft
    loss.followed = True
    advice = (
        f"This followed from the failure of the child process {loss.child.pid}. Start from that incident."
    )
    return replace(draft, caused_by=root, may_be_handled=False, advice=advice)
