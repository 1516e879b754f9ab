"""The series with an `incident` label, which would otherwise grow with every job."""

import math
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace

from rayvitals.causes import Blame, Label, Role
from rayvitals.events import IncidentReported
from rayvitals.incident import Incident
from rayvitals.sinks.metrics import catalog
from rayvitals.sinks.metrics.job_labels import own_labels, safe_job, safe_place, safe_text
from rayvitals.sinks.metrics.series import Series, shaped, tidy

#: As long as an alert lasts. Boards look back over their own time range.
EXPIRY_SECONDS = 600
MOST_INCIDENTS = 16
#: An incident's value rises whenever its labels change, so that a query can pick its newest series.
_NUDGE_SECONDS = 0.001


class State(Label):
    #: Only this one alerts.
    FAILURE = "failure"
    MAY_BE_HANDLED = "may_be_handled"
    RECOVERED = "recovered"


def state_of(incident: Incident) -> State:
    if incident.recovered:
        return State.RECOVERED
    return State.FAILURE if incident.alerts else State.MAY_BE_HANDLED


@dataclass(frozen=True)
class Recent:
    labels: dict[str, str]
    value: float
    count: int
    changed: float

    def matters(self) -> bool:
        is_root = (self.labels["state"], self.labels["role"]) == (State.FAILURE, Role.ROOT)
        return is_root or bool(self.labels["ended_job"])

    def story(self) -> tuple[object, ...]:
        return self.labels["ray_job"], self.labels["cause"], self.matters()


class IncidentSeries:
    def __init__(self, node_id: str, saved: Iterable[Recent] = ()) -> None:
        self._node_id = tidy(node_id)
        #: The most recently changed comes last.
        self.recent = {
            each.labels["incident"]: each
            for each in saved
            if each.labels.keys() >= {*catalog.INCIDENT.labels}
        }
        #: That an incident ended its job is known a moment later, when the cap may have removed it.
        self._removed: deque[Recent] = deque(maxlen=4 * MOST_INCIDENTS)

    def report(self, event: IncidentReported) -> None:
        incident = event.incident
        labels, when = self._labels(incident), incident.last_time or incident.time or event.time
        if known := self.recent.get(labels["incident"]):
            labels["ended_job"] = known.labels["ended_job"]
            # That the job went on does not take back a death, or a fault of the host.
            died = incident.signal is not None or incident.exit_code is not None
            if known.labels["state"] == State.FAILURE and (died or incident.cause.blame is Blame.HOST):
                labels["state"] = State.FAILURE.value
        if math.isfinite(when):
            self._put(Recent(labels, when, min(incident.count, 2**53), event.time))

    def ended_job(self, incident_id: str, time: float) -> None:
        removed = {each.labels["incident"]: each for each in self._removed}
        if known := (removed | self.recent).get(tidy(incident_id)):
            self._put(replace(known, labels=known.labels | {"ended_job": "true"}, changed=time))

    def trim(self, now: float) -> int:
        """Applies the cap. Returns how many incidents lost their series before it expired."""
        self._expire(now)
        excess = max(len(self.recent) - MOST_INCIDENTS, 0)
        stories = Counter(each.story() for each in self.recent.values())
        for _ in range(excess):
            # One job's flood must not push out another job's only failure.
            least = min(self.recent.values(), key=lambda each: (each.matters(), -stories[each.story()]))
            stories[least.story()] -= 1
            self._removed.append(self.recent.pop(least.labels["incident"]))
        return excess

    def read(self, now: float) -> list[Series]:
        self._expire(now)
        times, repeats = Series(catalog.INCIDENT), Series(catalog.INCIDENT_REPEATS)
        for name, each in self.recent.items():
            times.put(each.labels, each.value)
            if each.count > 1:
                repeats.put({"incident": name}, each.count - 1)
        return [times, repeats]

    def _put(self, new: Recent) -> None:
        if known := self.recent.pop(new.labels["incident"], None):
            least = known.value if known.labels == new.labels else known.value + _NUDGE_SECONDS
            new = replace(new, value=max(new.value, least))
        self.recent[new.labels["incident"]] = new

    def _expire(self, now: float) -> None:
        self.recent = {
            name: each for name, each in self.recent.items() if now - each.changed < EXPIRY_SECONDS
        }

    def _labels(self, incident: Incident) -> dict[str, str]:
        origin = incident.origin.node if incident.origin else None
        return {
            "incident": tidy(incident.id),
            "cause": incident.cause.value,
            "role": incident.role.value,
            "state": state_of(incident).value,
            "ray_job": safe_job(incident.submission_id or incident.job_id),
            "job_id": safe_job(incident.job_id),
            "ended_job": "",
            "workload": safe_text(incident.workload),
            "rank": "" if incident.rank is None else str(incident.rank),
            "signal": shaped("signal", incident.signal) if incident.signal else "",
            "where": safe_place(incident.where),
            "origin_ip": tidy(origin) if origin else "",
            "node_id": self._node_id,
            **own_labels(incident.labels),
        }
