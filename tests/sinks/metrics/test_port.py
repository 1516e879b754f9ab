import http.client
import socket
from contextlib import ExitStack, closing

import pytest

from rayvitals.sinks.metrics.port import MOST_CONNECTIONS, MetricsPort
from rayvitals.sinks.metrics.sink import Metrics
from tests.sinks.sample_events import NODE


@pytest.fixture
def port():
    with closing(MetricsPort(Metrics(NODE), 0, "127.0.0.1")) as opened:
        yield opened


def get(port, path):
    with closing(http.client.HTTPConnection("127.0.0.1", port.port, timeout=5)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.read()


def test_only_metrics_and_health_are_served(port):
    assert b"rayvitals_up{" in get(port, "/metrics?name[]=x")[1]
    assert [get(port, path)[0] for path in ("/healthz", "/", "/metrics/../logs")] == [200, 404, 404]


def test_between_sessions_it_is_healthy_and_empty(port):
    port.metrics = None
    assert [get(port, "/metrics"), get(port, "/healthz")] == [(200, b""), (200, b"ok\n")]


def test_a_port_is_refused_while_taken_and_free_after_close(port):
    with pytest.raises(OSError):
        MetricsPort(None, port.port, "127.0.0.1")
    port.close()
    MetricsPort(None, port.port, "127.0.0.1").close()


def test_stalled_scrapers_are_hung_up_on_and_block_nobody(port):
    with ExitStack() as stack:
        address = ("127.0.0.1", port.port)
        stalled = [
            stack.enter_context(socket.create_connection(address, 5)) for _ in range(3 * MOST_CONNECTIONS)
        ]
        assert get(port, "/metrics")[0] == 200
        assert {each.recv(1) for each in stalled[: 2 * MOST_CONNECTIONS]} == {b""}


def test_it_is_unhealthy_while_the_loop_stands_still(port):
    now = [0.0]
    port.metrics = Metrics(NODE, monotonic=lambda: now[0])
    now[0] = 60.0
    assert get(port, "/healthz")[0] == 503
    port.metrics.handle([])
    assert get(port, "/healthz")[0] == 200
