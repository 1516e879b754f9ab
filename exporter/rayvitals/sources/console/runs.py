"""Parts a log into runs, and counts in each the signs that work went on, ended, or began again."""

import re
from collections import deque
from dataclasses import dataclass, field
from operator import add
from typing import NamedTuple

from rayvitals.causes import Cause
from rayvitals.rules.patterns import Pattern
from rayvitals.sources.console.lines import Line, Process
from rayvitals.sources.console.prose import is_reply, stated_by_a_person

#: What a driver prints as it gets its Ray, in any version, and what comes before a driver.
START = (
    r"Started a local Ray|Connected to Ray cluster|View the Ray dashboard at|Starting Ray with [\d.]+ GiB"
    r"|Process STDOUT and STDERR is being redirected|Job '[^']+' submitted successfully|nohup: ignoring input"
)
#: The exit status of the whole job. A script's own "Job finished" is printed whatever happened.
SUCCESS = (
    r"Job '[^']+' succeeded|Status for job '[^']+': SUCCEEDED|Process finished with exit code 0\b"
    r"|entrypoint command exited with code 0\b"
)
#: A framework has come to the end of its work: Tune, Train, Flower, verl or NeMo-RL.
FINISH = (
    r"Total run time: [\d.]+ seconds \(|(?:Trial status: |Number of trials: [\d/]+ \()\d+ TERMINATED(?:\)|$)"
    r"|Training completed after \d+ iter|FL finished in|Run finished \d+ round|Final validation metrics"
    r"|has been reached, stopping training"
)
_START, _SUCCESS, _FINISH = map(re.compile, (START, SUCCESS, FINISH))
_SHUTDOWN = re.compile(r"Stopped all \d+ Ray processes|\(raylet\) accessor\.cc:\d+: Unregistering node")
#: verl's and EasyR1's bars. A last validation and a checkpoint may still follow.
_LAST_STEP = re.compile(r"(?:Training Progress|Running step): 100%")
_JOINED = re.compile(r"Connected to Ray cluster|Connecting to existing Ray cluster|Ray runtime started")
_RAY_IS_UP = re.compile(rf"{START}|Ray runtime started|GCS is ready")
#: Lines that take back the earlier signs of one cause.
_RESOLUTIONS = {
    Cause.GCS_UNREACHABLE: _RAY_IS_UP,
    Cause.DASHBOARD_DIED: _RAY_IS_UP,
    Cause.APPLICATION_ERROR: _RAY_IS_UP,
    Cause.COLLECTIVE_STALLED: re.compile(r"Completed store-based barrier|Thread is unstuck"),
    Cause.COLLECTIVE_RENDEZVOUS_FAILED: re.compile(r"Rendezvous complete for workers"),
    Cause.UNSCHEDULABLE: re.compile(
        r"Started training worker group|started successfully|' is ready"
        r"|\d RUNNING.*PENDING|\d PENDING.*RUNNING"
    ),
    Cause.UNKNOWN: re.compile(
        r"actor is dead because (?:it was killed by .?ray\.kill|all references to)|received [1-9]\d* results"
    ),
}
_PROGRESS = re.compile(
    r"(?i)(?:\b(?:global.?)?(?:step|epoch|iter(?:ation)?|round|episode|rollout)|training_iteration"
    r"|timesteps_total|(?:\b|_)(?:loss|accuracy|reward(?:_mean)?))['\"]?[ :=#\[]{1,3}-?\d"
    r"|(?:\bPOST|-- GET(?! /(?:-/|health|metrics))) \S+ (?:HTTP/[\d.]+\" )?200\b"
    r"|generation throughput: [1-9]|Decode batch|execution finished in"
    r"|`process_trial_result` operation took|fit progress|Trial \S+ (?:completed|reported)"
    r"|\d TERMINATED"
)
#: A row of Tune's table, which shows progress if it has changed.
_TRIAL_ROW = re.compile(r"[|\u2502] (\S+ (?:\| )?RUNNING .*\d\.\d.*)")
_BAR = re.compile(r"\d%\|[^|]{0,200}\| ?([\d.]+\w?/[\d.]+)")
#: A job that hangs or ends prints these too: warnings, status tables, stacks and a scheduler's lines.
_IDLE = re.compile(
    r"(?i:warn)|NCCL INFO|^\s*[|+\u2500-\u257f]|\b[WE]\d{3,4} \d|\d [WE] \d|0x[0-9a-f]{6}|^srun:|slurmstepd"
    r"|\((?:autoscaler|scheduler) \+|wandb:"
)
#: Nobody pastes more into a thread. In a longer text, sentences are a language model's output.
_LONGEST_THREAD, _MOST_PASTED_STEPS = 3000, 30
_ANOTHER_DAY = 12 * 3600
#: Workers' last lines and the printing of results follow the end of the work.
_LATE_STEPS, _LATE_LINES = 10, 100


class Tally(NamedTuple):
    """How much of each kind of line there has been. The difference of two tells what lay between."""

    progress: int = 0
    output: int = 0
    worker_output: int = 0
    starts: int = 0
    finishes: int = 0
    successes: int = 0

    def since(self, earlier: "Tally") -> "Tally":
        return Tally(*(now - then for now, then in zip(self, earlier, strict=True)))

    def plus(self, more: "Tally") -> "Tally":
        return Tally(*map(add, self, more))


@dataclass(eq=False)
class Run:
    #: Whether it is in a reply to a bug report.
    is_reply: bool = False
    tally: Tally = field(default_factory=Tally)
    has_failed: bool = False
    #: Whether its driver joined a cluster that something else had started.
    joined: bool = False
    #: The tally when its work or its Ray last came to an orderly end.
    shutdown: Tally | None = None
    #: The position of the last line that took back each cause.
    resolved: dict[Cause, int] = field(default_factory=dict)
    #: The `cancelled_by` patterns that occur in it.
    cancelled: set[Pattern] = field(default_factory=set)

    @property
    def is_shut_down(self) -> bool:
        """False again if the script has gone on to other work."""
        since = self.shutdown and self.tally.since(self.shutdown)
        return since is not None and since.progress < _LATE_STEPS and since.output < _LATE_LINES


class Runs:
    def __init__(self) -> None:
        self.current = Run()
        self._recent: deque[str] = deque(maxlen=64)
        self._last_start = ""
        self._clock: float | None = None
        self._has_headings = self._person_spoke = self._is_reprint = False

    def part(self, line: Line, position: int) -> None:
        """Begins a new run if the line does."""
        run, text = self.current, line.text
        run.resolved |= {cause: position for cause, sign in _RESOLUTIONS.items() if sign.search(text)}
        if (
            position < _LONGEST_THREAD
            and run.tally.progress < _MOST_PASTED_STEPS
            and self._begins_reply(line)
        ):
            self._begin(is_reply=True)
        # After a failed job, Ray prints the end of its log once more.
        if "last available logs" in text or "submitted successfully" in text:
            self._is_reprint = "last available logs" in text
        is_start = not (line.writer.pid or self._is_reprint) and _START.search(text)
        # Two logging handlers print one line twice.
        if is_start and not (line.time and line.whole == self._last_start and not run.has_failed):
            if run.has_failed or run.tally.starts:
                self._begin(is_reply=run.is_reply or self._person_spoke)
            self._last_start = line.whole
            self._add(Tally(starts=1))
            self.current.shutdown = None
        self.current.joined |= bool(_JOINED.search(text))

    def count(self, line: Line, is_trouble: bool) -> Tally:
        """Returns what the line shows of its own process. `is_trouble` if it is part of an error."""
        text, run = line.text, self.current
        if _LAST_STEP.search(line.whole, 0, 200):
            run.shutdown = run.tally
        if _SUCCESS.search(text):
            self._add(Tally(successes=1))
        elif not (is_trouble or self._is_reprint) and _FINISH.search(text):
            self._add(Tally(finishes=1))
        elif not _SHUTDOWN.search(text):
            return Tally() if is_trouble or self._is_reprint else self._count_output(line)
        run.shutdown = run.tally
        return Tally()

    def _count_output(self, line: Line) -> Tally:
        bar = _BAR.search(line.whole, 0, 600) or _TRIAL_ROW.match(line.whole, 0, 600)
        news = bar[1] if bar else line.text[:300]
        goes_on = bool(bar or _PROGRESS.search(line.text, 0, 300)) and news not in self._recent
        if goes_on:
            self._recent.append(news)
        by_worker = bool(line.writer.pid)
        # Around an excerpt stand sentences, scripts and lists of packages, which are not the job's output.
        by_job = by_worker or (self.current.tally.starts > 0 and not self._has_headings)
        output = by_job and bool(line.text) and not (bar or _IDLE.search(line.whole, 0, 300))
        self._add(Tally(goes_on, output, output and by_worker))
        # A progress bar draws itself once more as its process fails.
        return Tally(goes_on and not bar, output)

    def _add(self, more: Tally) -> None:
        self.current.tally = self.current.tally.plus(more)

    def _begins_reply(self, line: Line) -> bool:
        clock, spoke = self._clock, self._person_spoke
        if line.time:
            self._clock = line.time
            return spoke and clock is not None and abs(line.time - clock) > _ANOTHER_DAY
        if line.writer != Process():
            return False
        self._has_headings |= line.text.startswith(("### ", "## "))
        self._person_spoke |= self.current.tally.progress < 3 and stated_by_a_person(line) is not None
        return is_reply(line.text)

    def _begin(self, is_reply: bool) -> None:
        self.current = Run(is_reply=is_reply)
        self._recent.clear()
        self._person_spoke = False
