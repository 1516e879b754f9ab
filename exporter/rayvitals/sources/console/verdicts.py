"""Reads back the line that the agent or `rayvitals run` writes to a console for each failure."""

import re
from typing import NamedTuple

from rayvitals.causes import Cause, Component
from rayvitals.finding import Finding
from rayvitals.masking import excerpt
from rayvitals.sources.console.lines import Process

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


class Verdict(NamedTuple):
    finding: Finding
    process: Process
    #: How many failures the line tells of: none, if the job recovered.
    times: int
    is_inferred: bool


def read_verdict(text: str, writer: Process) -> Verdict | None:
    line = _LINE.match(text)
    if not line:
        return None
    cause = Cause(line[1])
    finding = Finding(
        rule="agent-verdict",
        cause=cause,
        text=excerpt(text),
        summary=excerpt(line["summary"]),
        advice=cause.advice,
        order=-2,
    )
    return Verdict(finding, _subject(line, writer), 0 if line[4] else int(line[2] or 1), bool(line[3]))


def _subject(line: re.Match[str], writer: Process) -> Process:
    """The line may be in the raylet's output, so its prefix tells only the node for sure."""
    if line["pid"] or line["node"]:
        return Process(
            node=line["node"],
            host=line["host"],
            pid=int(line["pid"]) if line["pid"] else None,
            rank=int(line["rank"]) if line["rank"] else None,
            name=line["name"],
            component=Component(line["component"]) if line["component"] else None,
        )
    named = _SUBJECT.match(line["summary"])
    if not named:
        return writer if writer.component is Component.WORKER else Process(node=writer.node)
    return Process(
        node=writer.node,
        pid=int(named["worker"] or named["pid"]),
        rank=int(named["rank"]) if named["rank"] else None,
        name=named["name"],
        component=_DAEMONS.get(named["daemon"]) if named["daemon"] else Component.WORKER,
    )
