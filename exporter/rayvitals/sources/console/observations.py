"""Follows interleaved processes through a log, and notes each sign of failure with its process."""

import re
from bisect import bisect_right
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

from rayvitals.causes import Cause, Component, Phase
from rayvitals.finding import Finding
from rayvitals.rules.crashes import banner_signal, read_frame
from rayvitals.rules.matching import Rulebook
from rayvitals.sources.console.banners import banner_finding, headless_crash
from rayvitals.sources.console.lines import Line, Process
from rayvitals.sources.console.processes import Roster, combined, named_process, phase_in
from rayvitals.sources.console.prose import prose_at, title_in
from rayvitals.sources.console.text import rejoinings
from rayvitals.sources.console.tracebacks import EXCEPTION, Traceback, open_traceback, outlived
from rayvitals.sources.console.verdicts import AGENT_VERDICT, agent_verdict, verdict_subject, verdict_times

_SUCCESS = re.compile(
    r"Job '[^']+' succeeded|Status for job '[^']+': SUCCEEDED|Process finished with exit code 0\b"
    r"|entrypoint command exited with code 0\b"
    r"|(?i:^(?:training|job|run|script) (?:completed?|finished|succeeded)(?: successfully| ok"
    r"| after \d+ iter|[.!]?$))"
)
#: Not a progress bar, which draws itself once more as its process fails.
_TRAINING_GOES_ON = re.compile(r"(?i)(?:global.)?(?:step|epoch|iter(?:ation)?)[ :=]+\d+[^|]{1,2000}$")
_DRIVER_LEFT = re.compile(r"Driver \(pid=\d+\) is disconnected|Disconnecting driver, graceful=true")
#: vLLM ends its own workers so, and says this before or after their banners.
_SIGTERM_EXPECTED = "regarding SIGTERM received, please ignore"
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
    process: Process
    position: int
    time: float | None
    count: int
    phase: Phase | None = None
    #: A person tells of it, around the log.
    indirect: bool = False
    #: For a crash, its banner and the lines that the process wrote next.
    crash_lines: list[str] = field(default_factory=list)


@dataclass
class _Writer:
    """Where one process is in its own output."""

    lines: int = 0
    traceback: Traceback = field(default_factory=Traceback)
    phase: Phase | None = None
    phase_until: int = -1
    crash: Observation | None = None
    #: The latest native frames before any banner: the first handler's, if its own banner was cut off.
    frames: deque[str] = field(default_factory=lambda: deque(maxlen=_CRASH_LINES // 3))
    report: Observation | None = None
    report_until: int = -1
    opening: Line | None = None
    opened_at: int = 0


class Observations:
    def __init__(self, rulebook: Rulebook) -> None:
        self.roster = Roster()
        self.found: list[Observation] = []
        #: The position of the last word that the whole job succeeded.
        self.success = -1
        #: A driver left in good order, so it is routine that the raylet is then told to stop.
        self.driver_left = False
        self.sigterm_expected = False
        self.resolved: dict[Cause, int] = {}
        self._rulebook = rulebook
        self._writers: dict[tuple[object, ...], _Writer] = {}
        self._kept: dict[tuple[object, ...], Observation] = {}
        self._per_rule: Counter[str] = Counter()
        self._last_crash: Observation | None = None
        self._position = 0
        self._time: float | None = None

    def read(self, lines: list[Line]) -> None:
        """Takes consecutive lines."""
        findings = self._match(lines)
        for number, line in enumerate(lines):
            self._position += 1
            self._time = line.time or self._time
            found = findings.get(number, [])
            if verdict := agent_verdict(line.text):
                self._take_verdict(verdict, line)
            elif self._position == 1 and (titled := self._stated_in(title_in(line.text))):
                self._take_title(titled, line)
            elif (found or "atal " in line.text) and (stated := prose_at(lines, number)) is not None:
                self._take_indirect(self._stated_in(stated), line)
            elif line.text:
                self._follow(line, found)

    def close(self) -> None:
        """Notes a traceback that the log ends in."""
        for writer in self._writers.values():
            if writer.opening and writer.traceback.is_open() and writer.opened_at > self.success:
                self._observe(open_traceback(writer.opening.text), writer.opening, writer)

    def is_taken_back(self, observation: Observation) -> bool:
        """Whether a later line shows that the job got past it."""
        finding = observation.finding
        if finding.rule == AGENT_VERDICT and finding.cause is not Cause.COLLECTIVE_STALLED:
            return False
        if finding.cause is Cause.UNKNOWN and not finding.vague:
            return observation.position < self.success
        return observation.position < max(self.success, self.resolved.get(finding.cause, -1))

    def _take_verdict(self, verdict: Finding, line: Line) -> None:
        if times := verdict_times(line.text):
            self._observe(verdict, replace(line, repeats=max(times, line.repeats)), self._writer(line.writer))

    def _stated_in(self, prose: str) -> list[Finding]:
        findings = self._rulebook.scan(prose)
        if signal := banner_signal(prose):
            findings.append(banner_finding(signal, prose))
        return findings

    def _take_title(self, findings: list[Finding], line: Line) -> None:
        # It may as well be a script's first comment, so short of quoting an exception it needs a failure.
        if "Error: " not in line.text:
            findings = [replace(f, only_with=f.only_with or frozenset(Cause)) for f in findings]
        self._take_indirect(findings, line)

    def _take_indirect(self, findings: list[Finding], line: Line) -> None:
        for finding in findings:
            self._observe(finding, line, _Writer(), indirect=True)

    def _match(self, lines: list[Line]) -> dict[int, list[Finding]]:
        texts = [line.text for line in lines]
        findings = {number: self._rulebook.scan(texts[number]) for number in self._candidates(texts)}
        pairs = [
            (number, joined)
            for number, (first, second) in enumerate(pairwise(lines))
            for joined in rejoinings(first.whole, second.text if second.writer == Process() else "")
        ]
        for index in self._candidates([joined for _, joined in pairs]):
            number, joined = pairs[index]
            apart = {*self._present(lines[number].whole), *self._present(texts[number + 1])}
            findings[number] = findings.get(number, []) + [
                finding for finding in self._rulebook.scan(joined) if finding.order not in apart
            ]
        return findings

    def _present(self, text: str) -> list[int]:
        return self._rulebook.present(text.encode(errors="replace"))

    def _candidates(self, texts: list[str]) -> list[int]:
        encoded = [text.encode(errors="replace") + b"\n" for text in texts]
        ends = list(accumulate(map(len, encoded)))
        data = b"".join(encoded)
        patterns = (self._rulebook.patterns[index] for index in self._rulebook.present(data))
        starts = {bisect_right(ends, start) for pattern in patterns for start, _ in pattern.spans(data)}
        return sorted(starts - {len(texts)})

    def _follow(self, line: Line, findings: list[Finding]) -> None:
        text, writer = line.text, self._writer(line.writer)
        writer.lines += 1
        self.roster.read(line)
        if _SUCCESS.search(text):
            self.success = self._position
        elif _GOES_WRONG.search(text):
            self.success = -1
        self.resolved |= {cause: self._position for cause, sign in _RESOLUTIONS.items() if sign.search(text)}
        self.driver_left |= bool(_DRIVER_LEFT.search(text))
        self.sigterm_expected |= _SIGTERM_EXPECTED in text
        if task := writer.traceback.read(text):
            self.roster.note(task)
        if "Traceback (most recent call last)" in text:
            writer.opening, writer.opened_at = line, self._position
        elif not writer.traceback.is_open():
            writer.opening = None
        if phase := phase_in(text):
            writer.phase, writer.phase_until = (
                phase,
                writer.lines + _PHASE_REACH * (4 if "File" in text else 1),
            )
        self._follow_crash(writer, line)
        if writer.report and writer.lines <= writer.report_until and not findings:
            self._add_detail(writer.report, text)
        if line.writer.pid and not findings:
            _note_progress(writer, text)
        for finding in writer.traceback.judged(text, findings):
            writer.report, writer.report_until = self._observe(finding, line, writer), writer.lines + 5

    def _follow_crash(self, writer: _Writer, line: Line) -> None:
        signal = banner_signal(line.text)
        crash = writer.crash
        if not crash and line.writer == Process() and read_frame(line.text):
            # UCX names the process in its banner, but not in the frames under it.
            crash = self._last_crash
        if (
            crash
            and len(crash.crash_lines) < _CRASH_LINES
            and signal in (None, banner_signal(crash.crash_lines[0]))
        ):
            crash.crash_lines.append(line.text[:400])
        elif signal:
            self._last_crash = writer.crash = self._observe(banner_finding(signal, line.text), line, writer)
            if writer.crash:
                writer.crash.crash_lines = [line.text[:400], *writer.frames]
        elif headless := headless_crash(line.text):
            self._observe(headless, line, writer)
        elif "@ 0x" in line.text:
            writer.frames.append(line.text[:400])

    def _add_detail(self, report: Observation, text: str) -> None:
        """Ray names a dead actor's process on the lines after its error."""
        if text.startswith(("pid: ", "ip: ", "Memory on the node")) and (named := named_process(text)):
            report.process = combined(report.process, named)

    def _writer(self, process: Process) -> _Writer:
        key = (process.node, process.pid or process.component, None if process.pid else process.rank)
        if key not in self._writers and len(self._writers) >= _MOST_WRITERS:
            del self._writers[next(iter(self._writers))]
        return self._writers.setdefault(key, _Writer())

    def _observe(
        self, finding: Finding, line: Line, writer: _Writer, indirect: bool = False
    ) -> Observation | None:
        process = named_process(line.text)
        if finding.rule == AGENT_VERDICT:
            process = verdict_subject(line.text, line.writer)
        elif finding.cause in _REPORTED_BY_OTHERS and not finding.vendor:
            process = process or Process()
        elif (process := writer.traceback.task or process or line.writer).pid in (None, line.writer.pid):
            process = combined(process, line.writer)
        if process.component is Component.RAYLET and process.pid is None:
            # Ray prints the raylet's reports on others under the raylet's name.
            process = replace(process, component=None)
        if process.rank is None and finding.cause not in (Cause.COLLECTIVE_PEER_LOST, Cause.UNKNOWN):
            process = replace(process, rank=finding.rank)
        self.roster.note(process)
        key: tuple[object, ...] = (finding.rule, process, finding.summary, finding.only_with, indirect)
        if self._per_rule[finding.rule] >= _MOST_PER_RULE or (
            len(self.found) >= _MOST_OBSERVATIONS and self._per_rule[finding.rule] >= 5
        ):
            return None
        if (earlier := self._kept.get(key)) and process.pid and not self.is_taken_back(earlier):
            if finding.rule == EXCEPTION:
                # The process may have outlived the earlier one, and not this.
                earlier.finding = replace(earlier.finding, only_with=finding.only_with)
            if finding.rule == AGENT_VERDICT:
                earlier.count = max(earlier.count, line.repeats)
            elif line.repeats > 1:
                earlier.count += line.repeats
            return earlier
        self._per_rule[finding.rule] += 1
        phase = writer.phase if writer.lines <= writer.phase_until else None
        observation = self._kept[key] = Observation(
            finding=finding,
            process=process,
            position=self._position,
            time=self._time,
            count=line.repeats,
            phase=phase,
            indirect=indirect,
        )
        self.found.append(observation)
        return observation


def _note_progress(writer: _Writer, text: str) -> None:
    """Ray reports an uncaught error at the driver. One in a worker's own output may have been caught."""
    report = writer.report
    if report and report.finding.rule == EXCEPTION and _TRAINING_GOES_ON.match(text):
        report.finding = outlived(report.finding)
