"""Calls to the GCS, which speaks gRPC. They are made with h2, since grpcio would add 11 MB to the agent."""

import socket
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error
from h2.settings import SettingCodes

TIMEOUT_SECONDS = 10.0
LONGEST_REPLY = 32 << 20
#: h2 remembers every stream that a connection has had.
CALLS_PER_CONNECTION = 500
#: Where Ray itself looks if its Kubernetes authentication is on.
KUBERNETES_TOKEN = "/var/run/secrets/ray.io/serviceaccount/token"
_UNAUTHENTICATED = "16"
_ON = ("1", "true")


class GcsError(Exception):
    pass


class Gcs:
    """Finds its token and certificates in Ray's own variables. It connects when it first has to."""

    def __init__(self, address: str, env: Mapping[str, str], timeout: float = TIMEOUT_SECONDS) -> None:
        self._address, self._env, self._timeout = address, env, timeout
        self._open: tuple[socket.socket, H2Connection] | None = None
        self._headers: list[tuple[str, str]] = []
        self._calls_left = 0

    def call(self, method: str, request: bytes) -> bytes:
        try:
            if self._open is None or not self._calls_left:
                self.close()
                self._open, self._calls_left = self._connect(), CALLS_PER_CONNECTION
            self._calls_left -= 1
            answer, body = self._exchange(*self._open, method, request)
        except (OSError, ValueError, H2Error) as error:
            self.close()
            raise GcsError(f"{self._address}: {error}") from error
        if answer.get("grpc-status") == "0":
            return body[5:]
        # The next connection reads the token again.
        self.close()
        if answer.get("grpc-status") == _UNAUTHENTICATED:
            raise GcsError("it wants Ray's token. Set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH for the agent.")
        raise GcsError(f"it refused {method}: {unquote(answer.get('grpc-message', 'no reason was given'))}")

    def close(self) -> None:
        if self._open is not None:
            self._open[0].close()
        self._open = None

    def _connect(self) -> tuple[socket.socket, H2Connection]:
        uses_tls = self._env.get("RAY_USE_TLS", "").lower() in _ON
        self._headers = [(":scheme", "https" if uses_tls else "http"), (":authority", self._address)]
        self._headers += [("content-type", "application/grpc"), ("te", "trailers")]
        if token := _token(self._env):
            self._headers.append(("authorization", f"Bearer {token}"))
        host, _, port = self._address.rpartition(":")
        host = host.strip("[]")
        link = socket.create_connection((host, int(port)), self._timeout)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        http = H2Connection(H2Configuration(header_encoding="utf-8"))
        http.initiate_connection()
        http.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: LONGEST_REPLY})
        http.increment_flow_control_window(LONGEST_REPLY)
        return _secured(link, host, self._env) if uses_tls else link, http

    def _exchange(
        self, link: socket.socket, http: H2Connection, method: str, request: bytes
    ) -> tuple[dict[str, str], bytes]:
        stream, deadline = http.get_next_available_stream_id(), time.monotonic() + self._timeout
        http.send_headers(stream, [(":method", "POST"), (":path", method), *self._headers])
        # A gRPC message starts with a byte that says "not compressed", and its length.
        http.send_data(stream, b"\0" + len(request).to_bytes(4, "big") + request, end_stream=True)
        answer: dict[str, str] = {}
        body = bytearray()
        while "grpc-status" not in answer:
            link.settimeout(max(deadline - time.monotonic(), 0.001))
            link.sendall(http.data_to_send())
            if not (data := link.recv(1 << 16)):
                raise ConnectionError("it closed the connection")
            for event in http.receive_data(data):
                if isinstance(event, events.ResponseReceived | events.TrailersReceived):
                    answer |= {str(name): str(value) for name, value in event.headers}
                elif isinstance(event, events.DataReceived):
                    body += event.data
                    http.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                elif isinstance(event, events.StreamReset) and event.stream_id == stream:
                    answer.setdefault("grpc-status", "reset")
            if len(body) > LONGEST_REPLY:
                raise ValueError(f"its reply to {method} is over {LONGEST_REPLY >> 20} MiB")
        link.sendall(http.data_to_send())
        return answer, bytes(body)


def _token(env: Mapping[str, str]) -> str | None:
    """From the places that Ray reads, in its order."""
    if env.get("RAY_AUTH_MODE", "").lower() == "disabled":
        return None
    if token := env.get("RAY_AUTH_TOKEN", "").strip():
        return token
    if path := env.get("RAY_AUTH_TOKEN_PATH"):
        return Path(path).read_text(encoding="utf-8").strip()
    places = [KUBERNETES_TOKEN] if env.get("RAY_ENABLE_K8S_TOKEN_AUTH", "").lower() in _ON else []
    if home := env.get("HOME") or env.get("USERPROFILE"):
        places.append(f"{home}/.ray/auth_token")
    return next(
        (path.read_text(encoding="utf-8").strip() for path in map(Path, places) if path.exists()), None
    )


def _secured(link: socket.socket, host: str, env: Mapping[str, str]) -> socket.socket:
    import ssl

    with link:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(env.get("RAY_TLS_CA_CERT", ""))
        context.load_cert_chain(env.get("RAY_TLS_SERVER_CERT", ""), env.get("RAY_TLS_SERVER_KEY"))
        context.set_alpn_protocols(["h2"])
        return context.wrap_socket(link, server_hostname=host)
