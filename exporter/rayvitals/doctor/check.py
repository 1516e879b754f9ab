"""The doctor's results. `--json` prints them, so their fields may only grow."""

from dataclasses import dataclass, field

from rayvitals.causes import Label


class Status(Label):
    OK = "ok"
    #: Absent here, which may well be meant.
    INFO = "info"
    WARNING = "warning"
    #: Jobs would fail.
    FAILED = "failed"


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    summary: str
    fix: str = ""


@dataclass(frozen=True)
class NodeReport:
    host: str
    checks: tuple[Check, ...]
    versions: dict[str, str] = field(default_factory=dict)
    collective_settings: dict[str, str] = field(default_factory=dict)
    ip: str | None = None
    node_id: str | None = None
