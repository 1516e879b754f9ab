"""Decides from the OTEL_* variables what is sent where and how often, importing nothing of OpenTelemetry.

The SDK reads headers, timeouts, compression, certificates and the resource itself.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

#: For each signal, the variable that holds the milliseconds between sends, and its default.
_DELAYS = {
    "traces": ("OTEL_BSP_SCHEDULE_DELAY", 5000),
    "logs": ("OTEL_BLRP_SCHEDULE_DELAY", 1000),
    "metrics": ("OTEL_METRIC_EXPORT_INTERVAL", 60000),
}
HTTP, GRPC = "http/protobuf", "grpc"


@dataclass(frozen=True)
class Destination:
    signal: str
    protocol: str
    endpoint: str
    #: The variable that holds its headers.
    headers: str
    delay_seconds: float

    def __str__(self) -> str:
        """Without a password or query, so that messages can show it."""
        return re.sub(r"[^/]*@", "", self.endpoint.partition("?")[0])


def read_destinations(environment: Mapping[str, str]) -> list[Destination]:
    """One for each signal that is to be sent. Raises ValueError for a bad setting."""
    env = {name: value.strip() for name, value in environment.items() if value.strip()}
    if env.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return []
    return [found for signal in _DELAYS if (found := _destination(env, signal))]


def read_sampled_share(env: Mapping[str, str]) -> float:
    """Our traces have no parent from outside, so the parent-based samplers equal the plain ones."""
    sampler = env.get("OTEL_TRACES_SAMPLER", "").strip().lower().removeprefix("parentbased_")
    if sampler != "traceidratio":
        # A sampler that we do not know, such as xray, is meant for the job's own traces.
        return 0.0 if sampler == "always_off" else 1.0
    share = env.get("OTEL_TRACES_SAMPLER_ARG", "").strip() or "1"
    if not 0 <= _number(share) <= 1:
        raise ValueError(f'OTEL_TRACES_SAMPLER_ARG is "{share}". Set it from 0 to 1.')
    return float(share)


def _destination(env: dict[str, str], signal: str) -> Destination | None:
    def variable(suffix: str) -> str:
        own = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{suffix}"
        return own if own in env else f"OTEL_EXPORTER_OTLP_{suffix}"

    exporters = {
        name.strip() for name in env.get(f"OTEL_{signal.upper()}_EXPORTER", "otlp").lower().split(",")
    }
    endpoint = env.get(variable("ENDPOINT"))
    if endpoint is None or not exporters & {"otlp", "otlp_proto_http", "otlp_proto_grpc"}:
        return None
    protocol = env.get(variable("PROTOCOL"), GRPC if "otlp_proto_grpc" in exporters else HTTP)
    if protocol not in (HTTP, GRPC):
        raise ValueError(f'{variable("PROTOCOL")} is "{protocol}". Set it to "{HTTP}" or "{GRPC}".')
    if not _is_address(endpoint if protocol == HTTP or "://" in endpoint else f"https://{endpoint}"):
        raise ValueError(
            f"{variable('ENDPOINT')} is not an http or https URL, such as http://collector:4318."
        )
    if protocol == HTTP and variable("ENDPOINT") == "OTEL_EXPORTER_OTLP_ENDPOINT":
        endpoint = f"{endpoint.removesuffix('/')}/v1/{signal}"
    # The SDK would ignore a bad value of these two, or refuse it without naming the variable.
    if env.get(variable("COMPRESSION"), "none").lower() not in ("none", "gzip", "deflate"):
        raise ValueError(f'{variable("COMPRESSION")} must be "gzip", "deflate" or "none".')
    _positive(env, variable("TIMEOUT"), 10)
    return Destination(
        signal, protocol, endpoint, variable("HEADERS"), _positive(env, *_DELAYS[signal]) / 1000
    )


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _positive(env: dict[str, str], name: str, default: float) -> float:
    value = _number(env[name]) if name in env else default
    if not value > 0:
        raise ValueError(f'{name} is "{env[name]}". Set it to a number above zero.')
    # Waits have an upper limit, and the SDK allows "inf".
    return min(value, 1e9)
