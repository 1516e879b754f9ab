"""Orders the signs of failure in one log: by precedence, and by what came before them."""

from collections.abc import Iterable
from math import inf

from rayvitals.causes import Cause
from rayvitals.rules.precedence import weight
from rayvitals.sources.console.lines import Process
from rayvitals.sources.console.observations import Observation
from rayvitals.sources.console.tracebacks import RAYS_EXCEPTION
from rayvitals.sources.console.verdicts import AGENT_VERDICT

#: What survivors notice. It is often printed before its cause.
LOSSES = {Cause.COLLECTIVE_PEER_LOST, Cause.NODE_LOST, Cause.UNKNOWN, Cause.DASHBOARD_DIED}
_DEATHS = {Cause.UNKNOWN, Cause.NODE_LOST, Cause.GCS_UNREACHABLE, Cause.WORKER_START_FAILED}
_CRASHES = {Cause.NATIVE_CRASH, Cause.COLLECTIVE_CRASH}
#: How launchers and people clean up after a failure.
STOPS = {Cause.INTERRUPTED, Cause.TERMINATED, Cause.KILLED, Cause.EXITED}
# Below every named failure, above a bare death.
_AFTERMATH = (1, 0)
_INDIRECT = (1, -1)
_BELOW_A_DEATH = (0, -2)


def ranked(observations: list[Observation]) -> list[Observation]:
    """The best explanation first."""
    printed = [s for s in observations if not s.indirect]
    first_fault = _first(s for s in printed if _is_fault(s))
    first_death = _first(s for s in printed if s.finding.cause in _DEATHS and not s.finding.vague)
    first_exit = _first(s for s in printed if s.finding.rule == "launcher-saw-exit")
    job_end = next(filter(ends_the_job, printed), None)
    first_by_process: dict[tuple[object, ...], Observation] = {}
    for observation in printed:
        if observation.finding.cause is not Cause.UNKNOWN and not observation.finding.only_with:
            first_by_process.setdefault(identity(observation.process), observation)

    named_by_process = {
        identity(s.process): s
        for s in printed
        if _is_plain(s) and s.finding.cause not in _CRASHES | STOPS | {Cause.UNKNOWN}
    }

    timed_out = any(s.finding.cause is Cause.COLLECTIVE_TIMEOUT for s in printed)

    verdicts = {
        identity(s.process): weight(s.finding)
        for s in sorted(observations, key=lambda s: weight(s.finding))
        if s.finding.rule == AGENT_VERDICT and s.process.pid
    }

    def key(observation: Observation) -> tuple[object, ...]:
        finding, earlier = (
            observation.finding,
            first_by_process.get(identity(observation.process), observation),
        )
        strength = weight(finding)
        if observation.indirect:
            strength = min(strength, _INDIRECT)
        elif job_end is not None and _is_teardown(observation, job_end):
            strength = _BELOW_A_DEATH
        elif finding.cause is Cause.TERMINATED and finding.vague and first_exit < observation.position:
            # A launcher stops the other ranks once one has failed.
            strength = _BELOW_A_DEATH
        elif finding.rule == RAYS_EXCEPTION and first_death < observation.position:
            # Ray's own code trips over what the death left behind.
            strength = _BELOW_A_DEATH
        elif finding.rule == "slurm-forced-end" or (
            finding.cause in STOPS and finding.vague and first_fault < observation.position
        ):
            strength = _AFTERMATH
        elif finding.vague and finding.cause in _CRASHES:
            # An abort is how a process ends after an error, and launchers report it without a name.
            anonymous = not observation.crash_lines or identity(Process()) in named_by_process
            own = identity(observation.process) in named_by_process
            if own or timed_out or (named_by_process and anonymous):
                strength = _AFTERMATH
        elif finding.vague and finding.cause is Cause.APPLICATION_ERROR:
            # A broken pipe, or an exception without its traceback, counts only if nothing else does.
            strength = (0, -1) if finding.rule == "broken-link" else _AFTERMATH
        elif finding.cause is Cause.APPLICATION_ERROR and _is_plain(earlier) and earlier is not observation:
            # An exception raised while the process handled an earlier failure.
            strength = min(strength, (weight(earlier.finding)[0], -1))
        # The agent saw more of a process than its output.
        strength = min(strength, verdicts.get(identity(observation.process), strength))
        return (
            strength,
            weight(finding) if observation.indirect else (),
            -finding.order,
            -observation.position,
        )

    return sorted(observations, key=key, reverse=True)


def ends_the_job(observation: Observation) -> bool:
    """Slurm's word that it stops the whole job. It also stops a mere step, when a task of it has failed."""
    return observation.finding.cause is Cause.TERMINATED and "*** JOB " in observation.finding.text


def outlasts_everything(observation: Observation) -> bool:
    """Neither a success nor a teardown accounts for these."""
    return observation.finding.cause in (
        Cause.DEVICE_HARDWARE_FAULT,
        Cause.RAY_OOM_KILL,
        Cause.KERNEL_OOM_KILL,
    )


def _is_teardown(observation: Observation, job_end: Observation) -> bool:
    """Every process is signalled at once, and some crash as they go."""
    if ends_the_job(observation) or outlasts_everything(observation):
        return False
    # Output that was held in a buffer comes later, but carries its own time.
    earlier = observation.time is not None and job_end.time is not None and observation.time < job_end.time
    return observation.finding.cause is Cause.TERMINATED or (
        observation.position > job_end.position and not earlier
    )


def _first(observations: Iterable[Observation]) -> float:
    return min((observation.position for observation in observations), default=inf)


def _is_fault(observation: Observation) -> bool:
    """Slurm says that a node failed before it stops the job, unlike those who only notice a loss."""
    if observation.finding.rule == "slurm-node-failure":
        return True
    return observation.finding.cause not in LOSSES | STOPS and _is_plain(observation)


def _is_plain(observation: Observation) -> bool:
    finding = observation.finding
    return not finding.only_with and not (finding.vague and finding.cause is Cause.APPLICATION_ERROR)


def identity(process: Process) -> tuple[object, ...]:
    return (process.node, process.pid, None if process.pid else process.rank)
