"""Serves /metrics and /healthz, and nothing else."""

import socket
import threading
from contextlib import suppress
from http import HTTPStatus
from typing import Any, cast

from prometheus_client import CollectorRegistry, Metric, MetricsHandler

from rayvitals.sinks.metrics.sink import Metrics

MOST_CONNECTIONS = 16


class MetricsPort:
    """Raises OSError if the port is taken. Listens on every address unless given an IPv4 host."""

    def __init__(self, metrics: Metrics | None, port: int, host: str = "") -> None:
        #: None between sessions.
        self.metrics = metrics
        self.registry = CollectorRegistry()
        self.registry.register(self)
        dual = not host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if dual else socket.AF_INET
        self._listener = socket.create_server((host, port), family=family, backlog=64, dualstack_ipv6=dual)
        self.port: int = self._listener.getsockname()[1]
        self._own_address = (host or "127.0.0.1", self.port)
        self._closing = False
        self._thread = threading.Thread(target=self._accept, name="rayvitals-port", daemon=True)
        self._thread.start()

    def collect(self) -> list[Metric]:
        return metrics.collect() if (metrics := self.metrics) else []

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            # The listener sleeps without polling, so it takes a connection to wake it.
            with suppress(OSError):
                socket.create_connection(self._own_address, timeout=1).close()
            self._thread.join(1)
            self._listener.close()

    def _accept(self) -> None:
        connections: list[socket.socket] = []
        while not self._closing:
            with suppress(OSError, RuntimeError):  # We may be out of descriptors or threads for a while.
                newest, address = self._listener.accept()
                threading.Thread(target=self._serve, args=(newest, address), daemon=True).start()
                connections = [each for each in (*connections, newest) if each.fileno() >= 0]
                # The oldest goes, so that stalled scrapers cannot lock out a healthy one.
                if len(connections) > MOST_CONNECTIONS:
                    connections.pop(0).shutdown(socket.SHUT_RDWR)

    def _serve(self, connection: socket.socket, address: object) -> None:
        # A scraper that hangs up is not worth a traceback.
        with connection, suppress(Exception):
            _Handler(connection, address, cast(Any, self))


class _Handler(MetricsHandler):
    server: Any
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            # No query is passed on: the library's name[] filter would find none of our changing series.
            self.path, self.registry = path, self.server.registry
            super().do_GET()
        elif path == "/healthz" and (metrics := self.server.metrics) and not metrics.is_up():
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, "The agent's loop has stopped")
        elif path == "/healthz":
            self.send_response(HTTPStatus.OK)
            self.end_headers()
            self.wfile.write(b"ok\n")
        else:
            self.send_error(HTTPStatus.NOT_FOUND, "Only /metrics and /healthz are served")

    def version_string(self) -> str:
        return "rayvitals"
