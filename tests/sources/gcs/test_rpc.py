import socket
import subprocess
import threading
from contextlib import closing

import grpc
import pytest

from rayvitals.sources.gcs import rpc
from rayvitals.sources.gcs.rpc import Gcs, GcsError
from tests.sources.gcs.stand_in import serving


def call(address, env=None, request=b"hello", **options):
    with closing(Gcs(address, env or {}, **options)) as gcs:
        return gcs.call("/ray.rpc.Service/Method", request)


def echo(_name, request, _context):
    return request


def wants_token(_name, request, context):
    if dict(context.invocation_metadata()).get("authorization") != "Bearer right":
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "no")
    return request


def test_big_replies_and_many_calls_outlast_the_window_and_the_connection(monkeypatch):
    monkeypatch.setattr(rpc, "CALLS_PER_CONNECTION", 12)
    with serving(lambda _, request, __: request * (4 << 20)) as address, closing(Gcs(address, {})) as gcs:
        for number in range(14):
            assert gcs.call("/a/b", bytes([number])) == bytes([number]) * (4 << 20)


def test_a_reply_without_bound_is_cut_off():
    with serving(lambda *_: bytes(rpc.LONGEST_REPLY + 1)) as address, pytest.raises(GcsError, match="32 MiB"):
        call(address)


def test_the_token_is_found_where_ray_finds_it(tmp_path):
    (tmp_path / ".ray").mkdir()
    (tmp_path / ".ray/auth_token").write_text("right\n")
    places = {
        "RAY_AUTH_TOKEN": "right",
        "RAY_AUTH_TOKEN_PATH": f"{tmp_path}/.ray/auth_token",
        "HOME": str(tmp_path),
    }
    with serving(wants_token) as address:
        for name, value in places.items():
            assert call(address, {name: value}) == b"hello"
        for env in ({}, places | {"RAY_AUTH_TOKEN": "wrong"}, places | {"RAY_AUTH_MODE": "disabled"}):
            with pytest.raises(GcsError, match="Set RAY_AUTH_TOKEN"):
                call(address, env)


def test_tls_with_rays_certificates(tmp_path):
    def make(name):
        key, certificate = tmp_path / f"{name}.key", tmp_path / f"{name}.crt"
        command = (
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ray -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run(
            [*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
        )
        return key, certificate

    key, certificate = make("ray")
    env = {"RAY_USE_TLS": "1", "RAY_TLS_SERVER_KEY": str(key)}
    env |= {"RAY_TLS_SERVER_CERT": str(certificate), "RAY_TLS_CA_CERT": str(certificate)}
    pair = (key.read_bytes(), certificate.read_bytes())
    with serving(echo, grpc.ssl_server_credentials([pair], pair[1], require_client_auth=True)) as address:
        assert call(address, env) == b"hello"
        with pytest.raises(GcsError, match="certificate"):
            call(address, env | {"RAY_TLS_CA_CERT": str(make("stranger")[1])})


def test_a_refusal_gives_its_reason_and_the_next_call_works():
    def answer(_name, request, context):
        return request or context.abort(grpc.StatusCode.UNIMPLEMENTED, "not in this version")

    with serving(answer) as address, closing(Gcs(address, {})) as gcs:
        with pytest.raises(GcsError, match="not in this version"):
            gcs.call("/a/b", b"")
        assert gcs.call("/a/b", b"again") == b"again"


@pytest.mark.parametrize(
    "said", [None, b"", b"HTTP/1.1 400 Bad Request\r\n\r\n"], ids=["silent", "closes", "http"]
)
def test_a_server_that_does_not_speak_grpc_is_an_error(said):
    def serve():
        with listener.accept()[0] as link:
            link.sendall(said)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        if said is not None:
            threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(GcsError):
            call(f"127.0.0.1:{listener.getsockname()[1]}", timeout=0.3)
