"""One tick: ask the sources, let diagnosis conclude, tell the sinks. No part's failure stops another."""

import logging
import select
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

from rayvitals import events, facts
from rayvitals.agent.checkpoint import Checkpoint
from rayvitals.agent.old_news import OldNews
from rayvitals.causes import Role, SourceState
from rayvitals.diagnosis.node.engine import Diagnosis
from rayvitals.diagnosis.node.state import Moment
from rayvitals.events import Event
from rayvitals.facts import Fact
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.sinks.sink import Sink
from rayvitals.sources.source import Source

#: The least time between ticks, so that busy logs are read in batches. Deaths have the shorter one.
BATCH_SECONDS, URGENT_BATCH_SECONDS = 0.1, 0.01
#: The same while nothing is concluded. Ray marks each task in its worker's output, so logs keep changing.
CALM_BATCH_SECONDS = 0.25
#: Most of what an idle agent costs is in waking up, so a source that needs to be asked sooner says so.
LONGEST_WAIT = 2.0
RETRY_SECONDS = 2.0

log = logging.getLogger("rayvitals")


def real_time() -> Moment:
    return Moment(time.time(), time.monotonic())


@dataclass
class _Breakdown:
    detail: str
    retry_at: float = 0.0
    reported: bool = False


@dataclass
class Loop:
    sources: Sequence[Source]
    diagnosis: Diagnosis
    metrics: Metrics
    sinks: list[Sink]
    checkpoint: Checkpoint
    forget: Callable[[int], None]
    clock: Callable[[], Moment] = real_time
    old_news: OldNews | None = None

    def __post_init__(self) -> None:
        self._broken: dict[str, _Breakdown] = {}
        self._reports: dict[str, facts.SourceReport] = {}
        self._last_look = 0.0
        self._batch_seconds = BATCH_SECONDS
        self._told_ended: set[int] = set()

    def tell_sources(self, fact: Fact) -> None:
        for source in self.sources:
            self._guard(source.name, source.notice, fact)

    def tick(self, extra: Sequence[Fact] = (), last: bool = False) -> list[Event]:
        self._keep_a_copy()
        # Before the sources are asked, so that a verdict is due only by a time that they have all reached.
        now = self.clock()
        self._last_look = now.steady
        news = list(extra)
        for source in self.sources:
            news += self._poll(source)
        concluded: list[Event] = []
        for sink in self.sinks:
            for event in self._guard(sink.name, sink.feedback) or ():
                if isinstance(event, events.Dropped):
                    # As a fact, so that the checkpoint has it and a restart does not lower the count.
                    news.append(facts.RecordsDropped(source=sink.name, **vars(event)))
                else:
                    concluded.append(event)
        due = self.diagnosis.next_due()
        if news or last or (due is not None and due <= now.steady) or self.checkpoint.is_behind(now):
            concluded += self.diagnosis.step(news, now, last)
            self._guard("checkpoint", self.checkpoint.write_tick, news, now, last)
            # Out of sight of Ray's processes, only diagnosis knows which have ended.
            for pid in self.diagnosis.state.verdict_due.keys() - self._told_ended:
                self._tell_ended(pid)
        concluded += self._breakdowns(now)
        self._batch_seconds = BATCH_SECONDS if concluded or due is not None else CALM_BATCH_SECONDS
        self._deliver(concluded)
        self._forget_the_judged()
        return concluded

    def wait(self, at_most: float | None = None) -> None:
        working = [source for source in self.sources if source.name not in self._broken]
        waits = [self._guard(source.name, source.wait_seconds) for source in working]
        if (due := self.diagnosis.next_due()) is not None:
            waits.append(due - self.clock().steady)
        soonest = min([at_most or LONGEST_WAIT, *(wait for wait in waits if wait is not None)])
        wake = time.monotonic() + soonest
        watched = [(source, self._guard(source.name, source.fileno)) for source in working]
        descriptors = [each for _, each in watched]
        urgent = [each for source, each in watched if source.is_urgent]
        while True:
            # The pause for a batch comes after the news, so that an idle agent wakes only once for each tick.
            _sleep(descriptors, wake - time.monotonic())
            _sleep([], self._last_look + URGENT_BATCH_SECONDS - self.clock().steady)
            batch = self._last_look + self._batch_seconds - self.clock().steady
            _sleep(urgent, min(batch, wake - time.monotonic()))
            if time.monotonic() >= wake:
                return
            ready = _readable(descriptors, 0)
            stirred = (source for source, each in watched if each in ready)
            if any(self._guard(source.name, source.has_news) is not False for source in stirred):
                return
            self._last_look = self.clock().steady

    def _keep_a_copy(self) -> None:
        now = self.clock()
        settled = (self._guard(sink.name, sink.is_settled) for sink in self.sinks)
        if self.checkpoint.wants_a_copy(now, lambda: all(settled)):
            saved = self.metrics.save()
            self._guard("checkpoint", self.checkpoint.write_copy, self.diagnosis.state, saved, now)

    def _poll(self, source: Source) -> list[Fact]:
        now = self.clock()
        breakdown = self._broken.get(source.name)
        if breakdown is not None and now.steady < breakdown.retry_at:
            return []
        news: list[Fact] = []

        def read() -> bool:
            # What it yields before it raises still counts, since its cursors have moved.
            polled, old = source.poll(now.wall), self.old_news
            news.extend(filterfalse(old.includes, polled) if old else polled)
            return True

        worked = self._guard(source.name, read)
        self._reports |= {fact.source: fact for fact in news if isinstance(fact, facts.SourceReport)}
        if worked and breakdown is not None:
            del self._broken[source.name]
            ok = facts.SourceReport(time=now.wall, source=source.name, state=SourceState.OK)
            news.append(self._reports.get(source.name, ok))
        for fact in news:
            self.tell_sources(fact)
            if isinstance(fact, facts.ProcessEnded) and fact.pid is not None:
                self._tell_ended(fact.pid)
        return news

    def _forget_the_judged(self) -> None:
        state = self.diagnosis.state
        for pid in self._told_ended - state.verdict_due.keys():
            self._told_ended.discard(pid)
            if pid not in state.processes:
                for source in self.sources:
                    self._guard(source.name, source.forget, pid)
                self.forget(pid)

    def _tell_ended(self, pid: int) -> None:
        self._told_ended.add(pid)
        for source in self.sources:
            self._guard(source.name, source.process_ended, pid)

    def _deliver(self, concluded: list[Event]) -> None:
        self._guard("metrics", self.metrics.handle, concluded)
        for sink in self.sinks:
            self._guard(sink.name, sink.handle, concluded)
        for source in self.sources if concluded else ():
            self._guard(source.name, source.learn, concluded)
        roles = (event.incident.role for event in concluded if isinstance(event, events.IncidentReported))
        if self.diagnosis.state.status.failure and Role.ROOT in roles:
            for sink in self.sinks:
                self._guard(sink.name, sink.flush)

    def _breakdowns(self, now: Moment) -> list[Event]:
        self._guard("diagnosis", self.diagnosis.raise_deferred_error)
        found: list[Event] = []
        sources = {source.name for source in self.sources}
        for name, breakdown in list(self._broken.items()):
            if not breakdown.reported:
                breakdown.reported = True
                state, detail = SourceState.BROKEN, breakdown.detail
                found.append(events.SourceChanged(time=now.wall, source=name, state=state, detail=detail))
            elif name not in sources and now.steady > breakdown.retry_at + 60:
                del self._broken[name]
                found.append(events.SourceChanged(time=now.wall, source=name, state=SourceState.OK))
        return found

    def _guard(self, name: str, call: Callable[..., Any], *args: Any) -> Any:
        try:
            return call(*args)
        except Exception as error:
            if name not in self._broken:
                log.exception("%s failed", name)
            breakdown = self._broken.setdefault(name, _Breakdown(repr(error)[:300]))
            breakdown.retry_at = self.clock().steady + RETRY_SECONDS
            return None


def _sleep(descriptors: list[int | None], seconds: float) -> None:
    """A descriptor that is readable cuts it short."""
    if seconds > 0:
        _readable(descriptors, seconds)


def _readable(descriptors: list[int | None], timeout: float) -> set[int]:
    if not hasattr(select, "poll"):
        time.sleep(timeout)
        return set()
    poller = select.poll()
    for descriptor in descriptors:
        if descriptor is not None:
            poller.register(descriptor, select.POLLIN)
    return {descriptor for descriptor, _ in poller.poll(timeout * 1000)}
