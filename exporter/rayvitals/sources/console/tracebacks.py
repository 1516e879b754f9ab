"""Tells where each traceback in a process's output begins, whose it is, and whether it was survived."""

import re
from dataclasses import replace

from rayvitals.causes import Cause, Phase
from rayvitals.finding import Finding
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.precedence import ORDINARY
from rayvitals.rules.tracebacks import EXCEPTION, FRAME, Traceback
from rayvitals.sources.console.processes import task_process

#: The program goes on after the traceback that follows one of these lines.
_HARMLESS_HEADING = re.compile(
    r"Exception ignored (?:in|on)|Error in atexit|--- Logging error ---|Error in sys\.excepthook"
    r"|(?i:\b(?:retrying|will retry|falling back|ignoring|ignored)\b)"
)
#: The same holds for these frames, and for those that vLLM and its like log at a low level.
_HARMLESS_FRAME = re.compile(
    r"in start_api_server|in __ray_terminate__|(?:reporter|metrics|event)_agent\.py|resource_tracker\.py"
    r"|in discover_pjrt_plugins|^(?:WARNING|INFO|DEBUG) \d\d-\d\d "
)
_RAYS_WARNING = re.compile(r"\b(?:WARNING|INFO|DEBUG) \w+\.py:\d+ -- ")


class PrintedTraceback(Traceback):
    def __init__(self, rulebook: Rulebook, heading: str = "") -> None:
        super().__init__(rulebook)
        #: The worker that the traceback is from, if Ray's heading names it.
        self.task = task_process(heading)
        self.harmless = bool(_HARMLESS_HEADING.search(heading)) and not EXCEPTION.match(heading)

    def continues(self, text: str) -> bool:
        return super().continues(text) and not task_process(text)

    def read(self, text: str, findings: list[Finding], phase: Phase | None = None) -> list[Finding]:
        self.harmless |= bool(FRAME.search(text, 0, 500) and _HARMLESS_FRAME.search(text))
        is_warning = not self.is_open() and _RAYS_WARNING.search(text)
        findings = super().read(text, findings, phase)
        if self.raised and self.harmless:
            return [
                f
                if f.stands_alone or f.cause is Cause.AGENT_DIED
                else replace(f, only_with=frozenset({f.cause}))
                for f in findings
            ]
        return [outlived(finding) for finding in findings] if is_warning else findings


def outlived(finding: Finding) -> Finding:
    """An ordinary exception that its process seems to have survived counts only beside another failure."""
    if finding.cause not in ORDINARY:
        return finding
    return replace(finding, only_with=frozenset({Cause.UNKNOWN, Cause.APPLICATION_ERROR}))
