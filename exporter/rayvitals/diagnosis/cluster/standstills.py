"""Says where a job's silent processes stood when it was stopped, or stand while it runs.

A long wait may well be meant, so this is never an incident. It only adds to one, or is a note.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from rayvitals.causes import Cause, Component, JobStatus
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.incident_graph import IncidentGraph
from rayvitals.diagnosis.cluster.job import JobIndex, JobKey
from rayvitals.diagnosis.cluster.notes import Note, NoteKind
from rayvitals.diagnosis.cluster.root import is_a_wait
from rayvitals.events import Standstill
from rayvitals.incident import Evidence, Incident
from rayvitals.node import Node
from rayvitals.settings.sources import SourceName

STOPS = (Cause.INTERRUPTED, Cause.TERMINATED)
#: Stopping a job takes a while, in which its processes print and end.
STOPPING_SECONDS = 10.0
LISTED_PLACES = 3
OPENINGS = {JobStatus.RUNNING: "is running", JobStatus.STOPPED: "was stopped"}
ADVICE = (
    "Find out what it waited for at {place}. If it was stuck there, more time will not help. "
    "While a job runs, `rayvitals stacks --cluster` shows where all of its processes are."
)


class Standing(NamedTuple):
    node: Node
    event: Standstill


def add_standstills(graph: IncidentGraph, history: History, jobs: JobIndex) -> list[Note]:
    """Amends the incidents that stopped a job, and returns a note for each job that has none."""
    by_job = defaultdict(list)
    for node, event in history.standstills.values():
        if key := jobs.key(node.session, event.process.submission_id, event.process.job_id):
            by_job[key].append(Standing(node, event))
    incidents = jobs.sort(graph.incidents.values())
    notes, amended = [], set()
    for key, standings in by_job.items():
        own = incidents.get(key, [])
        change = jobs.records[key][-1].change if key in jobs.records else None
        status = change.status if change else JobStatus.RUNNING
        ended = change.time if change and status is not JobStatus.RUNNING else math.inf
        stops = _stops(graph, own, incidents.get(None, []), key, status, ended)
        has_its_own_end = status in (JobStatus.SUCCEEDED, JobStatus.FAILED) and not stops
        if has_its_own_end or any(is_a_wait(each) and not each.recovered for each in own):
            continue
        then = min((each.time for each in stops if each.session and each.time), default=ended)
        places = _places([each for each in standings if _stood_at(each.event, then, history)])
        # A healthy driver waits in Ray for as long as its job runs.
        if not places or (then == math.inf and places[0][0].event.waits_for_ray):
            continue
        text = " ".join(_sentence(place, then) for place in places)
        for stop in stops:
            if stop.id not in amended:
                amended.add(stop.id)
                graph.update(_amended(stop, text, places))
        if not stops:
            job = key.submission_id or key.job_id
            opening = OPENINGS.get(status, "has ended")
            hosts = tuple(dict.fromkeys(place[0].node.host for place in places))
            notes.append(Note(NoteKind.STANDSTILL, f"Job {job} {opening}. {text}", hosts, job, key.session))
    return notes


def _stops(
    graph: IncidentGraph,
    own: Sequence[Incident],
    of_no_job: Sequence[Incident],
    key: JobKey,
    status: JobStatus,
    ended: float,
) -> list[Incident]:
    """The signal to its driver, and what that followed from: a scheduler's time limit, say."""
    drivers = [each for each in own if each.component is Component.DRIVER and not each.recovered]
    found = [*drivers, *map(graph.origin, drivers)]
    if status not in (JobStatus.SUCCEEDED, JobStatus.FAILED) or any(each.cause in STOPS for each in found):
        # A scheduler's line names no session or job, and has no usable clock.
        found += [each for each in of_no_job if each.session is None and each.pid is None]
        daemons = (each for each in of_no_job if each.session == key.session and not each.recovered)
        found += [each for each in daemons if abs((each.time or 0) - ended) < STOPPING_SECONDS]
    return [each for each in found if each.cause in STOPS]


def _stood_at(event: Standstill, time: float, history: History) -> bool:
    worker = history.workers.get(event.process.life_id)
    ends = (event.time if event.moved else None, worker.ended if worker else None)
    return event.since < time and all(end is None or end >= time - STOPPING_SECONDS for end in ends)


def _places(standings: Sequence[Standing]) -> list[list[Standing]]:
    """The processes at each line, the rarest line first. Those that wait for others count only if all do."""
    at_work = [each for each in standings if not each.event.waits_for_ray]
    by_line = defaultdict(list)
    for each in sorted(at_work or standings, key=lambda each: (each.event.since, each.event.process.pid)):
        by_line[each.event.where].append(each)
    places = sorted(by_line.values(), key=lambda place: ("-packages" in place[0].event.where, len(place)))
    return places[:LISTED_PLACES]


def _sentence(place: Sequence[Standing], time: float) -> str:
    node, event = place[0]
    process = event.process
    name = f" ({process.name})" if process.name else ""
    who = f"{process.component.value.capitalize()} {process.pid}{name}"
    who = who if event.rank is None else f"Rank {event.rank} (pid {process.pid})"
    how = "waiting for Ray at" if event.waits_for_ray else "at"
    length = _duration(min(event.last_look, time) - event.since)
    others = {1: "", 2: " One other process was there too."}.get(
        len(place), f" {len(place) - 1:,} other processes were there too."
    )
    return f"{who} on {node.host} had been {how} {_line(event)} for {length}, printing nothing.{others}"


def _amended(stop: Incident, text: str, places: Sequence[Sequence[Standing]]) -> Incident:
    first = places[0][0].event
    evidence = [
        Evidence(
            SourceName.STACKS,
            f"pid {event.process.pid} was here at {event.looks} looks in a row:\n{event.stack}",
        )
        for (_, event), *_ in places
    ]
    stop = replace(stop, summary=f"{stop.summary} {text}", evidence=(*stop.evidence, *evidence))
    if first.waits_for_ray:
        return stop
    return replace(stop, where=first.where, advice=ADVICE.format(place=_line(first)))


def _line(event: Standstill) -> str:
    """'rollout.py:88'."""
    return event.where.rpartition(" in ")[0].replace("\\", "/").rpartition("/")[2]


def _duration(seconds: float) -> str:
    for unit, size in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.0f} seconds"
