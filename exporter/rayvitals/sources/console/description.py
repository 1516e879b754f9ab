"""Writes up the observations of one failure as an incident."""

import re

from rayvitals.causes import Cause, Certainty, Component, Kind
from rayvitals.diagnosis.identifiers import digest
from rayvitals.incident import Evidence, Incident, Sender
from rayvitals.masking import excerpt
from rayvitals.rules.boilerplate import BOILERPLATE
from rayvitals.rules.crashes import DAEMON_CAUSES
from rayvitals.rules.patterns import compiled
from rayvitals.rules.precedence import ORDINARY
from rayvitals.sources.console.lines import Process
from rayvitals.sources.console.observation import Observation

#: A log tells of the deaths of these daemons by their cause alone.
_COMPONENTS = {
    DAEMON_CAUSES[daemon]: daemon
    for daemon in (Component.DASHBOARD_AGENT, Component.LOG_MONITOR, Component.DASHBOARD)
}
_SIGNAL = re.compile(r"\b(SIG(?:SEGV|ABRT|BUS|ILL|FPE|KILL|TERM|INT|HUP))\b")
_EXIT_CODE = re.compile(r"(?i)exit ?code[ :=]+(-?\d{1,10})\b")
_MOST_EVIDENCE = 8


def describe(
    observations: list[Observation], process: Process, sent: Observation | None, source: str
) -> Incident:
    """The deciding observation comes first. `sent` is a line that shows who sent the signal."""
    deciding, finding = observations[0], observations[0].finding
    lines = _evidence(observations)
    code = next(filter(None, map(_EXIT_CODE.search, lines)), None)
    indirect = finding.vague and not (deciding.crash_lines or deciding.ends_job)
    inferred = indirect or deciding.indirect or sent or (deciding.verdict and deciding.verdict.is_inferred)
    return Incident(
        id=digest(source, deciding.position, finding.rule, finding.text, length=16),
        time=deciding.time,
        zone_known=deciding.zone_known,
        cause=finding.cause,
        certainty=Certainty.INFERRED if inferred else Certainty.OBSERVED,
        count=_count(observations, process),
        node=process.node,
        host=process.host,
        component=_COMPONENTS.get(finding.cause, process.component),
        pid=process.pid,
        name=process.name,
        where=next((each.where for each in observations if each.where and not each.is_relay), None),
        rank=process.rank,
        phase=next((each.phase for each in observations if each.phase), None),
        device=next((each.finding.device for each in observations if each.finding.device), None),
        exit_code=int(code[1]) if code else None,
        signal=_signal([*observations[: 4 * _MOST_EVIDENCE], *filter(None, [sent])]),
        sender=Sender(None, sent.rule.sent_by) if sent else None,
        summary=_summary(deciding),
        advice=_advice(deciding),
        evidence=tuple(Evidence(source, line) for line in lines[:_MOST_EVIDENCE]),
    )


def _evidence(observations: list[Observation]) -> list[str]:
    deciding = observations[0]
    lines = []
    for place in deciding.places if deciding.finding.cause in ORDINARY else ():
        frame = f"{place.path}:{place.line}".rstrip(":")
        lines.append(excerpt(f"{frame}: {place.source}" if place.source else frame))
    lines += deciding.crash_lines[:4] or [deciding.finding.text]
    lines += list(dict.fromkeys(line for each in observations for line in each.details))[:2]
    told = {deciding.told}
    for each in observations[1 : 4 * _MOST_EVIDENCE]:
        if each.told not in told:
            told.add(each.told)
            lines += each.crash_lines[:4] or [each.finding.text]
    return list(dict.fromkeys(lines))


def _count(observations: list[Observation], process: Process) -> int:
    """How often it happened, and not how many lines tell of it."""
    deciding = observations[0]
    if deciding.rule.waiting or (deciding.finding.cause.kind is Kind.STOP and process.is_nameless):
        return deciding.count
    alike = [each for each in observations if each.finding.rule == deciding.finding.rule]
    if process.pid:
        return max(each.count for each in alike)
    return sum(each.count for each in alike if each.told == deciding.told)


def _signal(observations: list[Observation]) -> str | None:
    """The first that is named outside Ray's guesses."""
    for finding in (each.finding for each in observations if each.finding.cause is not Cause.UNKNOWN):
        stated = compiled(BOILERPLATE).sub(b"", finding.text.encode(errors="replace"))
        if named := _SIGNAL.search(f"{finding.summary} {stated.decode(errors='replace')}"):
            return named[1]
    return None


def _summary(deciding: Observation) -> str:
    summary = deciding.finding.summary
    if deciding.finding.cause not in ORDINARY:
        return summary
    if summary.endswith(":") and deciding.details:
        return excerpt(f"{summary} {deciding.details[0]}")
    # An exception without a message, such as that of a bare assert.
    if summary.rstrip(":") == deciding.exception and deciding.places and deciding.places[-1].source:
        return excerpt(f"{deciding.exception} at `{deciding.places[-1].source}`")
    return summary


def _advice(deciding: Observation) -> str:
    finding, places = deciding.finding, deciding.places
    package = places[-1].package if places else None
    if finding.cause is not Cause.APPLICATION_ERROR or finding.advice != finding.cause.advice or not package:
        return finding.advice
    given = f"what it is given at {places[0]}" if len(places) > 1 else "its settings"
    return (
        f"The package {package} raised this, at {places[-1]}. Check {given}, and that its version fits the "
        "other packages. Then search its issues for the message."
    )
