"""Turns the signs of failure in one log into incidents: the root first, then what followed from it."""

import re
from dataclasses import dataclass, replace

from rayvitals.causes import DEVICE_INIT_CAUSES, Cause, Certainty, Component, Phase, Role, advice
from rayvitals.diagnosis.identifiers import digest
from rayvitals.incident import Evidence, Incident, Sender
from rayvitals.rules.crashes import in_collective_library, read_crash, top_frame
from rayvitals.rules.precedence import counts
from rayvitals.sources.console.lines import Process
from rayvitals.sources.console.observations import Observation, Observations
from rayvitals.sources.console.processes import combined, phase_in
from rayvitals.sources.console.ranking import (
    LOSSES,
    STOPS,
    ends_the_job,
    identity,
    outlasts_everything,
    ranked,
)
from rayvitals.sources.console.verdicts import AGENT_VERDICT, is_inferred

#: What a failure anywhere can bring about in another process.
_FOLLOWERS = (
    LOSSES
    | STOPS
    | {
        Cause.COLLECTIVE_TIMEOUT,
        Cause.COLLECTIVE_STALLED,
        Cause.COLLECTIVE_RENDEZVOUS_FAILED,
        Cause.GCS_UNREACHABLE,
        Cause.WORKER_START_FAILED,
        Cause.AGENT_DIED,
        Cause.LOG_MONITOR_FAILED,
    }
)
_COMPONENTS = {
    Cause.AGENT_DIED: Component.DASHBOARD_AGENT,
    Cause.LOG_MONITOR_FAILED: Component.LOG_MONITOR,
    Cause.DASHBOARD_DIED: Component.DASHBOARD,
}
_DAEMON_DEATHS = {Component.RAYLET: Cause.NODE_LOST, Component.GCS_SERVER: Cause.GCS_UNREACHABLE}
_SIGNAL = re.compile(r"\b(SIG(?:SEGV|ABRT|BUS|ILL|FPE|KILL|TERM|INT|HUP))\b")
_SOCKET_ERROR = re.compile(r"(?i)connect|timed? ?out|socket|unreachable|no route|name or service")
_EXIT_CODE = re.compile(r"(?i)exit ?code[ :=]+(-?\d{1,10})\b")
_FAULTHANDLER_FRAME = re.compile(r'File "[^"]+", line \d+ in ')
_COLLECTIVE_CALL = re.compile(r" in [nrh]ccl[A-Z]")
# Workers that are starting write to the raylet's output too, so the prefix alone does not tell.
_RAYLET_CODE = re.compile(r"ray::raylet::(?:NodeManager|WorkerPool)|plasma::(?:PlasmaStore::|internal_)")
_PHASE_WORDS = {Phase.RENDEZVOUS: " while its group met", Phase.MODEL_WRAP: " while DDP set up"}
#: The starts of errors, which count only if the log is cut off before anything else. The weakest is first.
_STAND_INS = ("open-traceback", "task-heading")
#: No device, library or system fault is raised as one of these, so the class alone tells the cause.
_PLAIN_BUG = re.compile(
    r"RayTaskError\((?:Key|Name|Type|Attribute|Index|Syntax|Import|ModuleNotFound)Error\)"
)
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


def incidents_from(seen: Observations, source: str) -> list[Incident]:
    placed = (replace(s, process=seen.roster.complete(s.process)) for s in seen.found)
    observations = [_with_phase(_with_crash(s)) for s in placed]
    observations = [s for s in observations if not seen.is_taken_back(s) or outlasts_everything(s)]
    # Every session ends with a SIGTERM to these daemons.
    if seen.driver_left or source.endswith(("raylet.out", "gcs_server.out")):
        observations = [s for s in observations if s.finding.rule != "ray-daemon-sigterm"]
    if seen.sigterm_expected:
        observations = [
            s for s in observations if s.finding.rule not in ("banner-SIGTERM", "ray-worker-sigterm")
        ]
    if any(s.finding.rule.startswith("banner-") for s in seen.found):
        observations = [s for s in observations if s.finding.rule != "headless-crash"]
    for stand_in in _STAND_INS:
        others = [s.finding for s in observations if s.finding.rule != stand_in and not s.finding.only_with]
        only_relayed = all(other.cause is Cause.UNKNOWN and other.vague for other in others)
        observations = [
            s
            for s in observations
            if s.finding.rule != stand_in
            or not others
            or (only_relayed and _PLAIN_BUG.search(s.finding.text))
        ]
    certain = {s.finding.cause for s in observations if not s.finding.only_with}
    failures = _failures(ranked([s for s in observations if counts(s.finding, certain)]))
    if not failures:
        return []
    # A lost peer is nobody's root while a death is known, even an unexplained one.
    root = failures[0]
    if root.cause is Cause.COLLECTIVE_PEER_LOST:
        deaths = (f for f in failures if f.cause is Cause.UNKNOWN and not f.deciding.finding.vague)
        root = next(deaths, root)
    first = _incident(root, source)
    if first.cause is Cause.INTERRUPTED and any(
        s.finding.rule == "windows-log-monitor-kill" for s in observations
    ):
        first = replace(
            first, certainty=Certainty.INFERRED, sender=Sender(None, "log_monitor"), signal="SIGINT"
        )
    rest = [
        replace(_incident(failure, source), role=Role.CASCADE, caused_by=first.id)
        if _follows(failure, root)
        else _incident(failure, source)
        for failure in failures
        if failure is not root
    ]
    return [first, *sorted(rest, key=lambda incident: incident.role is Role.CASCADE)]


def _with_phase(observation: Observation) -> Observation:
    """A bare socket error means more when it is raised while the ranks meet."""
    finding, cause = observation.finding, Cause.COLLECTIVE_RENDEZVOUS_FAILED
    bare = finding.cause is Cause.APPLICATION_ERROR and _SOCKET_ERROR.search(finding.text)
    if not bare or observation.phase is not Phase.RENDEZVOUS:
        return observation
    return replace(observation, finding=replace(finding, cause=cause, advice=advice(cause), vague=False))


def _with_crash(observation: Observation) -> Observation:
    """Names a crash by its stack, its phase and whose it was."""
    report = read_crash("\n".join(observation.crash_lines))
    if report is None or observation.finding.cause is not Cause.NATIVE_CRASH:
        return observation
    finding, process = observation.finding, observation.process
    stack = "\n".join(filter(_FAULTHANDLER_FRAME.search, observation.crash_lines))
    observation = replace(observation, phase=observation.phase or phase_in(stack))
    if in_collective_library(report) or observation.phase or _COLLECTIVE_CALL.search(stack):
        finding = replace(finding, cause=Cause.COLLECTIVE_CRASH)
    elif process.component in _DAEMON_DEATHS and process.pid:
        finding = replace(finding, cause=_DAEMON_DEATHS[process.component])
    elif any(_RAYLET_CODE.search(frame.symbol or "") for frame in report.frames):
        finding = replace(finding, cause=Cause.NODE_LOST)
        observation = replace(observation, process=replace(process, component=Component.RAYLET))
    frame = top_frame(report)
    place = (frame.symbol or frame.library if frame else None) or report.python_line
    who = "The process" if process.rank is None else f"Rank {process.rank}"
    when = _PHASE_WORDS[observation.phase] if observation.phase else ""
    summary = f"{who} crashed with {report.signal}{f' in {place}' if place else ''}{when}."
    finding = replace(finding, summary=summary, advice=advice(finding.cause))
    return replace(observation, finding=finding, crash_lines=list(report.lines))


def _failures(best_first: list[Observation]) -> list[_Failure]:
    """One failure for each known process; an observation that names none joins one that fits."""
    failures: dict[tuple[object, ...], _Failure] = {}
    by_cause: dict[Cause, _Failure] = {}
    for observation in best_first:
        process, finding = observation.process, observation.finding
        nameless = process.pid is None and process.rank is None
        key = (process.node, finding.cause) if nameless else identity(process)
        failure = failures.get(key)
        if failure is None and nameless and process.node is None:
            failure = by_cause.get(finding.cause)
            if (
                failure is None
                and failures
                and (finding.cause not in _FOLLOWERS or finding.cause is Cause.UNKNOWN)
            ):
                first = next(iter(failures.values()))
                failure = first if finding.vague or _same_story(first.cause, finding.cause) else None
        if failure is None:
            failure = failures[key] = _Failure([], process)
            by_cause.setdefault(finding.cause, failure)
        failure.observations.append(observation)
        if finding.cause is failure.cause or not nameless:
            failure.process = combined(failure.process, process)
    return _without_nameless_twins(list(failures.values()))


def _without_nameless_twins(failures: list[_Failure]) -> list[_Failure]:
    """Ray reports one death several times, and names the process in only some of the reports."""
    kept: list[_Failure] = []
    nameless: dict[Cause, _Failure] = {}
    for failure in failures:
        twin = nameless.pop(failure.cause, None)
        if twin and twin.process.node in (None, failure.process.node):
            twin.observations += failure.observations
            twin.process = combined(failure.process, twin.process)
            continue
        kept.append(failure)
        if (
            failure.process.pid is None
            and failure.process.rank is None
            and not ends_the_job(failure.deciding)
        ):
            nameless[failure.cause] = failure
    return kept


def _same_story(root: Cause, other: Cause) -> bool:
    return other is Cause.UNKNOWN or {root, other} <= DEVICE_INIT_CAUSES


def _follows(failure: _Failure, root: _Failure) -> bool:
    if failure.cause is root.cause:
        return ends_the_job(root.deciding)
    if failure.cause in _FOLLOWERS or failure.deciding.finding.vague or failure.process.pid is None:
        return not outlasts_everything(failure.deciding)
    return failure.process.node == root.process.node and _same_story(root.cause, failure.cause)


def _incident(failure: _Failure, source: str) -> Incident:
    deciding, process, finding = failure.deciding, failure.process, failure.deciding.finding
    lines = dict.fromkeys(
        line
        for s in failure.observations[: 4 * _MOST_EVIDENCE]
        for line in s.crash_lines[:4] or [s.finding.text]
    )
    told = [s.finding for s in failure.observations if s.finding.cause is not Cause.UNKNOWN]
    named = next(filter(None, (_SIGNAL.search(f"{f.summary} {f.text}") for f in told)), None)
    code = next(filter(None, map(_EXIT_CODE.search, lines)), None)
    indirect = finding.vague and not (deciding.crash_lines or ends_the_job(deciding))
    inferred = indirect or deciding.indirect or is_inferred(finding)
    times = [s.count for s in failure.observations if s.finding.rule == finding.rule]
    # The agent and `rayvitals run` each tell of one process's failure.
    told_twice = finding.rule == AGENT_VERDICT and process.pid
    return Incident(
        id=digest(source, deciding.position, finding.rule, finding.text, length=16),
        time=deciding.time,
        cause=finding.cause,
        role=Role.CASCADE if finding.cause is Cause.COLLECTIVE_PEER_LOST else Role.ROOT,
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
        summary=finding.summary,
        advice=finding.advice,
        evidence=tuple(Evidence(source, line) for line in list(lines)[:_MOST_EVIDENCE]),
    )
