"""A worker's spans and an incident's attributes, as plain data that no SDK release can change."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from rayvitals import events as ev
from rayvitals.causes import Component
from rayvitals.diagnosis.identifiers import digest
from rayvitals.incident import Incident

Attributes = Mapping[str, object]
_TRACE_ID = re.compile(r"(?!0{32})[0-9a-f]{32}")


@dataclass(frozen=True, kw_only=True, slots=True)
class Span:
    name: str
    trace_id: str
    #: What sets it apart within its trace. Empty for the root, which is the parent of all others.
    key: str = ""
    has_parent: bool = True
    start: float
    end: float
    #: Those that are None are left out.
    attributes: Attributes
    error: str | None = None
    events: tuple[tuple[str, float, Attributes], ...] = ()
    #: A trace whose root this links to.
    link: str | None = None


def valid_trace_id(text: str) -> str:
    return text if _TRACE_ID.fullmatch(text) else digest(text, length=32)


def process_attributes(process: ev.Process | Incident) -> dict[str, object]:
    return {
        "process.pid": process.pid,
        "ray.component": process.component,
        "ray.worker.id": process.worker_id,
        "ray.worker.name": process.name,
        **job_attributes(process),
    }


def job_attributes(process: ev.Process | Incident) -> dict[str, object]:
    return {
        "ray.job.id": process.job_id,
        "ray.job.submission_id": process.submission_id,
        "rayvitals.workload": process.workload,
        **{f"ray.job.metadata.{key}": value for key, value in process.labels.items()},
    }


def worker_span(event: ev.Event) -> Span | None:
    """The span that this event ends, if it ends one."""
    match event:
        case ev.WorkerReady(process=process):
            return Span(
                name="ray.worker.start",
                trace_id=valid_trace_id(process.life_id),
                key="start",
                start=process.started,
                end=event.time,
                attributes=process_attributes(process),
            )
        case ev.DeviceInitTimed(process=process):
            device = {"rayvitals.device.vendor": event.vendor, "rayvitals.device.id": event.device}
            return Span(
                name="device.init",
                trace_id=valid_trace_id(process.life_id),
                key=f"device {event.device} {event.time!r}",
                # Only workers have a span from launch to exit.
                has_parent=process.component is Component.WORKER,
                start=event.time - event.seconds,
                end=event.time,
                attributes=process_attributes(process) | device,
                error=event.cause,
            )
        case ev.WorkerExited(process=process):
            ending = {
                "process.exit.code": event.exit_code,
                "rayvitals.exit.outcome": "routine" if event.routine else "failed",
                "rayvitals.exit.reason": event.routine or event.cause,
                "rayvitals.signal": event.signal,
                "rayvitals.incident.id": event.incident_id,
            }
            return Span(
                name="ray.worker",
                trace_id=valid_trace_id(process.life_id),
                has_parent=False,
                start=process.started,
                end=event.time,
                attributes=process_attributes(process) | ending,
                error=event.cause,
                events=tuple(("signal", seen.time, _signal_attributes(seen)) for seen in event.signals),
            )
        # It is sent while the work still waits, which may be for ever.
        case ev.PendingChanged(incident=incident, waiting=True):
            why = {"rayvitals.pending.reason": event.reason, "rayvitals.incident.id": incident.id}
            is_first = event.time == incident.time
            return Span(
                name="ray.pending",
                trace_id=valid_trace_id(incident.trace_id or incident.id),
                key="" if is_first else repr(event.time),
                has_parent=not is_first,
                start=event.since,
                end=event.time,
                attributes=job_attributes(incident),
                error=incident.cause,
                events=(
                    ("unschedulable", event.time, why | {"rayvitals.incident.summary": incident.summary}),
                ),
            )
    return None


def incident_attributes(incident: Incident) -> Attributes:
    return process_attributes(incident) | {
        "event.name": "rayvitals.incident",
        "error.type": incident.cause,
        "process.exit.code": incident.exit_code,
        "rayvitals.incident.id": incident.id,
        "rayvitals.incident.caused_by": incident.caused_by,
        "rayvitals.incident.role": incident.role,
        "rayvitals.incident.certainty": incident.certainty,
        "rayvitals.incident.count": incident.count,
        "rayvitals.incident.recovered": incident.recovered,
        "rayvitals.incident.may_be_handled": incident.may_be_handled,
        "rayvitals.incident.where": incident.where,
        "rayvitals.incident.advice": incident.advice,
        "rayvitals.incident.evidence": tuple(f"{each.source}: {each.text}" for each in incident.evidence),
        "rayvitals.collective.group": incident.group,
        "rayvitals.collective.rank": incident.rank,
        "rayvitals.collective.phase": incident.phase,
        "rayvitals.device.id": incident.device,
        "rayvitals.signal": incident.signal,
        "rayvitals.sender.pid": incident.sender and incident.sender.pid,
        "rayvitals.sender.name": incident.sender and incident.sender.name,
        "rayvitals.child.pid": incident.child and incident.child.pid,
        "rayvitals.child.name": incident.child and incident.child.name,
    }


def _signal_attributes(seen: ev.SignalSeen) -> Attributes:
    return {
        "rayvitals.signal": seen.signal,
        "rayvitals.sender.kind": seen.sender_kind,
        "rayvitals.sender.pid": seen.sender and seen.sender.pid,
        "rayvitals.sender.name": seen.sender and seen.sender.name,
    }
