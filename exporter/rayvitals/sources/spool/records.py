"""Turns the probe's records into facts. Any process of the job can write them, so none is trusted."""

import re
import signal
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from rayvitals import facts
from rayvitals.causes import Component, Phase, SourceState, Vendor
from rayvitals.facts import ExitType, Fact
from rayvitals.masking import mask
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.tracebacks import classify_traceback

SOURCE = "probe"
#: What Linux and macOS put in si_code for a signal that a process sent.
_SENT_CODES = (0, 0x10001, 0x10002)
_MAPPING = re.compile(r"([0-9a-f]{1,15})-([0-9a-f]{1,15}) ([^/]{1,255})/")

Short = Annotated[str, msgspec.Meta(max_length=4096)]
Long = Annotated[str, msgspec.Meta(max_length=100_000)]
Small = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Seconds = Annotated[float, msgspec.Meta(ge=0, lt=1e10)]
Pairs = Annotated[dict[Short, Short], msgspec.Meta(max_length=64)]


class _Error(msgspec.Struct):
    type: Short
    message: Short
    text: Long
    where: Short | None = None


class _Record(msgspec.Struct):
    kind: str
    time: Seconds
    dropped: Small = 0
    component: Component | None = None
    launched: Seconds | None = None
    last_words: bool = False
    worker_id: Short | None = None
    job_id: Short | None = None
    name: Short | None = None
    number: Small = 0
    code: Annotated[int, msgspec.Meta(gt=-(2**31), lt=2**31)] | None = None
    fatal: bool = False
    sender_pid: Small | None = None
    sender_name: Short | None = None
    call: Short = "exit"
    where: Short | None = None
    by_ray: bool = False
    text: Long = ""
    error: _Error | None = None
    during: Short | None = None
    count: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] = 1
    visible: Pairs = {}
    assigned: Annotated[tuple[Short, ...], msgspec.Meta(max_length=256)] = ()
    vendor: Vendor = Vendor.UNKNOWN
    seconds: Seconds = 0.0
    fell_back: bool = False
    address: Short = ""
    ranks: tuple[Small, ...] | None = None
    rank: Small = 0
    world_size: Small = 0
    backend: Short = "unknown"
    phase: Phase = Phase.RENDEZVOUS
    ok: bool = False
    stack: Long | None = None
    model_device: Short | None = None
    settings: Pairs = {}
    versions: Pairs = {}


_decoder = msgspec.json.Decoder(_Record)


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return "SIGRT"


def spool_facts(data: bytes, pid: int, now: float, rulebook: Rulebook) -> Iterator[Fact]:
    for line in filter(None, data.split(b"\n")):
        try:
            record = _decoder.decode(line)
        except (msgspec.MsgspecError, UnicodeError, RecursionError):
            yield facts.RecordsDropped(time=now, source=SOURCE, kind="spool_record", count=1)
            continue
        if record.dropped:
            yield facts.RecordsDropped(time=now, source=SOURCE, kind="spool_record", count=record.dropped)
        if record.versions:
            known = {name: value for name, value in record.versions.items() if name in ("torch", "nccl")}
            yield facts.VersionsSeen(time=record.time, source=SOURCE, versions=known)
        about = {"time": record.time, "source": SOURCE, "pid": pid, "job_id": record.job_id}
        yield from _lifetime(record, about)
        yield from _work(record, about, rulebook)


def _lifetime(record: _Record, about: dict[str, Any]) -> Iterator[Fact]:
    match record.kind:
        case "hello":
            if record.component in (Component.WORKER, Component.DRIVER):
                launch = {**about, "time": min(record.launched or record.time, record.time)}
                yield facts.ProcessStarted(**launch, component=record.component, worker_id=record.worker_id)
            yield facts.ProbeArmed(**about, last_words=record.last_words)
        case "connected":
            yield facts.Registered(**about, worker_id=record.worker_id)
        case "named":
            yield facts.Named(**about, name=record.name)
        case "disconnected":
            yield facts.SaidGoodbye(**about, exit_type=ExitType.INTENDED_USER_EXIT)
        case "winding_down":
            yield facts.WindingDown(**about)
        case "stopping":
            text = f"pid {about['pid']} is stopping the node"
            yield facts.NodeStopping(
                time=record.time, source=SOURCE, on_purpose=True, by_pid=about["pid"], text=text
            )
        case "signal":
            yield facts.SignalReceived(
                **about,
                signal=signal_name(record.number),
                sender_pid=record.sender_pid,
                sender_name=record.sender_name,
                by_kernel=(record.code or 0) > 0 and record.code not in _SENT_CODES,
                fatal=record.fatal,
            )
        case "keyboard_interrupt":
            yield facts.SignalReceived(**about, signal="SIGINT", indirect=True)
        case "exit":
            yield facts.ExitCalled(
                **about, call=record.call, code=record.code, where=record.where, by_ray=record.by_ray
            )
        case "libraries":
            ranges = tuple(
                (int(first, 16), int(end, 16), name) for first, end, name in _MAPPING.findall(record.text)
            )
            yield facts.LibrariesMapped(**about, ranges=ranges)
        case "hook_missing":
            detail = f"this version has no {record.text[:100]}, so what passes through it is not seen"
            yield facts.SourceReport(
                time=record.time, source=SOURCE, state=SourceState.UNAVAILABLE, detail=detail
            )


def _work(record: _Record, about: dict[str, Any], rulebook: Rulebook) -> Iterator[Fact]:
    error = None
    if raised := record.error:
        finding = classify_traceback(
            raised.text, rulebook, record.phase if record.kind == "setup_ended" else None
        )
        error = facts.Error(
            type=raised.type, message=mask(raised.message), where=raised.where, finding=finding
        )
    on_device = {**about, "visible": record.visible, "assigned": record.assigned}
    in_group = {**about, "address": record.address, "ranks": record.ranks, "rank": record.rank}
    in_group |= {"world_size": record.world_size, "backend": record.backend}
    match record.kind:
        case "error" if error:
            yield facts.ErrorRaised(
                **on_device, error=error, name=record.name, count=record.count, during=record.during
            )
        case "device_init":
            yield facts.DeviceInitEnded(
                **on_device,
                vendor=record.vendor,
                seconds=record.seconds,
                error=error,
                fell_back=record.fell_back,
                where=record.where,
            )
        case "member":
            yield facts.RankJoined(**in_group, stack=record.stack and record.stack[:4000])
        case "left":
            yield facts.RankLeft(**in_group)
        case "setup_began":
            yield facts.SetupBegan(
                **in_group,
                phase=record.phase,
                stack=(record.stack or "")[:4000],
                model_device=record.model_device,
                settings=record.settings,
                versions=record.versions,
            )
        case "setup_ended":
            yield facts.SetupEnded(
                **in_group, phase=record.phase, seconds=record.seconds, ok=record.ok, error=error
            )
