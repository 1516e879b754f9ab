"""Why a worker or a driver ended. No one piece of evidence is enough, so the order of questions matters."""

import re
from dataclasses import replace

from rayvitals.causes import Cause, Certainty, Component, Routine, SenderKind
from rayvitals.diagnosis.node import signals, symptoms, verdict
from rayvitals.diagnosis.node.crash_verdict import crash
from rayvitals.diagnosis.node.incident_log import subject
from rayvitals.diagnosis.node.state import Draft, ProcessRecord, State
from rayvitals.diagnosis.node.verdict import Verdict
from rayvitals.facts import ExitType
from rayvitals.incident import Evidence
from rayvitals.rules.crashes import CRASH_SIGNALS
from rayvitals.rules.routine_exits import routine_of
from rayvitals.settings.sources import SourceName

INTENDED = (ExitType.INTENDED_SYSTEM_EXIT, ExitType.INTENDED_USER_EXIT)
#: Slurm and systemd signal every process of a node in one sweep.
SWEEP_SECONDS = 0.25
#: Two deaths are seen by different means, so the later can seem a little earlier.
SKEW_SECONDS = 0.1
SIGNAL_SECONDS = 10.0
_EXIT_CODE = re.compile(r"exits with an exit code (-?\d{1,10})\b")


def judge_worker(state: State, process: ProcessRecord) -> Verdict:
    if dismissed := _killed_by_raylet(process):
        return dismissed
    crashed = crash(process)
    if routine := _intended(process) or _node_shutdown(state, process):
        return Routine.CRASH_AT_SHUTDOWN if crashed else routine
    if taken_along := _taken_along(state, process):
        return taken_along
    if process.cut_off is not None and process.failure is None and signals.latest(process, "SIGTERM"):
        # Older Ray does not log which workers it kills when it removes a placement group.
        return Routine.PLACEMENT_GROUP_REMOVED
    if _stopped_by_ray(process):
        return Routine.CRASH_AT_SHUTDOWN if crashed else Routine.RAY_STOPPED
    if oom := verdict.out_of_memory(state, process, silent_is_kill=_ray_would_have_said(process)):
        return oom
    if crashed and (earlier := _already_leaving(process)):
        return earlier
    failure = _constructor_failed(process) or crashed or _signalled(process) or _exited(process)
    failure = failure or _vanished(process)
    if _never_registered(process):
        return _start_failed(process, failure)
    return failure or Routine.RAY_STOPPED


def judge_driver(state: State, process: ProcessRecord) -> Verdict:
    """Its uncaught errors, SIGINTs and SIGTERMs are reported as they come."""
    if state.is_being_stopped(process, process.death_time()):
        return Routine.RAY_STOPPED
    signalled_by_ray = any(seen.sender_kind is SenderKind.RAY for seen in process.signals)
    if process.goodbye is not None and process.goodbye.exit_type in INTENDED:
        if signalled_by_ray or process.uncaught_id:
            return Routine.RAY_STOPPED
        return crash(process) or _exit_code(process) or Routine.JOB_FINISHED
    if _node_shutdown(state, process):
        return Routine.NODE_SHUTDOWN
    if taken_along := _taken_along(state, process):
        return taken_along
    if signalled_by_ray:
        return Routine.RAY_STOPPED
    if failure := verdict.out_of_memory(state, process, silent_is_kill=process.last_words) or crash(process):
        return failure
    if signal := verdict.ending_signal(process):
        reported = signal in ("SIGINT", "SIGTERM") and signals.latest(process, signal)
        return replace(verdict.by_signal(process, signal), known_as=process.incident_id if reported else None)
    if verdict.ending_code(process) != 0 and verdict.dying_line(process):
        return verdict.with_fatal_line(process, Draft(cause=Cause.EXITED, summary=""))
    return verdict.killed(process) or _exit_code(process) or Routine.JOB_FINISHED


def _exit_code(driver: ProcessRecord) -> Draft | None:
    """A driver's failure of which nothing else tells."""
    code = verdict.ending_code(driver)
    if not code or driver.uncaught_id or signals.ended_of_a_stop(driver, code):
        return None
    where = driver.exit_call.where if driver.exit_call else None
    at = f" at {where}" if where else ""
    return Draft(
        cause=Cause.EXITED,
        summary=f"{subject(driver)} ended with exit code {code}{at}.",
        evidence=verdict.status_evidence(driver) or (Evidence(SourceName.PROBE, f"exit({code})"),),
        advice=symptoms.READ_THE_OUTPUT,
        where=where,
    )


def _intended(process: ProcessRecord) -> Routine | None:
    goodbye, disconnect, dismissal = process.goodbye, process.disconnect, process.dismissal
    if goodbye is not None and goodbye.exit_type in INTENDED:
        return routine_of(goodbye.detail) or Routine.RAY_STOPPED
    if dismissal is not None and dismissal.time <= process.death_time() + SKEW_SECONDS:
        return dismissal.routine
    if disconnect is not None and disconnect.exit_type in INTENDED:
        return Routine.RAY_STOPPED if disconnect.graceful else Routine.PLACEMENT_GROUP_REMOVED
    return None


def _node_shutdown(state: State, process: ProcessRecord) -> Routine | None:
    stop, failure = state.status.stop or state.status.raylet_signalled, state.status.failure
    if stop is None or (failure is not None and failure.time <= stop.time):
        return None
    # If a driver stopped the node, this death may be why, so an earlier death is not part of the shutdown.
    by_driver = stop.by_pid in state.processes or stop.by_pid in state.judged
    swept = signals.latest(process, "SIGTERM") is not None and stop.on_purpose and not by_driver
    began = stop.time - SWEEP_SECONDS if swept else stop.time
    return Routine.NODE_SHUTDOWN if process.death_time() >= began else None


def _taken_along(state: State, process: ProcessRecord) -> Draft | None:
    node_failure, raylet_ended = state.status.failure, state.status.raylet_ended
    if node_failure is None or process.death_time() < node_failure.time - SKEW_SECONDS:
        return None
    line = verdict.dying_line(process)
    gave_up = line is not None and line.finding.cause is Cause.GCS_UNREACHABLE
    crashed = verdict.ending_signal(process) in CRASH_SIGNALS - {"SIGABRT"}
    # Without its GCS a node runs on for a minute, and its workers can still fail by themselves.
    on_its_own = crashed or (process.failure is not None and not gave_up)
    if on_its_own and (raylet_ended is None or process.death_time() < raylet_ended - SKEW_SECONDS):
        return None
    return Draft(
        cause=Cause.GCS_UNREACHABLE if node_failure.component is Component.GCS_SERVER else Cause.NODE_LOST,
        summary=f"{process.component.value.capitalize()} processes went down with {node_failure.what}.",
        certainty=Certainty.INFERRED,
        evidence=(node_failure.evidence_for(process.pid),),
        caused_by=node_failure.incident_id,
    )


def _stopped_by_ray(process: ProcessRecord) -> bool:
    sent = signals.latest(process, "SIGTERM") or signals.latest(process, "SIGKILL")
    by_ray = sent is not None and sent.sender_kind is SenderKind.RAY
    # The raylet also signals a worker that has already died by itself.
    if sent is not None and by_ray and sent.time <= process.death_time() and process.registered:
        return process.failure is None or "SIGTERM" in process.failure.detail
    call = process.exit_call
    return call is not None and call.by_ray and call.code == 0 and process.failure is None


def _already_leaving(process: ProcessRecord) -> Verdict | None:
    """Libraries often crash as Python exits, and that is not why it exited."""
    if process.winding_down is None and process.goodbye is None:
        return None
    before = replace(process, end=None, fatal_signal=None, crash=None)
    if reason := _constructor_failed(before) or _signalled(before) or _exited(before):
        return reason
    blamed = process.goodbye or process.failure or process.disconnect
    return None if blamed else Routine.CRASH_AT_SHUTDOWN


def _killed_by_raylet(process: ProcessRecord) -> Draft | None:
    dismissal, event, disconnect = process.dismissal, process.failure, process.disconnect
    cause = Cause.RAY_OOM_KILL
    if dismissal is not None and dismissal.cause is not None:
        cause, said = dismissal.cause, Evidence(dismissal.source, dismissal.text)
    elif event is not None and event.exit_type is ExitType.NODE_OUT_OF_MEMORY:
        said = Evidence(event.source, event.detail)
    elif disconnect is not None and disconnect.exit_type is ExitType.NODE_OUT_OF_MEMORY:
        said = Evidence(disconnect.source, "the raylet disconnected it as NODE_OUT_OF_MEMORY")
    else:
        return None
    for_memory = cause is Cause.RAY_OOM_KILL
    what = "was killed by Ray's memory monitor" if for_memory else "hung before it registered"
    signal = verdict.ending_signal(process) or "SIGKILL"
    return Draft(cause=cause, summary=f"{subject(process)} {what}.", signal=signal, evidence=(said,))


def _constructor_failed(process: ProcessRecord) -> Draft | None:
    accounts = (process.goodbye, process.disconnect, process.failure)
    told = any(account is not None and account.exit_type is ExitType.USER_ERROR for account in accounts)
    if not (told or process.constructor_raised):
        return None
    account = process.goodbye or process.failure
    detail = account.detail if account else "the raylet disconnected it as USER_ERROR" if told else ""
    failure = Draft(
        cause=Cause.APPLICATION_ERROR,
        summary=f"{subject(process)} ended because its actor's constructor raised.",
        evidence=(Evidence(SourceName.RAY_LOGS, detail),),
        known_as=process.incident_id,
    )
    finding = process.goodbye.finding if process.goodbye else None
    return verdict.explained_by(finding, SourceName.RAY_LOGS, failure, process) if finding else failure


def _signalled(process: ProcessRecord) -> Draft | None:
    signal = verdict.ending_signal(process)
    if signal is not None:
        return None if signal == "SIGKILL" else verdict.by_signal(process, signal)
    account = process.goodbye or process.failure
    if account is not None and "receives a SIGTERM" in account.detail:
        return verdict.by_signal(process, "SIGTERM", Evidence(account.source, account.detail))
    # The job's own handler may have ended it, by whatever means.
    for seen in reversed(process.signals):
        outsider = seen.sender_kind in (SenderKind.EXTERNAL, SenderKind.TERMINAL)
        by_itself = process.exit_call is not None or verdict.ending_code(process) is not None
        recent = 0 <= process.death_time() - seen.time < SIGNAL_SECONDS
        if outsider and by_itself and recent and seen.signal in ("SIGTERM", "SIGHUP"):
            return replace(verdict.by_signal(process, seen.signal), certainty=Certainty.INFERRED)
    return None


def _exited(process: ProcessRecord) -> Draft | None:
    account, call = process.goodbye or process.failure, process.exit_call
    told = _EXIT_CODE.search(account.detail) if account else None
    code = verdict.ending_code(process)
    unexpected = _ray_would_have_said(process) or not process.registered
    how, evidence = "", verdict.status_evidence(process)
    if account is not None and told:
        # Ray catches SystemExit, so the process's own status is 0.
        code, how, evidence = int(told[1]), "sys.exit", (Evidence(account.source, account.detail),)
    elif process.goodbye is not None or verdict.ending_signal(process) is not None:
        return None
    elif call is not None and (call.call != "exit" or unexpected):
        how = call.call
        evidence = (Evidence(call.source, f"{how}({'' if code is None else code})"), *evidence)
    elif code is None or not unexpected:
        return None
    by = f" by calling {how}" if how else ""
    with_code = "" if code is None else f" with code {code}"
    at = f" at {call.where}" if call and call.where else ""
    failure = Draft(
        cause=Cause.EXITED,
        exit_code=code,
        where=call.where if call else None,
        summary=f"{subject(process)} ended itself{by}{with_code}{at}.",
        evidence=evidence,
        dedup_key=f"{code} {call and call.where}",
    )
    # Python's own exits are the job's choice, whatever a library printed before.
    return failure if how in ("sys.exit", "os._exit") else verdict.with_fatal_line(process, failure)


def _ray_would_have_said(process: ProcessRecord) -> bool:
    """Whether an end with no reason is a failure. It is only if a routine end would have been logged."""
    if process.failure is not None or (process.disconnect is not None and not process.disconnect.graceful):
        return True
    # Ray reports every actor that fails. One that it does not report was stuck when Ray removed it.
    return process.logs_goodbye and not (process.is_actor and not process.last_words)


def _vanished(process: ProcessRecord) -> Draft | None:
    sure = _ray_would_have_said(process) or not process.registered
    sent = signals.latest(process, "SIGKILL")
    observed = verdict.ending_signal(process) == "SIGKILL" and process.last_words
    by_outsider = sent is not None and sent.sender_kind is SenderKind.EXTERNAL
    if (sure or observed or by_outsider) and (failure := verdict.killed(process)):
        return failure
    if not _ray_would_have_said(process):
        return None
    account = process.goodbye or process.failure
    told = account.detail.partition(". ")[0] if account else "it left without telling the raylet"
    failure = Draft(
        cause=Cause.UNKNOWN,
        summary=f"{subject(process)} died, and nothing shows why.",
        evidence=(Evidence(SourceName.RAY_LOGS, told), *verdict.status_evidence(process)),
    )
    if process.goodbye is not None and process.goodbye.finding is not None:
        return verdict.explained_by(process.goodbye.finding, process.goodbye.source, failure, process)
    return verdict.with_fatal_line(process, failure)


def _never_registered(process: ProcessRecord) -> bool:
    """Only where a registration would have been seen."""
    watched = process.probed or SourceName.RAY_LOGS in process.start_sources
    return watched and not (process.registered or process.goodbye or process.disconnect or process.failure)


def _start_failed(process: ProcessRecord, how: Draft | None) -> Draft:
    vague = (Cause.NATIVE_CRASH, Cause.EXITED, Cause.UNKNOWN, Cause.RAY_CHECK_FAILED, Cause.KILLED)
    if how is not None and how.cause not in vague:
        return how
    how = how or Draft(cause=Cause.UNKNOWN, summary="")
    unregistered = Evidence(SourceName.RAY_LOGS, "the raylet started it, and it never connected")
    return replace(
        how,
        cause=Cause.WORKER_START_FAILED,
        summary=f"{subject(process)} died before it registered. {how.summary}".strip(),
        evidence=(*how.evidence, *verdict.quote(process.last_output), unregistered),
        certainty=Certainty.OBSERVED,
        advice=None,
    )
