"""How a process ended, and the readings of its evidence that hold for any kind of process."""

from dataclasses import replace

from rayvitals.causes import Cause, Certainty, Routine, SenderKind
from rayvitals.diagnosis.node import signals
from rayvitals.diagnosis.node.incident_log import subject
from rayvitals.diagnosis.node.state import Draft, ProcessRecord, State
from rayvitals.facts import LastOutput, OomKill, OutputMatched, RayletGaveUp
from rayvitals.finding import Finding
from rayvitals.incident import Evidence
from rayvitals.rules.crashes import CRASH_SIGNALS
from rayvitals.settings.sources import SourceName

#: The kernel counts a kill as it sends it, but a big process takes a while to go.
OOM_BEFORE_SECONDS, OOM_AFTER_SECONDS = 2.5, 1.0
LAST_LINE_SECONDS = 5.0
# The kernel logs an OOM kill after it sends SIGKILL, and the raylet a disconnect after it, too.
VERDICT_DELAY = 0.3

Verdict = Routine | Draft


def quote(fact: OomKill | LastOutput | RayletGaveUp | None) -> tuple[Evidence, ...]:
    return (Evidence(fact.source, fact.text),) if fact else ()


def ending_signal(process: ProcessRecord) -> str | None:
    if process.end is not None and (process.end.signal or process.end.exit_code is not None):
        return process.end.signal
    if process.fatal_signal is not None:
        return process.fatal_signal.signal
    # A forked child writes its banner to the same file, and its parent keeps running.
    crashed = process.crash is not None and process.death_time() - process.crash.time < LAST_LINE_SECONDS
    if process.crash is not None and crashed and process.exit_call is None and not process.last_words:
        return process.crash.report.signal if process.crash.report.signal in CRASH_SIGNALS else None
    return None


def ending_code(process: ProcessRecord) -> int | None:
    if process.end is not None and (process.end.signal or process.end.exit_code is not None):
        return process.end.exit_code
    return process.exit_call.code if process.exit_call and process.fatal_signal is None else None


def went_silently(process: ProcessRecord) -> bool:
    """Whether it ended with no record by the probe. C's _Exit leaves none either, but libraries say why."""
    status_unknown = process.end is not None and process.end.signal is None and process.end.exit_code is None
    spoke = process.exit_call or process.fatal_signal or process.goodbye or dying_line(process)
    return status_unknown and process.last_words and not spoke


def dying_line(process: ProcessRecord) -> OutputMatched | None:
    line = process.fatal_line
    return line if line is not None and process.death_time() - line.time < LAST_LINE_SECONDS else None


def status_evidence(process: ProcessRecord) -> tuple[Evidence, ...]:
    end = process.end
    if end is not None and end.signal:
        return (Evidence(end.source, f"ended by {end.signal}"),)
    if end is not None and end.exit_code is not None:
        return (Evidence(end.source, f"exit status {end.exit_code}"),)
    if process.fatal_signal is not None:
        return (Evidence(process.fatal_signal.source, f"ended by {process.fatal_signal.signal}"),)
    return ()


def explained_by(finding: Finding, source: str, failure: Draft, process: ProcessRecord) -> Draft:
    return replace(
        failure,
        cause=finding.cause,
        summary=f"{subject(process)} ended: {finding.summary}",
        advice=finding.advice,
        evidence=(Evidence(source, finding.text), *failure.evidence),
        dedup_key=finding.rule,
    )


def with_fatal_line(process: ProcessRecord, failure: Draft) -> Draft:
    """A library's fatal message explains more than the exit or abort that follows it."""
    line = dying_line(process)
    return explained_by(line.finding, line.source, failure, process) if line else failure


def out_of_memory(state: State, process: ProcessRecord, *, silent_is_kill: bool = True) -> Draft | None:
    killed = ending_signal(process) == "SIGKILL"
    unseen = ending_signal(process) is None and ending_code(process) is None and process.goodbye is None
    if not killed and not (unseen and (silent_is_kill or process.oom)):
        return None
    kill, certainty = process.oom, Certainty.OBSERVED
    sent = signals.latest(process, "SIGKILL")
    if kill is None and (sent is None or sent.sender_kind in (SenderKind.UNKNOWN, SenderKind.KERNEL)):
        kill, certainty = _claim_oom_count(state, process), Certainty.INFERRED
    if kill is None:
        return None
    rises = (rise for rise in state.oom_counts if abs(rise.time - kill.time) < OOM_AFTER_SECONDS)
    return Draft(
        cause=Cause.KERNEL_OOM_KILL,
        certainty=certainty,
        signal="SIGKILL",
        summary=f"{subject(process)} was killed by the kernel for lack of memory.",
        evidence=(*quote(kill), *quote(next(rises, None)), *status_evidence(process)),
    )


def _claim_oom_count(state: State, process: ProcessRecord) -> OomKill | None:
    """One rise of the counter explains one death."""
    for index, rise in enumerate(state.oom_counts):
        named = sum(abs(time - rise.time) < OOM_AFTER_SECONDS for time in state.named_oom_kills)
        in_time = -OOM_AFTER_SECONDS <= process.death_time() - rise.time <= OOM_BEFORE_SECONDS
        if rise.count > named and in_time:
            unclaimed = [replace(rise, count=rise.count - 1)] if rise.count > 1 else []
            state.oom_counts[index : index + 1] = unclaimed
            return rise
    return None


def by_signal(process: ProcessRecord, signal: str, *more: Evidence) -> Draft:
    text = signals.format_signal(signals.latest(process, signal), signal)
    sender = (Evidence(SourceName.PROBE, text),) if text != signal else ()
    return Draft(
        cause=signals.cause_of(signal),
        signal=signal,
        summary=f"{subject(process)} was ended by {text}.",
        evidence=(*sender, *status_evidence(process), *more),
    )


def killed(process: ProcessRecord) -> Draft | None:
    if ending_signal(process) == "SIGKILL":
        return by_signal(process, "SIGKILL")
    if not went_silently(process):
        return None
    silence = "the probe recorded no exit and no signal; SIGKILL and an unhandled SIGHUP leave no record"
    failure = by_signal(process, "SIGKILL", Evidence(SourceName.PROBE, silence))
    if signals.latest(process, "SIGKILL") is None:
        summary = f"{subject(process)} was ended by a signal that left no trace, most likely SIGKILL."
        failure = replace(failure, summary=summary)
    return replace(failure, certainty=Certainty.INFERRED)
