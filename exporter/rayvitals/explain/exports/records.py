"""Picks the message, its time and its source out of the fields that log stores export."""

import json
import re
from collections.abc import Mapping
from datetime import datetime, timezone
from functools import lru_cache
from typing import Any, NamedTuple

# Field names as `plain_name` gives them, the preferred one first.
_MESSAGE = ("textpayload", "message", "line", "log", "content", "body", "msg", "jsonpayload")
_TIME = ("tsns", "timestamp", "date", "time", "ts")
_POD = ("pod", "podname", "k8spodname", "logstreamname", "logstream")
_PLACE = (*_POD, "host", "hostname", "instance", "instanceid")
_PROGRAM = ("container", "containername", "k8scontainername", "service")
#: Fields that hold more fields about the source.
_LABELS = ("labels", "fields", "stream", "kubernetes", "resource", "tags")
_STAMP = re.compile(
    r"(\d{4})[-/](\d\d)[-/](\d\d)[T ](\d\d?):(\d\d):(\d\d)(?:[.,](\d{1,9})\d*)?"
    r" ?(?:Z|UTC|([+-]\d\d):?(\d\d))?"
)
_EPOCH = re.compile(r"(\d{10})\.?(\d{0,9})")


class Record(NamedTuple):
    text: str
    #: The time as the export spells it, if it has one.
    stamp: str = ""
    #: The pod, stream or host that printed it. None for a line that goes on from the record before.
    source: str | None = None


@lru_cache(maxsize=1000)
def plain_name(field: str) -> str:
    """'resource.labels.pod_name', 'Pod Name' and '@podName' are all 'podname'."""
    return re.sub(r"[^a-z0-9]", "", field.rpartition(".")[2].lower())


def are_log_fields(names: Mapping[str, Any] | set[str]) -> bool:
    return any(name in names for name in _MESSAGE) and any(name in names for name in _TIME + _POD)


def record_from(exported: Mapping[str, Any]) -> Record | None:
    """None if the fields are not those of a log record."""
    fields = {plain_name(name): value for name, value in exported.items() if value not in ("", None)}
    if not are_log_fields(fields) and not are_log_fields(set(map(plain_name, exported))):
        return None
    message = _first(fields, _MESSAGE)
    if isinstance(message, str) and message.startswith("{") and '"log"' in message:
        message = _parsed(message) or message
    if isinstance(message, dict) and isinstance(message.get("log"), str):
        # Fluent Bit and Docker wrap each line before the store wraps it again.
        fields, message = fields | _labels(message), message["log"]
    elif "message" in exported and ("levelname" in exported or "level" in exported):
        # A program's own record, whose other fields may hold a traceback. The console reader knows those.
        message = exported
    if isinstance(message, dict):
        message = message["message"] if set(message) == {"message"} else json.dumps(message)
    return Record(str(message).removesuffix("\n"), str(_first(fields, _TIME)), source_in(fields))


def source_in(exported: Mapping[str, Any]) -> str:
    """A container's stdout and stderr are one source, as they are on a console."""
    labels = _labels(exported)
    # Promtail names the file that it read. Python's logging has a `filename` too, which is no path.
    file = path if "/" in (path := str(labels.get("filename", ""))) else ""
    parts = (_first(labels, _PLACE), _first(labels, _PROGRAM), file)
    return " ".join(str(part).strip('"')[:300] for part in parts if part)


def _labels(fields: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
    labels = {plain_name(name): value for name, value in fields.items()}
    for name in _LABELS if depth < 3 else ():
        nested = labels.get(name)
        if isinstance(nested, list):
            # Datadog's tags.
            nested = dict(str(tag).partition(":")[::2] for tag in nested)
        elif isinstance(nested, str) and nested.startswith("{"):
            nested = _parsed(nested)
        if isinstance(nested, dict):
            labels = _labels(nested, depth + 1) | labels
    return labels


def _first(fields: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    for name in names:
        if value := fields.get(name):
            return value
    return ""


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def nanoseconds(stamp: str) -> tuple[int, bool] | None:
    """The time since 1970, and whether its zone is known. None if it has no form that is unambiguous."""
    if epoch := _EPOCH.fullmatch(stamp := stamp.strip()):
        seconds, fraction, zoned = int(epoch[1]), epoch[2], True
    elif found := _STAMP.fullmatch(stamp):
        year, month, day, hour, minute, second = map(int, found.groups()[:6])
        try:
            seconds = int(datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp())
        except ValueError:
            return None
        if found[8]:
            seconds -= int(found[8]) * 3600 + int(found[8][0] + found[9]) * 60
        fraction, zoned = found[7] or "", bool(found[8]) or stamp.endswith(("Z", "UTC"))
    else:
        return None
    # Past 2262, nanoseconds no longer fit in 64 bits.
    return (seconds * 10**9 + int(fraction.ljust(9, "0")), zoned) if 0 <= seconds < 9e9 else None
