"""Takes the prefixes off a line, and notes who wrote it and when."""

import re
from dataclasses import dataclass
from datetime import datetime

from rayvitals.causes import Component

#: What CI systems, log shippers, launchers and progress bars put before a line.
_PREFIX = re.compile(
    r"\s*(?:\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-][\d:]{4,5})?(?: std(?:out|err) [FP])?(?: |$)"
    r"|\[(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.,]{0,10}Z?\] ?|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[\d.,]{0,10} "
    r"|[A-Z][a-z]{2} [ \d]?\d \d\d:\d\d:\d\d \S+ [\w.-]+(?:\[\d+\])?: |\[pod/\S+\] |\[default\d+\]:"
    r"|\[\d+,\d+\]<std\w+>: ?"
    r"|[\w.-]{1,60} \| |\d{1,5}: |#\d+ \d+\.\d+ |[>|\u2502] ?|E {1,8}(?=\S)"
    r"|[^\t]{1,60}\t[^\t]{1,60}\t(?=\d{4}-)"
    r"|\d{1,3}(?:\.\d{1,3}){3}: |(?:ERROR|CRITICAL) \d\d-\d\d [\d:.]{8,15} \[?[\w./]{1,80}:\d+\] ?"
    r"|\[(?!rank\d|c10d|Error\]|ERROR\] [A-Z]+\(\d)[A-Za-z][\w|./-]{0,40}\]:? ?"
    r"|\([\w-]{1,40},? rank=\d+,? pid=\d+(?:, ip=[\d.]+)?\) "
    r"|\[\d{4}-[^\]]{10,30}\] \{\w+\.py:\d+\} INFO - "
    r"|[^|]{0,60}\d%\|[^|]{0,200}\| [^\[]{1,40}\[\d[\d:]+<[^\]]{1,200}\] ?)"
)
_RAY_PREFIX = re.compile(
    r"\((?:(?P<name>[\w.<>:-]{1,100}(?:\([^ ]{0,100}\))?) )?pid=(?P<pid>\d{1,10}|[A-Za-z_]{1,30})"
    r"(?:, ip=(?P<ip>[\w.:-]{1,60}))?\) ?|\((?P<daemon>raylet"
    r"|gcs_server)(?:, ip=(?P<daemon_ip>[\w.:-]{1,60}))?\) ?"
)
_RANK_PREFIX = re.compile(r"\s*\[rank(\d{1,6})\]: ?")
_REPEATED = re.compile(r" ?\[repeated (\d{1,9})x across cluster\](?: \(Ray deduplicates[^)]*\)?)?")
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d)(?:[.,](\d{1,9}))?(Z|[+-]\d\d:?\d\d)?")
_EPOCH = re.compile(r"received at time=(\d{10})\b")
_NATIVE_LOG = re.compile(
    r"\d (?:[EFC]|I(?=.{1,50}main\.cc)) (\d{1,10}) \d+\] (?:\((raylet|gcs_server)(?:\.exe)?\))?"
)
_NCCL_LOG = re.compile(r"\s*\[?([A-Za-z][\w.-]{0,63}):(\d{1,10})(?::\d+ \[\d+\] | *:\d+:\d+\] |\] )")


@dataclass(frozen=True, kw_only=True)
class Process:
    node: str | None = None
    host: str | None = None
    pid: int | None = None
    rank: int | None = None
    name: str | None = None
    component: Component | None = None

    @property
    def key(self) -> tuple[object, ...]:
        return (self.node, self.pid, None if self.pid else self.rank)

    @property
    def is_nameless(self) -> bool:
        return self.pid is None and self.rank is None


@dataclass(frozen=True, kw_only=True)
class Line:
    text: str
    #: The text with its prefixes.
    whole: str
    writer: Process
    time: float | None
    zone_known: bool
    repeats: int


def read_line(whole: str) -> Line:
    repeated = _REPEATED.search(whole)
    text = whole = _REPEATED.sub("", whole)
    node = host = pid = name = component = rank = None
    text = _without_prefixes(text)
    # A process that relays another's output puts its own prefix first.
    while prefix := _RAY_PREFIX.search(text, 0, 300):
        daemon = prefix["daemon"] or prefix["pid"]
        if prefix.start() and not _is_prefix(text[: prefix.start()], prefix):
            break
        text, node, name = text[prefix.end() :], prefix["ip"] or prefix["daemon_ip"], prefix["name"]
        if daemon.isdigit():
            pid, component = int(daemon), Component.WORKER
        elif daemon in ("raylet", "gcs_server"):
            component = Component(daemon)
        text = _without_prefixes(text)
    if ranked := _RANK_PREFIX.match(text):
        text, rank = text[ranked.end() :], int(ranked[1])
    if pid is None and (native := _NATIVE_LOG.search(text, 0, 80)) and (native[2] or component):
        pid, component = int(native[1]), Component(native[2] or component)
    elif nccl := _NCCL_LOG.match(text):
        host, pid = nccl[1], pid or int(nccl[2])
    time, zone_known = _time(whole)
    return Line(
        text=_without_prefixes(text).strip(),
        whole=whole,
        writer=Process(node=node, host=host, pid=pid, rank=rank, name=name, component=component),
        time=time,
        zone_known=zone_known,
        repeats=int(repeated[1]) if repeated else 1,
    )


def _is_prefix(before: str, prefix: re.Match[str]) -> bool:
    """In the middle of a message, the same brackets name the process that it is about."""
    if prefix["daemon"]:
        return not before.endswith("] ")
    if prefix["name"]:
        return "Error" not in before
    return len(before) < 60 and not re.search(r"(?:[A-Za-z]|\(\)) $", before)


def _without_prefixes(text: str) -> str:
    for _ in range(4):
        prefix = _PREFIX.match(text)
        if not prefix:
            break
        text = text[prefix.end() :]
    return text


def _time(text: str) -> tuple[float | None, bool]:
    """The time, and whether its zone is known. A stamp without one is read as UTC."""
    if epoch := _EPOCH.search(text):
        return float(epoch[1]), True
    stamp = _TIME.search(text, 0, 160)
    if not stamp:
        return None, True
    day, clock, fraction, zone = stamp.groups("")
    try:
        moment = datetime.strptime(f"{day} {clock}{zone or 'Z'}", "%Y-%m-%d %H:%M:%S%z")
    except ValueError:
        return None, True
    return moment.timestamp() + float(f"0.{fraction}"), bool(zone)
