"""Why one of Ray's own processes ended, and which death came first."""

from dataclasses import replace

from rayvitals.causes import Cause, Certainty, Component, Kind, Routine, SenderKind
from rayvitals.diagnosis.node import signals, verdict
from rayvitals.diagnosis.node.crash_verdict import crash
from rayvitals.diagnosis.node.incident_log import subject
from rayvitals.diagnosis.node.state import Draft, NodeFailure, ProcessRecord, State
from rayvitals.diagnosis.node.verdict import Verdict
from rayvitals.incident import Evidence
from rayvitals.rules.crashes import DAEMON_CAUSES
from rayvitals.settings.sources import SourceName

#: The critical processes, which the node cannot do without, and how much earlier than seen each may
#: have died: a process takes longer to end than its dependants take to notice.
HEAD_START = {
    Component.DRIVER: 0.5,
    Component.RAYLET: 0.15,
    Component.GCS_SERVER: 0.05,
    Component.DASHBOARD_AGENT: 0.0,
    Component.RUNTIME_ENV_AGENT: 0.0,
}
SWEEP_SECONDS = 1.0


def causal_time(state: State, process: ProcessRecord) -> float:
    time = process.death_time() - HEAD_START.get(process.component, 0.0)
    gave_up, signalled = state.status.raylet_gave_up, state.status.raylet_signalled
    if process.component is Component.RAYLET and gave_up is not None:
        return max(process.death_time(), gave_up.time) + 0.001
    if process.component is Component.RAYLET and signalled is not None:
        return min(time, signalled.time)
    if gave_up is not None and gave_up.agent is process.component:
        return min(time, gave_up.time - 0.001)
    return time


def may_be_shutdown(state: State, process: ProcessRecord) -> bool:
    """A raylet's SIGTERM is routine if the rest of the node follows, which takes a moment to show."""
    running = state.status.stop is None and not state.status.is_failing()
    return running and _is_terminated_raylet(state, process) and _monitor_runs(state)


def sweep_began(state: State) -> float | None:
    """Slurm and systemd stop a node by signalling its processes in any order, the raylet perhaps last."""
    signalled, stop = state.status.raylet_signalled, state.status.stop
    if signalled is None or state.status.is_failing() or _monitor_runs(state):
        return None
    firsts = (_first_sigterm(each) for each in state.processes.values() if each.component in DAEMON_CAUSES)
    earlier = [time for time in firsts if time is not None and 0 < signalled.time - time < SWEEP_SECONDS]
    # A launcher also stops the node when just one of its daemons has died.
    if stop is not None and stop.time <= signalled.time and sum(time < stop.time for time in earlier) < 2:
        return None
    return min([signalled.time, *earlier])


def _first_sigterm(process: ProcessRecord) -> float | None:
    times = [seen.time for seen in process.signals if seen.signal == "SIGTERM"]
    return min(times + [new.time for new in process.new_signals if new.signal == "SIGTERM"], default=None)


def judge_daemon(state: State, process: ProcessRecord) -> Verdict:
    failure, stop = state.status.failure, state.status.stop
    # A daemon that exits after a stop is a normal shutdown, unless it depended on one that had already died.
    dependant = process.component in HEAD_START and process.component is not Component.GCS_SERVER
    if stop is not None and process.death_time() >= stop.time and not (failure and dependant):
        return Routine.NODE_SHUTDOWN
    if failure is not None and (dependant or _followed(process, failure)):
        return Draft(
            cause=DAEMON_CAUSES[process.component],
            summary=f"{subject(process)} went down with {failure.what}.",
            evidence=(*verdict.quote(state.status.raylet_gave_up), failure.evidence_for(process.pid)),
            signal=verdict.ending_signal(process),
            certainty=Certainty.OBSERVED if state.status.raylet_gave_up else Certainty.INFERRED,
            caused_by=failure.incident_id,
        )
    if _in_a_sweep(state, process):
        return Routine.NODE_SHUTDOWN
    return verdict.out_of_memory(state, process) or _own_failure(state, process)


def _followed(process: ProcessRecord, failure: NodeFailure) -> bool:
    """Whether a daemon that can outlive the node died of its failure. Each exits once the GCS stays away."""
    by_signal = verdict.ending_signal(process) or verdict.went_silently(process)
    gave_up = failure.component is Component.GCS_SERVER and not by_signal
    return gave_up or failure.component is Component.DRIVER or abs(process.death_time() - failure.time) < 1.0


def _is_terminated_raylet(state: State, process: ProcessRecord) -> bool:
    # Even with no log to say so, a raylet that exits with 0 was asked to.
    asked = state.status.raylet_signalled or verdict.ending_code(process) == 0
    return process.component is Component.RAYLET and bool(asked or signals.latest(process, "SIGTERM"))


def _monitor_runs(state: State) -> bool:
    """Only a stop of the whole node ends the log monitor."""
    monitors = (process for process in state.processes.values() if process.component is Component.LOG_MONITOR)
    return any(process.end is None for process in monitors)


def _in_a_sweep(state: State, process: ProcessRecord) -> bool:
    sent = signals.latest(process, "SIGTERM")
    by_ray = sent is not None and sent.sender_kind is SenderKind.RAY
    asked = state.status.raylet_gave_up is None and _is_terminated_raylet(state, process)
    return asked and (by_ray or not _monitor_runs(state))


def _own_failure(state: State, process: ProcessRecord) -> Draft:
    meaning, signal = DAEMON_CAUSES[process.component], verdict.ending_signal(process)
    if crashed := crash(process):
        return replace(crashed, cause=meaning) if crashed.cause.kind is Kind.CRASH else crashed
    if killed := verdict.killed(process):
        return replace(killed, cause=meaning, certainty=Certainty.OBSERVED)
    if signal in ("SIGINT", "SIGHUP"):
        return verdict.by_signal(process, signal)
    gave_up = state.status.raylet_gave_up
    lost_an_agent = process.component is Component.RAYLET and gave_up is not None
    if signals.latest(process, "SIGTERM") is not None and not lost_an_agent:
        alone = Evidence(SourceName.PROCESSES, "it got SIGTERM, and nobody was stopping the rest of the node")
        return verdict.by_signal(process, "SIGTERM", alone)
    code, gone = verdict.ending_code(process), Evidence(SourceName.PROCESSES, f"pid {process.pid} is gone")
    said = verdict.quote(process.last_output) if code else ()
    failure = Draft(
        cause=Cause.AGENT_DIED if lost_an_agent else meaning,
        summary=f"{subject(process)} " + ("died." if code is None else f"exited with code {code}."),
        signal=signal,
        exit_code=code,
        evidence=(*verdict.quote(gave_up), *(verdict.status_evidence(process) or [gone]), *said),
    )
    return failure if lost_an_agent else verdict.with_fatal_line(process, failure)
