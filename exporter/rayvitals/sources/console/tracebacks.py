"""Tells where each traceback in a process's output begins, whose it is, and whether it was survived."""

import re
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from rayvitals.causes import Cause, Phase
from rayvitals.finding import Finding
from rayvitals.masking import excerpt
from rayvitals.rules.crashes import INSTALLED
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
#: A frame as Python, IPython 8 and rich print it. Older IPython gives the line's number later, at an arrow.
_PLACES = (
    re.compile(r'File "(?P<path>[^"]+)", line (?P<line>\d+)(?:,? in (?P<function>[\w<>.]+))?'),
    re.compile(r"^(?:File )?(?P<path>\S+\.pyx?):(?P<line>\d+),? in (?P<function>[\w<>.]+)"),
    re.compile(r"^(?P<path>Cell In ?\[\d+\]), line (?P<line>\d+)(?:, in (?P<function>[\w<>.]+))?"),
    re.compile(r"^(?P<path>\S+\.pyx?|<ipython-input-\S+>) in (?P<function>[\w<>.]+)(?P<line>)"),
)
_ARROW = re.compile(r"(?:-+>|\u2771) (\d+) (.*)")
_PACKAGE = re.compile(r"(?:site|dist)-packages[/\\](\w+)|^python/(ray)/")
#: IPython and rich print only what nothing caught. So does Hydra, under a heading of its own.
_TOP_HEADING = re.compile(r"^\w*(?:Error|Exception|Interrupt)\S* Traceback \(|\u2500 Traceback \(")
#: These programs run beside a driver, and print into its log.
_NO_DRIVER = re.compile(r"(?:-packages|python)[/\\]ray[/\\]|bin/ray$|^<string>$")


class Place(NamedTuple):
    path: str
    line: str
    function: str | None
    source: str = ""

    def __str__(self) -> str:
        name = re.split(r"[/\\]", self.path)[-1]
        return excerpt(f"{name}:{self.line}".rstrip(":") + (f" in {self.function}" if self.function else ""))

    @property
    def package(self) -> str | None:
        found = _PACKAGE.search(self.path)
        return found[1] or found[2] if found else None

    @property
    def is_installed(self) -> bool:
        is_cell = self.path.startswith("<ipython")
        return not is_cell and bool(self.package or INSTALLED.search(self.path) or self.path.endswith(".pyx"))


class PrintedTraceback(Traceback):
    def __init__(self, rulebook: Rulebook, heading: str = "") -> None:
        super().__init__(rulebook)
        #: The worker that the traceback is from, if Ray's heading names it.
        self.task = task_process(heading)
        self.harmless = bool(_HARMLESS_HEADING.search(heading)) and not EXCEPTION.match(heading)
        #: Whether it unwound a whole program, and not just a thread or a block that caught it.
        self.reached_the_top = "Error executing job with overrides" in heading
        #: The frames of the latest exception in the chain.
        self.places: deque[Place] = deque(maxlen=200)
        self._source_is_next = False

    def continues(self, text: str) -> bool:
        # An ignored traceback may have lost its exception, as it does when the interpreter is ending.
        is_another = self.harmless and self.places and self.is_open() and text.startswith("Traceback (")
        return super().continues(text) and not (task_process(text) or is_another)

    def follow(self, earlier: "PrintedTraceback") -> None:
        """A task's error is the message of the exception that carried it to the driver."""
        if self.task and (earlier.is_open() or earlier.raised):
            self.reached_the_top = earlier.reached_the_top

    def telling_places(self) -> tuple[Place, ...]:
        """The innermost frame in the job's own code, and the innermost of all."""
        own = [place for place in self.places if not place.is_installed]
        return tuple(dict.fromkeys([*own[-1:], *list(self.places)[-1:]]))

    def read(self, text: str, findings: list[Finding], phase: Phase | None = None) -> list[Finding]:
        self.harmless |= bool(FRAME.search(text, 0, 500) and _HARMLESS_FRAME.search(text))
        is_warning = not self.is_open() and _RAYS_WARNING.search(text)
        findings = super().read(text, findings, phase)
        if self.is_open():
            self._note_place(text[:500])
        if self.raised and self.harmless:
            return [
                f
                if f.stands_alone or f.cause is Cause.AGENT_DIED
                else replace(f, only_with=frozenset({f.cause}))
                for f in findings
                if f.cause not in ORDINARY
            ]
        if is_warning:
            # Ray goes on after a warning, so this counts only beside a failure that lacks a reason.
            unexplained = frozenset({Cause.UNKNOWN})
            return [replace(f, only_with=unexplained) if f.cause in ORDINARY else f for f in findings]
        return findings

    def _note_place(self, text: str) -> None:
        if "Traceback (most" in text:
            self.places.clear()
            self.reached_the_top |= bool(_TOP_HEADING.search(text))
        elif found := next(filter(None, (pattern.search(text) for pattern in _PLACES)), None):
            place = Place(found["path"], found["line"], found["function"])
            is_top = place.function in ("<module>", "_run_module_as_main") and not self.places
            if is_top and not (self.task or _NO_DRIVER.search(place.path)):
                self.reached_the_top = True
                self.harmless = False
            self.places.append(place)
        elif self.places and (arrow := _ARROW.match(text)):
            self.places[-1] = self.places[-1]._replace(
                line=arrow[1], source=excerpt(arrow[2].strip(" \u2502"))
            )
        elif self._source_is_next:
            self.places[-1] = self.places[-1]._replace(source=excerpt(text))
        self._source_is_next = bool(self.places and _PLACES[0].search(text))
