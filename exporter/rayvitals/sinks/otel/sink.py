"""Sends spans, incident log records and metrics over OTLP."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rayvitals.events import Event, IncidentReported, RankChanged
from rayvitals.node import Node
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.otel.group_traces import GroupTraces
from rayvitals.sinks.otel.hang_spans import hang_span
from rayvitals.sinks.otel.lean_import import import_requests
from rayvitals.sinks.otel.records import Span, worker_span
from rayvitals.sinks.otel.settings import Destination, read_destinations, read_sampled_share
from rayvitals.sinks.repeats import Repeats
from rayvitals.sinks.sink import Sink

BACKLOG_SPANS = 4096
BACKLOG_LOGS = 1024
_LONGEST_REPEAT_PAUSE_SECONDS = 60.0


def open_otel(node: Node, metrics: Metrics, env: Mapping[str, str]) -> Sink | None:
    """None without an endpoint. Raises ValueError if the settings or the installed SDK cannot work.

    `env` must be the process's own environment, from which the SDK reads the rest of its settings.
    """
    destinations = read_destinations(env)
    try:
        return OtelSink(node, metrics, destinations, read_sampled_share(env)) if destinations else None
    except ValueError:
        raise
    except Exception as error:
        # A protobuf that does not suit the SDK raises all sorts on import.
        raise ValueError(f"cannot start OpenTelemetry's exporter: {error}") from error


class OtelSink(Sink):
    """Each signal has its own thread, so that one slow endpoint holds up no other."""

    name = "otel"

    def __init__(self, node: Node, metrics: Metrics, destinations: list[Destination], share: float) -> None:
        import_requests()
        # These import OpenTelemetry, which an agent without an endpoint must not pay for.
        from rayvitals.sinks.otel.delivery import Delivery
        from rayvitals.sinks.otel.encoding import Encoder
        from rayvitals.sinks.otel.outbox import Outbox

        self._encoder = Encoder(node, share)
        self._groups = GroupTraces()
        self._repeats = Repeats(_LONGEST_REPEAT_PAUSE_SECONDS)
        signals: dict[str, tuple[str, Callable[[Any], object], int]] = {
            "traces": ("otel_spans", self._encoder.spans, BACKLOG_SPANS),
            "logs": ("otel_logs", self._encoder.logs, BACKLOG_LOGS),
            # Totals need no backlog: the next push makes up for any that failed.
            "metrics": ("otel_metrics", lambda _: self._encoder.metrics(metrics), 0),
        }
        self._outboxes: dict[str, Outbox[Any]] = {
            to.signal: Outbox(Delivery(to), *signals[to.signal]) for to in destinations
        }

    def handle(self, events: Sequence[Event]) -> None:
        now = time.monotonic()
        self._put_spans(filter(None, map(hang_span, events)))
        for event in events:
            if isinstance(event, IncidentReported):
                self._put_logs(self._repeats.admit(event, now))
            elif isinstance(event, RankChanged):
                self._put_spans(self._groups.change(event, now))
            elif span := worker_span(event):
                self._put_spans([span])
        self._put_logs(self._repeats.due(now))
        self._put_spans(self._groups.due(now))
        if outbox := self._outboxes.get("metrics"):
            outbox.begin()

    def feedback(self) -> Sequence[Event]:
        return [event for outbox in self._outboxes.values() for event in outbox.feedback()]

    def flush(self) -> None:
        """Leaves open the root span of a group that may yet wrap a model. `close` ends it."""
        self._put_logs(self._repeats.due(time.monotonic(), everything=True))
        for outbox in self._outboxes.values():
            outbox.flush()

    def close(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self._put_logs(self._repeats.due(time.monotonic(), everything=True))
        self._put_spans(self._groups.unfinished())
        for outbox in self._outboxes.values():
            outbox.close(0)
        for outbox in self._outboxes.values():
            outbox.close(max(deadline - time.monotonic(), 0))

    def _put_spans(self, spans: Iterable[Span]) -> None:
        if outbox := self._outboxes.get("traces"):
            for span in spans:
                if self._encoder.is_sampled(span.trace_id):
                    outbox.put(span, is_failure=span.error is not None)

    def _put_logs(self, reports: Iterable[IncidentReported]) -> None:
        if outbox := self._outboxes.get("logs"):
            for report in reports:
                outbox.put(report, is_failure=report.first)
