"""Asks how each run in a log ended, and so which of its troubles it got past."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from rayvitals.causes import Cause, Family, Kind
from rayvitals.rules.precedence import ORDINARY, counts
from rayvitals.sources.console.observation import Observation
from rayvitals.sources.console.runs import Run, Tally

#: So many steps show that a job goes on. Fewer may have been under way, or held in a buffer.
_STEPS = 3
#: Without steps, and if nothing says that the run failed: the lines of output that show it, after an
#: error without frames, after an exception that was only printed, and after anything else.
_FEW_LINES, _SOME_LINES, _MANY_LINES = 3, 20, 200
#: How many lines may part a failure from Ray's report of it.
_NEARBY = 60
_WAIT_REPEATS = 3
_FAILED_TRIALS = re.compile(
    r"Trials did not complete|Training errored|errored trials|Number of trials|Trial status"
    r"|received 0 results"
)
_STEP_CANCELLED = re.compile(r"\*\*\* STEP \S+ ON \S+ CANCELLED AT \S+ (?:DUE to SIGNAL \w+ )?\*\*\*")
_TEARDOWN = re.compile(
    r"CoreWorker(?:Process\w*)?::(?:Disconnect|(?:Force)?Exit|Shutdown|HandleKillActor|HandleExit|~)"
)
#: No device, library or system fault is raised as one of these, so the class alone tells the cause.
_PLAIN_BUG = re.compile(
    r"RayTaskError\((?:Key|Name|Type|Attribute|Index|Syntax|Import|ModuleNotFound)Error\)"
)


@dataclass
class Outcome:
    """Each list is in the log's order."""

    failures: list[Observation] = field(default_factory=list)
    recovered: list[Observation] = field(default_factory=list)
    in_earlier_runs: list[list[Observation]] = field(default_factory=list)
    in_replies: list[Observation] = field(default_factory=list)


def outcome_of(runs: dict[Run, list[Observation]]) -> Outcome:
    """That of the last run which says how it ended. In a thread, that of the reporter."""
    judged = {run: _judge(run, found) for run, found in runs.items()}
    own = [run for run in runs if not run.is_reply]
    lead = next((run for run in reversed(own) if _tells_its_end(run, judged[run])), own[-1])
    outcome = Outcome()
    outcome.in_earlier_runs = [judged[run].failures for run in own[: own.index(lead)] if judged[run].failures]
    for run in own[own.index(lead) :]:
        outcome.failures += judged[run].failures
        outcome.recovered += judged[run].recovered
    for run in filter(lambda run: run.is_reply, runs):
        # A reply may hold the part of the log that the report lacked.
        is_explained = any(_names_a_cause(each) and not each.indirect for each in outcome.failures)
        (outcome.in_replies if is_explained else outcome.failures).extend(judged[run].failures)
    return outcome


def _tells_its_end(run: Run, outcome: Outcome) -> bool:
    tally = run.tally
    if tally.progress or tally.finishes or tally.successes:
        return True
    if outcome.failures:
        return any(each.ends_run or not each.is_relay for each in outcome.failures)
    return tally.output >= _SOME_LINES


def _judge(run: Run, observed: list[Observation]) -> Outcome:
    found = [
        each
        for each in observed
        if each.rule.cancelled_by not in run.cancelled and not _is_resolved(each, run) and not each.is_opening
    ]
    end = _ending(found)
    # A buffer that is flushed at exit puts earlier steps after the failure, so those prove nothing.
    horizon = end.tally if end else run.tally
    habits, noise = _habits(found, has_failed=end is not None), _noise(run, found)
    past = {each for each in found if _went_on(each, run, end, horizon)} | habits | noise
    habits |= set() if end else _outlived_before(found, past)
    past |= habits | {each for each in found if any(map(_TEARDOWN.search, each.crash_lines))}
    waits = [each for each in found if each.rule.waiting]
    found = [each for each in found if not each.rule.waiting]
    past -= _explanations([each for each in found if each not in past], past - habits - noise)
    past |= _bystanders([each for each in found if each not in past])

    live = [each for each in found if each not in past]
    certain = [each for each in live if not each.finding.only_with]
    added = _endless(waits, certain, run)
    for last in filter(lambda each: each.is_opening, observed):
        is_habit = bool(habits) and last.by_worker
        if _is_all_there_is(last, certain) and not (is_habit or _went_on(last, run, end, horizon)):
            added.append(last)
    causes = {each.finding.cause for each in certain + added}
    return Outcome(
        sorted((each for each in live + added if counts(each.finding, causes)), key=lambda o: o.position),
        [each for each in found if each in past and not (each.finding.only_with or each.is_relay)],
    )


def _is_resolved(observation: Observation, run: Run) -> bool:
    cause = observation.finding.cause
    if cause is not Cause.COLLECTIVE_STALLED and observation.verdict:
        return False
    if cause in (Cause.UNKNOWN, Cause.APPLICATION_ERROR) and not observation.finding.vague:
        return False
    if cause is Cause.UNSCHEDULABLE and not observation.rule.waiting:
        return False
    return observation.last_position < run.resolved.get(cause, -1)


def _ending(found: list[Observation]) -> Observation | None:
    """The first sign of the run's last failure. A script may have run several drivers in turn."""
    end = None
    for each in found:
        if (each.ends_run and not end) or (
            end and each.is_uncaught and each.tally.since(end.tally).progress >= _STEPS
        ):
            end = each
    return end


def _went_on(each: Observation, run: Run, end: Observation | None, horizon: Tally) -> bool:
    finding, after = each.finding, horizon.since(each.tally)
    if run.tally.since(each.tally).successes:
        return True
    if _FAILED_TRIALS.search(finding.text):
        return each.ends_run and after.progress >= _STEPS
    # A warning at import may explain a failure that comes later.
    if after.starts > 0 and not (finding.only_with or finding.stands_alone):
        return True
    if after.finishes > 0 or after.progress >= _STEPS:
        return True
    is_printed = (finding.cause in ORDINARY and not each.traceback.task) or each.is_opening
    if is_printed and each.by_worker and each.own_since.progress:
        return True
    if end:
        return False
    if is_printed:
        return after.output >= (_SOME_LINES if each.traceback.places else _FEW_LINES)
    return after.output >= (_SOME_LINES if finding.stands_alone else _MANY_LINES)


def _habits(found: list[Observation], has_failed: bool) -> set[Observation]:
    """An exception that the job keeps printing as it works is caught the last time too."""
    alike = defaultdict(list)
    for each in found:
        if each.finding.cause in ORDINARY and not (each.traceback.task or each.ends_run):
            alike[each.exception, each.where].append(each)
    habits = set()
    for group in alike.values():
        between = group[-1].tally.since(group[0].first_tally)
        went_on = between.progress >= _STEPS - 1 or (not has_failed and between.output >= _SOME_LINES)
        if went_on and sum(each.lines for each in group) >= _STEPS:
            habits.update(group)
    return habits


def _outlived_before(found: list[Observation], past: set[Observation]) -> set[Observation]:
    """In a log that just stops, the last of many errors that workers printed and outlived is no worse."""
    printed = [
        each
        for each in found
        if each.by_worker and not (each.traceback.task or each.crash_lines or each.is_relay)
    ]
    steps: dict[Cause, set[int]] = defaultdict(set)
    for each in past.intersection(printed):
        steps[each.finding.cause].update((each.first_tally.progress, each.tally.progress))
    return {each for each in printed if len(steps[each.finding.cause]) >= _STEPS}


def _noise(run: Run, found: list[Observation]) -> set[Observation]:
    """What Ray's processes and the scheduler say as a job that has done its work is taken down."""
    late = [each for each in found if each.after_shutdown]
    step = next((each for each in found if _STEP_CANCELLED.search(each.finding.text)), None)
    # When a batch script ends, Slurm cancels the steps that ran Ray. It names the job if it cancels that.
    if step and run.joined and not any(each.ends_job for each in found):
        late += [e for e in found if e.position >= step.position or "Job step aborted" in e.finding.text]
    if any(each.ends_run for each in late):
        return set()
    return {
        each
        for each in late
        if each.finding.cause.kind in (Kind.LOSS, Kind.STOP)
        or each.finding.cause.family is Family.RAY
        or (each.by_worker and each.finding.cause.family is Family.PROCESS)
    } - {each for each in late if _FAILED_TRIALS.search(each.finding.text)}


def _explanations(live: list[Observation], past: set[Observation]) -> set[Observation]:
    """What other processes outlived, and yet is the reason for a failure that stands unexplained."""
    live = [each for each in live if not each.finding.only_with]
    if any(each.finding.cause.family is Family.DEVICE_INIT for each in live):
        return {each for each in past if each.finding.stands_alone}
    if not live or any(each.is_certain and each.finding.cause.kind is not Kind.LOSS for each in live):
        return set()
    if any(each.finding.cause.kind is Kind.STOP for each in live):
        return set()
    # Tune goes on with its other trials, and says only at the end that some have failed.
    reports = list(live)
    if any(_FAILED_TRIALS.search(each.finding.text) for each in live):
        reports += [
            each
            for each in past
            if not each.by_worker and (each.traceback.task or each.finding.cause is Cause.UNKNOWN)
        ]
    dead = {each.process.pid for each in reports} - {None}
    near = {each.position - back for each in reports for back in range(_NEARBY)}

    def explains(each: Observation) -> bool:
        own = each.own_since
        fell_silent = not own.progress and own.output < _SOME_LINES
        return each.last_position in near or (each.process.pid in dead and fell_silent)

    return set(filter(explains, past))


def _bystanders(live: list[Observation]) -> set[Observation]:
    """If a plain exception ended the driver, others that were merely printed before it did not."""
    fatal = [each for each in live if each.is_uncaught and each.finding.cause in ORDINARY and each.is_certain]
    if not fatal:
        return set()
    told = {each.message for each in fatal}
    return {
        each
        for each in live
        if each.finding.cause in ORDINARY
        and each.position < fatal[0].position
        and not (each.is_uncaught or each.traceback.task or each.message in told)
    }


def _endless(waits: list[Observation], failures: list[Observation], run: Run) -> list[Observation]:
    """The waits that were still going on when the log ended, or when someone stopped the job."""
    endless = []
    for cause in dict.fromkeys(each.finding.cause for each in waits):
        told = [each for each in waits if each.finding.cause is cause]
        last = max(told, key=lambda each: each.last_position)
        told = [each for each in told if not last.tally.since(each.tally).progress]
        others = [each for each in failures if each.finding.cause is not cause]
        stops = [each for each in others if each.finding.cause.kind is Kind.STOP]
        if any(each.is_certain and each not in stops for each in others):
            continue
        after = (stops[0].tally if stops else run.tally).since(last.tally)
        times = sum(each.lines for each in told)
        # A wait is announced again and again, so a long silence about it means that it is over.
        usual_gap = last.tally.since(told[0].first_tally).output / times
        is_over = after.output > _SOME_LINES + 3 * usual_gap or after.worker_output > _FEW_LINES
        if is_over or after.progress > 0 or after.finishes > 0 or after.successes > 0:
            continue
        if times >= _WAIT_REPEATS or not all(each.finding.vague for each in told):
            endless += told
    return endless


def _is_all_there_is(opening: Observation, failures: list[Observation]) -> bool:
    """Whether the start of an error must stand for it, since the log was cut off."""
    traceback = opening.traceback
    if not failures:
        return bool(traceback.task or (traceback.is_open() and not traceback.harmless))
    return all(each.is_relay for each in failures) and bool(_PLAIN_BUG.search(opening.finding.text))


def _names_a_cause(observation: Observation) -> bool:
    return observation.finding.cause is not Cause.UNKNOWN
