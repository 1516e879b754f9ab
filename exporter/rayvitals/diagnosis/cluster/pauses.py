"""Every rank's pauses, and which of them went on at the same time.

Nodes' clocks are never compared. Pauses are matched by the ranks' counts of calls, and by their lengths.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from rayvitals.causes import Cause
from rayvitals.diagnosis.late_rank import Rank
from rayvitals.events import PauseChanged, Process
from rayvitals.incident import Child, Incident
from rayvitals.node import Node
from rayvitals.rank_pause import Activity, Ending, GroupProgress, RankPause

#: How much later than a change an agent may tell of it.
LAG_SECONDS = 4.0


@dataclass(eq=False)
class PauseRecord:
    """All that a journal says of one pause."""

    node: Node
    process: Process
    child: Child | None
    whose: str
    #: By the time at which each was reported.
    states: dict[tuple[float, bool], RankPause] = field(default_factory=dict)
    #: The incidents with which its wait ended.
    errors: list[Incident] = field(default_factory=list)

    def add(self, event: PauseChanged) -> None:
        self.states[event.time, event.pause.ending is not None] = event.pause
        vars(self).pop("_in_order", None)

    @cached_property
    def _in_order(self) -> list[tuple[float, RankPause]]:
        ordered = sorted(self.states.items(), key=lambda item: item[0][::-1])
        return [(time, state) for (time, _), state in ordered]

    @property
    def last(self) -> RankPause:
        return self._in_order[-1][1]

    @property
    def last_time(self) -> float:
        return self._in_order[-1][0]

    @property
    def last_overdue(self) -> RankPause | None:
        return next((state for _, state in reversed(self._in_order) if state.overdue), None)

    @property
    def is_open(self) -> bool:
        return self.last.ending is None

    @property
    def seconds(self) -> float:
        """Up to its latest report."""
        return self.last_time - self.last.since

    @property
    def timed_out(self) -> bool:
        return any(error.cause is Cause.COLLECTIVE_TIMEOUT for error in self.errors)

    @property
    def went_on(self) -> bool:
        """It ended well."""
        return self.last.ending is Ending.WENT_ON and not self.errors

    @property
    def overdue_seconds(self) -> float:
        """From when it was first overdue to its end."""
        return self.last_time - next(
            (time for time, state in self._in_order if state.overdue), self.last_time
        )

    @property
    def seconds_after_overdue(self) -> float:
        """From when it was last overdue to its end."""
        until = self.last_time
        for time, state in reversed(self._in_order):
            if state.overdue:
                break
            until = time
        return self.last_time - until


class Timeline:
    def __init__(self, records: Iterable[PauseRecord]) -> None:
        #: By group, then by rank, oldest first.
        self._records: dict[str, dict[int, list[tuple[PauseRecord, GroupProgress]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for record in sorted(records, key=lambda record: record.last.since):
            for progress in record.last.groups:
                self._records[progress.group][progress.world_rank].append((record, progress))

    def during(self, first: PauseRecord) -> dict[Rank, PauseRecord]:
        """How the ranks stood during this wait: those that it is for, and all who wait with them."""
        reached = {first.whose: first}
        queue, asked = [first], set[str]()
        for record in queue:
            for progress in sorted(record.last.groups, key=lambda each: not each.waits):
                if progress.group in asked or not (
                    progress.waits or not record.last.waits or progress.holds_waits
                ):
                    continue
                asked.add(progress.group)
                for other in self._beside(first, progress):
                    if reached.setdefault(other.whose, other) is other and other is not first:
                        queue.append(other)
        return {
            Rank(each.node, each.process, _state_during(first, each), each.child): each
            for each in reached.values()
        }

    def _beside(self, first: PauseRecord, progress: GroupProgress) -> Iterator[PauseRecord]:
        for rank, known in self._records[progress.group].items():
            if rank != progress.world_rank and (found := _match(first, progress, known)):
                # A rank that died early in the wait has a verdict of its own, which explains the timeout.
                died_early = found.last.ending is Ending.PROCESS_ENDED and found.seconds < first.seconds / 2
                if not (first.timed_out and died_early and not found.last_overdue):
                    yield found


def _match(
    first: PauseRecord, own: GroupProgress, known: list[tuple[PauseRecord, GroupProgress]]
) -> PauseRecord | None:
    """The pause of one other rank in the group of which `own` tells."""
    latest = known[-1][0]
    if first.is_open and latest.is_open:
        return latest
    near = [
        (record, progress)
        for record, progress in known
        if progress.calls >= own.earlier_calls and own.calls >= progress.earlier_calls
    ]
    if first.is_open:
        return next((record for record, _ in near[-1:] if record is latest and not record.went_on), None)
    for record, progress in reversed(near):
        is_same_call = own.waits and progress.calls == own.calls
        is_ahead = not own.waits and progress.calls > own.calls
        if record.last.waits and (not record.went_on or (progress.waits and (is_same_call or is_ahead))):
            return record
    for record, progress in reversed(near):
        is_inside = (
            record.last.activity in (Activity.SILENT, Activity.STOPPED) and progress.calls == own.calls
        )
        if own.waits and not progress.waits and (progress.calls < own.calls or is_inside):
            # A rank that went on elsewhere came to this call later, if ever.
            has_come = is_inside or bool(record.last.waits) or own.group in record.last.moved_in
            return record if has_come or not record.went_on else None
    return latest if not (first.went_on or latest.went_on) and known[-1][1].world_rank == own.peer else None


def _state_during(first: PauseRecord, record: PauseRecord) -> RankPause:
    if first.timed_out:
        # torch has given up, whatever our own threshold is. Work keeps its excuse until nobody else is late.
        state = record.last_overdue or record.last
        return replace(state, overdue=state.activity is not Activity.WORKING)
    if record.last.ending is not Ending.WENT_ON or record.last_overdue is None:
        return record.last
    # Both ended when the late rank came, so their lengths tell whether they were overdue together.
    was_together = record.seconds_after_overdue <= first.overdue_seconds + LAG_SECONDS
    return record.last_overdue if was_together or not first.went_on else record.last
