"""Turns the probe's records into facts."""

import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypedDict

import msgspec

from rayvitals import facts
from rayvitals.causes import Component, JobStatus, Phase, SourceState, Vendor
from rayvitals.facts import ExitType, Fact
from rayvitals.masking import mask, printable
from rayvitals.probe import records, stacks
from rayvitals.rules.crashes import read_crash
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.tracebacks import classify_traceback
from rayvitals.sources.spool import jobs
from rayvitals.sources.spool.decoding import decode

SOURCE = "probe"
#: An exception whose message the job's own `raise` formats. Groups: its frame, that format, and its class.
_FORMATTED = re.compile(
    r"""(File "(?![^"\n]*-packages)[^"\n]+", line \d+, in \S+\n) +raise [\w.]+"""
    r"""(\(f["'][^\n{]*\{.*|\(["'][^\n"']*["'] ?(?:%|\+|\.format).*)\n(?:[ ~^]+\n)?([\w.]+: ).*"""
)
STACK_LENGTH = 4000
#: What Linux and macOS put in si_code for a signal that a process sent.
_SENT_CODES = (0, 0x10001, 0x10002)
_MAPPING = re.compile(r"([0-9a-f]{1,15})-([0-9a-f]{1,15}) ([^/]{1,255})/")


class _About(TypedDict):
    time: float
    source: str
    pid: int
    job_id: str | None


class _InGroup(_About):
    address: str
    ranks: tuple[int, ...] | None
    rank: int
    world_size: int
    backend: str


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return "SIGRT"


def spool_facts(
    data: bytes, pid: int, now: float, rulebook: Rulebook, label_keys: Sequence[str] = ()
) -> Iterator[Fact]:
    for line in filter(None, data.split(b"\n")):
        try:
            yield from list(_facts(line, pid, now, rulebook, label_keys))
        except (msgspec.MsgspecError, ValueError, RecursionError):
            yield facts.RecordsDropped(time=now, source=SOURCE, kind="spool_record", count=1)


def _facts(
    line: bytes, pid: int, now: float, rulebook: Rulebook, label_keys: Sequence[str]
) -> Iterator[Fact]:
    header, record = decode(line)
    if lost := header.dropped + (record is None):
        yield facts.RecordsDropped(time=now, source=SOURCE, kind="spool_record", count=lost)
    if record is None and header.v > records.VERSION:
        detail = "a job runs a later release of rayvitals than this agent, which cannot read all its records"
        yield trouble(header.time, SourceState.UNAVAILABLE, detail)
    if isinstance(record, records.DeviceInit | records.SetupBegan) and record.versions:
        known = {name: value for name, value in record.versions.items() if name in ("torch", "nccl")}
        yield facts.VersionsSeen(time=header.time, source=SOURCE, versions=known)
    about = _About(time=header.time, source=SOURCE, pid=pid, job_id=getattr(record, "job_id", None))
    if isinstance(record, records.Membership):
        yield from _in_group(record, about, rulebook)
    elif isinstance(record, records.OnDevice):
        yield from _on_device(record, about, rulebook)
    elif isinstance(record, records.OfJob | records.Submission):
        yield from _of_job(record, about, rulebook, label_keys)
    else:
        yield from _lifetime(record, about)


def _of_job(
    record: records.OfJob | records.Submission, about: _About, rulebook: Rulebook, label_keys: Sequence[str]
) -> Iterator[Fact]:
    match record:
        case records.Owner():
            owner = jobs.owner(record.job_id, record.metadata, label_keys)
            yield facts.Owned(**about, owner=owner, overrides_ray=record.overrides_ray)
        case records.Submission():
            reported = jobs.job_reported(record, about["time"], SOURCE, rulebook, label_keys)
            yield reported
            # Only the job's own supervisor writes this.
            if reported.status is JobStatus.RUNNING:
                yield facts.Owned(**about, owner=reported.owner, overrides_ray=True)
        case records.ReplicaUnhealthy():
            yield facts.ReplicaUnhealthy(
                time=about["time"],
                source=SOURCE,
                owner=jobs.owner(record.job_id, record.metadata, label_keys),
                workload=jobs.clean(record.workload),
                failures=record.failures,
                timeout=record.timeout,
                pid=record.pid,
                worker_id=record.worker_id,
                node_id=record.node_id,
                ip=record.ip,
            )


def trouble(time: float, state: SourceState, detail: str) -> facts.SourceReport:
    return facts.SourceReport(time=time, source=SOURCE, state=state, detail=mask(detail)[:500])


def _lifetime(record: records.Record | None, about: _About) -> Iterator[Fact]:
    time = about["time"]
    match record:
        case records.Hello():
            if (component := Component(record.component)) in (Component.WORKER, Component.DRIVER):
                # A wrapper can take minutes to start the worker, whose pid would then seem reused.
                launched = time if record.wrapper else min(record.launched or time, time)
                launch: _About = {**about, "time": launched}
                yield facts.ProcessStarted(
                    **launch,
                    component=component,
                    worker_id=record.worker_id,
                    parent_pid=record.wrapper,
                    child_of=record.child_of,
                )
            yield facts.ProbeArmed(**about, last_words=record.last_words)
        case records.Unwatched():
            yield facts.ProbeArmed(**about, last_words=False)
        case records.Connected():
            yield facts.Registered(**about, worker_id=record.worker_id)
        case records.Named():
            yield facts.Named(**about, name=record.name, interactive=record.interactive)
        case records.Workload():
            yield facts.WorkloadBegan(**about, workload=jobs.clean(record.name))
        case records.StopAsked():
            yield facts.StopAsked(**about)
        case records.Disconnected():
            yield facts.SaidGoodbye(**about, exit_type=ExitType.INTENDED_USER_EXIT)
        case records.WindingDown():
            yield facts.WindingDown(**about, catches_interrupts=record.catches_interrupts)
        case records.Stopping():
            text = f"pid {about['pid']} is stopping the node"
            yield facts.NodeStopping(
                time=time, source=SOURCE, on_purpose=True, by_pid=about["pid"], text=text
            )
        case records.Signal():
            yield facts.SignalReceived(
                **about,
                signal=signal_name(record.number),
                sender_pid=record.sender_pid,
                sender_name=record.sender_name,
                by_kernel=(record.code or 0) > 0 and record.code not in _SENT_CODES,
                fatal=record.fatal,
            )
        case records.Interrupted():
            yield facts.SignalReceived(**about, signal="SIGINT", hearsay=True)
        case records.Exit():
            where = record.where or stacks.users_place(stacks.read_stack(record.stack))
            yield facts.ExitCalled(
                **about, call=record.call, code=record.code, where=where, by_ray=record.by_ray
            )
        case records.Libraries():
            mappings = _MAPPING.findall(record.text)
            ranges = tuple((int(first, 16), int(end, 16), name) for first, end, name in mappings)
            crash = read_crash(f"Fatal Python error: Aborted\n{record.stack}")
            yield facts.LibrariesMapped(
                **about, ranges=ranges, python_line=crash.python_line if crash else None, fault=record.fault
            )
        case records.HookMissing():
            detail = f"this version has no {record.text[:100]}, so what passes through it is not seen"
            yield trouble(time, SourceState.UNAVAILABLE, detail)
        case records.HookFailed():
            yield trouble(time, SourceState.BROKEN, f"the hook on {record.text[:100]} raised {record.reason}")


def _error(raised: records.Raised, rulebook: Rulebook, phase: Phase | None = None) -> facts.Error:
    # Ray colours the tracebacks that it passes on.
    finding = classify_traceback(text := printable(raised.text), rulebook, phase)
    if finding and (own := _FORMATTED.sub(r"\1\3\2", text)) != text:
        unquoted = classify_traceback(own, rulebook, phase)
        finding = replace(finding, quoted=unquoted is None or unquoted.cause is not finding.cause)
    message = printable(mask(raised.message))
    return facts.Error(type=raised.type, message=message, where=raised.where, finding=finding)


def _on_device(record: records.OnDevice, about: _About, rulebook: Rulebook) -> Iterator[Fact]:
    visible, assigned = record.visible, record.assigned[:256]
    if isinstance(record, records.Error):
        origin, task = jobs.origin(record.error)
        yield facts.ErrorRaised(
            **about,
            visible=visible,
            assigned=assigned,
            error=replace(
                _error(record.error, rulebook), origin=origin, is_a_death=jobs.is_a_death(record.error)
            ),
            workload=jobs.clean(record.workload or "") or task,
            name=record.name,
            count=max(record.count, 1),
            during=record.during,
        )
    elif isinstance(record, records.DeviceInit):
        yield facts.DeviceInitEnded(
            **about,
            visible=visible,
            assigned=assigned,
            vendor=Vendor(record.vendor),
            seconds=record.seconds,
            error=_error(record.error, rulebook) if record.error else None,
            fell_back=record.fell_back,
            where=record.where,
        )


def _in_group(record: records.Membership, about: _About, rulebook: Rulebook) -> Iterator[Fact]:
    group = _InGroup(
        **about,
        address=record.address,
        ranks=record.ranks,
        rank=record.rank,
        world_size=record.world_size,
        backend=record.backend,
    )
    match record:
        case records.Joined():
            yield facts.RankJoined(**group, stack=record.stack and record.stack[:STACK_LENGTH])
        case records.Left():
            yield facts.RankLeft(**group)
        case records.SetupBegan():
            yield facts.SetupBegan(
                **group,
                phase=Phase(record.phase),
                stack=(record.stack or "")[:STACK_LENGTH],
                model_device=record.model_device,
                settings=record.settings,
                versions=record.versions,
            )
        case records.SetupEnded():
            phase = Phase(record.phase)
            error = _error(record.error, rulebook, phase) if record.error else None
            yield facts.SetupEnded(**group, phase=phase, seconds=record.seconds, ok=record.ok, error=error)
