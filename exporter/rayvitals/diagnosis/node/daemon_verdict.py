"""Why one of Ray's own processes ended, and which death came first."""

from dataclasses import replace

from rayvitals.causes import Cause, Certainty, Component, Routine, SenderKind
from rayvitals.diagnosis.node import signals, verdict
from rayvitals.diagnosis.node.crash_verdict import crash
from rayvitals.diagnosis.node.incident_log import subject
from rayvitals.diagnosis.node.state import NodeFailure, ProcessRecord, State
from rayvitals.diagnosis.node.verdict import Failure, Verdict
from rayvitals.incident import Evidence

MEANING = {
    Component.RAYLET: Cause.NODE_LOST,
    Component.GCS_SERVER: Cause.GCS_UNREACHABLE,
    Component.DASHBOARD_AGENT: Cause.AGENT_DIED,
    Component.RUNTIME_ENV_AGENT: Cause.AGENT_DIED,
    Component.LOG_MONITOR: Cause.LOG_MONITOR_FAILED,
    Component.DASHBOARD: Cause.DASHBOARD_DIED,
}
#: Those that the node cannot do without, and how much earlier than seen each may have died:
#: a process takes longer to go than its dependants take to notice.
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
    gave_up, signalled = state.raylet_gave_up, state.raylet_signalled
    if process.component is Component.RAYLET and gave_up is not None:
        return max(process.death_time(), gave_up.time) + 0.001
    if process.component is Component.RAYLET and signalled is not None:
        return min(time, signalled.time)
    if gave_up is not None and gave_up.agent is process.component:
        return min(time, gave_up.time - 0.001)
    return time


def may_be_shutdown(state: State, process: ProcessRecord) -> bool:
    """A raylet's SIGTERM is routine if the rest of the node follows, which takes a moment to show."""
    undecided = state.stopping is None and state.node_failure is None and state.raylet_gave_up is None
    return (
        process.component is Component.RAYLET and undecided and _got_sigterm(state, process) and _alone(state)
    )


def sweep_began(state: State) -> float | None:
    """Slurm and systemd stop a node by signalling its processes in any order, the raylet perhaps last."""
    signalled, stop = state.raylet_signalled, state.stopping
    if (
        signalled is None
        or state.raylet_gave_up is not None
        or state.node_failure is not None
        or _alone(state)
    ):
        return None
    firsts = (_first_sigterm(process) for process in state.processes.values() if process.component in MEANING)
    earlier = [time for time in firsts if time is not None and 0 < signalled.time - time < SWEEP_SECONDS]
    # A launcher also stops the node when just one of its daemons has died.
    if stop is not None and stop.time <= signalled.time and sum(time < stop.time for time in earlier) < 2:
        return None
    return min([signalled.time, *earlier])


def _first_sigterm(process: ProcessRecord) -> float | None:
    times = [seen.time for seen in process.signals if seen.signal == "SIGTERM"]
    return min(times + [new.time for new in process.new_signals if new.signal == "SIGTERM"], default=None)


def judge_daemon(state: State, process: ProcessRecord) -> Verdict:
    node_failure, stop = state.node_failure, state.stopping
    # Whoever stops the node kills what a node_failure has left, and that is not the fall's doing.
    dependant = process.component in HEAD_START and process.component is not Component.GCS_SERVER
    if (
        stop is not None
        and process.death_time() >= stop.time
        and not (node_failure is not None and dependant)
    ):
        return Routine.NODE_SHUTDOWN
    if node_failure is not None and (dependant or _followed(process, node_failure)):
        return Failure(
            cause=MEANING[process.component],
            summary=f"{subject(process)} went down with {node_failure.what}.",
            evidence=(
                *_blame(state),
                Evidence("processes", f"pid {process.pid} ended after {node_failure.what}"),
            ),
            signal=verdict.ending_signal(process),
            certainty=Certainty.OBSERVED if state.raylet_gave_up else Certainty.INFERRED,
            caused_by=node_failure.incident_id,
        )
    if _in_a_sweep(state, process):
        return Routine.NODE_SHUTDOWN
    return verdict.out_of_memory(state, process) or _own_failure(state, process)


def _followed(process: ProcessRecord, node_failure: NodeFailure) -> bool:
    """Of a daemon that can outlive the node. Each gives up by itself once the GCS has been away a while."""
    gave_up = node_failure.component is Component.GCS_SERVER and not (
        verdict.ending_signal(process) or verdict.went_silently(process)
    )
    return (
        gave_up
        or node_failure.component is Component.DRIVER
        or abs(process.death_time() - node_failure.time) < 1.0
    )


def _blame(state: State) -> tuple[Evidence, ...]:
    said = state.raylet_gave_up
    return (Evidence(said.source, said.text),) if said else ()


def _got_sigterm(state: State, process: ProcessRecord) -> bool:
    said = process.component is Component.RAYLET and state.raylet_signalled is not None
    # With no log to read, a raylet that exits with 0 has still been asked to.
    asked = process.component is Component.RAYLET and verdict.ending_code(process) == 0
    return said or asked or signals.latest(process, "SIGTERM") is not None


def _alone(state: State) -> bool:
    """Whether the log monitor, which nothing but a stop of the whole node ends, still runs."""
    monitors = (process for process in state.processes.values() if process.component is Component.LOG_MONITOR)
    return any(process.end is None for process in monitors)


def _in_a_sweep(state: State, process: ProcessRecord) -> bool:
    if process.component is not Component.RAYLET:
        return False
    sent = signals.latest(process, "SIGTERM")
    by_ray = sent is not None and sent.sender_kind is SenderKind.RAY
    return state.raylet_gave_up is None and _got_sigterm(state, process) and (by_ray or not _alone(state))


def _own_failure(state: State, process: ProcessRecord) -> Failure:
    meaning, signal = MEANING[process.component], verdict.ending_signal(process)
    if crashed := crash(process):
        specific = crashed.cause not in (Cause.NATIVE_CRASH, Cause.COLLECTIVE_CRASH)
        return crashed if specific else replace(crashed, cause=meaning)
    if killed := verdict.killed(process):
        return replace(killed, cause=meaning, certainty=Certainty.OBSERVED)
    is_raylet = process.component is Component.RAYLET
    if signal in ("SIGINT", "SIGHUP"):
        return verdict.by_signal(process, signal)
    if signals.latest(process, "SIGTERM") is not None and not (is_raylet and state.raylet_gave_up):
        terminated = verdict.by_signal(process, "SIGTERM")
        alone = Evidence("processes", "it got SIGTERM, and nobody was stopping the rest of the node")
        return replace(terminated, evidence=(*terminated.evidence, alone))
    code, output = verdict.ending_code(process), process.last_output
    failure = Failure(
        cause=meaning,
        summary=f"{subject(process)} " + ("died." if code is None else f"exited with code {code}."),
        signal=signal,
        exit_code=code,
        evidence=(
            *_blame(state),
            *(verdict.status_evidence(process) or (Evidence("processes", f"pid {process.pid} is gone"),)),
            *((Evidence(output.source, output.text),) if output and code else ()),
        ),
    )
    if is_raylet and state.raylet_gave_up is not None:
        return replace(failure, cause=Cause.AGENT_DIED)
    return verdict.with_fatal_line(process, failure)
