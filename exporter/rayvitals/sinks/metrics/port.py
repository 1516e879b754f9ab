"""Serves /metrics and /healthz, and nothing else."""

import os
import socket
import socketserver
import threading
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from prometheus_client import CollectorRegistry, Metric, MetricsHandler

from rayvitals.sinks.metrics.sink import Metrics

MOST_CONNECTIONS = 16


class MetricsPort(socketserver.ThreadingTCPServer):
    """Raises OSError if the port is taken. Listens on every address unless given a host."""

    daemon_threads = True
    request_queue_size = 64
    # On Windows this option would let us take a port that is in use.
    allow_reuse_address = os.name == "posix"

    def __init__(self, metrics: Metrics | None, port: int, host: str = "") -> None:
        #: None between sessions.
        self.metrics = metrics
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self._connections: list[socket.socket] = []
        self._lock = threading.Lock()
        self._closing = False
        if ":" in host or (not host and socket.has_dualstack_ipv6()):
            self.address_family = socket.AF_INET6
        super().__init__((host, port), _Handler)
        self.port: int = self.socket.getsockname()[1]
        self._thread = threading.Thread(target=self._serve, name="rayvitals-port", daemon=True)
        self._thread.start()

    def collect(self) -> list[Metric]:
        return metrics.collect() if (metrics := self.metrics) else []

    def close(self) -> None:
        if self._closing:
            return
        self._closing = True
        host = self.socket.getsockname()[0]
        # The listener sleeps without polling, so it takes a connection to wake it.
        with suppress(OSError):
            own_address = {"0.0.0.0": "127.0.0.1", "::": "127.0.0.1"}.get(host, host)
            socket.create_connection((own_address, self.port), timeout=1).close()
        self._thread.join(1)
        self.server_close()
        with self._lock:
            for connection in self._connections:
                _hang_up(connection)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._lock:
            self._connections.append(request)
            # The oldest goes, so that stalled scrapers cannot lock out a healthy one.
            if len(self._connections) > MOST_CONNECTIONS:
                _hang_up(self._connections.pop(0))
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        with self._lock, suppress(ValueError):
            self._connections.remove(request)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A scraper that hangs up is not worth a traceback."""

    def _serve(self) -> None:
        while not self._closing:
            self.handle_request()


class _Handler(MetricsHandler):
    server: MetricsPort
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            # No query is passed on: the library's name[] filter would find none of our changing series.
            self.path, self.registry = path, self.server.registry
            super().do_GET()
        elif path == "/healthz":
            self.send_response(HTTPStatus.OK)
            self.end_headers()
            self.wfile.write(b"ok\n")
        else:
            self.send_error(HTTPStatus.NOT_FOUND, "Only /metrics and /healthz are served")

    def version_string(self) -> str:
        return "rayvitals"


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
