"""Why a worker or a driver ended. No one piece of evidence is enough, so the order of questions matters."""

import re
from dataclasses import replace

from rayvitals.causes import Cause, Certainty, Component, Routine, SenderKind
from rayvitals.diagnosis.node import signals, verdict
from rayvitals.diagnosis.node.crash_verdict import crash
from rayvitals.diagnosis.node.incident_log import subject
from rayvitals.diagnosis.node.state import ProcessRecord, State
from rayvitals.diagnosis.node.verdict import Failure, Verdict
from rayvitals.facts import ExitType
from rayvitals.incident import Evidence

#: Words in the reason that Ray gives for an intended exit. The first that fits wins.
REASONS = (
    ("it was idle", Routine.IDLE),
    ("ray.kill", Routine.RAY_KILL),
    ("all references to the actor were removed", Routine.OUT_OF_SCOPE),
    ("out of scope", Routine.OUT_OF_SCOPE),
    ("max_call", Routine.MAX_CALLS),
    ("exit_actor", Routine.EXIT_ACTOR),
    ("__ray_terminate__", Routine.EXIT_ACTOR),
    ("ray.cancel", Routine.CANCELLED),
    ("placement group", Routine.PLACEMENT_GROUP_REMOVED),
    ("owner has died", Routine.JOB_FINISHED),
    ("job has finished", Routine.JOB_FINISHED),
    ("job finished", Routine.JOB_FINISHED),
    ("exit code 0", Routine.EXIT_ACTOR),
)
INTENDED = (ExitType.INTENDED_SYSTEM_EXIT, ExitType.INTENDED_USER_EXIT)
#: Slurm and systemd signal every process of a node in one sweep.
SWEEP_SECONDS = 0.25
#: Two deaths are seen by different means, so the later can seem a little earlier.
FALL_SECONDS = 0.1
SIGNAL_SECONDS = 10.0
_EXIT_CODE = re.compile(r"exits with an exit code (-?\d{1,10})\b")


def judge_worker(state: State, process: ProcessRecord) -> Verdict:
    if process.dismissal is not None and process.dismissal.cause is not None:
        return _dismissed(
            process, process.dismissal.cause, Evidence(process.dismissal.source, process.dismissal.text)
        )
    if process.failure is not None and process.failure.exit_type is ExitType.NODE_OUT_OF_MEMORY:
        return _dismissed(
            process, Cause.RAY_OOM_KILL, Evidence(process.failure.source, process.failure.detail)
        )
    if process.disconnect is not None and process.disconnect.exit_type is ExitType.NODE_OUT_OF_MEMORY:
        said = Evidence(process.disconnect.source, "the raylet disconnected it as NODE_OUT_OF_MEMORY")
        return _dismissed(process, Cause.RAY_OOM_KILL, said)
    crashed = crash(process)
    if routine := _intended(process) or _node_shutdown(state, process):
        return Routine.CRASH_AT_SHUTDOWN if crashed else routine
    if taken_along := _taken_along(state, process):
        return taken_along
    if process.cut_off is not None and process.failure is None and signals.latest(process, "SIGTERM"):
        # Older Ray's log names no worker as it removes one's placement group.
        return Routine.PLACEMENT_GROUP_REMOVED
    if _stopped_by_ray(process):
        return Routine.CRASH_AT_SHUTDOWN if crashed else Routine.RAY_STOPPED
    if oom := verdict.out_of_memory(state, process, silent_is_kill=_ray_would_have_said(process)):
        return oom
    if crashed and (earlier := _already_leaving(process)):
        return earlier
    failure = (
        _constructor_failed(process)
        or crashed
        or _signalled(process)
        or _exited(process)
        or _vanished(process)
    )
    if _never_registered(process):
        return _start_failed(process, failure)
    return failure or Routine.RAY_STOPPED


def judge_driver(state: State, process: ProcessRecord) -> Verdict:
    """A driver's exit code is its own business. Its uncaught errors and SIGINTs are reported as they come."""
    left = process.goodbye is not None and process.goodbye.exit_type in INTENDED
    if left or _node_shutdown(state, process):
        return Routine.JOB_FINISHED
    signal = verdict.ending_signal(process)
    sent = signals.latest(process, signal)
    if taken_along := _taken_along(state, process):
        return taken_along
    if any(seen.sender_kind is SenderKind.RAY for seen in process.signals):
        return Routine.RAY_STOPPED
    failure = verdict.out_of_memory(state, process, silent_is_kill=process.last_words) or crash(process)
    if failure is None and signal is not None and signal != "SIGKILL":
        known = process.incident_id if sent is not None and signal in ("SIGINT", "SIGTERM") else None
        failure = replace(verdict.by_signal(process, signal), known_as=known)
    failure = failure or verdict.killed(process)
    if failure is None and verdict.ending_code(process) != 0 and verdict.dying_line(process):
        failure = verdict.with_fatal_line(process, Failure(cause=Cause.EXITED, summary=""))
    return failure or Routine.JOB_FINISHED


def _intended(process: ProcessRecord) -> Routine | None:
    goodbye, disconnect, dismissal = process.goodbye, process.disconnect, process.dismissal
    if goodbye is not None and goodbye.exit_type in INTENDED:
        return next((reason for words, reason in REASONS if words in goodbye.detail), Routine.RAY_STOPPED)
    if dismissal is not None and dismissal.time <= process.death_time() + FALL_SECONDS:
        return dismissal.routine
    if disconnect is not None and disconnect.exit_type in INTENDED:
        return Routine.RAY_STOPPED if disconnect.graceful else Routine.PLACEMENT_GROUP_REMOVED
    return None


def _node_shutdown(state: State, process: ProcessRecord) -> Routine | None:
    stop = state.stopping or state.raylet_signalled
    if stop is None or (state.node_failure is not None and state.node_failure.time <= stop.time):
        return None
    # A driver that stops the node on hearing of this very death follows it just as closely.
    by_driver = stop.by_pid is not None and stop.by_pid in (state.processes.keys() | state.judged.keys())
    swept = signals.latest(process, "SIGTERM") is not None and stop.on_purpose and not by_driver
    return Routine.NODE_SHUTDOWN if process.death_time() >= stop.time - SWEEP_SECONDS * swept else None


def _taken_along(state: State, process: ProcessRecord) -> Failure | None:
    node_failure = state.node_failure
    if node_failure is None or process.death_time() < node_failure.time - FALL_SECONDS:
        return None
    line = verdict.dying_line(process)
    gave_up = line is not None and line.finding.cause is Cause.GCS_UNREACHABLE
    crashed = verdict.ending_signal(process) in signals.CRASH_SIGNALS - {"SIGABRT"}
    # Without its GCS a node runs on for a minute, and its workers can still fail by themselves.
    on_its_own = crashed or (process.failure is not None and not gave_up)
    if on_its_own and (
        state.raylet_ended is None or process.death_time() < state.raylet_ended - FALL_SECONDS
    ):
        return None
    return Failure(
        cause=Cause.GCS_UNREACHABLE if node_failure.component is Component.GCS_SERVER else Cause.NODE_LOST,
        summary=f"{process.component.value.capitalize()} processes went down with {node_failure.what}.",
        certainty=Certainty.INFERRED,
        evidence=(Evidence("processes", f"pid {process.pid} ended after {node_failure.what}"),),
        caused_by=node_failure.incident_id,
    )


def _stopped_by_ray(process: ProcessRecord) -> bool:
    sent = signals.latest(process, "SIGTERM") or signals.latest(process, "SIGKILL")
    by_ray = sent is not None and sent.sender_kind is SenderKind.RAY
    # The raylet also sweeps up, with a signal, after a worker that has died by itself.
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


def _dismissed(process: ProcessRecord, cause: Cause, evidence: Evidence) -> Failure:
    what = (
        "was killed by Ray's memory monitor" if cause is Cause.RAY_OOM_KILL else "hung before it registered"
    )
    signal = verdict.ending_signal(process) or "SIGKILL"
    return Failure(cause=cause, summary=f"{subject(process)} {what}.", signal=signal, evidence=(evidence,))


def _constructor_failed(process: ProcessRecord) -> Failure | None:
    accounts = (process.goodbye, process.disconnect, process.failure)
    told = any(account is not None and account.exit_type is ExitType.USER_ERROR for account in accounts)
    if not (told or process.constructor_raised):
        return None
    account = process.goodbye or process.failure
    detail = account.detail if account else "the raylet disconnected it as USER_ERROR" * told
    failure = Failure(
        cause=Cause.APPLICATION_ERROR,
        summary=f"{subject(process)} ended because its actor's constructor raised.",
        evidence=(Evidence("ray_logs", detail),),
        known_as=process.incident_id,
    )
    finding = process.goodbye.finding if process.goodbye else None
    return verdict.explained_by(finding, "ray_logs", failure, process) if finding else failure


def _signalled(process: ProcessRecord) -> Failure | None:
    signal = verdict.ending_signal(process)
    if signal is not None:
        return None if signal == "SIGKILL" else verdict.by_signal(process, signal)
    account = process.goodbye or process.failure
    if account is not None and "receives a SIGTERM" in account.detail:
        failure = verdict.by_signal(process, "SIGTERM")
        return replace(failure, evidence=(*failure.evidence, Evidence(account.source, account.detail)))
    # The job's own handler may have ended it, by whatever means.
    for seen in reversed(process.signals):
        outsider = seen.sender_kind in (SenderKind.EXTERNAL, SenderKind.TERMINAL)
        by_itself = process.exit_call is not None or verdict.ending_code(process) is not None
        recent = 0 <= process.death_time() - seen.time < SIGNAL_SECONDS
        if outsider and by_itself and recent and seen.signal in ("SIGTERM", "SIGHUP"):
            return replace(verdict.by_signal(process, seen.signal), certainty=Certainty.INFERRED)
    return None


def _exited(process: ProcessRecord) -> Failure | None:
    account, call = process.goodbye or process.failure, process.exit_call
    told = _EXIT_CODE.search(account.detail) if account else None
    code = verdict.ending_code(process)
    if account is not None and told:
        # Ray catches SystemExit, so the process's own status is 0.
        code, how, evidence = int(told[1]), "sys.exit", Evidence(account.source, account.detail)
    elif process.goodbye is not None or verdict.ending_signal(process) is not None:
        return None
    elif call is not None and (
        call.call != "exit" or _ray_would_have_said(process) or not process.registered
    ):
        how, evidence = call.call, Evidence(call.source, f"{call.call}({'' if code is None else code})")
    elif code is not None and (_ray_would_have_said(process) or not process.registered):
        how, evidence = "", Evidence("", "")
    else:
        return None
    summary = f"{subject(process)} ended itself" + f" by calling {how}" * bool(how)
    summary += f" with code {code}" * (code is not None) + (
        f" at {call.where}." if call and call.where else "."
    )
    failure = Failure(
        cause=Cause.EXITED,
        exit_code=code,
        summary=summary,
        evidence=(evidence, *(() if told else verdict.status_evidence(process))),
        dedup_key=f"{code} {call and call.where}",
    )
    # Python's own exits are the job's choice, whatever a library printed before.
    return failure if how in ("sys.exit", "os._exit") else verdict.with_fatal_line(process, failure)


def _ray_would_have_said(process: ProcessRecord) -> bool:
    """Ray ends workers abruptly too, so silence means a failure only where we would have heard why."""
    if process.failure is not None or (process.disconnect is not None and not process.disconnect.graceful):
        return True
    # Ray reports every actor that fails. One that it does not report was stuck when Ray removed it.
    return process.logs_goodbye and not (process.is_actor and not process.last_words)


def _vanished(process: ProcessRecord) -> Failure | None:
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
    failure = Failure(
        cause=Cause.UNKNOWN,
        summary=f"{subject(process)} died, and nothing shows why.",
        evidence=(Evidence("ray_logs", told), *verdict.status_evidence(process)),
    )
    if process.goodbye is not None and process.goodbye.finding is not None:
        return verdict.explained_by(process.goodbye.finding, process.goodbye.source, failure, process)
    return verdict.with_fatal_line(process, failure)


def _never_registered(process: ProcessRecord) -> bool:
    """Only where a registration would have been seen."""
    watched = process.probed or "ray_logs" in process.start_sources
    return watched and not (process.registered or process.goodbye or process.disconnect or process.failure)


def _start_failed(process: ProcessRecord, how: Failure | None) -> Failure:
    vague = (Cause.NATIVE_CRASH, Cause.EXITED, Cause.UNKNOWN, Cause.RAY_CHECK_FAILED, Cause.KILLED)
    if how is not None and how.cause not in vague:
        return how
    output = process.last_output
    failure = replace(
        how or Failure(cause=Cause.UNKNOWN, summary=""),
        cause=Cause.WORKER_START_FAILED,
        summary=f"{subject(process)} died before it registered. {how.summary if how else ''}".strip(),
        certainty=Certainty.OBSERVED,
        advice=None,
    )
    said = Evidence(output.source, output.text) if output else Evidence("", "")
    unregistered = Evidence("ray_logs", "the raylet started it, and it never connected")
    return replace(failure, evidence=(*failure.evidence, said, unregistered))
