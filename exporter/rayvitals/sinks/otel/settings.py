"""Reads the OTEL_* variables, importing nothing of OpenTelemetry."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

SIGNALS = ("traces", "logs", "metrics")
HTTP, GRPC = "http/protobuf", "grpc"
_SAMPLERS = {"always_on": 1.0, "always_off": 0.0, "traceidratio": None}
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


@dataclass(frozen=True)
class Destination:
    protocol: str
    endpoint: str
    headers: dict[str, str]
    timeout: float

    def __str__(self) -> str:
        """Without a password or query, so that messages can show it."""
        return re.sub(r"[^/]*@", "", self.endpoint.partition("?")[0])


@dataclass(frozen=True, kw_only=True)
class OtelSettings:
    #: Only the signals that are to be sent.
    destinations: dict[str, Destination]
    resource: dict[str, str]
    sampled_share: float
    span_delay: float
    log_delay: float
    metric_interval: float


def read_otel_settings(environment: Mapping[str, str]) -> OtelSettings | None:
    """None if nothing is to be sent. Raises ValueError for a bad setting."""
    env = {name: value.strip() for name, value in environment.items() if value.strip()}
    if env.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    destinations = {signal: found for signal in SIGNALS if (found := _destination(env, signal))}
    if not destinations:
        return None
    resource = _pairs(env, "OTEL_RESOURCE_ATTRIBUTES")
    if "OTEL_SERVICE_NAME" in env:
        resource["service.name"] = env["OTEL_SERVICE_NAME"]
    return OtelSettings(
        destinations=destinations,
        resource=resource,
        sampled_share=_sampled_share(env),
        span_delay=_positive(env, "OTEL_BSP_SCHEDULE_DELAY", 5000) / 1000,
        log_delay=_positive(env, "OTEL_BLRP_SCHEDULE_DELAY", 1000) / 1000,
        metric_interval=_positive(env, "OTEL_METRIC_EXPORT_INTERVAL", 60000) / 1000,
    )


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
    if env.get(variable("COMPRESSION"), "none").lower() not in ("none", "gzip", "deflate"):
        raise ValueError(f'{variable("COMPRESSION")} must be "gzip", "deflate" or "none".')
    headers = {name.lower(): value for name, value in _pairs(env, variable("HEADERS")).items()}
    if not all(
        _HEADER_NAME.fullmatch(name) and v.isascii() and v.isprintable() for name, v in headers.items()
    ):
        raise ValueError(f"{variable('HEADERS')} holds a character that a header cannot.")
    return Destination(protocol, endpoint, headers, _positive(env, variable("TIMEOUT"), 10))


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _pairs(env: dict[str, str], name: str) -> dict[str, str]:
    pairs = {}
    for pair in filter(str.strip, env.get(name, "").split(",")):
        key, equals, value = pair.partition("=")
        if not (equals and key.strip()):
            # The value is not shown, since it may hold a token.
            raise ValueError(f"{name} must be a comma-separated list of name=value.")
        pairs[unquote(key.strip())] = unquote(value.strip())
    return pairs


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


def _sampled_share(env: dict[str, str]) -> float:
    """Our traces have no parent from outside, so the parent-based samplers equal the plain ones."""
    sampler = env.get("OTEL_TRACES_SAMPLER", "always_on").lower().removeprefix("parentbased_")
    if sampler not in _SAMPLERS:
        raise ValueError(
            f'OTEL_TRACES_SAMPLER is "{env["OTEL_TRACES_SAMPLER"]}". '
            f"Set it to one of {', '.join(_SAMPLERS)}, with or without parentbased_ in front."
        )
    share = _SAMPLERS[sampler]
    if share is None:
        share = _number(env.get("OTEL_TRACES_SAMPLER_ARG", "1"))
    if not 0 <= share <= 1:
        raise ValueError(
            f'OTEL_TRACES_SAMPLER_ARG is "{env["OTEL_TRACES_SAMPLER_ARG"]}". Set it from 0 to 1.'
        )
    return share
