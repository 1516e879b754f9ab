"""Follows interleaved processes through a log, and notes each sign of failure with its process."""

import re
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from rayvitals.causes import Cause, Component, Phase
from rayvitals.finding import Finding
from rayvitals.masking import excerpt
from rayvitals.rules.crashes import CRASH_SIGNALS, banner_signal, phase_in, read_frame
from rayvitals.rules.matching import Rulebook, own_finding
from rayvitals.rules.patterns import PatternSet, occurs
from rayvitals.rules.precedence import counts
from rayvitals.rules.rule import Rule
from rayvitals.sources.console.lines import Line, Process
from rayvitals.sources.console.processes import Roster, combined, named_process
from rayvitals.sources.console.prose import stated_by_a_person
from rayvitals.sources.console.text import goes_on
from rayvitals.sources.console.tracebacks import PrintedTraceback, outlived
from rayvitals.sources.console.verdicts import Verdict, read_verdict

#: Neither a later success nor the end of the job accounts for these.
ALWAYS_COUNTS = (Cause.DEVICE_HARDWARE_FAULT, Cause.RAY_OOM_KILL, Cause.KERNEL_OOM_KILL)
_SUCCESS = re.compile(
    r"Job '[^']+' succeeded|Status for job '[^']+': SUCCEEDED|Process finished with exit code 0\b"
    r"|entrypoint command exited with code 0\b"
    r"|(?i:^(?:training|job|run|script) (?:completed?|finished|succeeded)(?: successfully| ok"
    r"| after \d+ iter|[.!]?$))"
)
#: Not a progress bar, which draws itself once more as its process fails.
_TRAINING_GOES_ON = re.compile(r"(?i)(?:global.)?(?:step|epoch|iter(?:ation)?)[ :=]+\d+[^|]{1,2000}$")
_STARTED = re.compile(r"Connected to Ray cluster|Ray runtime started|Started a local Ray|GCS is ready")
#: Lines that take back the earlier signs of one cause.
_RESOLUTIONS = {
    Cause.GCS_UNREACHABLE: _STARTED,
    Cause.DASHBOARD_DIED: _STARTED,
    Cause.COLLECTIVE_STALLED: re.compile(r"Completed store-based barrier|Thread is unstuck"),
    Cause.COLLECTIVE_RENDEZVOUS_FAILED: re.compile(r"Rendezvous complete for workers"),
    Cause.UNKNOWN: re.compile(r"actor is dead because (?:it was killed by .?ray\.kill|all references to)"),
}
_GOES_WRONG = re.compile(r"Training errored|Trials did not complete|Job '[^']+' failed|errored after")
#: No device, library or system fault is raised as one of these, so the class alone tells the cause.
_PLAIN_BUG = re.compile(
    r"RayTaskError\((?:Key|Name|Type|Attribute|Index|Syntax|Import|ModuleNotFound)Error\)"
)
#: Whoever writes these is not the process that failed.
_REPORTED_BY_OTHERS = {Cause.UNKNOWN, Cause.RAY_OOM_KILL, Cause.NODE_LOST, Cause.AGENT_DIED}
_MOST_OBSERVATIONS = 5000
_MOST_PER_RULE = 500
_MOST_WRITERS = 2000
_CRASH_LINES = 150
# How many of a process's own lines a setup message still speaks for.
_PHASE_REACH = 4


@dataclass(kw_only=True)
class Observation:
    finding: Finding
    rule: Rule
    process: Process
    position: int
    time: float | None
    count: int
    phase: Phase | None
    #: A person tells of it, around the log.
    indirect: bool
    #: Set if the line is one of our own.
    verdict: Verdict | None
    traceback: PrintedTraceback
    #: For a crash, its banner and the lines that the process wrote next.
    crash_lines: list[str] = field(default_factory=list)
    is_aftermath: bool = False

    @property
    def ends_job(self) -> bool:
        return occurs(self.rule.ends_job, self.finding.text)

    @property
    def is_wrapper(self) -> bool:
        """Whether it is an ordinary exception that its traceback explains with a named cause."""
        kept = (finding.text for finding in self.traceback.findings)
        return self.rule.needs_traceback and self.finding.text not in kept


@dataclass
class _Writer:
    """Where one process is in its own output."""

    traceback: PrintedTraceback
    lines: int = 0
    phase: Phase | None = None
    phase_until: int = -1
    crash: Observation | None = None
    #: The latest native frames before any banner: the first handler's, if its own banner was cut off.
    frames: deque[str] = field(default_factory=lambda: deque(maxlen=_CRASH_LINES // 3))
    report: Observation | None = None
    report_until: int = -1

    def current_phase(self) -> Phase | None:
        return self.phase if self.lines <= self.phase_until else None


class Observations:
    def __init__(self, rulebook: Rulebook, prefilter: PatternSet, source: str) -> None:
        self._rulebook = rulebook
        self._prefilter = prefilter
        self._roster = Roster()
        self._found: list[Observation] = []
        #: The position of the last word that the whole job succeeded, and that each cause was resolved.
        self._success = -1
        self._resolved: dict[Cause, int] = {}
        self._not_cancelled = {rule.cancelled_by for rule in rulebook.rules} - {()}
        #: The start of the last error, which is all that there is of it in a log that was cut off.
        self._opening: Observation | None = None
        self._writers: dict[tuple[object, ...], _Writer] = {}
        self._kept: dict[tuple[object, ...], Observation] = {}
        self._per_rule: Counter[str] = Counter()
        self._last_crash: Observation | None = None
        self._position = 0
        self._time: float | None = None
        self._cancel(f"file: {source}")

    def read(self, lines: list[Line]) -> None:
        """Takes consecutive lines."""
        self._cancel("\n".join(line.text for line in lines))
        for line, following in zip_longest(lines, lines[1:]):
            self._position += 1
            self._time = line.time or self._time
            found = self._match(line, following)
            if verdict := read_verdict(line.text, line.writer):
                if verdict.times:
                    told = replace(line, repeats=max(verdict.times, line.repeats))
                    self._keep(self._observe(verdict.finding, told, verdict=verdict))
            elif self._position == 1 and line.text.startswith("# ") and "Error: " in line.text:
                # The title of a bug report, which would otherwise pass for a comment in code.
                self._take_indirect(line.text[2:], line)
            elif (found or "atal " in line.text) and (stated := stated_by_a_person(line)) is not None:
                self._take_indirect(stated, line)
            elif line.text:
                self._follow(line, found)

    def finish(self) -> list[Observation]:
        """The observations that count, in the log's order, with all that is known of their processes."""
        found = [
            each
            for each in self._found
            if not self._is_outlived(each) and each.rule.cancelled_by in {(), *self._not_cancelled}
        ]
        certain = [each.finding for each in found if not each.finding.only_with]
        if (last := self._opening) and not self._is_outlived(last):
            only_relayed = all(finding.cause is Cause.UNKNOWN and finding.vague for finding in certain)
            cut_off = last.traceback.task or (last.traceback.is_open() and not last.traceback.harmless)
            if (cut_off and not certain) or (only_relayed and _PLAIN_BUG.search(last.finding.text)):
                found.append(last)
                certain.append(last.finding)
        causes = {finding.cause for finding in certain}
        return [
            replace(each, process=self._roster.complete(each.process))
            for each in found
            if counts(each.finding, causes)
        ]

    def _take_indirect(self, stated: str, line: Line) -> None:
        for finding in filter(None, [*self._rulebook.scan(stated), _banner(stated)]):
            self._keep(self._observe(finding, line, indirect=True))

    def _cancel(self, text: str) -> None:
        self._not_cancelled -= {patterns for patterns in self._not_cancelled if occurs(patterns, text)}

    def _is_outlived(self, observation: Observation) -> bool:
        """Whether a later line shows that the job got past it."""
        finding = observation.finding
        if finding.cause in ALWAYS_COUNTS or (
            observation.verdict and finding.cause is not Cause.COLLECTIVE_STALLED
        ):
            return False
        if finding.cause is Cause.UNKNOWN and not finding.vague:
            return observation.position < self._success
        return observation.position < max(self._success, self._resolved.get(finding.cause, -1))

    def _match(self, line: Line, following: Line | None) -> list[Finding]:
        """The line's findings, and those that a wrap has split between it and the next."""
        findings = self._rulebook.scan(line.text, self._candidates(line.text))
        if following and following.writer == Process() and goes_on(line.whole, following.text):
            for joined in (line.whole + following.text, f"{line.whole} {following.text}"):
                if together := self._candidates(joined):
                    apart = self._candidates(f"{line.whole}\n{following.text}")
                    findings += self._rulebook.scan(joined, [each for each in together if each not in apart])
        return findings

    def _candidates(self, text: str) -> list[int]:
        present = self._prefilter.present(text.encode(errors="replace"))
        return [index for index in present if index < len(self._rulebook.rules)]

    def _follow(self, line: Line, findings: list[Finding]) -> None:
        text, writer = line.text, self._writer(line.writer)
        writer.lines += 1
        self._roster.read(line)
        if _SUCCESS.search(text):
            self._success = self._position
        elif _GOES_WRONG.search(text):
            self._success = -1
        self._resolved |= {cause: self._position for cause, sign in _RESOLUTIONS.items() if sign.search(text)}
        if phase := phase_in(text):
            reach = 4 * _PHASE_REACH if "File" in text else _PHASE_REACH
            writer.phase, writer.phase_until = phase, writer.lines + reach
        if not writer.traceback.continues(text):
            writer.traceback = PrintedTraceback(self._rulebook, text)
            self._roster.note(writer.traceback.task or Process())
        if writer.report and not findings:
            _amend(writer.report, line, close_by=writer.lines <= writer.report_until)
        findings = writer.traceback.read(text, findings, writer.current_phase())
        self._follow_crash(writer, line)
        self._follow_opening(writer, line)
        for finding in findings:
            writer.report, writer.report_until = self._keep(self._observe(finding, line)), writer.lines + 5

    def _follow_opening(self, writer: _Writer, line: Line) -> None:
        in_task = self._opening and self._opening.finding.cause is Cause.APPLICATION_ERROR
        text = line.text
        if "RayTaskError" in text and writer.traceback.task:
            opening = own_finding("task-heading", Cause.APPLICATION_ERROR, text, excerpt(text, limit=160))
        elif "Traceback (most recent call last)" in text and not in_task:
            summary = "The log ends inside a traceback, before its exception."
            opening = own_finding("open-traceback", Cause.UNKNOWN, text, summary)
        else:
            return
        self._opening = self._observe(replace(opening, vague=True), line)

    def _follow_crash(self, writer: _Writer, line: Line) -> None:
        banner, crash = _banner(line.text), writer.crash
        if not crash and line.writer == Process() and read_frame(line.text):
            # UCX names the process in its banner, but not in the frames under it.
            crash = self._last_crash
        is_another = crash and banner and banner.rule != crash.finding.rule
        if crash and not is_another and len(crash.crash_lines) < _CRASH_LINES:
            crash.crash_lines.append(line.text[:400])
        elif banner:
            self._last_crash = writer.crash = self._keep(self._observe(banner, line))
            if writer.crash:
                writer.crash.crash_lines = [line.text[:400], *writer.frames]
        elif "@ 0x" in line.text:
            writer.frames.append(line.text[:400])

    def _writer(self, process: Process) -> _Writer:
        key = (process.node, process.pid or process.component, None if process.pid else process.rank)
        if key not in self._writers:
            if len(self._writers) >= _MOST_WRITERS:
                del self._writers[next(iter(self._writers))]
            self._writers[key] = _Writer(PrintedTraceback(self._rulebook))
        return self._writers[key]

    def _observe(
        self, finding: Finding, line: Line, indirect: bool = False, verdict: Verdict | None = None
    ) -> Observation:
        writer = self._writer(line.writer)
        process = verdict.process if verdict else _subject(finding, line, writer.traceback.task)
        self._roster.note(process)
        own_rule = Rule(id=finding.rule, cause=finding.cause, summary="", advice="")
        return Observation(
            finding=finding,
            rule=self._rulebook.rules[finding.order] if finding.order >= 0 else own_rule,
            process=process,
            position=self._position,
            time=self._time,
            count=line.repeats,
            phase=writer.current_phase(),
            indirect=indirect,
            verdict=verdict,
            traceback=writer.traceback,
        )

    def _keep(self, new: Observation) -> Observation | None:
        """Adds the observation, or counts it with an equal one of the same process."""
        finding = new.finding
        key = (finding.rule, new.process, finding.summary, finding.only_with, new.indirect)
        most = _MOST_PER_RULE if len(self._found) < _MOST_OBSERVATIONS else 5
        if self._per_rule[finding.rule] >= most:
            return None
        if (earlier := self._kept.get(key)) and new.process.pid and not self._is_outlived(earlier):
            # The process may have outlived the earlier one, and not this.
            earlier.finding = replace(earlier.finding, only_with=finding.only_with)
            if new.verdict:
                earlier.count = max(earlier.count, new.count)
            elif new.count > 1:
                earlier.count += new.count
            return earlier
        self._per_rule[finding.rule] += 1
        self._kept[key] = new
        self._found.append(new)
        return new


def _subject(finding: Finding, line: Line, task: Process | None) -> Process:
    """The process that failed, which may not be the one that wrote the line."""
    process = named_process(line.text)
    if finding.cause in _REPORTED_BY_OTHERS and not finding.vendor:
        process = process or Process()
    elif (process := task or process or line.writer).pid in (None, line.writer.pid):
        process = combined(process, line.writer)
    if process.component is Component.RAYLET and process.pid is None:
        # Ray prints the raylet's reports on others under the raylet's name.
        process = replace(process, component=None)
    if process.rank is None and finding.cause not in (Cause.COLLECTIVE_PEER_LOST, Cause.UNKNOWN):
        process = replace(process, rank=finding.rank)
    return process


def _amend(report: Observation, line: Line, close_by: bool) -> None:
    """Adds what a later line of the same process says of its last report."""
    # Ray names a dead actor's process on the lines after its error.
    if close_by and line.text.startswith(("pid: ", "ip: ", "Memory on the node")):
        report.process = combined(report.process, named_process(line.text) or Process())
    # Ray reports an uncaught error at the driver. One in a worker's own output may have been caught.
    elif line.writer.pid and _TRAINING_GOES_ON.match(line.text):
        report.finding = outlived(report.finding)


def _banner(text: str) -> Finding | None:
    signal = banner_signal(text)
    if signal not in CRASH_SIGNALS:
        return None
    finding = own_finding(f"banner-{signal}", Cause.NATIVE_CRASH, text, f"The process received {signal}.")
    return replace(finding, vague=signal == "SIGABRT")
