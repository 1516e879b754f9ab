"""The series of ranks that stand still, from which PromQL finds the rank that a blocked group waits for."""

from collections.abc import Iterable

from rayvitals.diagnosis.late_rank import standing
from rayvitals.events import PauseChanged
from rayvitals.rank_pause import GroupProgress
from rayvitals.sinks.metrics import catalog
from rayvitals.sinks.metrics.job_labels import own_labels, safe_job, safe_place
from rayvitals.sinks.metrics.series import Series, tidy

#: Places of a rank in a group. A dropped one can only keep an alert from firing, or from naming a rank.
MOST_PLACES = 128


class PauseSeries:
    def __init__(self, latest: Iterable[PauseChanged] = ()) -> None:
        self.latest = {event.whose: event for event in latest}

    def change(self, event: PauseChanged) -> int:
        """Returns how many places it newly puts over the cap."""
        before = self._count()
        if event.pause.ending:
            self.latest.pop(event.whose, None)
        else:
            self.latest[event.whose] = event
        return max(0, self._count() - max(before, MOST_PLACES))

    def read(self, sizes: Series, members: Series) -> list[Series]:
        """Also adds to the groups' sizes and members, which are capped hard once a group is set up."""
        blocked, calls = Series(catalog.BLOCKED_SINCE), Series(catalog.CALLS)
        for event, progress in sorted(self._places(), key=_importance)[:MOST_PLACES]:
            pause, process, group = event.pause, event.process, tidy(progress.group[:32])
            job = process.submission_id or process.job_id
            owner = {"ray_job": safe_job(job), **own_labels(process.labels)} if job else {}
            place = owner | {"group": group, "rank": str(progress.rank)}
            sizes.set(group, value=progress.size)
            members.put(place, 1)
            if progress.waits:
                blocked.put(place, pause.since)
            if pause.overdue:
                labels = {
                    "group": group,
                    "world": tidy(progress.world[:32]),
                    "world_rank": str(progress.world_rank),
                    "state": standing(pause, progress).value,
                    "peer": {None: "none", -1: "unknown"}.get(progress.peer, str(progress.peer)),
                }
                if pause.where and not pause.waits:
                    labels["where"] = safe_place(pause.where)
                calls.put(owner | labels, progress.calls)
        return [blocked, calls]

    def _places(self) -> list[tuple[PauseChanged, GroupProgress]]:
        return [(event, each) for event in self.latest.values() for each in event.pause.groups]

    def _count(self) -> int:
        return sum(len(event.pause.groups) for event in self.latest.values())


def _importance(place: tuple[PauseChanged, GroupProgress]) -> tuple[bool, ...]:
    """A group that was in use when the rank stopped is the likeliest to be waiting for it."""
    _, progress = place
    is_world, was_in_use = progress.group == progress.world, progress.calls > progress.earlier_calls
    return not progress.waits, not is_world, not was_in_use, not progress.calls
