"""Turns the observations in one log into incidents, one for each process, and marks the cascades."""

import re
from dataclasses import dataclass, replace

from rayvitals.causes import Cause, Certainty, Component, Family, Kind, Role
from rayvitals.diagnosis.cluster.root import best_first
from rayvitals.diagnosis.identifiers import digest
from rayvitals.incident import Evidence, Incident, Sender
from rayvitals.rules.crashes import DAEMON_CAUSES, classify_crash, read_crash
from rayvitals.sources.console.consequences import mark_aftermath, strongest_first
from rayvitals.sources.console.lines import Process
from rayvitals.sources.console.observations import ALWAYS_COUNTS, Observation
from rayvitals.sources.console.processes import combined

#: What a failure anywhere can bring about in another process.
_FOLLOWERS = (Kind.STOP, Kind.WAIT, Kind.LOSS)
#: A log tells of the deaths of these daemons by their cause alone.
_COMPONENTS = {
    DAEMON_CAUSES[daemon]: daemon
    for daemon in (Component.DASHBOARD_AGENT, Component.LOG_MONITOR, Component.DASHBOARD)
}
_SIGNAL = re.compile(r"\b(SIG(?:SEGV|ABRT|BUS|ILL|FPE|KILL|TERM|INT|HUP))\b")
_EXIT_CODE = re.compile(r"(?i)exit ?code[ :=]+(-?\d{1,10})\b")
_MOST_EVIDENCE = 8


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


def incidents_from(observations: list[Observation], source: str) -> list[Incident]:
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
        incidents.append(
            _incident(failure, Role.CASCADE if follows else Role.ROOT, senders.get(failure.cause), source)
        )
    incidents = best_first(incidents)
    if not incidents or incidents[0].role is Role.CASCADE:
        return incidents
    return [
        replace(each, caused_by=incidents[0].id) if each.role is Role.CASCADE else each for each in incidents
    ]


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
    )


def _failures(observations: list[Observation]) -> list[_Failure]:
    """One failure for each known process. An observation that names none joins one that fits."""
    failures: dict[tuple[object, ...], _Failure] = {}
    by_cause: dict[Cause, _Failure] = {}
    for observation in observations:
        process, finding = observation.process, observation.finding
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
        return stronger.deciding.ends_job
    if stronger.cause is Cause.COLLECTIVE_PEER_LOST:
        # A lost peer is nobody's root while a death is known, even an unexplained one.
        return deciding.finding.vague
    if deciding.is_aftermath or deciding.is_wrapper:
        return True
    if failure.cause.kind in _FOLLOWERS or deciding.finding.vague or failure.process.pid is None:
        return failure.cause not in ALWAYS_COUNTS
    return failure.process.node == stronger.process.node and _same_story(stronger.cause, failure.cause)


def _incident(failure: _Failure, role: Role, sent: Observation | None, source: str) -> Incident:
    deciding, process, finding = failure.deciding, failure.process, failure.deciding.finding
    lines = dict.fromkeys(
        line
        for s in failure.observations[: 4 * _MOST_EVIDENCE]
        for line in s.crash_lines[:4] or [s.finding.text]
    )
    told = [s.finding for s in failure.observations if s.finding.cause is not Cause.UNKNOWN]
    told += [sent.finding] if sent else []
    named = next(filter(None, (_SIGNAL.search(f"{f.summary} {f.text}") for f in told)), None)
    code = next(filter(None, map(_EXIT_CODE.search, lines)), None)
    indirect = finding.vague and not (deciding.crash_lines or deciding.ends_job)
    inferred = indirect or deciding.indirect or sent or (deciding.verdict and deciding.verdict.is_inferred)
    times = [s.count for s in failure.observations if s.finding.rule == finding.rule]
    # The agent and `rayvitals run` each tell of one process's failure.
    told_twice = deciding.verdict and process.pid
    return Incident(
        id=digest(source, deciding.position, finding.rule, finding.text, length=16),
        time=deciding.time,
        cause=finding.cause,
        role=role,
        certainty=Certainty.INFERRED if inferred else Certainty.OBSERVED,
        count=max(times) if told_twice else sum(times),
        node=process.node,
        host=process.host,
        component=_COMPONENTS.get(finding.cause, process.component),
        pid=process.pid,
        name=process.name,
        rank=process.rank,
        phase=next((s.phase for s in failure.observations if s.phase), None),
        device=next((s.finding.device for s in failure.observations if s.finding.device), None),
        exit_code=int(code[1]) if code else None,
        signal=named[1] if named else None,
        sender=Sender(None, sent.rule.sent_by) if sent else None,
        summary=finding.summary,
        advice=finding.advice,
        evidence=tuple(Evidence(source, line) for line in list(lines)[:_MOST_EVIDENCE]),
    )
