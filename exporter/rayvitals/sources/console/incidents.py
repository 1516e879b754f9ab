"""Turns the observations in one log into incidents, one for each failure, and marks the cascades."""

from collections import defaultdict
from dataclasses import dataclass, replace

from rayvitals.causes import Blame, Cause, Component, Family, Kind, Role
from rayvitals.diagnosis.cluster.root import best_first
from rayvitals.incident import Incident
from rayvitals.rules.crashes import classify_crash, read_crash
from rayvitals.rules.precedence import ORDINARY
from rayvitals.sources.console.consequences import mark_aftermath, strongest_first
from rayvitals.sources.console.description import describe
from rayvitals.sources.console.lines import Process
from rayvitals.sources.console.observation import ALWAYS_COUNTS, Observation, without_numbers
from rayvitals.sources.console.outcome import Outcome
from rayvitals.sources.console.processes import combined

#: What a failure anywhere can bring about in another process.
_FOLLOWERS = (Kind.STOP, Kind.WAIT, Kind.LOSS)
#: Each of these ends workers without a word of their own.
_TAKE_WORKERS = (Cause.KERNEL_OOM_KILL, Cause.RAY_OOM_KILL, Cause.NODE_LOST, Cause.AGENT_DIED)
#: For how many seconds a line may be on its way into the log.
_LOG_DELAY = 120
_MOST_MENTIONS = 20
_MOST_PIDS = 500


@dataclass
class _Failure:
    """The observations of one failure, the deciding one first."""

    observations: list[Observation]
    process: Process

    @property
    def deciding(self) -> Observation:
        return self.observations[0]

    @property
    def cause(self) -> Cause:
        return self.deciding.finding.cause


def incidents_from(outcome: Outcome, source: str) -> list[Incident]:
    """Why the run failed, then what it got past, then how earlier runs failed."""
    failures = _linked(outcome.failures, source)
    recovered = _mentions(outcome.recovered, source)
    earlier = [
        replace(each, summary=f"In an earlier run: {each.summary}")
        for run in outcome.in_earlier_runs[-_MOST_MENTIONS:]
        for each in _linked(run, source)[:1]
    ]
    mentioned = _folded([*recovered, *reversed(earlier)], across_nodes=True)[:_MOST_MENTIONS]
    return failures + [replace(each, recovered=True, role=Role.ROOT) for each in mentioned]


def _mentions(observations: list[Observation], source: str) -> list[Incident]:
    failures = _failures(strongest_first([_with_crash(each) for each in observations]))
    return [describe(each.observations, each.process, None, source) for each in failures]


def _linked(observations: list[Observation], source: str) -> list[Incident]:
    observations = [_with_crash(each) for each in observations]
    mark_aftermath(observations)
    senders = {each.finding.cause: each for each in observations if each.rule.sent_by}
    incidents = []
    # The strongest failure of each cause so far.
    stronger: dict[Cause, _Failure] = {}
    for failure in _failures(strongest_first(observations)):
        follows = failure.cause is Cause.COLLECTIVE_PEER_LOST or any(
            _follows(failure, other) for other in stronger.values()
        )
        stronger.setdefault(failure.cause, failure)
        incident = describe(failure.observations, failure.process, senders.get(failure.cause), source)
        incidents.append(replace(incident, role=Role.CASCADE if follows else Role.ROOT))
    incidents = best_first(_folded(incidents))
    if not incidents or incidents[0].role is Role.CASCADE:
        return incidents
    return [
        replace(each, caused_by=incidents[0].id) if each.role is Role.CASCADE else each for each in incidents
    ]


def _folded(incidents: list[Incident], across_nodes: bool = False) -> list[Incident]:
    """One incident for what many processes tell alike. Nodes stay apart where a host may be to blame."""
    alike: dict[tuple[object, ...], list[Incident]] = defaultdict(list)
    for each in incidents:
        anywhere = across_nodes or each.role is Role.CASCADE or each.cause.blame is Blame.JOB
        node = None if anywhere else each.node or each.host
        # Each actor that passes an exception on adds frames of its own.
        where = None if each.cause in ORDINARY and ": " in each.summary else each.where
        alike[each.cause, each.role, without_numbers(each.summary), where, node].append(each)
    return [_as_one(group) if len(group) > 1 else group[0] for group in alike.values()]


def _as_one(group: list[Incident]) -> Incident:
    times = [each.time for each in group if each.time]
    return replace(
        group[0],
        count=sum(each.count for each in group),
        pids=tuple(dict.fromkeys(each.pid for each in group if each.pid))[:_MOST_PIDS],
        last_time=max(times) if group[0].time else None,
    )


def _with_crash(observation: Observation) -> Observation:
    report, process = read_crash("\n".join(observation.crash_lines)), observation.process
    if report is None:
        return observation
    who = "The process" if process.rank is None else f"Rank {process.rank}"
    # A worker that is starting writes to the raylet's output too, so only a pid shows a daemon.
    cause, summary = classify_crash(
        report, who, process.component if process.pid else None, observation.phase
    )
    if cause is Cause.NODE_LOST:
        process = replace(process, component=Component.RAYLET)
    return replace(
        observation,
        finding=replace(observation.finding, cause=cause, summary=summary, advice=cause.advice),
        process=process,
        phase=observation.phase or report.phase,
        crash_lines=list(report.lines),
        python_line=report.python_line,
    )


def _failures(observations: list[Observation]) -> list[_Failure]:
    """One failure for each known process. An observation that names none joins one that fits."""
    failures: dict[tuple[object, ...], _Failure] = {}
    by_cause: dict[Cause, _Failure] = {}
    for observation in observations:
        process, finding = observation.process, observation.finding
        first = next(iter(by_cause.values()), None)
        if first and _is_told_again(observation, first) and process.key not in failures:
            first.observations.append(observation)
            continue
        key = (process.node, finding.cause) if process.is_nameless else process.key
        failure = failures.get(key) or _fitting(observation, by_cause)
        if failure is None:
            failure = _Failure([], process)
            by_cause.setdefault(finding.cause, failure)
        failures[key] = failure
        failure.observations.append(observation)
        if not process.is_nameless and failure.process.is_nameless:
            failure.process = combined(process, failure.process)
        elif finding.cause is failure.cause or not process.is_nameless:
            failure.process = combined(failure.process, process)
    return list({id(failure): failure for failure in failures.values()}.values())


def _is_told_again(observation: Observation, first: _Failure) -> bool:
    """Whether it is a death that the strongest failure explains, or only passes that failure on."""
    if observation.finding.cause is not Cause.UNKNOWN or observation.process.is_nameless:
        return False
    if first.cause in (Cause.UNKNOWN, Cause.COLLECTIVE_PEER_LOST):
        return False
    takes_many = first.cause in _TAKE_WORKERS or first.deciding.ends_job
    return observation.is_relay or (takes_many and not _is_earlier(observation, first.deciding))


def _is_earlier(observation: Observation, cause: Observation) -> bool:
    """Whether it happened too early to follow from the cause. An OOM kill is often reported late."""
    if observation.position > cause.position or cause.finding.cause in ALWAYS_COUNTS:
        return False
    if (lead := observation.seconds_before(cause)) is not None:
        return lead > _LOG_DELAY
    return cause.tally.since(observation.tally).progress > 1


def _fitting(observation: Observation, by_cause: dict[Cause, _Failure]) -> _Failure | None:
    """Ray reports one failure several times, and names the process in only some of the reports."""
    process, finding = observation.process, observation.finding
    same = by_cause.get(finding.cause)
    if process.key != Process().key:
        unnamed = same and same.process.is_nameless and not same.deciding.ends_job
        return same if same and unnamed and same.process.node in (None, process.node) else None
    first = next(iter(by_cause.values()), None)
    if same or not first or (finding.cause.kind in _FOLLOWERS and finding.cause is not Cause.UNKNOWN):
        return same
    return first if finding.vague or _same_story(first.cause, finding.cause) else None


def _same_story(cause: Cause, other: Cause) -> bool:
    return other is Cause.UNKNOWN or cause.family is other.family is Family.DEVICE_INIT


def _follows(failure: _Failure, stronger: _Failure) -> bool:
    deciding = failure.deciding
    if failure.cause is stronger.cause:
        return stronger.deciding.ends_job or (
            stronger.deciding.is_uncaught and _is_late_echo(failure, stronger)
        )
    if stronger.cause is Cause.COLLECTIVE_PEER_LOST:
        # A lost peer is nobody's root while a death is known, even an unexplained one.
        return deciding.finding.vague
    if deciding.is_aftermath or deciding.is_wrapper:
        return True
    if _is_earlier(deciding, stronger.deciding) and not stronger.deciding.is_uncaught:
        return False
    if failure.cause.kind in _FOLLOWERS or deciding.finding.vague or failure.process.pid is None:
        return failure.cause not in ALWAYS_COUNTS
    return failure.process.node == stronger.process.node and _same_story(stronger.cause, failure.cause)


def _is_late_echo(failure: _Failure, fatal: _Failure) -> bool:
    """Whether it is another exception, raised as the driver's own brought the job down."""
    late, first = failure.deciding, fatal.deciding
    return late.finding.cause in ORDINARY and late.position > first.position and late.message != first.message
