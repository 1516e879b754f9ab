"""Hands our records to the SDK's OTLP exporters. Only this module imports OpenTelemetry.

Records are built directly rather than through providers, which would choose the ids and times.
"""

import importlib
import logging
import math
import threading
import time
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.sampling import Decision, TraceIdRatioBased
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from rayvitals import __version__
from rayvitals.masking import mask
from rayvitals.node import Node
from rayvitals.sinks.metrics.series import Series
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.otel.records import Attributes, Log, Span, span_id
from rayvitals.sinks.otel.settings import GRPC, Destination, OtelSettings

_LONGEST_TEXT = 8192
# The modules for logs lost their underscore as they became stable.
_EXPORTERS = {
    "traces": ("OTLPSpanExporter", "trace_exporter"),
    "logs": ("OTLPLogExporter", "log_exporter", "_log_exporter"),
    "metrics": ("OTLPMetricExporter", "metric_exporter"),
}


class _Complaints(logging.Handler):
    """Keeps the SDK off stderr, and remembers its last complaint in each thread."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._threads = threading.local()

    def emit(self, record: logging.LogRecord) -> None:
        self._threads.said = [*getattr(self._threads, "said", [])[:1], record.getMessage()]

    def take(self) -> str:
        said, self._threads.said = getattr(self._threads, "said", []), []
        return " ".join(said)


class OtlpClient:
    def __init__(self, node: Node, settings: OtelSettings) -> None:
        logger = logging.getLogger("opentelemetry")
        self._complaints = next((h for h in logger.handlers if isinstance(h, _Complaints)), _Complaints())
        logger.addHandler(self._complaints)
        logger.propagate = False
        self._destinations = settings.destinations
        self._exporters = {signal: _exporter(signal, to) for signal, to in settings.destinations.items()}
        self._sampler = TraceIdRatioBased(settings.sampled_share)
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
        self._resource = Resource.create(_clean(ours | settings.resource))

    def is_sampled(self, trace_id: str) -> bool:
        """Depends on the id alone, so every node decides alike."""
        return self._sampler.should_sample(None, int(trace_id, 16), "").decision is not Decision.DROP

    def send_spans(self, spans: Sequence[Span]) -> None:
        self._export("traces", [self._span(span) for span in spans])

    def send_logs(self, logs: Sequence[Log]) -> None:
        api = _first_module("opentelemetry", "logs", "_logs")
        sdk = _first_module("opentelemetry.sdk", "logs", "_logs")
        if deprecation := getattr(sdk, "LogDeprecatedInitWarning", None):
            warnings.simplefilter("ignore", deprecation)
        self._export("logs", [self._log(log, api, sdk) for log in logs])

    def send_metrics(self, metrics: Metrics) -> None:
        from opentelemetry.sdk.metrics.export import MetricsData, ResourceMetrics, ScopeMetrics

        times = (_nanoseconds(metrics.started), time.time_ns())
        converted = [_metric(series, metrics.labels, *times) for series in metrics.read()]
        scoped = [ScopeMetrics(self._scope, converted, "")]
        self._export("metrics", MetricsData([ResourceMetrics(self._resource, scoped, "")]))

    def _export(self, signal: str, batch: object) -> None:
        try:
            if self._exporters[signal].export(batch).name == "SUCCESS":
                return
            reason = ""
        except Exception as error:
            reason = str(error)
        finally:
            complaint = self._complaints.take()
        destination = self._destinations[signal]
        reason = mask(
            (reason or complaint or "it was refused").replace(destination.endpoint, str(destination))
        )
        raise ConnectionError(f"cannot send {signal} to {destination}, and will keep trying: {reason[:300]}")

    def _context(self, trace_id: str, key: str = "") -> trace.SpanContext:
        flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if self.is_sampled(trace_id) else 0)
        return trace.SpanContext(int(trace_id, 16), int(span_id(trace_id, key), 16), False, flags)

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

    def _log(self, log: Log, api: ModuleType, sdk: ModuleType) -> object:
        context = self._context(log.trace_id) if log.trace_id else trace.INVALID_SPAN_CONTEXT
        severity = "ERROR" if log.is_error else "WARN"
        fields = {
            "timestamp": _nanoseconds(log.time),
            "observed_timestamp": time.time_ns(),
            "severity_text": severity,
            "severity_number": api.SeverityNumber[severity],
            "body": _text(log.body),
            "attributes": _clean(log.attributes),
        }
        if hasattr(sdk, "ReadableLogRecord"):
            record = api.LogRecord(
                context=trace.set_span_in_context(trace.NonRecordingSpan(context)), **fields
            )
            return sdk.ReadableLogRecord(record, self._resource, self._scope)
        ids = {"trace_id": context.trace_id, "span_id": context.span_id, "trace_flags": context.trace_flags}
        return sdk.LogData(sdk.LogRecord(resource=self._resource, **ids, **fields), self._scope)


def _first_module(package: str, *names: str) -> ModuleType:
    try:
        return importlib.import_module(f"{package}.{names[0]}")
    except ImportError:
        if len(names) == 1:
            raise
        return _first_module(package, *names[1:])


def _exporter(signal: str, destination: Destination) -> Any:
    class_name, *modules = _EXPORTERS[signal]
    transport = "grpc" if destination.protocol == GRPC else "http"
    try:
        module = _first_module(f"opentelemetry.exporter.otlp.proto.{transport}", *modules)
    except ImportError as error:
        if destination.protocol != GRPC:
            raise
        raise ValueError(
            f"OTLP over gRPC needs an extra ({error}). "
            "Run: pip install opentelemetry-exporter-otlp-proto-grpc, "
            "or set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf."
        ) from error
    return getattr(module, class_name)(
        endpoint=destination.endpoint, headers=destination.headers, timeout=destination.timeout
    )


def _metric(series: Series, labels: dict[str, str], start: int, now: int) -> Any:
    """Prometheus's own name, and no unit, leave a translation nothing to change."""
    from opentelemetry.sdk.metrics import export

    definition = series.definition
    rows = [(labels | dict(zip(definition.labels, key, strict=True)), v) for key, v in series.values.items()]
    cumulative = export.AggregationTemporality.CUMULATIVE
    data: Any
    if definition.kind == "histogram":
        unknown: Any = None
        distributions = [
            export.HistogramDataPoint(
                own,
                start,
                now,
                int(sum(counts)),
                total,
                list(map(int, counts)),
                definition.buckets,
                unknown,
                unknown,
            )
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
    return str(value)[:_LONGEST_TEXT].encode(errors="replace").decode()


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
