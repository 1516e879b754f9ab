"""Serves the agent's metrics from inside Ray's dashboard agent, on Ray's own port.

A collector that raises, or yields something unprintable, takes Ray's own metrics with it.
So each snapshot is checked as it arrives, and `collect` has nothing left that can go wrong.
"""

import json
import re
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from prometheus_client import Metric

HEARTBEAT = b"rayvitals alive\n"
SNAPSHOT_PREFIX = b"rayvitals metrics "
#: Several missed heartbeats, so that a busy node does not look dead.
STALE_SECONDS = 20.0
UP = "rayvitals_up"
UP_HELP = "Whether the rayvitals agent on this node is running."

_NAME = re.compile(r"rayvitals_[a-z0-9_]+")
_LABEL = re.compile(r"[A-Za-z][A-Za-z0-9_]*")

Sample = tuple[str, dict[str, str], float]


class Family(NamedTuple):
    name: str
    kind: str
    help: str
    samples: list[Sample]


def encode_snapshot(labels: dict[str, str], families: Iterable[Family]) -> bytes:
    """One line. `labels` are those that every series carries."""
    return SNAPSHOT_PREFIX + json.dumps([labels, list(families)], separators=(",", ":")).encode() + b"\n"


def as_prometheus(labels: dict[str, str], families: Iterable[Family]) -> list["Metric"]:
    from prometheus_client import Metric

    metrics = []
    for family in families:
        metric = Metric(family.name.removesuffix("_total"), family.help, family.kind)
        for name, own_labels, value in family.samples:
            metric.add_sample(name, labels | own_labels, value)
        metrics.append(metric)
    return metrics


class Bridge:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # Replaced whole, so that the scraping thread needs no lock.
        self._snapshot: tuple[dict[str, str], list[Family]] | None = None
        self._heard: float | None = None
        self._expected: tuple[dict[str, str], float] | None = None

    def expect(self, session: str, ip: str) -> None:
        """Reports the agent as down if it ends, or stays silent, without ever speaking."""
        self._expected = ({"SessionName": session, "ip": ip}, self._clock() + STALE_SECONDS)

    def receive(self, line: bytes) -> None:
        """Takes a line of the agent's output, and ignores any that is not whole and ours."""
        if line.startswith(SNAPSHOT_PREFIX):
            try:
                self._snapshot = _decode(line.removeprefix(SNAPSHOT_PREFIX))
            except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
                return
        elif line.strip() != HEARTBEAT.strip():
            return
        self._heard = self._clock()

    def agent_ended(self) -> None:
        self._heard = None
        if self._expected:
            self._expected = (self._expected[0], self._clock())

    def describe(self) -> list["Metric"]:
        """Empty, so that registering never calls `collect` or clashes with a name."""
        return []

    def collect(self) -> list["Metric"]:
        try:
            snapshot, heard, expected, now = self._snapshot, self._heard, self._expected, self._clock()
            if snapshot is None:
                if expected is None or now < expected[1]:
                    return []
                snapshot, heard = (_checked_labels(expected[0]), []), None
            labels, families = snapshot
            up = heard is not None and now - heard < STALE_SECONDS
            return as_prometheus(labels, [*families, Family(UP, "gauge", UP_HELP, [(UP, {}, float(up))])])
        except Exception:
            return []


def _decode(text: bytes) -> tuple[dict[str, str], list[Family]]:
    labels, listed = json.loads(text)
    families = []
    for name, kind, help_text, samples in listed:
        if kind not in ("counter", "gauge", "histogram") or not help_text.isascii():
            raise ValueError(kind)
        checked = [(_checked_name(each), _checked_labels(own), float(value)) for each, own, value in samples]
        if name != UP:
            families.append(Family(_checked_name(name), kind, help_text, checked))
    return _checked_labels(labels), families


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(name)
    return name


def _checked_labels(labels: dict[str, str]) -> dict[str, str]:
    if not all(_LABEL.fullmatch(name) and value.isprintable() for name, value in labels.items()):
        raise ValueError(labels)
    return labels
