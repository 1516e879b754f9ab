"""Sends spans, incident log records and metrics over OTLP."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rayvitals.events import Event, IncidentReported, RankChanged
from rayvitals.node import Node
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.otel.group_traces import GroupTraces
from rayvitals.sinks.otel.outbox import Outbox
from rayvitals.sinks.otel.records import Span, incident_log, worker_span
from rayvitals.sinks.otel.settings import OtelSettings, read_otel_settings
from rayvitals.sinks.repeats import Repeats
from rayvitals.sinks.sink import Sink

if TYPE_CHECKING:
    from rayvitals.sinks.otel.exporters import OtlpClient

BACKLOG_SPANS = 4096
BACKLOG_LOGS = 1024
_LONGEST_REPEAT_PAUSE_SECONDS = 60.0


def open_otel(
    node: Node, metrics: Metrics, env: Mapping[str, str], clock: Callable[[], float] = time.monotonic
) -> Sink | None:
    """None without an endpoint. Raises ValueError if the settings or the installed SDK cannot work.

    `env` must be the process's own environment, from which the SDK reads the rest of its settings.
    """
    settings = read_otel_settings(env)
    if settings is None:
        return None
    try:
        from rayvitals.sinks.otel.exporters import OtlpClient

        client = OtlpClient(node, settings)
    except ValueError:
        raise
    except Exception as error:
        # A protobuf that does not suit the SDK raises all sorts on import.
        raise ValueError(f"cannot start OpenTelemetry's exporter: {error}") from error
    return OtelSink(client, settings, metrics, clock)


class OtelSink(Sink):
    """Each signal has its own thread, so that one slow endpoint holds up no other."""

    name = "otel"

    def __init__(
        self, client: "OtlpClient", settings: OtelSettings, metrics: Metrics, clock: Callable[[], float]
    ) -> None:
        self._client = client
        self._clock = clock
        self._groups = GroupTraces()
        self._repeats = Repeats(_LONGEST_REPEAT_PAUSE_SECONDS)
        self._outboxes: dict[str, Outbox[Any]] = {}
        if "traces" in settings.destinations:
            self._outboxes["traces"] = Outbox(
                "otel_spans", client.send_spans, settings.span_delay, BACKLOG_SPANS
            )
        if "logs" in settings.destinations:
            self._outboxes["logs"] = Outbox("otel_logs", client.send_logs, settings.log_delay, BACKLOG_LOGS)
        if "metrics" in settings.destinations:
            # Totals need no backlog: the next push makes up for any that failed.
            self._outboxes["metrics"] = Outbox(
                "otel_metrics", lambda _: client.send_metrics(metrics), settings.metric_interval, 0
            )

    def handle(self, events: Sequence[Event]) -> None:
        now = self._clock()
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
        return [event for outbox in self._outboxes.values() for event in outbox.feedback.take()]

    def flush(self) -> None:
        """Leaves open the root span of a group that may yet wrap a model. `close` ends it."""
        self._put_logs(self._repeats.due(self._clock(), everything=True))
        for outbox in self._outboxes.values():
            outbox.writer.hurry()

    def close(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self._put_logs(self._repeats.due(self._clock(), everything=True))
        self._put_spans(self._groups.unfinished())
        for outbox in self._outboxes.values():
            outbox.writer.close(0)
        for outbox in self._outboxes.values():
            outbox.writer.close(max(deadline - time.monotonic(), 0))

    def _put_spans(self, spans: Iterable[Span]) -> None:
        if outbox := self._outboxes.get("traces"):
            for span in spans:
                if self._client.is_sampled(span.trace_id):
                    outbox.put(span, is_failure=span.error is not None)

    def _put_logs(self, reports: Iterable[IncidentReported]) -> None:
        if outbox := self._outboxes.get("logs"):
            for report in reports:
                outbox.put(incident_log(report), is_failure=report.first)
