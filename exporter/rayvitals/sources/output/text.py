"""What a process's stdout and stderr say."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rayvitals import facts
from rayvitals.causes import Cause
from rayvitals.facts import Fact
from rayvitals.finding import Finding
from rayvitals.masking import mask
from rayvitals.rules.crashes import BANNER, read_crash
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.patterns import occurs
from rayvitals.rules.precedence import strongest
from rayvitals.rules.rule import Rule
from rayvitals.sources.ray_logs.entries import real_job

SOURCE = "worker_output"
#: Starts the line that we add for the driver's console, which must not be taken for evidence.
OUR_MARK = "rayvitals: "
ENDING_BYTES = 1 << 16
_MARKERS = (b":job_id:", b":actor_name:", b":task_name:")
_TIMINGS_START = b"Init timings"
_TIMINGS = re.compile(rb"Init timings[^\n]{0,200}? total ([\d.]+) \(([^)\n]{0,300})\)")
_TIMING = re.compile(r"([a-z]{1,20}) (\d+(?:\.\d+)?)")
_BANNER_PID = re.compile(r" E (\d{1,10}) \d+\] \S+ +\*\*\* SIG")


def telling_patterns(rulebook: Rulebook) -> list[str]:
    """The patterns for the prefilter: `output_facts` finds nothing in output that matches none of them."""
    patterns = [pattern for rule in rulebook.rules if _tells(rule) for pattern in rule.match]
    return [*patterns, *(marker.decode() for marker in _MARKERS), _TIMINGS_START.decode()]


def _tells(rule: Rule) -> bool:
    return not rule.needs_traceback and bool(rule.stands_alone or rule.fatal or rule.only_with)


def output_facts(data: bytes, about: dict[str, Any], rulebook: Rulebook, is_stderr: bool) -> Iterator[Fact]:
    """`about` holds the time, pid and worker id."""
    for finding in rulebook.scan(data):
        if _tells(rule := rulebook.rules[finding.order]) and OUR_MARK not in finding.text:
            counted = finding if rule.from_user else _as_evidence(finding)
            yield facts.OutputMatched(**about, source=SOURCE, finding=counted)
    # Ray writes its markers to both streams, and stderr is usually the shorter.
    if is_stderr:
        job, actor, task = (_marker(data, name) for name in _MARKERS)
        if job or actor or task:
            yield facts.Named(
                **about, source=SOURCE, job_id=real_job(job), name=actor or task, is_actor=bool(actor)
            )
    at = data.rfind(_TIMINGS_START)
    if at >= 0 and (said := _TIMINGS.match(data, at)):
        parts = _TIMING.findall(f"total {said[1].decode()}, {said[2].decode(errors='replace')}")
        yield facts.NcclTimed(
            **about, source=SOURCE, timings={name: float(value) for name, value in parts[:16]}
        )


def _as_evidence(finding: Finding) -> Finding:
    """A job may print any text, such as a row of its data, so our own rules need a failure beside the line.

    A driver's warning then explains the device error that follows, and a hardware fault the process's death.
    """
    if not finding.stands_alone:
        return finding
    fatal = finding.fatal or finding.cause is Cause.DEVICE_HARDWARE_FAULT
    return replace(finding, stands_alone=False, fatal=fatal, only_with=frozenset({finding.cause}))


def ending_facts(
    data: bytes, about: dict[str, Any], rulebook: Rulebook, crashes: bool = True
) -> Iterator[Fact]:
    """From the last of a dead process's stderr."""
    text = data.decode(errors="replace")
    said = [
        line[:300]
        for line in text[-4000:].splitlines()
        if line.strip() and not line.startswith((":", OUR_MARK))
    ]
    if said:
        yield facts.LastOutput(**about, source=SOURCE, text=mask("\n".join(said[-5:])))
    if not crashes or not occurs((BANNER,), text):
        return
    banners = _BANNER_PID.findall(text)
    # A forked child's banner lands in its parent's file.
    if (report := read_crash(text)) and (not banners or int(banners[-1]) == about["pid"]):
        finding = _reason(report.abort_message, rulebook) if report.abort_message else None
        yield facts.Crashed(**about, source=SOURCE, report=report, finding=finding)


def _reason(abort_message: str, rulebook: Rulebook) -> Finding | None:
    """The runtime's own words say only that the process aborted, and must not hide why."""
    found = rulebook.scan(f"{abort_message}\n{abort_message.partition('what():')[2]}")
    telling = (each for each in found if each.cause not in (Cause.NATIVE_CRASH, Cause.UNKNOWN))
    return strongest(telling) or strongest(found)


def _marker(data: bytes, name: bytes) -> str | None:
    at = data.rfind(name)
    if at < 0 or (data[at - 1 : at] not in (b"\n", b"") and at > 0):
        return None
    return data[at + len(name) : at + 200].partition(b"\n")[0].decode(errors="replace").strip() or None
