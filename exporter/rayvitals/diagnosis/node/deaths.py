"""Judges the processes that have ended, causes before consequences, and then forgets them."""

from dataclasses import replace

from rayvitals.causes import Cause, Component, Routine
from rayvitals.diagnosis.node import (
    children,
    collectives,
    daemon_verdict,
    jobs,
    lost_children,
    signals,
    symptoms,
    verdict,
)
from rayvitals.diagnosis.node.incident_log import IncidentLog, format_component
from rayvitals.diagnosis.node.state import Draft, NodeFailure, ProcessRecord, State
from rayvitals.diagnosis.node.worker_verdict import judge_driver, judge_worker
from rayvitals.events import WorkerExited
from rayvitals.facts import NodeStopping, SignalReceived
from rayvitals.settings.sources import SourceName

#: How long the rest of a node gets to follow its raylet before a SIGTERM counts as a stranger's.
SHUTDOWN_SECONDS = 2.0
USERS = (Component.WORKER, Component.DRIVER)


def judge_due(log: IncidentLog, everything: bool = False) -> None:
    state, now = log.state, log.now.steady
    ended = [state.processes[pid] for pid in state.verdict_due]
    due = [process for process in ended if everything or state.verdict_due[process.pid] <= now]
    if not due:
        return
    critical = [process for process in ended if _is_critical(state, process)]
    if critical and not everything and _too_early(state, critical, now):
        for process in due:
            state.verdict_due[process.pid] = now + 0.05
        return
    if critical and (began := daemon_verdict.sweep_began(state)) is not None:
        _infer_stop(state, began)
    for process in sorted(critical, key=lambda process: daemon_verdict.causal_time(state, process)):
        close(log, process)
    # A rank that died comes before those that only lost it.
    for process in sorted(due, key=ProcessRecord.death_time):
        if state.processes.get(process.pid) is process:
            close(log, process)


def _infer_stop(state: State, time: float) -> None:
    state.status.on_stop(NodeStopping(time=time, source=SourceName.PROCESSES, on_purpose=True, text=""))


def _is_critical(state: State, process: ProcessRecord) -> bool:
    return process.component not in USERS or process.pid == state.launcher_pid


def _too_early(state: State, critical: list[ProcessRecord], now: float) -> bool:
    if state.critical_due is None:
        state.critical_due = min(state.verdict_due[process.pid] for process in critical)
    unsure = any(daemon_verdict.may_be_shutdown(state, process) for process in state.processes.values())
    return now < state.critical_due + (SHUTDOWN_SECONDS if unsure else 0.0)


def close(log: IncidentLog, process: ProcessRecord) -> None:
    if process.child is not None:
        children.close(log, process)
        return
    try:
        children.close_all(log, process)
        _judge(log, process)
    except Exception:
        # A fault of ours must not leave the worker counted as alive for good.
        told = any(isinstance(e, WorkerExited) and e.process.life_id == process.life_id for e in log.events)
        if process.component is Component.WORKER and not told:
            log.events.append(
                WorkerExited(time=log.now.wall, process=process.identity(), cause=Cause.UNKNOWN)
            )
        raise
    finally:
        log.state.forget(process)


def _judge(log: IncidentLog, process: ProcessRecord) -> None:
    state = log.state
    # Who sent a SIGKILL may follow from the verdict, so that one is counted afterwards.
    ending = verdict.ending_signal(process)
    _settle_signals(log, process, None if ending == "SIGKILL" else ending)
    symptoms.settle(log, process)
    judge = {Component.WORKER: judge_worker, Component.DRIVER: judge_driver}
    ruling = judge.get(process.component, daemon_verdict.judge_daemon)(state, process)
    code, signal = verdict.ending_code(process), verdict.ending_signal(process)
    cause = incident_id = None
    if ending == "SIGKILL" or (isinstance(ruling, Draft) and ruling.signal == "SIGKILL"):
        by_ray = isinstance(ruling, Routine) or ruling.cause is Cause.RAY_OOM_KILL
        _settle_signals(log, process, "SIGKILL", "raylet" if by_ray else None)
    if isinstance(ruling, Draft):
        code, signal = code if ruling.exit_code is None else ruling.exit_code, ruling.signal
        incident_id = _report(log, process, ruling, code)
        cause = (state.incident(incident_id) or ruling).cause
    elif process.component is Component.DRIVER and (known := state.incident(process.incident_id)):
        log.amend(replace(known, exit_code=code), process.death_time())
    collectives.leave_all(log, process, cause)
    if process.component is Component.DRIVER:
        jobs.on_driver_ended(log, process, ruling, incident_id, code)
        lost_children.on_drivers_failure(state, process, incident_id or process.uncaught_id)
    if process.component is Component.WORKER:
        exited = WorkerExited(
            time=max(process.started, process.end_time()),
            process=process.identity(),
            routine=ruling if isinstance(ruling, Routine) else None,
            cause=cause,
            exit_code=code,
            signal=signal,
            signals=tuple(process.signals),
            incident_id=incident_id,
        )
        log.events.append(exited)
    if _is_critical(state, process):
        # A driver that chose its exit code has shut its node down in order.
        chose = process.component is Component.DRIVER and process.goodbye is not None
        _update_status(state, process, None if chose else incident_id)


def _settle_signals(
    log: IncidentLog, process: ProcessRecord, ending: str | None, sender: str | None = None
) -> None:
    """Also counts the signal that ended the process, unless a source has reported it."""
    if ending:
        time, source = process.end_time(), SourceName.EXIT_STATUS
        process.new_signals.append(
            SignalReceived(time=time, source=source, signal=ending, sender_name=sender, hearsay=True)
        )
    signals.settle(log, process)


def _report(log: IncidentLog, process: ProcessRecord, failure: Draft, code: int | None) -> str:
    time = process.death_time()
    known, latest = log.state.incident(failure.known_as), log.state.incident(process.incident_id)
    if known is None and latest is not None and _same_trouble(latest.cause, failure.cause):
        known = latest if time - process.incident_time < verdict.LAST_LINE_SECONDS else None
    if known is not None:
        signal = known.signal or failure.signal
        log.amend(replace(known, exit_code=code, signal=signal, may_be_handled=False), time)
        return known.id
    failure = lost_children.explain_exit(log, process, failure)
    sent = signals.latest(process, failure.signal)
    sender = sent.sender.name if sent and sent.sender else None
    draft = replace(
        failure,
        exit_code=None if failure.signal else code,
        sender=sent.sender if sent and failure.cause is not Cause.KERNEL_OOM_KILL else None,
        dedup_key=failure.dedup_key or failure.caused_by or sender or "",
        fold_at_once=failure.caused_by is not None,
    )
    return log.report(process, symptoms.with_context(log.state, process, draft, time), time)


def _same_trouble(reported: Cause, ending: Cause) -> bool:
    return reported is ending or (reported is Cause.DEVICE_HARDWARE_FAULT and ending.after_device)


def _update_status(state: State, process: ProcessRecord, incident_id: str | None) -> None:
    """After the end of a critical process, which was routine if it has no incident."""
    state.critical_due = None
    time = daemon_verdict.causal_time(state, process)
    if incident_id is None:
        # A node that a driver started ends with that driver. A driver that only reconnects has not ended.
        launcher_gone = process.component is Component.DRIVER and process.end is not None and process.end.seen
        if state.status.stop is None and (process.component is Component.RAYLET or launcher_gone):
            _infer_stop(state, time)
    elif state.status.failure is None and process.component in daemon_verdict.HEAD_START:
        what = f"the {format_component(process.component)} (pid {process.pid})"
        state.status.failure = NodeFailure(time, incident_id, process.component, what)
