"""Reads back the line that the agent or `rayvitals run` writes to a console for each failure."""

import re
from dataclasses import replace
from typing import NamedTuple

from rayvitals.causes import Cause, Component
from rayvitals.finding import Finding
from rayvitals.masking import excerpt
from rayvitals.rules.matching import own_finding
from rayvitals.sources.console.lines import Process
from rayvitals.sources.console.processes import process_in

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
_WORKER = re.compile(r"Worker (?P<pid>\d{1,10})(?: \((?P<name>[^)]{1,200})\))? ")
_OTHER = re.compile(r"(?:Rank (?P<rank>\d{1,6})|The (?P<daemon>[\w ]{1,30})) \(pid (?P<pid>\d{1,10})\) ")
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
    finding = own_finding("agent-verdict", Cause(line[1]), text, excerpt(line["summary"]), order=-2)
    return Verdict(finding, _subject(line, writer), 0 if line[4] else int(line[2] or 1), bool(line[3]))


def _subject(line: re.Match[str], writer: Process) -> Process:
    """The line may be in the raylet's output, so its prefix tells only the node for sure."""
    if line["pid"] or line["node"]:
        return process_in(line)
    named = _WORKER.match(line["summary"]) or _OTHER.match(line["summary"])
    if not named:
        return writer if writer.component is Component.WORKER else Process(node=writer.node)
    daemon = named.groupdict().get("daemon")
    component = _DAEMONS.get(daemon) if daemon else Component.WORKER
    return replace(process_in(named), node=writer.node, component=component)
