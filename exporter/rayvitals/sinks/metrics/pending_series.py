"""One series for each piece of work that cannot be placed, for as long as it waits."""

from collections.abc import Iterable
from dataclasses import dataclass

from rayvitals.events import PendingChanged
from rayvitals.sinks.metrics import catalog
from rayvitals.sinks.metrics.job_labels import own_labels, safe_job, safe_text
from rayvitals.sinks.metrics.series import Series, tidy

MOST_SERIES = 16


@dataclass(frozen=True)
class Pending:
    labels: dict[str, str]
    since: float


class PendingSeries:
    def __init__(self, node_id: str, saved: Iterable[Pending] = ()) -> None:
        self._node_id = tidy(node_id)
        self.waiting = {each.labels["incident"]: each for each in saved}

    def change(self, event: PendingChanged) -> None:
        incident = event.incident
        labels = {
            "reason": event.reason.value,
            "incident": tidy(incident.id),
            "ray_job": safe_job(incident.submission_id or incident.job_id),
            "job_id": safe_job(incident.job_id),
            "workload": safe_text(incident.workload),
            "node_id": self._node_id,
            **own_labels(incident.labels),
        }
        if event.waiting:
            self.waiting[labels["incident"]] = Pending(labels, event.since)
        else:
            self.waiting.pop(labels["incident"], None)

    def read(self) -> list[Series]:
        """Each job and reason gets its oldest in before any gets a second, since each is an alert."""
        by_age = sorted(self.waiting.values(), key=lambda each: each.since)
        firsts = {(each.labels["ray_job"], each.labels["reason"]): each for each in reversed(by_age)}
        series = Series(catalog.PENDING_SINCE)
        for each in sorted(by_age, key=lambda each: each not in firsts.values())[:MOST_SERIES]:
            series.put(each.labels, each.since)
        return [series]
