"""Turns events into the node's metrics, which the port, the snapshot and OTLP all read."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
from prometheus_client import Metric

from rayvitals import events as ev
from rayvitals.causes import Blame, Cause, DeviceState, JobStatus, Role, SourceState
from rayvitals.node import Node
from rayvitals.plugin import bridge
from rayvitals.sinks.metrics import catalog
from rayvitals.sinks.metrics.group_series import Group, GroupSeries
from rayvitals.sinks.metrics.incident_series import IncidentSeries, Recent, State, state_of
from rayvitals.sinks.metrics.job_labels import own_labels, safe_job
from rayvitals.sinks.metrics.memory_series import exhaustion_series
from rayvitals.sinks.metrics.pause_series import PauseSeries
from rayvitals.sinks.metrics.pending_series import Pending, PendingSeries
from rayvitals.sinks.metrics.series import Definition, Series, tidy
from rayvitals.sinks.sink import Sink


@dataclass(frozen=True)
class _Saved:
    series: dict[str, list[tuple[tuple[str, ...], list[float]]]]
    groups: list[Group]
    versions: dict[str, str]
    started: float
    buckets: dict[str, list[float]] = field(default_factory=dict)
    incidents: list[Recent] = field(default_factory=list)
    group_jobs: dict[str, dict[str, str]] = field(default_factory=dict)
    pauses: list[ev.PauseChanged] = field(default_factory=list)
    pending: list[Pending] = field(default_factory=list)


class Metrics(Sink):
    """Also a prometheus-client collector, which any thread may read."""

    name = "metrics"

    def __init__(
        self,
        node: Node,
        clock: Callable[[], float] = time.time,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        #: The labels that every series carries.
        self.labels = {"SessionName": tidy(node.session), "ip": tidy(node.ip)}
        #: When the counters were zero.
        self.started = clock()
        self._node = node
        self._clock = clock
        self._monotonic = monotonic
        self._last_tick = monotonic()
        self._lock = threading.Lock()
        self._series = _at_zero()
        self._groups = GroupSeries()
        self._pauses = PauseSeries()
        #: The labels of each group's job.
        self._group_jobs: dict[str, dict[str, str]] = {}
        self._incidents = IncidentSeries(node.node_id)
        self._forecast: ev.MemoryForecast | None = None
        self._pending = PendingSeries(node.node_id)
        self._versions = {"ray": tidy(node.ray_version)}
        self._sources: dict[str, SourceState] = {}

    def handle(self, events: Sequence[ev.Event]) -> None:
        with self._lock:
            self._last_tick = self._monotonic()
            for event in events:
                self._apply(event)
            if any(isinstance(event, ev.RankChanged) for event in events):
                self._note_dropped("group_series", self._groups.trim(self._clock()))
                for name in self._group_jobs.keys() - self._groups.groups.keys():
                    del self._group_jobs[name]
            self._note_dropped("incident_series", self._incidents.trim(self._clock()))

    def read(self) -> list[Series]:
        """A consistent copy of every metric that has a series."""
        info, sources, up = map(Series, (catalog.NODE_INFO, catalog.SOURCE_STATE, catalog.UP))
        with self._lock:
            found = [series.copy() for series in self._series.values()]
            found += self._groups.read(self._clock()) + self._incidents.read(self._clock())
            found.append(exhaustion_series(self._forecast, self._clock()))
            found += self._pending.read()
            members = next(series for series in found if series.definition is catalog.MEMBER)
            members.more_labels = {key: self._group_jobs.get(key[0], {}) for key in members.values}
            sizes = next(series for series in found if series.definition is catalog.WORLD_SIZE)
            found += self._pauses.read(sizes, members)
            versions = map(self._versions.get, catalog.VERSIONED)
            info.set(self._node.node_id, self._node.host, *versions, value=1)
            for source, state in self._sources.items():
                sources.set(source, state, value=1)
            up.set(value=self.is_up())
        return [series for series in (*found, info, sources, up) if series.values]

    def is_up(self) -> bool:
        """Whether the agent's loop still ticks."""
        return self._monotonic() - self._last_tick < bridge.STALE_SECONDS

    def collect(self) -> list[Metric]:
        return [series.as_prometheus(self.labels) for series in self.read()]

    def save(self) -> Any:
        """JSON-able. Source states are left out: a new agent finds its own."""
        with self._lock:
            rows = {each.name: list(series.values.items()) for each, series in self._series.items()}
            buckets = {each.name: list(each.buckets) for each in self._series if each.buckets}
            groups, incidents = list(self._groups.groups.values()), list(self._incidents.recent.values())
            saved = _Saved(rows, groups, self._versions, self.started, buckets, incidents, self._group_jobs)
            saved.pauses.extend(self._pauses.latest.values())
            saved = replace(saved, pending=list(self._pending.waiting.values()))
            return msgspec.to_builtins(saved, str_keys=True)

    def restore(self, saved: Any) -> list[str]:
        """Returns the names of the metrics that could not be restored, which start from zero.

        Raises ValueError, and changes nothing, if this is not what `save` gave.
        """
        try:
            state = msgspec.convert(saved, _Saved, str_keys=True)
        except msgspec.ValidationError as error:
            raise ValueError(f"the saved metrics are damaged: {error}") from error
        restored, lost = _at_zero(), []
        for definition, at_zero in restored.items():
            name, series = definition.name, at_zero.copy()
            try:
                series.restore(state.series.get(name, ()), state.buckets.get(name, definition.buckets))
                restored[definition] = series
            except ValueError:
                lost.append(name)
        with self._lock:
            self._series, self._groups, self.started = restored, GroupSeries(state.groups), state.started
            self._incidents = IncidentSeries(self._node.node_id, state.incidents)
            self._group_jobs, self._pauses = state.group_jobs, PauseSeries(state.pauses)
            self._pending = PendingSeries(self._node.node_id, state.pending)
            self._versions |= state.versions
        return lost

    def _apply(self, event: ev.Event) -> None:
        series = self._series
        match event:
            case ev.WorkerSpawned():
                series[catalog.SPAWNS].add()
                series[catalog.WORKERS].add()
            case ev.WorkerReady():
                series[catalog.START_SECONDS].observe(seconds=event.time - event.process.started)
            case ev.WorkerExited():
                series[catalog.WORKERS].set(value=max(series[catalog.WORKERS].at()[0] - 1, 0))
                outcome = "routine" if event.routine else "failed"
                series[catalog.EXITS].add(outcome, event.routine or event.cause or Cause.UNKNOWN)
            case ev.SignalCounted(seen=seen):
                series[catalog.SIGNALS].add(seen.signal, event.process.component, seen.sender_kind)
            case ev.IncidentReported():
                self._note_incident(event)
            case ev.JobChanged(status=JobStatus.FAILED):
                series[catalog.JOBS].add(event.status, event.cause or Cause.UNKNOWN)
                if event.incident_id:
                    self._incidents.ended_job(event.incident_id, event.time)
            case ev.JobChanged() if event.status is not JobStatus.RUNNING:
                series[catalog.JOBS].add(event.status, "none")
            case ev.DeviceInitTimed():
                outcome = "failed" if event.cause else "ok"
                series[catalog.DEVICE_INIT_SECONDS].observe(event.vendor, outcome, seconds=event.seconds)
            case ev.DeviceInitFailed():
                failures = series[catalog.DEVICE_INIT_FAILURES]
                failures.add(event.vendor, event.device, event.cause, amount=event.count)
            case ev.DeviceErrorCounted():
                series[catalog.DEVICE_ERRORS].add(event.vendor, event.device, event.code)
            case ev.DevicesCounted():
                for state in DeviceState:
                    series[catalog.DEVICES].set(event.vendor, state, value=event.counts.get(state, 0))
            case ev.RankChanged():
                self._groups.change(event)
                self._note_group_job(event)
                over = event.state in (ev.RankState.OK, ev.RankState.FAILED)
                if over and event.phase and event.seconds is not None:
                    setups = series[catalog.SETUP_SECONDS]
                    setups.observe(event.backend.lower(), event.phase, event.state, seconds=event.seconds)
            case ev.PauseChanged():
                self._note_dropped("group_series", self._pauses.change(event))
            case ev.MemoryForecast():
                self._forecast = event
            case ev.PendingChanged():
                self._pending.change(event)
            case ev.NodeLost():
                self._note_lost(event)
            case ev.VersionsChanged(versions=versions):
                self._versions |= {
                    key: tidy(versions[key][:40]) for key in catalog.VERSIONED if key in versions
                }
            case ev.SourceChanged():
                if event.source in self._sources or len(self._sources) < catalog.SOURCE_STATE.limit:
                    self._sources[event.source] = event.state
            case ev.Dropped():
                series[catalog.DROPPED].add(event.kind, amount=event.count)

    def _note_incident(self, event: ev.IncidentReported) -> None:
        incident, series = event.incident, self._series
        cause, labels = incident.cause, (incident.cause, incident.role)
        self._incidents.report(event)
        series[catalog.INCIDENTS].add(*labels, amount=event.added)
        is_failure = state_of(incident) is State.FAILURE
        if incident.role is Role.ROOT and (incident.origin or not is_failure) and event.added:
            series[catalog.QUIET_INCIDENTS].add(cause, amount=event.added)
        # Rules alert on this timestamp, and hold it against this host. It is set even when nothing
        # is added, so that a corrected cause alerts.
        elsewhere = incident.origin is not None and incident.origin.node not in (None, self._node.ip)
        other_hosts_fault = elsewhere and cause.blame is Blame.HOST
        if incident.role is Role.CASCADE or not cause.alert or (is_failure and not other_hosts_fault):
            last, when = series[catalog.LAST_INCIDENT], incident.last_time or incident.time or event.time
            last.set(*labels, value=max(last.at(*labels)[0], when))

    def _note_group_job(self, event: ev.RankChanged) -> None:
        process = event.process
        if job := process.submission_id or process.job_id:
            self._group_jobs[tidy(event.group[:32])] = {
                "ray_job": safe_job(job),
                **own_labels(process.labels),
            }

    def _note_dropped(self, kind: str, count: int) -> None:
        if count:
            self._series[catalog.DROPPED].add(kind, amount=count)

    def _note_lost(self, event: ev.NodeLost) -> None:
        lost = self._series[catalog.NODE_LOST]
        lost.set(event.lost_ip, value=event.time)
        if len(lost.values) > catalog.NODE_LOST.limit:
            del lost.values[min(lost.values, key=lost.values.__getitem__)]
            self._series[catalog.DROPPED].add("node_lost_series")


def _at_zero() -> dict[Definition, Series]:
    """increase() cannot see a counter that is born at 1."""
    series = {definition: Series(definition) for definition in catalog.KEPT}
    for definition in catalog.KEPT:
        if not definition.labels:
            series[definition].at()
    for cause in Cause:
        for role in Role:
            series[catalog.INCIDENTS].at(cause, role)
    return series
