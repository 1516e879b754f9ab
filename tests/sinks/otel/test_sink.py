import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.otel.settings import read_destinations
from rayvitals.sinks.otel.sink import BACKLOG_SPANS, open_otel
from tests.harness.waiting import wait_for
from tests.sinks.sample_events import NODE, Heard, one_of_each, routine_exit

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9/base/"}


def opened(env, node=NODE, metrics=None):
    with mock.patch.dict(os.environ, env):
        return open_otel(node, metrics or Metrics(node), os.environ)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        status = server.status
        server.asked_at.append(time.monotonic())
        server.asked.set()
        server.answers.wait()
        server.headers = self.headers
        if status == 200:
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                server.spans += resource.scope_spans[0].spans
        self.send_response(status)
        for name, value in {"Content-Length": len(server.body), **server.reply_headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(server.body)

    def log_message(self, *_):
        pass


class Endpoint(ThreadingHTTPServer):
    """Takes spans, or misbehaves. It refuses connections until `start`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.status, self.spans, self.started = 200, [], False
        self.asked, self.answers = threading.Event(), threading.Event()
        self.answers.set()
        self.asked_at, self.reply_headers, self.body = [], {}, b""

    def start(self):
        if not self.started:
            self.started = True
            self.server_activate()
            threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def open_sink(self, **env):
        env["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"http://127.0.0.1:{self.server_port}/spans"
        return opened(env)


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        yield server
        server.start()
        server.answers.set()
        server.shutdown()


def test_without_an_endpoint_nothing_of_opentelemetry_is_imported():
    code = (
        "import sys; from rayvitals.sinks.otel.sink import open_otel;"
        "assert open_otel(None, None, {}) is None;"
        "assert not [name for name in sys.modules if name.startswith(('opentelemetry', 'google.protobuf'))]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_signals_own_settings_win_and_only_the_shared_endpoint_gets_a_path():
    own = {"OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": "https://me:pw@127.0.0.1/in", "OTEL_METRICS_EXPORTER": "none"}
    destinations = read_destinations(ENDPOINT | own)
    assert {each.signal: str(each) for each in destinations} == {
        "traces": "http://127.0.0.1:9/base/v1/traces",
        "logs": "https://127.0.0.1/in",
    }
    assert read_destinations(ENDPOINT | {"OTEL_SDK_DISABLED": "True"}) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Bearer secret"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=secret%0Ab"),
        ("OTEL_EXPORTER_OTLP_LOGS_TIMEOUT", "soon"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zip"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "0"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name) as raised:
        opened(ENDPOINT | {name: value})
    assert "secret" not in str(raised.value)


def test_grpc_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.grpc.trace_exporter", None)
    with pytest.raises(ValueError, match="pip install opentelemetry-exporter-otlp-proto-grpc"):
        opened(ENDPOINT | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"})


def test_flush_sends_at_once_with_the_headers(endpoint):
    endpoint.start()
    sink = endpoint.open_sink(OTEL_EXPORTER_OTLP_HEADERS="x-key=a%20b", OTEL_BSP_SCHEDULE_DELAY="1e9")
    for number in (1, 2):
        sink.handle([routine_exit(number)])
        sink.flush()
        wait_for(lambda sent=number: len(endpoint.spans) == sent, "the span")
    assert endpoint.headers["x-key"] == "a b"
    sink.close(30)


def test_the_sampler_keeps_or_drops_by_trace_id(endpoint):
    endpoint.start()
    sink = endpoint.open_sink(OTEL_TRACES_SAMPLER="parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG="0.5")
    sink.handle([routine_exit(1), routine_exit(2**64 - 1)])
    sink.close(30)
    assert [int.from_bytes(span.trace_id, "big") for span in endpoint.spans] == [1]


@pytest.mark.parametrize("fault", ["down", "refusing"])
def test_an_endpoint_that_returns_gets_everything_once(endpoint, fault, capfd):
    if fault == "refusing":
        endpoint.status = 503
        endpoint.start()
    heard = Heard(sink := endpoint.open_sink(OTEL_EXPORTER_OTLP_TIMEOUT="2"))
    sink.handle([routine_exit(number) for number in range(1, 301)])
    wait_for(heard.broken, "the message")
    endpoint.status = 200
    endpoint.start()
    wait_for(lambda: len(endpoint.spans) >= 300, "the backlog")
    sink.close(30)
    assert len(endpoint.spans) == len({span.trace_id for span in endpoint.spans}) == 300
    (message,) = heard.broken()
    assert f"127.0.0.1:{endpoint.server_port}" in message
    assert capfd.readouterr().err == ""


def test_a_slow_endpoint_blocks_nothing_and_past_the_backlog_routine_spans_go_first(endpoint):
    endpoint.answers.clear()
    endpoint.start()
    heard = Heard(sink := endpoint.open_sink(OTEL_EXPORTER_OTLP_TIMEOUT="120"))
    sink.handle([routine_exit(2)])
    sink.flush()
    assert endpoint.asked.wait(30)
    sink.handle(one_of_each()[-3:])
    sink.handle([routine_exit(number) for number in range(3, BACKLOG_SPANS + 12)])
    sink.close(0)
    endpoint.answers.set()
    sink.close(60)
    assert (len(endpoint.spans), heard.dropped("otel_spans")) == (BACKLOG_SPANS + 1, 10)
    assert sum(span.status.code == span.status.STATUS_CODE_ERROR for span in endpoint.spans) == 1


def test_a_sampler_that_only_the_job_knows_leaves_our_spans_on(endpoint):
    endpoint.start()
    sink = endpoint.open_sink(OTEL_TRACES_SAMPLER="xray", OTEL_TRACES_SAMPLER_ARG="endpoint=localhost")
    sink.handle([routine_exit()])
    sink.close(30)
    assert len(endpoint.spans) == 1


def send_and_wait_for_drop(sink, heard, number):
    sink.handle([routine_exit(number)])
    sink.flush()
    wait_for(lambda: heard.dropped("otel_spans") == number, "the drop")


@pytest.mark.parametrize(
    ("status", "broken"), [(400, False), (408, False), (413, False), (500, False), (401, True), (404, True)]
)
def test_what_must_not_be_retried_is_sent_once_and_counted(endpoint, status, broken):
    endpoint.status = status
    endpoint.start()
    heard = Heard(sink := endpoint.open_sink())
    send_and_wait_for_drop(sink, heard, 1)
    endpoint.status = 200
    sink.handle([routine_exit(2)])
    sink.close(30)
    assert (len(endpoint.asked_at), len(endpoint.spans), bool(heard.broken())) == (2, 1, broken)


def test_an_endpoint_that_refuses_everything_is_broken(endpoint):
    endpoint.status = 400
    endpoint.start()
    heard = Heard(sink := endpoint.open_sink())
    for number in (1, 2, 3):
        send_and_wait_for_drop(sink, heard, number)
    sink.close(30)
    (message,) = heard.broken()
    assert "HTTP 400" in message


def test_retry_after_is_honoured_even_by_a_flush(endpoint):
    endpoint.status, endpoint.reply_headers = 429, {"Retry-After": "2"}
    endpoint.start()
    heard = Heard(sink := endpoint.open_sink())
    sink.handle([routine_exit()])
    wait_for(heard.broken, "the refusal")
    endpoint.status = 200
    wait_for(lambda: sink.flush() or endpoint.spans, "the span")
    sink.close(30)
    assert endpoint.asked_at[1] - endpoint.asked_at[0] >= 2


def test_a_partial_success_is_counted_as_dropped_and_not_retried(endpoint):
    endpoint.body = ExportTraceServiceResponse(partial_success={"rejected_spans": 1}).SerializeToString()
    endpoint.start()
    heard = Heard(sink := endpoint.open_sink())
    sink.handle([routine_exit()])
    sink.close(30)
    assert (len(endpoint.asked_at), heard.dropped("otel_spans"), heard.broken()) == (1, 1, [])


@pytest.mark.parametrize(("code", "dropped"), [("INVALID_ARGUMENT", 1), ("UNAVAILABLE", 0)])
def test_grpc_statuses_are_sorted_alike(code, dropped):
    def export(request, context):
        context.abort(grpc.StatusCode[code], "no")

    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(service, methods)])
    address = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    env = {"TRACES_ENDPOINT": address, "PROTOCOL": "grpc", "TIMEOUT": "2"}
    heard = Heard(sink := opened({f"OTEL_EXPORTER_OTLP_{name}": value for name, value in env.items()}))
    sink.handle([routine_exit()])
    # An old exporter tries again by itself, for 63 s, before it gives up.
    sink.close(120)
    server.stop(0)
    assert (heard.dropped("otel_spans"), bool(heard.broken())) == (dropped, not dropped)
