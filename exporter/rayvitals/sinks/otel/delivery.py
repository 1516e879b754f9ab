"""Sends a batch through one of the SDK's exporters, and sorts the answer as the OTLP specification does."""

import importlib
import logging
import os
import re
import threading
from contextlib import suppress
from types import ModuleType
from typing import Any

import requests
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.util.re import parse_env_headers
from urllib3.util import Retry

from rayvitals.masking import mask, printable
from rayvitals.sinks.otel.settings import GRPC, Destination

# The modules for logs lost their underscore as they became stable.
_EXPORTERS = {
    "traces": ("OTLPSpanExporter", "trace_exporter"),
    "logs": ("OTLPLogExporter", "log_exporter", "_log_exporter"),
    "metrics": ("OTLPMetricExporter", "metric_exporter"),
}
# HTTP's and gRPC's statuses. No status at all means that the endpoint did not answer.
_RETRYABLE = re.compile(
    r"|429|50[234]|CANCELLED|DEADLINE_EXCEEDED|RESOURCE_EXHAUSTED|ABORTED|OUT_OF_RANGE|UNAVAILABLE|DATA_LOSS"
)
_MISCONFIGURED = re.compile(r"40[1345]|407|415|UNAUTHENTICATED|PERMISSION_DENIED|UNIMPLEMENTED|NOT_FOUND")
_LONGEST_RETRY_AFTER = 3600.0


class Unavailable(Exception):
    """The batch may be sent again, but not before `retry_after` seconds have passed."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Misconfigured(Exception):
    """The batch must not be sent again, and no other would get through: a wrong path or token."""


class _Complaints(logging.Handler):
    """Keeps the SDK off stderr, and remembers its first and last complaint in each thread."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._threads = threading.local()
        logging.getLogger("opentelemetry").addHandler(self)
        logging.getLogger("opentelemetry").propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        self._threads.said = [*getattr(self._threads, "said", [])[:1], record.getMessage()]

    def take(self) -> str:
        said, self._threads.said = getattr(self._threads, "said", []), []
        return " ".join(said)


COMPLAINTS = _Complaints()


class Delivery:
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self._answer: requests.Response | None = None
        _check_headers(destination.headers)
        options: dict[str, Any] = {"endpoint": destination.endpoint}
        # A credential provider brings a session of its own, whose answers we do not see.
        if destination.protocol != GRPC and not any(map(_is_credential_provider, os.environ)):
            options["session"] = requests.Session()
            options["session"].hooks["response"].append(self._on_answer)
        self._exporter = _exporter_class(destination.signal, destination.protocol)(**options)

    def send(self, batch: object) -> int:
        """Returns how many records were rejected. Of what it raises, only `Unavailable` may be retried."""
        self._answer = None
        try:
            sent, reason = self._exporter.export(batch).name == "SUCCESS", ""
        except Exception as error:
            sent, reason = False, str(error)
        complaint = COMPLAINTS.take()
        if sent:
            return self._rejected()
        if self._answer is not None:
            status, reason = str(self._answer.status_code), f"HTTP {self._answer.status_code}"
        else:
            # gRPC's exporter gives its status only in its log.
            status, reason = ["", *re.findall(r"StatusCode\.(\w+)", complaint)][-1], reason or complaint
        reason = printable(mask(reason.replace(self.destination.endpoint, str(self.destination))))[:300]
        failure = f"cannot send {self.destination.signal} to {self.destination}"
        if _RETRYABLE.fullmatch(status):
            raise Unavailable(f"{failure}, and will keep trying: {reason}", self._retry_after())
        kind = Misconfigured if _MISCONFIGURED.fullmatch(status) else ValueError
        raise kind(f"{failure}, and what it refuses is dropped: {reason}")

    def _on_answer(self, answer: requests.Response, **_: object) -> None:
        self._answer = answer
        if not answer.ok:
            answer.close()
            # This stops the SDK's own retries. Its older releases retry statuses that OTLP forbids.
            raise ValueError(answer.status_code)

    def _retry_after(self) -> float:
        with suppress(Exception):  # There is no answer, no header, or a malformed one.
            assert self._answer is not None
            return min(Retry().parse_retry_after(self._answer.headers["Retry-After"]), _LONGEST_RETRY_AFTER)
        return 0

    def _rejected(self) -> int:
        with suppress(Exception):  # There is no answer to see, or its body is not protobuf.
            assert self._answer is not None
            # The three signals' responses are the same on the wire.
            response = ExportTraceServiceResponse.FromString(self._answer.content)
            return max(int(response.partial_success.rejected_spans), 0)
        return 0


def first_module(package: str, *names: str) -> ModuleType:
    for name in names[:-1]:
        with suppress(ImportError):
            return importlib.import_module(f"{package}.{name}")
    return importlib.import_module(f"{package}.{names[-1]}")


def _is_credential_provider(variable: str) -> bool:
    return variable.startswith("OTEL_PYTHON_") and variable.endswith("CREDENTIAL_PROVIDER")


def _check_headers(variable: str) -> None:
    COMPLAINTS.take()
    headers = parse_env_headers(os.environ.get(variable, ""), liberal=True)
    if COMPLAINTS.take() or not all(value.isascii() and value.isprintable() for value in headers.values()):
        # The value is not shown, since it may hold a token.
        raise ValueError(f"{variable} must be a comma-separated list of name=value, in URL-encoded ASCII.")


def _exporter_class(signal: str, protocol: str) -> Any:
    class_name, *modules = _EXPORTERS[signal]
    transport = "grpc" if protocol == GRPC else "http"
    try:
        return getattr(first_module(f"opentelemetry.exporter.otlp.proto.{transport}", *modules), class_name)
    except ImportError as error:
        if protocol != GRPC:
            raise
        raise ValueError(
            f"OTLP over gRPC needs an extra ({error}). "
            "Run: pip install opentelemetry-exporter-otlp-proto-grpc, "
            "or set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf."
        ) from error
