"""Facts in, events out. The same facts at the same moments always give the same events."""

from collections.abc import Iterable

from rayvitals import events, facts
from rayvitals.diagnosis.node import (
    collectives,
    deaths,
    hangs,
    jobs,
    lost_children,
    nccl_timings,
    relays,
    signals,
    symptoms,
)
from rayvitals.diagnosis.node.incident_log import IncidentLog
from rayvitals.diagnosis.node.routing import route
from rayvitals.diagnosis.node.state import Moment, ProcessRecord, State
from rayvitals.node import Node


class Diagnosis:
    def __init__(self, node: Node, stall_seconds: float, state: State | None = None) -> None:
        self.node = node
        self.state = state or State()
        self._stall_seconds = stall_seconds
        self._deferred_error: Exception | None = None

    def step(self, news: Iterable[facts.Fact], now: Moment, last: bool = False) -> list[events.Event]:
        """With `last`, nothing waits for more evidence."""
        log = IncidentLog(self.node, self.state, now, self._stall_seconds)
        for fact in sorted(nccl_timings.dated_within_their_calls(list(news)), key=_order):
            try:
                route(log, fact)
            except Exception as error:
                self._deferred_error = error
        try:
            deaths.judge_due(log, everything=last)
            self._settle(log, last)
            jobs.publish_due(log, everything=last)
            if last and self.state.status.raylet_ended is not None:
                jobs.end_with_the_node(log)
            collectives.report_stalls(log)
            hangs.report_hangs(log)
        except Exception as error:
            self._deferred_error = error
        return log.events

    def raise_deferred_error(self) -> None:
        """Raises the last exception that `step` caught so that it could go on to the other facts."""
        error, self._deferred_error = self._deferred_error, None
        if error is not None:
            raise error

    def _settle(self, log: IncidentLog, last: bool) -> None:
        now = log.now
        for pid, due in list(self.state.settle_due.items()):
            process = self.state.processes[pid]
            if last or (due <= now.steady and not self._may_follow_a_death(process)):
                del self.state.settle_due[pid]
                signals.settle(log, process)
                symptoms.settle(log, process)
            elif due <= now.steady:
                self.state.settle_due[pid] = now.steady + 0.05

    def next_due(self) -> float | None:
        """The steady time at which `step` has something to do even without news."""
        state = self.state
        stalls = collectives.stall_deadlines(state)
        waits = (state.verdict_due, state.settle_due, state.outcome_due)
        return min([*(due for wait in waits for due in wait.values()), *stalls], default=None)

    def _may_follow_a_death(self, process: ProcessRecord) -> bool:
        """A rank that lost its peer, or a driver its worker, waits for that verdict, to point to it."""
        if relays.awaits_a_worker(self.state, process) or lost_children.awaits_a_child(self.state, process):
            return True
        if not (process.symptoms and process.memberships):
            return False
        ended = (self.state.processes[pid] for pid in self.state.verdict_due if pid != process.pid)
        return any(other.memberships.keys() & process.memberships.keys() for other in ended)


def _order(fact: facts.Fact) -> tuple[float, int]:
    """By time, except that a process starts before anything else that is dated to the same moment."""
    if isinstance(fact, facts.ChildStarted):
        return fact.time, 0
    if isinstance(fact, facts.ProcessStarted):
        return fact.time - 0.05, 0
    return fact.time, 2 if isinstance(fact, facts.ProcessEnded) else 1
