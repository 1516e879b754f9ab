"""The series of one metric, bounded in number and in what their labels may hold."""

import bisect
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from prometheus_client import Metric

OTHER = "other"
UNKNOWN = "unknown"

# Labels that come from outside. All others are the values of an enum.
_SHAPES = {
    "backend": re.compile(r"[a-z][a-z0-9_:,]{0,39}"),
    "code": re.compile(r"[A-Za-z0-9_.:-]{1,40}"),
    "device": re.compile(r"[A-Za-z0-9_.:,-]{1,48}"),
    "kind": re.compile(r"[a-z][a-z0-9_]{0,39}"),
    "signal": re.compile(r"(SIG|CTRL_)[A-Z0-9_+-]{1,14}"),
}
_UNSAFE = re.compile(r"[^A-Za-z0-9_.:+%\[\]-]")


def tidy(value: str | None) -> str:
    """A name, address or version as a label value."""
    return _UNSAFE.sub("_", value[:253]) if value else UNKNOWN


@dataclass(frozen=True)
class Definition:
    name: str
    help: str
    labels: tuple[str, ...] = ()
    buckets: tuple[float, ...] = ()
    #: Past this many series, labels that come from outside read "other".
    limit: int = 24

    @property
    def kind(self) -> str:
        if self.buckets:
            return "histogram"
        return "counter" if self.name.endswith("_total") else "gauge"


class Series:
    """A counter or gauge holds [value]; a histogram holds a count for each bucket and +Inf, then the sum."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.values: dict[tuple[str, ...], list[float]] = {}
        #: For some keys, labels beyond the definition's: those of a job.
        self.more_labels: dict[tuple[str, ...], dict[str, str]] = {}

    def at(self, *labels: object) -> list[float]:
        """The cells of one series, which starts at zero."""
        names = self.definition.labels
        key = tuple(shaped(name, value) for name, value in zip(names, labels, strict=True))
        if key not in self.values and len(self.values) >= self.definition.limit:
            key = tuple(OTHER if name in _SHAPES else value for name, value in zip(names, key, strict=True))
        buckets = self.definition.buckets
        return self.values.setdefault(key, [0.0] * (len(buckets) + 2 if buckets else 1))

    def add(self, *labels: object, amount: float = 1) -> None:
        self.at(*labels)[0] += min(max(amount, 0), 2**53)

    def set(self, *labels: object, value: float) -> None:
        if math.isfinite(value):
            self.at(*labels)[0] = float(value)

    def put(self, labels: dict[str, str], value: float) -> None:
        """Sets a gauge whose caller has made the labels safe, and caps their number."""
        key = tuple(labels[name] for name in self.definition.labels)
        self.values[key], self.more_labels[key] = [float(value)], labels

    def labels_of(self, key: tuple[str, ...]) -> dict[str, str]:
        return self.more_labels.get(key, {}) | dict(zip(self.definition.labels, key, strict=True))

    def observe(self, *labels: object, seconds: float) -> None:
        if math.isfinite(seconds):
            # A clock that steps back makes a duration negative.
            seconds = min(max(seconds, 0.0), 1e9)
            cells = self.at(*labels)
            cells[bisect.bisect_left(self.definition.buckets, seconds)] += 1
            cells[-1] += seconds

    def restore(self, rows: Iterable[tuple[Sequence[str], list[float]]], buckets: Iterable[float]) -> None:
        if tuple(buckets) != self.definition.buckets:
            raise ValueError(f"{self.definition.name} had other buckets")
        for labels, saved in rows:
            cells = self.at(*labels)
            if len(saved) != len(cells) or not all(math.isfinite(cell) and cell >= 0 for cell in saved):
                raise ValueError(f"{self.definition.name} has the wrong values")
            cells[:] = saved

    def copy(self) -> "Series":
        copied = Series(self.definition)
        copied.values = {key: list(cells) for key, cells in self.values.items()}
        return copied

    def as_prometheus(self, shared: dict[str, str]) -> Metric:
        """With the `shared` labels on every series."""
        definition = self.definition
        metric = Metric(definition.name.removesuffix("_total"), definition.help, definition.kind)
        for key, cells in sorted(self.values.items()):
            labels = shared | self.labels_of(key)
            if not definition.buckets:
                metric.add_sample(definition.name, labels, cells[0])
                continue
            count = 0.0
            bounds = [*(str(float(bound)) for bound in definition.buckets), "+Inf"]
            for bound, inside in zip(bounds, cells, strict=False):
                count += inside
                metric.add_sample(f"{definition.name}_bucket", labels | {"le": bound}, count)
            metric.add_sample(f"{definition.name}_count", labels, count)
            metric.add_sample(f"{definition.name}_sum", labels, cells[-1])
        return metric


def shaped(name: str, value: object) -> str:
    text = "" if value is None else str(value)
    if text and name in _SHAPES:
        return text if text in (OTHER, UNKNOWN) or _SHAPES[name].fullmatch(text) else OTHER
    return tidy(text)
