"""Turns our records into the SDK's.

Records are built directly rather than through providers, which would choose the ids and times.
"""

import math
import time
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.sampling import Decision, TraceIdRatioBased
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from rayvitals import __version__
from rayvitals.causes import Role
from rayvitals.diagnosis.identifiers import digest
from rayvitals.events import IncidentReported
from rayvitals.masking import printable
from rayvitals.node import Node
from rayvitals.sinks.metrics.incident_series import State, state_of
from rayvitals.sinks.metrics.series import Series
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.otel.delivery import COMPLAINTS, first_module
from rayvitals.sinks.otel.records import Attributes, Span, incident_attributes, valid_trace_id

_LONGEST_TEXT = 8192


class Encoder:
    def __init__(self, node: Node, sampled_share: float) -> None:
        self._sampler = TraceIdRatioBased(sampled_share)
        self._scope = InstrumentationScope("rayvitals", __version__)
        ours = {
            "service.name": "rayvitals",
            "service.version": __version__,
            "service.instance.id": node.node_id,
            "host.name": node.host,
            "ray.session.name": node.session,
            "ray.node.id": node.node_id,
            "ray.node.ip": node.ip,
            "ray.version": node.ray_version,
        }
        COMPLAINTS.take()
        users = OTELResourceDetector().detect().attributes
        if COMPLAINTS.take():
            raise ValueError("OTEL_RESOURCE_ATTRIBUTES must be a comma-separated list of name=value.")
        self._resource = Resource.create(_clean({**ours, **users}))

    def is_sampled(self, trace_id: str) -> bool:
        """Depends on the id alone, so every node decides alike."""
        return self._sampler.should_sample(None, int(trace_id, 16), "").decision is not Decision.DROP

    def spans(self, spans: Sequence[Span]) -> object:
        return [self._span(span) for span in spans]

    def logs(self, reports: Sequence[IncidentReported]) -> object:
        api = first_module("opentelemetry", "logs", "_logs")
        sdk = first_module("opentelemetry.sdk", "logs", "_logs")
        if deprecation := getattr(sdk, "LogDeprecatedInitWarning", None):
            warnings.simplefilter("ignore", deprecation)
        return [self._log(report, api, sdk) for report in reports]

    def metrics(self, metrics: Metrics) -> object:
        from opentelemetry.sdk.metrics.export import MetricsData, ResourceMetrics, ScopeMetrics

        times = (_nanoseconds(metrics.started), time.time_ns())
        converted = [_metric(series, metrics.labels, *times) for series in metrics.read()]
        scoped = [ScopeMetrics(self._scope, converted, "")]
        return MetricsData([ResourceMetrics(self._resource, scoped, "")])

    def _context(self, trace_id: str, key: str = "") -> trace.SpanContext:
        flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if self.is_sampled(trace_id) else 0)
        return trace.SpanContext(int(trace_id, 16), int(digest(trace_id, key, length=16), 16), False, flags)

    def _span(self, span: Span) -> ReadableSpan:
        start = _nanoseconds(span.start)
        return ReadableSpan(
            name=span.name,
            context=self._context(span.trace_id, span.key),
            parent=self._context(span.trace_id) if span.has_parent else None,
            resource=self._resource,
            attributes=_clean({**span.attributes, "error.type": span.error}),
            events=[Event(name, _clean(details), _nanoseconds(when)) for name, when, details in span.events],
            links=[trace.Link(self._context(span.link))] if span.link else [],
            status=trace.Status(trace.StatusCode.ERROR, str(span.error)) if span.error else trace.Status(),
            start_time=start,
            end_time=max(_nanoseconds(span.end), start),
            instrumentation_scope=self._scope,
        )

    def _log(self, report: IncidentReported, api: ModuleType, sdk: ModuleType) -> object:
        incident, context = report.incident, trace.INVALID_SPAN_CONTEXT
        if incident.trace_id:
            context = self._context(valid_trace_id(incident.trace_id))
        is_failure = incident.role is Role.ROOT and state_of(incident) is State.FAILURE
        severity = "ERROR" if is_failure else "WARN"
        fields = {
            "timestamp": _nanoseconds(incident.last_time or incident.time or report.time),
            "observed_timestamp": time.time_ns(),
            "severity_text": severity,
            "severity_number": api.SeverityNumber[severity],
            "body": _text(incident.summary),
            "attributes": _clean(incident_attributes(incident)),
        }
        if hasattr(sdk, "ReadableLogRecord"):
            record = api.LogRecord(
                context=trace.set_span_in_context(trace.NonRecordingSpan(context)), **fields
            )
            return sdk.ReadableLogRecord(record, self._resource, self._scope)
        ids = {"trace_id": context.trace_id, "span_id": context.span_id, "trace_flags": context.trace_flags}
        return sdk.LogData(sdk.LogRecord(resource=self._resource, **ids, **fields), self._scope)


def _metric(series: Series, labels: dict[str, str], start: int, now: int) -> Any:
    """It has its Prometheus name and no unit, so that a backend finds nothing to rename."""
    from opentelemetry.sdk.metrics import export

    definition = series.definition
    rows = [(labels | series.labels_of(key), cells) for key, cells in series.values.items()]
    cumulative = export.AggregationTemporality.CUMULATIVE
    data: Any
    if definition.kind == "histogram":
        bounds = definition.buckets
        point: Any = export.HistogramDataPoint
        # The last two are the minimum and the maximum, which we do not keep.
        distributions = [
            point(own, start, now, int(sum(counts)), total, [*map(int, counts)], bounds, None, None)
            for own, (*counts, total) in rows
        ]
        data = export.Histogram(distributions, cumulative)
    else:
        points = [export.NumberDataPoint(own, start, now, cells[0]) for own, cells in rows]
        data = export.Sum(points, cumulative, True) if definition.kind == "counter" else export.Gauge(points)
    return export.Metric(definition.name, definition.help, "", data)


def _nanoseconds(seconds: float) -> int:
    return min(max(round(seconds * 1e6), 0) * 1000, 2**63 - 1) if abs(seconds) < 1e12 else 0


def _text(value: object) -> str:
    return printable(str(value)[:_LONGEST_TEXT])


def _clean(attributes: Attributes) -> dict[str, Any]:
    """Only what protobuf can encode, since one bad value would fail its whole batch."""
    cleaned: dict[str, Any] = {}
    for name, value in attributes.items():
        if isinstance(value, tuple):
            cleaned[_text(name)] = tuple(map(_text, value))
        elif isinstance(value, int | float) and abs(value) < 2**63 and math.isfinite(value):
            cleaned[_text(name)] = value
        elif value is not None:
            cleaned[_text(name)] = _text(value)
    return cleaned
