"""Traces the error that ended a driver to the failure that it only passes on."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rayvitals.causes import Cause, Component, Kind, Role
from rayvitals.diagnosis.cluster.incident_graph import IncidentGraph, pids_of
from rayvitals.diagnosis.cluster.job import JobIndex
from rayvitals.diagnosis.cluster.root import HOLD_UPS, best_first, holds_up, is_a_wait, stops_the_job
from rayvitals.incident import Incident, Origin

#: Ray's errors that say that a process died, and often not which or why.
_DEATH = re.compile(r"\b(?:Actor(?:Died|Unavailable)|RayActor|WorkerCrashed|OwnerDied|ObjectLost)Error\b")
#: Train, Tune and Serve give up with these after failures of any kind.
_GAVE_UP = re.compile(r"\b(?:TrainingFailed|WorkerGroup|Tune)Error\b|Deploying application \S+ failed")
_TIMEOUT = re.compile(r"TimeoutError\b")
_EXCEPTION = re.compile(r"\b[A-Z]\w*(?:Error|Exception)\b(?:: [^\n]{1,80})?")
#: How much later than its effect a cause may be dated. Another node's loss is seen late.
LATER_ON_THIS_NODE, LATER_ON_ANOTHER = 2.0, 60.0
GIVING_UP_SECONDS = 5.0


def link_drivers(graph: IncidentGraph, jobs: JobIndex) -> None:
    drivers = [each for each in graph.incidents.values() if each.component is Component.DRIVER]
    others = [each for each in graph.incidents.values() if each.component is not Component.DRIVER]
    by_job = jobs.sort(others)
    by_process: dict[tuple[str | None, object], list[Incident]] = defaultdict(list)
    for incident in others:
        for name in filter(None, (incident.worker_id, *pids_of(incident))):
            by_process[incident.session, name].append(incident)
        if is_node_down(incident):
            by_process[incident.session, incident.node].append(incident)
    for driver in drivers:
        if driver.recovered or graph.find(driver.caused_by):
            continue
        job = jobs.key_of(driver)
        own = _before(driver, by_job.get(job, []) if job else [])
        source = _named(driver, driver.origin, by_process) if driver.origin else None
        if source:
            graph.learn_cause(source, driver if driver.cause is not Cause.APPLICATION_ERROR else source)
        if source := source or _same_error(driver, own) or _relayed(driver, own):
            graph.follow(driver, source)
            # An error that reached the driver and ended it was not handled after all.
            for incident in (graph.incidents[source.id], graph.origin(source)):
                graph.update(replace(graph.incidents[incident.id], recovered=False))
        elif driver.cause is Cause.EXITED:
            graph.update(_with_recent_death(driver, own))


def _with_recent_death(driver: Incident, own: Sequence[Incident]) -> Incident:
    """Many drivers catch Ray's error and exit. That cannot be seen, so the death is only mentioned."""
    death = _latest([each for each in own if each.role is Role.ROOT and _is_death(each)])
    if death is None or (driver.time or 0) - (death.last_time or death.time or 0) > GIVING_UP_SECONDS:
        return driver
    hint = f"It may have given up because of this, moments before: {death.cause}: {death.summary}"
    return replace(driver, summary=f"{driver.summary} {hint}")


def is_node_down(incident: Incident) -> bool:
    is_down = incident.component is Component.RAYLET or incident.cause is Cause.NODE_LOST
    return is_down and not incident.recovered


def may_have_caused(incident: Incident, time: float | None, node_id: str | None) -> bool:
    """Whether it began early enough to explain what happened at that time on that node."""
    later = LATER_ON_THIS_NODE if incident.node_id == node_id else LATER_ON_ANOTHER
    return incident.time is None or time is None or incident.time <= time + later


def _before(driver: Incident, candidates: Iterable[Incident]) -> list[Incident]:
    return [
        each for each in candidates if may_have_caused(each, driver.last_time or driver.time, driver.node_id)
    ]


def _named(
    driver: Incident, origin: Origin, by_process: dict[tuple[str | None, object], list[Incident]]
) -> Incident | None:
    """A worker runs many tasks, so it may have had other errors than the one that reached the driver."""
    its = [
        *by_process.get((driver.session, origin.worker_id), ()),
        *(each for each in by_process.get((driver.session, origin.pid), ()) if _is_on(each, origin)),
    ]
    if same := _same_error(driver, its):
        return same
    if _is_of_a_death(driver):
        deaths = _before(driver, filter(_is_death, its))
        return _latest(deaths or _before(driver, by_process.get((driver.session, origin.node or ""), ())))
    its = _before(driver, its)
    return _latest([each for each in its if each.cause is driver.cause] or its)


def _is_on(incident: Incident, origin: Origin) -> bool:
    # A group's incident stands for the ranks that failed alike on other nodes too.
    return origin.node in (None, incident.node, incident.host) or bool(incident.group and incident.count > 1)


def _same_error(driver: Incident, candidates: Sequence[Incident]) -> Incident | None:
    alike = [each for each in candidates if each.cause is driver.cause]
    if driver.signal or stops_the_job(driver):
        return None
    if raised := _last_exception(driver):
        # A driver can raise on its own what a task once raised, so Ray must have passed this one on.
        passed_on = driver.origin is not None or "RayTaskError" in _text(driver)
        if passed_on and (same := _latest([each for each in alike if raised in _text(each)])):
            return same
    is_specific = driver.cause not in (Cause.APPLICATION_ERROR, Cause.DEPENDENCY_BROKEN, Cause.EXITED)
    return _latest(alike) if is_specific and driver.cause is not Cause.UNKNOWN else None


def _relayed(driver: Incident, own: Sequence[Incident]) -> Incident | None:
    """For an error that names neither the worker nor what it raised."""
    text = _text(driver)
    roots = [each for each in own if each.role is Role.ROOT and not each.recovered]
    if stops_the_job(driver) or _TIMEOUT.search(driver.summary):
        waits = [each for each in roots if is_a_wait(each)]
        return next(iter(best_first(waits or filter(holds_up, roots))), None)
    if driver.origin and driver.origin.pid and not _GAVE_UP.search(text):
        # The worker that Ray names is on a node that was not read. No other can stand in for it.
        return None
    gave_up = bool(_GAVE_UP.search(text))
    if _DEATH.search(text) or (driver.origin and driver.cause is Cause.UNKNOWN):
        death = _latest([each for each in roots if _is_death(each)])
        if death or not gave_up:
            return death
    if gave_up:
        quoted = [each for each in roots if (raised := _last_exception(each)) and raised in text]
        return _latest(quoted or roots)
    return None


def _is_of_a_death(driver: Incident) -> bool:
    return driver.cause.kind is Kind.LOSS or bool(_DEATH.search(_text(driver)))


def _is_death(incident: Incident) -> bool:
    return not incident.may_be_handled and incident.cause not in HOLD_UPS


def _latest(incidents: Sequence[Incident]) -> Incident | None:
    return max(incidents, key=lambda each: (each.last_time or each.time or 0, each.id), default=None)


def _last_exception(incident: Incident) -> str | None:
    """As 'KeyError: 7'."""
    found = _EXCEPTION.findall(_text(incident))
    return found[-1].rstrip(". ") if found else None


def _text(incident: Incident) -> str:
    return "\n".join((incident.summary, *(item.text for item in incident.evidence)))
