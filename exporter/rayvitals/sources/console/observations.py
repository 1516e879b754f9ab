"""Follows interleaved processes through a log, and notes each sign of failure with its process."""

import re
from collections import deque
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from rayvitals.causes import Cause, Component, Phase
from rayvitals.finding import Finding
from rayvitals.masking import excerpt
from rayvitals.rules.crashes import CRASH_SIGNALS, banner_signal, phase_in, read_frame
from rayvitals.rules.matching import Rulebook, own_finding
from rayvitals.rules.patterns import PatternSet, occurs
from rayvitals.rules.precedence import ORDINARY
from rayvitals.rules.rule import Rule
from rayvitals.sources.console.lines import Line, Process
from rayvitals.sources.console.observation import Observation, Output
from rayvitals.sources.console.processes import Roster, combined, named_process
from rayvitals.sources.console.prose import stated_by_a_person
from rayvitals.sources.console.runs import Run, Runs
from rayvitals.sources.console.text import goes_on
from rayvitals.sources.console.tracebacks import PrintedTraceback
from rayvitals.sources.console.verdicts import Verdict, read_verdict

_ABSENT_RANK = re.compile(r"Ranks? \[?(\d{1,6})[\d, \]]* (?:failed to pass|didn.t join)")
_LAST_ERROR = "Last error:"
#: Whoever writes these is not the process that failed.
_REPORTED_BY_OTHERS = {Cause.UNKNOWN, Cause.RAY_OOM_KILL, Cause.NODE_LOST, Cause.AGENT_DIED}
#: Of each rule, the first and the latest half are kept.
_MOST_PER_RULE = 400
_MOST_WRITERS = 2000
_CRASH_LINES = 150
# How many of a process's own lines a setup message still speaks for.
_PHASE_REACH = 4


@dataclass
class _Writer:
    """Where one process is in its own output."""

    traceback: PrintedTraceback
    output: Output = field(default_factory=Output)
    lines: int = 0
    last_line: str = ""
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
        self._runs = Runs()
        self._cancellers = {rule.cancelled_by for rule in rulebook.rules} - {()}
        self._any_canceller = tuple(part for patterns in self._cancellers for part in patterns)
        self._source = source
        #: For each run, the start of its last error, which is all there is of it in a log that was cut off.
        self._openings: dict[Run, Observation | None] = {self._runs.current: None}
        self._writers: dict[tuple[object, ...], _Writer] = {}
        self._kept: dict[tuple[object, ...], Observation] = {}
        self._by_rule: dict[str, list[tuple[Run, tuple[object, ...], Observation]]] = {}
        self._last_crash: Observation | None = None
        self._position = 0
        #: The causes of which more lines were found than are kept.
        self.counted_short: set[Cause] = set()

    @property
    def is_empty(self) -> bool:
        return not (self._by_rule or any(self._openings.values()))

    def read(self, lines: list[Line]) -> None:
        """Takes consecutive lines."""
        may_cancel = occurs(self._any_canceller, "\n".join(line.text for line in lines))
        for line, following in zip_longest(lines, lines[1:]):
            self._position += 1
            self._part(line)
            if may_cancel and occurs(self._any_canceller, line.text):
                self._cancel(self._runs.current, line.text)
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
            else:
                self._runs.count(line, is_trouble=False)

    def skip(self, lines: int) -> None:
        self._position += lines

    def finish(self) -> dict[Run, list[Observation]]:
        """Each run's observations, in the log's order, with all that is known of their processes."""
        runs = {run: [opening] if opening else [] for run, opening in self._openings.items()}
        for kept in self._by_rule.values():
            for run, _, observation in kept:
                runs[run].append(observation)
        for run, found in runs.items():
            found.sort(key=lambda each: each.position)
            if found:
                self._cancel(run, f"file: {self._source}")
            for each in found:
                each.process = self._roster.complete(each.process)
        return runs

    def _part(self, line: Line) -> None:
        self._runs.part(line, self._position)
        if self._runs.current not in self._openings:
            self._openings[self._runs.current] = None
            self._writers.clear()
            self._kept.clear()

    def _take_indirect(self, stated: str, line: Line) -> None:
        for finding in filter(None, [*self._rulebook.scan(stated), _banner(stated)]):
            self._keep(self._observe(finding, line, indirect=True))

    def _cancel(self, run: Run, text: str) -> None:
        run.cancelled |= {patterns for patterns in self._cancellers if occurs(patterns, text)}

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
        if phase := phase_in(text):
            reach = 4 * _PHASE_REACH if "File" in text else _PHASE_REACH
            writer.phase, writer.phase_until = phase, writer.lines + reach
        if not writer.traceback.continues(text):
            earlier, writer.traceback = writer.traceback, PrintedTraceback(self._rulebook, text)
            writer.traceback.follow(earlier)
            self._roster.note(writer.traceback.task or Process())
        in_traceback = writer.traceback.is_open()
        if writer.report:
            _amend(writer.report, line, writer, has_findings=bool(findings))
        findings = writer.traceback.read(text, findings, writer.current_phase())
        is_trouble = bool(findings or in_traceback or writer.traceback.is_open())
        writer.output.tally = writer.output.tally.plus(self._runs.count(line, is_trouble))
        self._follow_crash(writer, line)
        self._follow_opening(writer, line)
        for finding in findings:
            writer.report, writer.report_until = self._keep(self._observe(finding, line)), writer.lines + 7
        writer.last_line = text

    def _follow_opening(self, writer: _Writer, line: Line) -> None:
        last = self._openings[self._runs.current]
        in_task = last and last.finding.cause is Cause.APPLICATION_ERROR
        text = line.text
        if "RayTaskError" in text and writer.traceback.task:
            opening = own_finding("task-heading", Cause.APPLICATION_ERROR, text, excerpt(text, limit=160))
        elif "Traceback (most recent call last)" in text and not in_task:
            summary = "The log ends inside a traceback, before its exception."
            opening = own_finding("open-traceback", Cause.UNKNOWN, text, summary)
        else:
            return
        observation = self._observe(replace(opening, vague=True), line)
        self._openings[self._runs.current] = replace(observation, is_opening=True)

    def _follow_crash(self, writer: _Writer, line: Line) -> None:
        banner, crash = _banner(line.text), writer.crash
        if not crash and line.writer == Process() and read_frame(line.text):
            # UCX names the process in its banner, but not in the frames under it.
            crash = self._last_crash
        is_another = crash and banner and banner.rule != crash.finding.rule
        if crash and not is_another and len(crash.crash_lines) < _CRASH_LINES:
            crash.crash_lines.append(line.text[:400])
        elif banner:
            crash = replace(self._observe(banner, line), crash_lines=[line.text[:400], *writer.frames])
            self._last_crash = writer.crash = self._keep(crash)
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
        writer, run = self._writer(line.writer), self._runs.current
        rules = self._rulebook.rules
        own_rule = Rule(id=finding.rule, cause=finding.cause, summary="", advice="")
        rule = rules[finding.order] if finding.order >= 0 else own_rule
        process = verdict.process if verdict else _subject(finding, rule, line, writer)
        self._roster.note(process)
        exception = None if indirect or verdict else writer.traceback.raised
        return Observation(
            finding=finding,
            rule=rule,
            process=process,
            writer=line.writer,
            position=self._position,
            time=line.time,
            zone_known=line.zone_known,
            count=line.repeats,
            phase=writer.current_phase(),
            indirect=indirect,
            verdict=verdict,
            traceback=writer.traceback,
            exception=exception,
            places=writer.traceback.telling_places() if exception else (),
            last_position=self._position,
            first_tally=run.tally,
            tally=run.tally,
            own_tally=writer.output.tally,
            output=writer.output,
            after_shutdown=run.is_shut_down,
        )

    def _keep(self, new: Observation) -> Observation:
        """Adds the observation, or counts it with an equal one of the same process."""
        finding, run = new.finding, self._runs.current
        run.has_failed |= new.ends_run
        key = (finding.rule, new.process, finding.summary, finding.only_with, new.indirect, new.ends_run)
        earlier = self._kept.get(key) if new.process.pid else None
        if earlier and earlier.tally.successes == new.tally.successes:
            # The run may have outlived the earlier line, and not this one.
            earlier.lines += 1
            earlier.last_position, earlier.tally, earlier.own_tally = new.position, new.tally, new.own_tally
            if new.verdict:
                earlier.count = max(earlier.count, new.count)
            elif new.count > 1:
                earlier.count += new.count
            return earlier
        kept = self._by_rule.setdefault(finding.rule, [])
        kept.append((run, key, new))
        self._kept[key] = new
        if len(kept) > _MOST_PER_RULE:
            _, its_key, dropped = kept.pop(_MOST_PER_RULE // 2)
            if self._kept.get(its_key) is dropped:
                del self._kept[its_key]
            self.counted_short.add(finding.cause)
        return new


def _subject(finding: Finding, rule: Rule, line: Line, writer: _Writer) -> Process:
    """The process that failed, which may not be the one that wrote the line."""
    process, report = named_process(line.text), writer.report
    if finding.cause is Cause.COLLECTIVE_HANG:
        absent = _ABSENT_RANK.search(line.text)
        return Process(rank=int(absent[1]) if absent else None)
    # Ray names a dead actor's process first, and then says why it died.
    says_why = rule.relayed or finding.cause is Cause.NODE_LOST
    if says_why and report and report.process.pid != line.writer.pid and writer.lines <= writer.report_until:
        process = process or report.process
    elif finding.cause in _REPORTED_BY_OTHERS and not finding.vendor:
        process = process or Process()
    elif (process := writer.traceback.task or process or line.writer).pid in (None, line.writer.pid):
        process = combined(process, line.writer)
    if process.component is Component.RAYLET and process.pid is None:
        # Ray prints the raylet's reports on others under the raylet's name.
        process = replace(process, component=None)
    if process.rank is None and finding.cause not in (Cause.COLLECTIVE_PEER_LOST, Cause.UNKNOWN):
        process = replace(process, rank=finding.rank)
    return process


def _amend(report: Observation, line: Line, writer: _Writer, has_findings: bool) -> None:
    """Adds what a later line of the same process says of its last report."""
    text = line.text
    if writer.lines > writer.report_until or report.details:
        return
    message_goes_on = writer.last_line.endswith(":") and writer.last_line.endswith(report.finding.text)
    if writer.last_line.endswith(_LAST_ERROR):
        if not text.startswith(("Exception raised from", "Traceback")):
            report.details.append(excerpt(f"{_LAST_ERROR} {text}"))
    elif has_findings:
        return
    # Ray names a dead actor's process on the lines after its error.
    elif text.startswith(("pid: ", "ip: ", "Memory on the node")):
        report.process = combined(report.process, named_process(text) or Process())
    elif report.finding.cause in ORDINARY and message_goes_on and not writer.traceback.is_open():
        report.details.append(excerpt(text))


def _banner(text: str) -> Finding | None:
    signal = banner_signal(text)
    if signal not in CRASH_SIGNALS:
        return None
    finding = own_finding(f"banner-{signal}", Cause.NATIVE_CRASH, text, f"The process received {signal}.")
    return replace(finding, vague=signal == "SIGABRT")
