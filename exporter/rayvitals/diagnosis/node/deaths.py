"""Judges the processes that have ended, causes before consequences, and closes their processes."""

from dataclasses import replace

from rayvitals.causes import Cause, Component, Routine, advice
from rayvitals.diagnosis.node import collectives, daemon_verdict, hardware, signals, symptoms, verdict
from rayvitals.diagnosis.node.incident_log import IncidentLog, format_component
from rayvitals.diagnosis.node.state import NodeFailure, ProcessRecord, State
from rayvitals.diagnosis.node.verdict import Failure, Verdict
from rayvitals.diagnosis.node.worker_verdict import judge_driver, judge_worker
from rayvitals.events import WorkerExited
from rayvitals.facts import NodeStopping, SignalReceived

# The kernel logs an OOM kill after it sends SIGKILL, and the raylet a disconnect after it, too.
VERDICT_DELAY = 0.3
#: How long the rest of a node gets to follow its raylet before a SIGTERM counts as a stranger's.
SHUTDOWN_SECONDS = 2.0
JUDGED_REMEMBERED = 20_000
USERS = (Component.WORKER, Component.DRIVER)


def judge_due(log: IncidentLog, everything: bool = False) -> None:
    state, now = log.state, log.now.steady
    ended = [state.processes[pid] for pid in state.verdict_due]
    due = [process for process in ended if everything or state.verdict_due[process.pid] <= now]
    if not due:
        return
    critical = [process for process in ended if _holds_up_the_node(state, process)]
    if critical and not everything and _too_early(state, critical, now):
        for process in due:
            state.verdict_due[process.pid] = now + 0.05
        return
    if critical and (began := daemon_verdict.sweep_began(state)) is not None:
        state.note_stop(NodeStopping(time=began, source="processes", on_purpose=True, text=""))
    for process in sorted(critical, key=lambda process: daemon_verdict.causal_time(state, process)):
        close(log, process)
    # A rank that died comes before those that only lost it.
    for process in sorted(due, key=ProcessRecord.death_time):
        if state.processes.get(process.pid) is process:
            close(log, process)


def _holds_up_the_node(state: State, process: ProcessRecord) -> bool:
    return process.component not in USERS or process.pid == state.launcher_pid


def _too_early(state: State, critical: list[ProcessRecord], now: float) -> bool:
    if state.critical_due is None:
        state.critical_due = min(state.verdict_due[process.pid] for process in critical)
    raylets = [process for process in state.processes.values() if process.component is Component.RAYLET]
    unsure = any(daemon_verdict.may_be_shutdown(state, process) for process in raylets)
    return now < state.critical_due + SHUTDOWN_SECONDS * unsure


def close(log: IncidentLog, process: ProcessRecord) -> None:
    try:
        _judge(log, process)
    finally:
        _forget(log.state, process)


def _judge(log: IncidentLog, process: ProcessRecord) -> None:
    state = log.state
    _count_ending_signal(process)
    signals.settle(log, process)
    symptoms.settle(log, process)
    judge = {Component.WORKER: judge_worker, Component.DRIVER: judge_driver}
    ruling = judge.get(process.component, daemon_verdict.judge_daemon)(state, process)
    incident_id = None
    if isinstance(ruling, Failure):
        if ruling.signal == "SIGKILL":
            _count_ending_signal(process, "SIGKILL")
            signals.settle(log, process)
        incident_id = _report(log, process, ruling)
        if known := state.incidents.get(incident_id):
            ruling = replace(ruling, cause=known.cause)
    elif process.component is Component.DRIVER:
        log.amend(process.incident_id, process.death_time(), exit_code=verdict.ending_code(process))
    collectives.leave_all(log, process, ruling.cause if isinstance(ruling, Failure) else None)
    if process.component is Component.WORKER:
        log.events.append(_exit_event(process, ruling, incident_id))
    if _holds_up_the_node(state, process):
        _note_consequences(state, process, ruling, incident_id)


def _count_ending_signal(process: ProcessRecord, inferred: str | None = None) -> None:
    if signal := inferred or verdict.ending_signal(process):
        time = process.end.time if process.end and process.end.seen else process.death_time()
        observation = SignalReceived(
            time=time, source="exit_status", pid=process.pid, signal=signal, hearsay=True
        )
        process.new_signals.append(observation)


def _report(log: IncidentLog, process: ProcessRecord, failure: Failure) -> str:
    time = process.death_time()
    code = failure.exit_code if failure.exit_code is not None else verdict.ending_code(process)
    known = log.state.incidents.get(failure.known_as or "")
    latest = log.state.incidents.get(process.incident_id or "")
    if known is None and latest is not None and _same_trouble(latest.cause, failure.cause):
        known = latest if time - process.incident_time < verdict.LAST_LINE_SECONDS else None
    if known is not None:
        log.amend(known.id, time, exit_code=code, signal=known.signal or failure.signal)
        return known.id
    sent = signals.latest(process, failure.signal)
    oom = failure.cause is Cause.KERNEL_OOM_KILL
    fields = {
        "cause": failure.cause,
        "summary": failure.summary,
        "advice": failure.advice or advice(failure.cause),
        "evidence": failure.evidence,
        "caused_by": failure.caused_by,
    }
    return log.report(
        process,
        time=time,
        certainty=failure.certainty,
        signal=failure.signal,
        exit_code=None if failure.signal else code,
        sender=sent.sender if sent and not oom else None,
        dedup_key=failure.dedup_key or failure.caused_by or "",
        fold_at_once=failure.caused_by is not None,
        **collectives.with_setup_evidence(process, hardware.blame(log.state, process, time, fields)),
    )


def _same_trouble(reported: Cause, ending: Cause) -> bool:
    on_broken_device = reported is Cause.DEVICE_HARDWARE_FAULT
    return reported is ending or (on_broken_device and ending in hardware.LOOKALIKES | hardware.IF_NAMED)


def _exit_event(process: ProcessRecord, ruling: Verdict, incident_id: str | None) -> WorkerExited:
    failure = ruling if isinstance(ruling, Failure) else None
    told = failure.exit_code if failure else None
    return WorkerExited(
        time=max(
            process.started, process.end.time if process.end and process.end.seen else process.death_time()
        ),
        process=process.identity(),
        routine=ruling if isinstance(ruling, Routine) else None,
        cause=failure.cause if failure else None,
        exit_code=told if told is not None else verdict.ending_code(process),
        signal=failure.signal if failure else verdict.ending_signal(process),
        signals=tuple(process.signals),
        incident_id=incident_id,
    )


def _note_consequences(
    state: State, process: ProcessRecord, ruling: Verdict, incident_id: str | None
) -> None:
    state.critical_due = None
    time = daemon_verdict.causal_time(state, process)
    if isinstance(ruling, Routine):
        # Where a driver started the node, the node ends with it. One that only connects anew has not ended.
        launcher_gone = process.component is Component.DRIVER and process.end is not None and process.end.seen
        if state.stopping is None and (process.component is Component.RAYLET or launcher_gone):
            state.stopping = NodeStopping(time=time, source="processes", on_purpose=True, text="")
    elif state.node_failure is None and incident_id and process.component in daemon_verdict.HEAD_START:
        what = f"the {format_component(process.component)} (pid {process.pid})"
        state.node_failure = NodeFailure(time, incident_id, process.component, what)


def _forget(state: State, process: ProcessRecord) -> None:
    del state.processes[process.pid]
    state.pids_by_worker_id.pop(process.worker_id or "", None)
    state.verdict_due.pop(process.pid, None)
    state.settle_due.pop(process.pid, None)
    state.waiting_pids.discard(process.pid)
    state.judged.pop(process.pid, None)
    state.judged[process.pid] = process.death_time()
    if len(state.judged) > JUDGED_REMEMBERED:
        state.judged = dict(list(state.judged.items())[JUDGED_REMEMBERED // 2 :])
