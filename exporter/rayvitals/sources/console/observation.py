"""One sign of failure in a log, with its process and its place in the run."""

import re
from dataclasses import dataclass, field

from rayvitals.causes import Cause, Component, Phase
from rayvitals.finding import Finding
from rayvitals.rules.patterns import occurs
from rayvitals.rules.rule import Rule
from rayvitals.sources.console.lines import Process
from rayvitals.sources.console.runs import Tally
from rayvitals.sources.console.tracebacks import Place, PrintedTraceback
from rayvitals.sources.console.verdicts import Verdict

#: The end of the job does not account for these.
ALWAYS_COUNTS = (Cause.DEVICE_HARDWARE_FAULT, Cause.RAY_OOM_KILL, Cause.KERNEL_OOM_KILL)
#: Ray, a shell or a launcher says that the driver is gone or giving up.
_ENDS_RUN = re.compile(
    r"Job '[^']+' failed|entrypoint command failed|Trials did not complete|Training errored after"
    r"|line \d+: +\d+ [A-Z]|^(?:Killed|Terminated|Aborted|Segmentation fault|Bus error)\b|\(core dumped\)"
    r"|^zsh: |KeyboardInterrupt|\^C|Stop signal received|SIGINT received|Process finished with exit code"
    r"|ChildFailedError|Your simulation crashed|TIME LIMIT|\*\*\* SIG\w+ received"
)


@dataclass
class Output:
    """What one process has printed so far."""

    tally: Tally = field(default_factory=Tally)


@dataclass(kw_only=True, eq=False)
class Observation:
    finding: Finding
    rule: Rule
    process: Process
    #: Who printed the line, which may not be the process that it is about.
    writer: Process
    position: int
    #: Only from the line itself.
    time: float | None
    zone_known: bool
    count: int
    phase: Phase | None
    #: A person tells of it, around the log.
    indirect: bool
    #: Set if the line is one of our own.
    verdict: Verdict | None
    traceback: PrintedTraceback
    #: The class of the exception that the line raises, and the frames that led to it, innermost last.
    exception: str | None
    places: tuple[Place, ...]
    #: A process may repeat itself: how many lines did, and where the last is.
    lines: int = 1
    last_position: int
    #: The run's tally at the first and the last of those lines, and the writer's own at the last.
    first_tally: Tally
    tally: Tally
    own_tally: Tally
    output: Output
    after_shutdown: bool
    #: Whether it is only the start of a traceback.
    is_opening: bool = False
    #: For a crash, its banner and the lines that the process wrote next.
    crash_lines: list[str] = field(default_factory=list)
    python_line: str | None = None
    #: Later lines that complete its message.
    details: list[str] = field(default_factory=list)
    is_aftermath: bool = False

    @property
    def by_worker(self) -> bool:
        return self.writer.component is Component.WORKER

    def seconds_before(self, other: "Observation") -> float | None:
        """None unless both were timed by one kind of clock."""
        if self.time is None or other.time is None or self.zone_known != other.zone_known:
            return None
        return other.time - self.time

    @property
    def own_since(self) -> Tally:
        return self.output.tally.since(self.own_tally)

    @property
    def ends_job(self) -> bool:
        return occurs(self.rule.ends_job, self.finding.text)

    @property
    def is_uncaught(self) -> bool:
        """Whether it is in a traceback that reached the top of the driver."""
        return self.traceback.reached_the_top and self.writer.component is None

    @property
    def ends_run(self) -> bool:
        if self.finding.only_with or self.indirect:
            return False
        if self.writer.component or self.writer.pid:
            return False
        return (
            self.is_uncaught or bool(self.crash_lines or _ENDS_RUN.search(self.finding.text)) or self.ends_job
        )

    @property
    def is_relay(self) -> bool:
        """Whether it says only that something failed somewhere."""
        return self.finding.cause is Cause.UNKNOWN and self.finding.vague

    @property
    def is_certain(self) -> bool:
        """Whether it says plainly what went wrong."""
        finding = self.finding
        return not (finding.vague or finding.only_with or self.indirect or finding.cause is Cause.UNKNOWN)

    @property
    def is_wrapper(self) -> bool:
        """Whether it is an ordinary exception that its traceback explains with a named cause."""
        kept = (finding.text for finding in self.traceback.findings)
        return self.rule.needs_traceback and self.finding.text not in kept

    @property
    def message(self) -> str:
        return without_numbers(self.finding.summary)

    @property
    def told(self) -> str:
        return without_numbers(self.finding.text)

    @property
    def where(self) -> str | None:
        """The innermost frame in the job's own code, or else the innermost of all."""
        own = [place for place in self.places if not place.is_installed] or self.places
        return str(own[-1]) if own else self.python_line


def without_numbers(text: str) -> str:
    """Takes out what differs between processes that fail alike."""
    return re.sub(r"\b[a-f]*\d\w*|\d+", "0", text)
