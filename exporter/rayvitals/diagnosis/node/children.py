"""Keeps a record of each of a worker's descendants, and judges how it ended."""

from dataclasses import replace
from signal import Signals

from rayvitals import facts
from rayvitals.causes import Cause, Certainty, SenderKind
from rayvitals.diagnosis.node import collectives, lost_children, orphans, signals, symptoms, verdict
from rayvitals.diagnosis.node.crash_verdict import crash
from rayvitals.diagnosis.node.incident_log import IncidentLog, subject
from rayvitals.diagnosis.node.state import LEAVING_SECONDS, Draft, Kin, Loss, ProcessRecord, State, remember
from rayvitals.incident import Child, Evidence
from rayvitals.rules.crashes import CRASH_SIGNALS

#: How long a child's handler may take to end it.
HANDLER_SECONDS = 10.0
SWEEP_SECONDS = 5.0
#: Ray kills a worker's children just before it says that the worker is leaving.
CLEAN_UP_SECONDS = 0.05
REMEMBERED = 256
KILLS_REMEMBERED = 32
MOST_LIVING = 4096
#: A shell passes on its command's signal as an exit code.
RELAYED = {128 + each.value: each.name for each in Signals if each.value < 32}
SHELLS = ("sh", "bash", "dash", "zsh", "ash", "ksh")
FOR_FRAMES = (
    "This child had no crash handler, so it left no frames. To get them next time, set "
    "PYTHONFAULTHANDLER=1 or RAYVITALS_WATCH_SIGNALS=SEGV,BUS,FPE,ILL,ABRT for a Python child, or run it "
    "with ulimit -c unlimited for a core file."
)


def on_started(state: State, fact: facts.ChildStarted) -> ProcessRecord | None:
    worker = _parent(state, fact.worker_pid)
    if worker is None or not fact.pid:
        return None
    kin = state.kin.setdefault(worker.pid, Kin())
    known = state.processes.get(fact.pid)
    if known is not None and known.child is not None:
        known.child = Child(fact.pid, fact.name or known.child.name)
        return known
    if known is not None or fact.time - kin.ended.get(fact.pid, 0.0) < LEAVING_SECONDS:
        return None
    if len(kin.living) >= MOST_LIVING:
        return None
    kin.living.add(fact.pid)
    kin.newest_started = max(kin.newest_started, fact.time)
    child = state.processes[fact.pid] = ProcessRecord(
        worker.life_id, fact.pid, worker.component, fact.time, fact.time, worker_pid=worker.pid
    )
    child.child = Child(fact.pid, fact.name)
    child.kills_are_noted = fact.parent_is_python and worker.last_words
    return inherit(state, child)


def inherit(state: State, child: ProcessRecord) -> ProcessRecord:
    """A child works for whatever its worker does now, and prints to its worker's files."""
    worker = state.processes[child.worker_pid or 0]
    child.worker_id, child.name, child.is_actor = worker.worker_id, worker.name, worker.is_actor
    child.job_id, child.submission_id, child.labels = worker.job_id, worker.submission_id, worker.labels
    child.workload, child.fatal_line = worker.workload, worker.fatal_line
    child.device_finding = child.device_finding or worker.device_finding
    child.devices = child.devices or worker.devices
    return child


def on_became_driver(state: State, driver: ProcessRecord, worker_pid: int | None) -> None:
    if worker := _parent(state, worker_pid):
        state.kin.setdefault(worker.pid, Kin())
        driver.started_by = worker.pid


def _parent(state: State, pid: int | None) -> ProcessRecord | None:
    worker = state.processes.get(pid or 0)
    if worker is None or not worker.is_worker():
        return None
    # A supervisor's child is a job's entrypoint, and how that ends is the job's outcome.
    return None if state.submission_of(worker) or (worker.name or "").endswith("JobSupervisor") else worker


def on_signal_sent(state: State, worker: ProcessRecord, fact: facts.SignalSentInFamily) -> None:
    kin = state.kin.setdefault(worker.pid, Kin())
    if fact.to_pid is None:
        remember(kin.swept, fact.signal, fact.time, REMEMBERED)
    elif fact.to_pid != fact.by_pid or fact.to_pid == worker.pid:
        remember(kin.signalled, fact.to_pid, fact.time, REMEMBERED)
    elif child := state.processes.get(fact.to_pid):
        child.new_signals.append(
            facts.SignalReceived(time=fact.time, source=fact.source, signal=fact.signal, sender_pid=child.pid)
        )


def on_found_dead(log: IncidentLog, worker: ProcessRecord, fact: facts.ChildFoundDead) -> None:
    state, kin = log.state, log.state.kin.setdefault(worker.pid, Kin())
    signal = fact.signal or (RELAYED.get(fact.exit_code or 0) if fact.name in SHELLS else None)
    if signal is None or (
        fact.child_pid not in state.processes and _was_dismissed(kin, fact.child_pid, fact.time, signal)
    ):
        return
    was_reaped = fact.child_pid in kin.reaped
    if fact.reaped:
        remember(kin.reaped, fact.child_pid, fact, REMEMBERED)
    # A parent may reap its child long after the death was seen from outside.
    if not was_reaped and any(loss.draft and loss.child.pid == fact.child_pid for loss in kin.losses):
        return
    start = facts.ChildStarted(
        time=fact.time, source=fact.source, pid=fact.child_pid, worker_pid=worker.pid, name=fact.name
    )
    known = state.processes.get(fact.child_pid)
    child = known if known is not None and known.child else on_started(state, start)
    if child is not None:
        time = min(fact.time, child.end.time) if child.end and child.end.seen else fact.time
        code = None if fact.signal else fact.exit_code
        child.end = facts.ProcessEnded(time=time, source=fact.source, signal=fact.signal, exit_code=code)
        child.kills_are_noted = True
        state.verdict_due.setdefault(child.pid, log.now.steady + verdict.VERDICT_DELAY)


def keep_kill(state: State, pid: int, kill: facts.OomKill) -> None:
    """The kernel may name a child before we know of it. Of its reports, the longest says most."""
    known = state.unclaimed_oom_kills.get(pid)
    if known is None or kill.time - known.time > LEAVING_SECONDS or len(kill.text) > len(known.text):
        remember(state.unclaimed_oom_kills, pid, kill, KILLS_REMEMBERED)


def close_all(log: IncidentLog, worker: ProcessRecord) -> None:
    """Before the worker's own verdict, which may follow from theirs."""
    state, kin = log.state, log.state.kin.get(worker.pid)
    living = [state.processes[pid] for pid in sorted(kin.living)] if kin else []
    for child in sorted(living, key=ProcessRecord.death_time):
        close(log, child)
        if child.end is None:
            orphans.leave_behind(state, child)


def close(log: IncidentLog, child: ProcessRecord) -> None:
    try:
        _judge(log, child)
    finally:
        log.state.forget(child)


def _judge(log: IncidentLog, child: ProcessRecord) -> None:
    """A child's death is kept as a loss. It becomes an incident when something follows from it."""
    state, time = log.state, child.death_time()
    worker, kin = state.processes[child.worker_pid or 0], state.kin[child.worker_pid or 0]
    remember(kin.ended, child.pid, time, REMEMBERED)
    kill = state.unclaimed_oom_kills.pop(child.pid, None)
    if kill and abs(time - kill.time) < LEAVING_SECONDS:
        child.oom = max(filter(None, (child.oom, kill)), key=lambda report: len(report.text))
    signals.settle(log, inherit(state, child))
    symptoms.settle(log, child)
    failure = _failure(state, worker, kin, child) if child.end else None
    if failure is not None:
        sent = signals.latest(child, failure.signal)
        sender = sent.sender if sent and failure.cause is not Cause.KERNEL_OOM_KILL else None
        failure = replace(failure, sender=sender, dedup_key=f"child {failure.dedup_key}")
        kept = replace(child, libraries=None, crash=None, memberships=dict(child.memberships))
        loss = Loss(time=time, child=kept, draft=symptoms.with_context(state, child, failure, time))
        lost_children.add(kin, loss)
        # The other ranks cannot go on without it, wherever they are.
        if child.memberships:
            lost_children.report(log, loss)
    collectives.leave_all(log, child, failure.cause if failure else None)


def _failure(state: State, worker: ProcessRecord, kin: Kin, child: ProcessRecord) -> Draft | None:
    time, end = child.death_time(), child.end
    relayed = RELAYED.get(end.exit_code or 0) if end and child.child and child.child.name in SHELLS else None
    if end and relayed:
        failure = _failure(
            state, worker, kin, replace(child, end=replace(end, signal=relayed, exit_code=None))
        )
        said = Evidence(end.source, f"the shell exited with {end.exit_code}, as it does after a {relayed}")
        return failure and replace(
            failure,
            summary=failure.summary.replace(subject(child), f"A command of {_lower(subject(child))}", 1),
            certainty=Certainty.INFERRED,
            evidence=(said, *failure.evidence[:-1]),
        )
    signal = verdict.ending_signal(child)
    if child.oom is None and (_was_dismissed(kin, child.pid, time, signal) or _stops(state, time)):
        return None
    if crashed := crash(child):
        has_frames = child.crash or child.libraries or crashed.cause is not Cause.NATIVE_CRASH
        return crashed if has_frames else replace(crashed, advice=FOR_FRAMES)
    # Before the count is claimed: the kill that it stands for may be the worker's own.
    if child.oom is None and _is_cleaned_up(worker, child):
        return None
    if oom := verdict.out_of_memory(state, child, silent_is_kill=False):
        return oom
    return _signalled(state, child, signal)


def _signalled(state: State, child: ProcessRecord, signal: str | None) -> Draft | None:
    sent = signals.latest(child, signal) or (child.signals[-1] if signal is None and child.signals else None)
    if sent is not None and _is_of_the_family(state, child, sent.sender.pid if sent.sender else None):
        return None
    by_outsider = sent is not None and sent.sender_kind in (SenderKind.EXTERNAL, SenderKind.TERMINAL)
    if signal is None:
        # Its handler ended it, as Ray's does in a forked child.
        if sent and by_outsider and child.death_time() - sent.time < HANDLER_SECONDS:
            asked = sent.signal in ("SIGTERM", "SIGHUP", "SIGINT")
            failure = replace(verdict.by_signal(child, sent.signal), certainty=Certainty.INFERRED)
            return failure if asked else None
        return None
    # `timeout` signals itself along with its command.
    unasked = child.kills_are_noted and child.child is not None and child.child.name != "timeout"
    by_ray = sent is not None and sent.sender_kind is SenderKind.RAY
    if signal == "SIGPIPE" or by_ray or not (by_outsider or unasked):
        return None
    return verdict.by_signal(child, signal)


def _is_of_the_family(state: State, child: ProcessRecord, pid: int | None) -> bool:
    if pid is None or pid == child.pid:
        return False
    sender = state.processes.get(pid)
    lives_there = sender is not None and (sender.worker_pid or sender.pid) == child.worker_pid
    return lives_there or pid in state.kin[child.worker_pid or 0].ended


def _was_dismissed(kin: Kin, pid: int, time: float, signal: str | None) -> bool:
    """By its family. A crash on its way out does not count either."""
    sweeps = [kin.swept.get(signal, 0.0)] if signal else list(kin.swept.values())
    return kin.asked_to_end(pid, time) or (
        signal not in CRASH_SIGNALS and any(0 <= time - at < SWEEP_SECONDS for at in sweeps)
    )


def _is_cleaned_up(worker: ProcessRecord, child: ProcessRecord) -> bool:
    left = lost_children.leaving_since(worker)
    found_by_parent = child.end is not None and child.end.source == symptoms.PROBE
    return left is not None and child.death_time() > left - (0.0 if found_by_parent else CLEAN_UP_SECONDS)


def _stops(state: State, time: float) -> bool:
    stop = state.status.stop or state.status.raylet_signalled or state.status.failure
    return stop is not None and time >= stop.time


def _lower(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]
