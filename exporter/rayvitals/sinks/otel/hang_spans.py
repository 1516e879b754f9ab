"""A hang in its world's trace. It is sent while it lasts, since a hung worker's own span may never end."""

from rayvitals.causes import Cause, Role
from rayvitals.diagnosis.identifiers import group_trace_id
from rayvitals.events import Event, IncidentReported, PauseChanged
from rayvitals.sinks.otel.records import Span, process_attributes, valid_trace_id


def hang_span(event: Event) -> Span | None:
    if isinstance(event, PauseChanged) and event.pause.overdue and not event.pause.ending:
        return _pause_span(event)
    if isinstance(event, IncidentReported) and event.first:
        return _incident_span(event)
    return None


def _pause_span(event: PauseChanged) -> Span | None:
    """It is no error: the rank may wait for a checkpoint, or rest between two phases."""
    pause = event.pause
    if (progress := next(iter(pause.waits or pause.groups), None)) is None:
        return None
    details = {
        "rayvitals.collective.calls": progress.calls,
        "rayvitals.collective.call": progress.call,
        "code.stacktrace": pause.stack or None,
    }
    return Span(
        name="collective.blocked" if pause.waits else "collective.idle",
        trace_id=group_trace_id(progress.world),
        key=f"{event.whose} {pause.activity} {pause.activity_since!r}",
        start=min(pause.activity_since, event.time),
        end=event.time,
        attributes=process_attributes(event.process)
        | {"rayvitals.collective.group": progress.group, "rayvitals.collective.rank": progress.rank},
        events=((pause.activity.value, event.time, details),),
        link=valid_trace_id(event.process.life_id),
    )


def _incident_span(event: IncidentReported) -> Span | None:
    incident = event.incident
    if incident.cause is not Cause.COLLECTIVE_HANG or incident.role is not Role.ROOT or not incident.group:
        return None
    details = {"rayvitals.incident.id": incident.id, "rayvitals.incident.where": incident.where}
    return Span(
        name="collective.hang",
        trace_id=group_trace_id(incident.group),
        key=incident.id,
        start=min(incident.time or event.time, event.time),
        end=event.time,
        attributes=process_attributes(incident)
        | {"rayvitals.collective.group": incident.group, "rayvitals.collective.rank": incident.rank},
        error=incident.cause,
        events=((incident.cause.value, event.time, details),),
    )
