"""Weighs the observations in one log by what came before them, since a log has no usable clock."""

from math import inf

from rayvitals.causes import Cause, Kind
from rayvitals.rules.precedence import ORDINARY, weight
from rayvitals.sources.console.lines import Process
from rayvitals.sources.console.observation import ALWAYS_COUNTS, Observation

#: Weights below every named cause. The first is above an unexplained death, and the second below it.
_WEAK, _AFTERMATH = (1, 0), (0, -2)


def mark_aftermath(observations: list[Observation]) -> None:
    """Marks what a rule's keys, or the end of the job, show to be a consequence."""
    printed = [each for each in observations if not each.indirect]
    job_end = next((each for each in printed if each.ends_job), None)
    first: dict[str, int] = {}
    for each in reversed(printed):
        first[each.rule.id] = each.position
        if not each.finding.vague:
            first[each.finding.cause] = each.position
    present = {name for each in printed for name in (each.rule.id, each.finding.cause)}
    # A job that waits for ever, or whose driver is gone, stays until someone or a time limit ends it.
    doomed = [each for each in printed if each.rule.waiting or (each.is_uncaught and _is_fault(each))]
    doomed_at = min((each.position for each in doomed if not _is_after(each, job_end)), default=inf)
    for each in printed:
        each.is_aftermath = (
            (each.finding.cause in (Cause.INTERRUPTED, Cause.TERMINATED) and doomed_at < each.position)
            or (job_end is not None and _is_teardown(each, job_end))
            or any(first.get(name, inf) < each.position for name in each.rule.aftermath_of)
            or not present.isdisjoint(each.rule.yields_to)
        )


def strongest_first(observations: list[Observation]) -> list[Observation]:
    plain = [each for each in observations if _is_plain(each)]
    faults = [each for each in plain if each.finding.cause.kind not in (Kind.LOSS, Kind.STOP)]
    first_fault = min((each.position for each in faults), default=inf)
    errors = [each for each in plain if each.finding.cause.kind not in (Kind.CRASH, Kind.STOP)]
    with_error = {each.process.key for each in errors if each.finding.cause is not Cause.UNKNOWN}
    # NCCL's watchdog aborts every rank once a collective has timed out.
    if any(each.finding.cause is Cause.COLLECTIVE_TIMEOUT for each in plain):
        with_error.add(Process().key)
    verdicts = {
        each.process.key: weight(each.finding)
        for each in sorted(observations, key=lambda each: weight(each.finding))
        if each.verdict and each.process.pid
    }

    def is_weak(each: Observation) -> bool:
        if each.finding.cause.kind is Kind.STOP:
            # Launchers and people stop a job that has failed.
            return first_fault < each.position
        if each.finding.cause.kind is Kind.CRASH:
            # An abort is how a process ends after an error, and launchers report it without a name.
            own = with_error & {each.process.key, Process().key}
            return bool(own or (with_error and not each.crash_lines))
        return each.finding.cause in ORDINARY

    def key(each: Observation) -> tuple[object, ...]:
        strength = weight(each.finding)
        if each.is_aftermath:
            strength = _AFTERMATH
        elif each.indirect or each.is_wrapper or (each.finding.vague and is_weak(each)):
            strength = min(strength, _WEAK)
        # The agent saw more of a process than its output.
        strength = min(strength, verdicts.get(each.process.key, strength))
        stated = weight(each.finding) if each.indirect else ()
        is_fatal = each.finding.cause in ORDINARY and each.is_uncaught
        return (strength, stated, is_fatal, -each.finding.order, -each.position)

    return sorted(observations, key=key, reverse=True)


def _is_fault(observation: Observation) -> bool:
    return observation.is_certain and observation.finding.cause.kind is Kind.FAULT


def _is_after(observation: Observation, other: Observation | None) -> bool:
    return other is not None and observation.position > other.position


def _is_teardown(observation: Observation, job_end: Observation) -> bool:
    """Every process is signalled at once, and some crash as they go."""
    if observation.ends_job or observation.finding.cause in ALWAYS_COUNTS:
        return False
    # Output that was held in a buffer comes later, but carries its own time.
    earlier = (observation.seconds_before(job_end) or 0) > 0
    return observation.finding.cause is Cause.TERMINATED or (
        observation.position > job_end.position and not earlier
    )


def _is_plain(observation: Observation) -> bool:
    finding = observation.finding
    doubtful = finding.vague and finding.cause in ORDINARY
    return not (finding.only_with or doubtful or observation.indirect)
