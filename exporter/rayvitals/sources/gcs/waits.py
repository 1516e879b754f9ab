"""Times each request in Ray's queue, and examines those that have waited past the threshold."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from rayvitals.diagnosis.placement import fit, wording
from rayvitals.diagnosis.placement.model import Request, Work
from rayvitals.facts import Fact, Owner, WorkLeftQueue, WorkStuck
from rayvitals.settings.sources import SourceName
from rayvitals.sources.gcs.tables import Tables

MOST_REPORTED = 64


@dataclass
class _Wait:
    since: float
    #: When to examine it next.
    due: float
    count: int = 0
    #: It was not in the queue at the last look. Ray Train removes a group and at once makes the next.
    missed: bool = False
    #: The jobs that it has been reported for.
    reported: set[Owner] = field(default_factory=set)


class Waits:
    def __init__(self, threshold: float, reported: Mapping[str, float]) -> None:
        """`reported` has the key of each WorkStuck that still stands, with its `since`."""
        self._threshold = threshold
        self._waits: dict[str, _Wait] = {}
        self._node_ids: set[str] | None = None
        for name, since in reported.items():
            key, job_id, submission_id = name.split(" ", 2)
            job = Owner(job_id=job_id or None, submission_id=submission_id or None)
            self._waits.setdefault(key, _Wait(since, due=0.0)).reported.add(job)

    def next_due(self) -> float:
        return min((wait.due for wait in self._waits.values() if not wait.missed), default=math.inf)

    def look(self, tables: Tables, now: float) -> Iterator[Fact]:
        queued = {request.key: request for request in tables.requests}
        for key in self._waits.keys() - queued.keys():
            if (wait := self._waits[key]).missed:
                yield from self._end(tables, key, set(wait.reported), now)
                del self._waits[key]
            wait.missed = True
        joined = tables.node_ids - (self._node_ids or tables.node_ids)
        self._node_ids = tables.node_ids
        for key, request in queued.items():
            wait = self._waits.setdefault(key, _Wait(now, now + self._threshold))
            count = tables.requests[request]
            # Fewer of what can never run is no progress, but one of their jobs may have ended.
            shrank = count < wait.count and (wait.reported or not (request.infeasible or request.is_group))
            if shrank or (joined and any(fit.could_help(n, request) for n in tables.nodes if n.id in joined)):
                self._moved(wait, now)
            wait.count, wait.missed = count, False
        due = {key: request for key, request in queued.items() if self._waits[key].due <= now}
        # First, so that a GCS that fails to answer is not asked again at once.
        for key in due:
            self._waits[key].due = now + self._threshold
        growing = bool(due) and tables.is_adding_nodes(now)
        for key, request in due.items():
            if growing and not self._waits[key].reported:
                self._moved(self._waits[key], now)
            else:
                yield from self._examine(tables, request, now)

    def _moved(self, wait: _Wait, now: float) -> None:
        if wait.reported:
            wait.due = now
        else:
            wait.since, wait.due = now, now + self._threshold

    def _examine(self, tables: Tables, request: Request, now: float) -> Iterator[Fact]:
        wait, stuck, soonest = self._waits[request.key], set(), now
        for job, waiter, obstacle, moved in _obstacles(tables, request, now - self._threshold):
            if moved > now - self._threshold:
                soonest = min(soonest, moved)
                continue
            # Ray may no longer list a task among many, or one whose job is ending. That changes nothing.
            if waiter is None and wait.reported - {Owner()}:
                return
            stuck.add(job)
            if job not in wait.reported and self._count_reported() >= MOST_REPORTED:
                continue
            fact = WorkStuck(
                time=now,
                source=SourceName.GCS,
                key=_name(request.key, job),
                since=max(wait.since, moved),
                reason=obstacle.reason,
                proven=obstacle.proven,
                owner=tables.owner(job),
                workload=waiter.name or None if waiter else None,
                summary=wording.summary(request, waiter, obstacle, tables.job_name),
                evidence=tuple(wording.evidence(obstacle, wait.count, self._threshold, tables.job_name)),
            )
            wait.reported.add(job)
            yield fact
        yield from self._end(tables, request.key, wait.reported - stuck, now)
        wait.due = soonest + self._threshold
        if not wait.reported:
            wait.since = soonest

    def _count_reported(self) -> int:
        return sum(len(wait.reported) for wait in self._waits.values())

    def _end(self, tables: Tables, key: str, jobs: set[Owner], now: float) -> Iterator[Fact]:
        wait = self._waits[key]
        for job in jobs:
            ended = tables.has_ended(job, wait.since)
            wait.reported.remove(job)
            yield WorkLeftQueue(time=now, source=SourceName.GCS, key=_name(key, job), with_its_job=ended)


def _obstacles(
    tables: Tables, request: Request, before: float
) -> Iterator[tuple[Owner, Work | None, fit.Obstacle, float]]:
    """For each job whose work does not fit: one of its waiters, why, and since when nothing has moved."""
    if fit.waits_for_its_group(request, tables.nodes):
        return
    by_job: defaultdict[Owner, list[Work]] = defaultdict(list)
    for waiter in tables.waiters(request):
        by_job[waiter.job].append(waiter)
    never = fit.never_fits(request, tables.nodes)
    for job, own in by_job.items() or [(Owner(), [])]:
        first = min(own, key=lambda each: (each.since, each.name), default=None)
        joined = first.since if first else 0.0
        # Ray goes on listing an ended job's tasks as waiting for some seconds.
        if joined and tables.has_ended(job, joined):
            continue
        if never:
            yield job, first, never, joined
            continue
        old = [each for each in tables.holders if each.since <= before]
        blocked = fit.is_blocked(request, own, tables.nodes, old)
        if blocked := blocked or fit.is_blocked(request, own, tables.nodes, tables.holders):
            taken = max(each.since for each in blocked.holders)
            yield job, first, blocked, max(joined, taken, tables.last_served(request))


def _name(key: str, job: Owner) -> str:
    return f"{key} {job.job_id or ''} {job.submission_id or ''}"
