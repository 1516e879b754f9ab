"""Serves the agent's metrics from inside Ray's dashboard agent, on Ray's own port.

A collector that raises, or yields something unprintable, takes Ray's own metrics with it.
So each snapshot is checked as it arrives, and `collect` has nothing left that can go wrong.
"""

import json
import re
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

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
#: The first release's bridge refuses a digit in a label's name, so digits travel as words.
_DIGITS = ("_ZERO_", "_ONE_", "_TWO_", "_THREE_", "_FOUR_", "_FIVE_", "_SIX_", "_SEVEN_", "_EIGHT_", "_NINE_")
_TO_WORDS = {ord(str(digit)): word for digit, word in enumerate(_DIGITS)}
_DIGIT_WORD = re.compile("|".join(_DIGITS))


def encode_snapshot(labels: dict[str, str], metrics: Iterable["Metric"]) -> bytes:
    """One line, which an older release's bridge may have to read. It adds `labels` to every series."""
    listed = [(m.name, m.type, m.documentation, [_spelt(*s[:3]) for s in m.samples]) for m in metrics]
    return SNAPSHOT_PREFIX + json.dumps([labels, listed], separators=(",", ":")).encode() + b"\n"


def _spelt(name: str, labels: dict[str, str], value: float) -> tuple[str, dict[str, str], float]:
    return name, {label.translate(_TO_WORDS): text for label, text in labels.items()}, value


class Bridge:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # Replaced whole, so that the scraping thread needs no lock.
        self._snapshot: tuple[dict[str, str], list[Metric]] | None = None
        self._heard: float | None = None
        self._expected: tuple[dict[str, str], float] | None = None

    def expect(self, session: str, ip: str) -> None:
        """Reports the agent as down if it ends, or stays silent, without ever speaking."""
        self._expected = ({"SessionName": session, "ip": ip}, self._clock() + STALE_SECONDS)

    def receive(self, line: bytes) -> None:
        """Takes a line of the agent's output, and ignores any that is not whole and ours."""
        if line.startswith(SNAPSHOT_PREFIX):
            try:
                labels, listed = json.loads(line.removeprefix(SNAPSHOT_PREFIX))
                metrics = [_checked_metric(labels, *each) for each in listed]
                self._snapshot = (labels, [metric for metric in metrics if metric.name != UP])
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
                snapshot, heard = (expected[0], []), None
            labels, metrics = snapshot
            up = heard is not None and now - heard < STALE_SECONDS
            return [*metrics, _checked_metric(labels, UP, "gauge", UP_HELP, [(UP, {}, up)])]
        except Exception:
            return []


def _checked_metric(labels: dict[str, str], name: str, kind: str, help_text: str, samples: Any) -> "Metric":
    from prometheus_client import Metric

    if kind not in ("counter", "gauge", "histogram") or not help_text.isascii():
        raise ValueError(kind)
    metric = Metric(_checked_name(name).removesuffix("_total"), help_text, kind)
    shared = _checked_labels(labels)
    for sample_name, own, value in samples:
        metric.add_sample(_checked_name(sample_name), shared | _checked_labels(own), float(value))
    return metric


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(name)
    return name


def _checked_labels(labels: dict[str, str]) -> dict[str, str]:
    if not all(_LABEL.fullmatch(name) and value.isprintable() for name, value in labels.items()):
        raise ValueError(labels)
    return {_DIGIT_WORD.sub(_as_digit, name): value for name, value in labels.items()}


def _as_digit(word: re.Match[str]) -> str:
    return str(_DIGITS.index(word[0]))
