"""The RAYVITALS_* variables. The probe reads them too, so this needs only the standard library."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from rayvitals.settings.sources import SourceName

DEFAULT_STALL_SECONDS = 60.0
DEFAULT_HANG_SECONDS = 120.0
DEFAULT_PENDING_SECONDS = 120.0

MOST_JOB_LABELS = 8
#: Our own series and alerts, Ray, and Prometheus already use these labels.
TAKEN_LABELS = (
    *("incident", "cause", "role", "ray_job", "job_id", "workload", "rank", "signal", "where", "state"),
    *("ended_job", "origin_ip", "node_id", "ip", "host", "status", "group", "phase", "SessionName"),
    "reason",
    *("job", "instance", "alertname", "alertstate", "severity"),
)

T = TypeVar("T")


SOURCES = tuple(dict.fromkeys(name.switch for name in SourceName if name.switch))


@dataclass(frozen=True)
class Settings:
    port: int | None = None
    state_dir: str | None = None
    node_name: str | None = None
    disabled: frozenset[str] = frozenset()
    rule_paths: tuple[str, ...] = ()
    stall_seconds: float = DEFAULT_STALL_SECONDS
    console: bool = True
    #: One message for each bad value. That setting keeps its default.
    problems: tuple[str, ...] = ()
    job_labels: tuple[str, ...] = ()
    hang_seconds: float = DEFAULT_HANG_SECONDS
    pending_seconds: float = DEFAULT_PENDING_SECONDS
    #: How long the state folder keeps a session. None is for ever.
    keep_days: float | None = None

    @property
    def host(self) -> str:
        import socket

        return self.node_name or socket.gethostname()


def read_settings(env: Mapping[str, str]) -> Settings:
    problems: list[str] = []

    def value(name: str, parse: Callable[[str], T], default: T, expected: str, instead: str) -> T:
        text = env.get(name, "").strip()
        try:
            return parse(text) if text else default
        except ValueError:
            problems.append(f"{name}={text!r} is not {expected}; {instead}.")
            return default

    disabled = {name.strip().lower() for name in env.get("RAYVITALS_DISABLE", "").split(",")} - {""}
    if unknown := sorted(disabled - set(SOURCES)):
        problems.append(
            f"RAYVITALS_DISABLE names no source called {', '.join(map(repr, unknown))}; "
            f"the sources are {', '.join(SOURCES)}."
        )
    state_dir = env.get("RAYVITALS_STATE_DIR", "").strip()
    rule_paths = env.get("RAYVITALS_RULES", "").replace(os.pathsep, ",").split(",")
    return Settings(
        port=value("RAYVITALS_PORT", _port, None, "a port from 1 to 65535", "using the default"),
        state_dir=os.path.expanduser(state_dir) if state_dir else None,
        node_name=env.get("RAYVITALS_NODE_NAME", "").strip() or env.get("SLURMD_NODENAME") or None,
        disabled=frozenset(disabled & set(SOURCES)),
        rule_paths=tuple(os.path.expanduser(path.strip()) for path in rule_paths if path.strip()),
        stall_seconds=value(
            "RAYVITALS_STALL_SECONDS", _positive, DEFAULT_STALL_SECONDS, "a number above 0", "using 60"
        ),
        hang_seconds=value(
            "RAYVITALS_HANG_SECONDS", _positive, DEFAULT_HANG_SECONDS, "a number above 0", "using 120"
        ),
        keep_days=value("RAYVITALS_KEEP_DAYS", _positive, None, "a number above 0", "deleting nothing"),
        pending_seconds=value(
            "RAYVITALS_PENDING_SECONDS", _positive, DEFAULT_PENDING_SECONDS, "a number above 0", "using 120"
        ),
        console=value("RAYVITALS_CONSOLE", switch, True, "0 or 1", "leaving it on"),
        job_labels=_job_labels(env.get("RAYVITALS_JOB_LABELS", ""), problems),
        problems=tuple(problems),
    )


def _job_labels(text: str, problems: list[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for name in dict.fromkeys(text.replace(",", " ").split()):
        if not (name.isascii() and name.isidentifier()) or name.startswith("__"):
            why = "is no label name (letters, digits and underscores, with no digit or __ at the start)"
        elif name in TAKEN_LABELS:
            why = "is a label that rayvitals or Prometheus sets"
        elif len(kept) == MOST_JOB_LABELS:
            why = f"is past the limit of {MOST_JOB_LABELS} keys"
        else:
            kept.append(name)
            continue
        problems.append(f"RAYVITALS_JOB_LABELS: {name!r} {why}; leaving it out.")
    return tuple(kept)


def switch(text: str) -> bool:
    if text.lower() in ("1", "true", "yes", "on"):
        return True
    if text.lower() in ("0", "false", "no", "off"):
        return False
    raise ValueError(text)


def _port(text: str) -> int:
    if not 1 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


def _positive(text: str) -> float:
    if not 0 < float(text) < 1e9:
        raise ValueError(text)
    return float(text)
