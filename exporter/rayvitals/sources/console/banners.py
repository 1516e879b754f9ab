"""What a signal's banner says by itself, and what is left of a crash without one."""

import re

from rayvitals.causes import Cause, advice, meaning
from rayvitals.finding import CrashReport, Finding
from rayvitals.masking import excerpt
from rayvitals.rules.crashes import in_collective_library, read_frame

#: What is left of a crash whose banner was cut off.
CRASH_TAIL = r"PC: @|Extension modules: \w+[.,]|\w\._\w+ \(total: \d+\)"
_CRASH_TAIL = re.compile(CRASH_TAIL)
_CAUSES = {"SIGTERM": Cause.TERMINATED, "SIGHUP": Cause.TERMINATED, "SIGINT": Cause.INTERRUPTED}


def banner_finding(signal: str, text: str) -> Finding:
    cause = _CAUSES.get(signal, Cause.NATIVE_CRASH)
    return Finding(
        rule=f"banner-{signal}",
        cause=cause,
        text=excerpt(text),
        summary=f"The process received {signal}.",
        advice=advice(cause),
        vague=cause is Cause.TERMINATED or signal == "SIGABRT",
        order=-1,
    )


def headless_crash(text: str) -> Finding | None:
    if not _CRASH_TAIL.search(text):
        return None
    frame = read_frame(text)
    collective = frame and in_collective_library(CrashReport(signal=None, frames=(frame,)))
    cause = Cause.COLLECTIVE_CRASH if collective else Cause.NATIVE_CRASH
    return Finding(
        rule="headless-crash",
        cause=cause,
        text=excerpt(text),
        summary=meaning(cause),
        advice=advice(cause),
        vague=True,
    )
