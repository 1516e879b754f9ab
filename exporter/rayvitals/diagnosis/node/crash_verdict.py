"""The verdict on a process that a crash signal ended."""

from dataclasses import replace

from rayvitals.causes import Cause, SenderKind
from rayvitals.diagnosis.node import signals
from rayvitals.diagnosis.node.incident_log import subject
from rayvitals.diagnosis.node.state import Draft, ProcessRecord
from rayvitals.diagnosis.node.verdict import (
    ending_signal,
    explained_by,
    status_evidence,
    with_fatal_line,
)
from rayvitals.finding import CrashReport, Frame
from rayvitals.incident import Evidence
from rayvitals.rules.crashes import CRASH_SIGNALS, classify_crash, format_frame, top_frame


def crash(process: ProcessRecord) -> Draft | None:
    signal = ending_signal(process)
    if signal is None or signal not in CRASH_SIGNALS:
        return None
    report = _report(process, signal)
    membership, frame = process.membership(), top_frame(report)
    phase = membership.began.phase if membership and membership.waiting and membership.began else None
    sent = signals.latest(process, signal)
    outside = sent if sent is not None and sent.sender_kind is SenderKind.EXTERNAL else None
    backend, sent_as = membership.backend if membership else None, signals.format_signal(outside, signal)
    cause, summary = classify_crash(report, subject(process), process.component, phase, backend, sent_as)
    source = process.crash.source if process.crash else "probe"
    lines = [report.lines[0] if report.lines else "", report.abort_message or ""]
    if place := format_frame(frame):
        lines.append(f"top native frame: {place}")
    if report.python_line:
        lines.append(f"Python: {report.python_line}")
    failure = Draft(
        cause=cause,
        signal=signal,
        summary=summary,
        where=report.python_line,
        evidence=(*(Evidence(source, line) for line in lines if line), *status_evidence(process)),
        dedup_key=f"{frame and (frame.symbol, frame.library)} {report.python_line}",
    )
    # On Windows, the abort after a failed check is reported as an access violation.
    may_be_abort = signal == "SIGABRT" or "Windows fatal exception" in lines[0]
    if outside or not may_be_abort:
        return failure
    finding = process.crash.finding if process.crash else None
    if finding is not None and finding.cause not in (Cause.NATIVE_CRASH, Cause.UNKNOWN):
        return explained_by(finding, source, failure, process)
    return with_fatal_line(process, failure)


def _report(process: ProcessRecord, signal: str) -> CrashReport:
    """What the process printed, with the libraries and the Python line that the probe saved."""
    printed, saved = process.crash, process.libraries
    is_of_a_crash = printed is not None and printed.report.signal in (None, *CRASH_SIGNALS)
    report = printed.report if printed and is_of_a_crash else CrashReport(signal=signal)
    if saved is None:
        return report

    def located(frame: Frame) -> Frame:
        inside = (name for first, end, name in saved.ranges if first <= (frame.address or 0) < end)
        return replace(frame, library=frame.library or next(inside, None))

    if saved.fault and not report.frames:
        # As a crash handler would have printed it.
        report = replace(
            report, frames=(Frame(saved.fault),), lines=(f"PC: @ {saved.fault:#x}", *report.lines)
        )
    frames = tuple(map(located, report.frames))
    return replace(report, frames=frames, python_line=report.python_line or saved.python_line)
