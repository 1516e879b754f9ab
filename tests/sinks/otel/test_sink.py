import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.otel.outbox import Outbox
from rayvitals.sinks.otel.settings import read_otel_settings
from rayvitals.sinks.otel.sink import BACKLOG_SPANS, open_otel
from tests.harness.waiting import wait_for
from tests.sinks.sample_events import NODE, Heard, one_of_each, routine_exit

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9/base/"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        status = server.status
        server.asked.set()
        server.answers.wait()
        server.headers = self.headers
        if status == 200:
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                server.spans += resource.scope_spans[0].spans
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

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

    def start(self):
        if not self.started:
            self.started = True
            self.server_activate()
            threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def open_sink(self, **env):
        env["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"http://127.0.0.1:{self.server_port}/spans"
        return open_otel(NODE, Metrics(NODE), env)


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
    destinations = read_otel_settings(ENDPOINT | own).destinations
    assert {signal: str(each) for signal, each in destinations.items()} == {
        "traces": "http://127.0.0.1:9/base/v1/traces",
        "logs": "https://127.0.0.1/in",
    }
    assert read_otel_settings(ENDPOINT | {"OTEL_SDK_DISABLED": "True"}) is None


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
        ("OTEL_TRACES_SAMPLER", "xray"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name) as raised:
        open_otel(NODE, Metrics(NODE), ENDPOINT | {name: value})
    assert "secret" not in str(raised.value)


def test_grpc_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.grpc.trace_exporter", None)
    with pytest.raises(ValueError, match="pip install opentelemetry-exporter-otlp-proto-grpc"):
        open_otel(NODE, Metrics(NODE), ENDPOINT | {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"})


def test_flush_sends_at_once_with_the_headers(endpoint):
    endpoint.start()
    sink = endpoint.open_sink(OTEL_EXPORTER_OTLP_HEADERS="x-key=a%20b", OTEL_BSP_SCHEDULE_DELAY="1e9")
    sink.handle([routine_exit()])
    sink.flush()
    wait_for(lambda: endpoint.spans, "the span")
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
        endpoint.status = 401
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


@pytest.mark.parametrize("is_failure", [False, True])
def test_a_record_that_is_always_refused_blocks_no_other(is_failure):
    taken = []

    def send(batch):
        if "refused" in batch:
            raise ConnectionError("400")
        taken.extend(batch)

    outbox = Outbox("otel_spans", send, delay=60, limit=100)
    outbox.put("refused", is_failure)
    for number in range(20):
        outbox.put(number)
    wait_for(lambda: outbox.flush() or len(taken) == 20, "the other records")
    outbox.begin_closing()
    assert sorted(taken) == list(range(20))
