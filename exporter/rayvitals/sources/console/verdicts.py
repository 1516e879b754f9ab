"""Reads back the line that the agent or `rayvitals run` writes to a console for each failure."""

import re

from rayvitals.causes import Cause, Component, advice
from rayvitals.finding import Finding
from rayvitals.masking import excerpt
from rayvitals.sources.console.lines import Process

AGENT_VERDICT = "agent-verdict"
MARK = rf"rayvitals: ({'|'.join(Cause)})(?: x(\d{{1,9}}))?( \(inferred\))?( \(recovered\))?: "
#: `rayvitals run` ends its lines with where it happened.
_PLACE = (
    r" \[(?=rank |pid |on |[a-z_]+[ ,\]])(?:rank (?P<rank>\d{1,6})(?:, )?)?"
    rf"(?:(?P<component>{'|'.join(Component)})(?: (?P<name>[^,\]]{{1,200}}))?(?:, )?)?"
    r"(?:pid (?P<pid>\d{1,10})(?:, )?)?"
    r"(?:on (?:(?P<host>[\w.-]{1,64}) \()?(?P<node>[\w.:-]{1,64})\)?(?:, )?)?"
    r"(?:device [\w:.]{1,20}(?:, )?)?(?:during \w{1,20})?\]$"
)
_LINE = re.compile(rf"{MARK}(?P<summary>.+?)(?:{_PLACE}|$)")
_SUBJECT = re.compile(
    r"(?:Worker (?P<worker>\d{1,10})(?: \((?P<name>[^)]{1,200})\))?"
    r"|(?:Rank (?P<rank>\d{1,6})|The (?P<daemon>[\w ]{1,30})) \(pid (?P<pid>\d{1,10})\)) "
)
_DAEMONS = {component.replace("_", " "): component for component in Component} | {"GCS": Component.GCS_SERVER}


def agent_verdict(text: str) -> Finding | None:
    line = _LINE.match(text)
    if not line:
        return None
    cause = Cause(line[1])
    return Finding(
        rule=AGENT_VERDICT,
        cause=cause,
        text=excerpt(text),
        summary=excerpt(line["summary"]),
        advice=advice(cause),
        order=-2,
    )


def verdict_times(text: str) -> int:
    """How many failures the line tells of: none, if the job recovered."""
    line = _LINE.match(text)
    return int(line[2] or 1) if line and not line[4] else 0


def is_inferred(verdict: Finding) -> bool:
    line = _LINE.match(verdict.text) if verdict.rule == AGENT_VERDICT else None
    return bool(line and line[3])


def verdict_subject(text: str, writer: Process) -> Process:
    """The line may be in the raylet's output, so its prefix tells only the node for sure."""
    line = _LINE.match(text)
    if line and (line["pid"] or line["node"]):
        return Process(
            node=line["node"],
            host=line["host"],
            pid=int(line["pid"]) if line["pid"] else None,
            rank=int(line["rank"]) if line["rank"] else None,
            name=line["name"],
            component=Component(line["component"]) if line["component"] else None,
        )
    named = _SUBJECT.match(line["summary"]) if line else None
    if not named:
        return writer if writer.component is Component.WORKER else Process(node=writer.node)
    return Process(
        node=writer.node,
        pid=int(named["worker"] or named["pid"]),
        rank=int(named["rank"]) if named["rank"] else None,
        name=named["name"],
        component=_DAEMONS.get(named["daemon"]) if named["daemon"] else Component.WORKER,
    )
