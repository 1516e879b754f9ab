"""Ranks that pause, and a table of whom their group then waits for, for Python and PromQL alike."""

from dataclasses import dataclass, field

import msgspec

from rayvitals.diagnosis.identifiers import group_id
from rayvitals.rank_pause import Activity, RankPause
from rayvitals.sources.progress.reading import Reading, Wait, progress_of

SESSION, JOB, ADDRESS = "s", "01000000", "192.0.2.1:29500"
WORLD = group_id(SESSION, JOB, ADDRESS, None)
#: The answer where every rank of a group is blocked.
ALL = "all"


@dataclass
class Paused:
    activity: Activity
    #: The calls begun in each group, by its ranks as a string of digits. "" is the world.
    calls: dict[str, int]
    #: The groups that it waits in.
    waits: tuple[str, ...] = ()
    call: str | None = None
    peer: int | None = None
    overdue: bool = True
    stack: str = field(default="/job/train.py:7 in step")

    def pause(self, rank, size, since=0.0):
        groups = [(name, ADDRESS, [*map(int, name)] or None, len(name) or size, rank) for name in self.calls]
        reading = Reading(
            time=0,
            since=0,
            job_id=JOB,
            calls=[(count, max(count - 8, 0)) for count in self.calls.values()],
            groups=msgspec.Raw(msgspec.json.encode(groups)),
            waits=[Wait([*self.calls].index(name), self.call, self.peer, True) for name in self.waits],
        )
        return RankPause(
            since=since,
            activity=self.activity,
            activity_since=since,
            overdue=self.overdue,
            groups=progress_of(reading, SESSION, with_waits=True),
            stack=self.stack,
            where=self.stack or None,
        )


def _counts(calls):
    return {"": calls} if isinstance(calls, int) else {"": 0, **calls}


def blocked(calls, *groups, call="all_reduce", activity=Activity.BLOCKED, **more):
    return Paused(activity, _counts(calls), groups or ("",), call, **more)


def presumed(calls, *groups):
    return blocked(calls, *groups, call=None, activity=Activity.WAITING)


def receives(calls, peer):
    return blocked(calls, call=None, peer=peer)


def outside(activity):
    overdue = activity is not Activity.WORKING
    return lambda calls, **more: Paused(activity, _counts(calls), **{"overdue": overdue, **more})


idle, working, silent, stopped, left = map(
    outside, (Activity.IDLE, Activity.WORKING, Activity.SILENT, Activity.STOPPED, Activity.LEFT)
)
#: A rank that goes on making calls, or whose node cannot be read.
UNSEEN = None

LATE_RANKS = {
    "a rank sleeps": ([blocked(6), blocked(6), idle(5)], [2]),
    "two ranks sleep": ([blocked(6), idle(5), idle(5)], [1, 2]),
    "a rank is late for the first collective": ([blocked(1), idle(0)], [1]),
    "a rank has left the group": ([blocked(6), left(5)], [1]),
    "a rank sleeps and a third node cannot be read": ([blocked(6), UNSEEN, idle(5)], [2]),
    "a rank sleeps while another works": ([blocked(6), working(5), idle(5)], [2]),
    "a rank works": ([blocked(6), blocked(6), working(5)], []),
    "a rank has only just stopped working": ([blocked(6), idle(5, overdue=False)], []),
    "the wait has only just begun": ([blocked(6, overdue=False), idle(5)], []),
    "the late rank's node cannot be read": ([blocked(6), blocked(6), UNSEEN], []),
    "the group rests between phases": ([idle(5), idle(5)], []),
    "the group rests after uneven sends": ([idle(9), idle(5), idle(7)], []),
    "a rank has done its part of a gather while another works": ([blocked(6), idle(6), working(5)], []),
    "a rank holds the GIL": ([blocked(6), silent(3)], [1]),
    "a rank holds the GIL while another works": ([blocked(6), silent(3), working(5)], []),
    "a rank holds the GIL while another sleeps": ([blocked(6), silent(3), idle(5)], [2]),
    "every rank holds the GIL": ([silent(3), silent(4)], []),
    "a rank is stopped": ([blocked(6), stopped(3), UNSEEN], [1]),
    "a rank is stopped inside the collective": ([blocked(6), stopped(6), UNSEEN], [1]),
    "a rank sleeps after uneven sends": ([blocked(6), blocked(2), idle(9)], [2]),
    "a sender sleeps": ([receives(1, peer=1), idle(4), idle(0)], [1]),
    "a sender works while a bystander rests": ([receives(5, peer=1), working(4), idle(0)], []),
    "two ranks receive from each other while a third rests": ([receives(1, 1), receives(1, 0), idle(0)], []),
    "a rank receives from anyone and all rest": ([receives(1, peer=-1), idle(4)], [1]),
    "all are in one collective": ([blocked(6), blocked(6)], ALL),
    "all are in different collectives": ([blocked(6), blocked(6), blocked(6, call="barrier")], ALL),
    "all are in a long transfer": ([presumed(6), blocked(6)], []),
    "a chain of subgroups": (
        [blocked({"01": 3}, "01"), blocked({"01": 2, "12": 3}, "12"), idle({"12": 2})],
        [2],
    ),
    "a chain that ends in work": (
        [blocked({"01": 3}, "01"), blocked({"01": 2, "12": 3}, "12"), working({"12": 2})],
        [],
    ),
    "a chain that ends in work, beside a rank that holds the GIL": (
        [blocked({"": 1}), blocked({"12": 3}, "12"), working({"12": 2}), silent({"": 1})],
        [],
    ),
    "subgroups wait for each other in a circle": (
        [
            blocked({"01": 1, "02": 0}, "01"),
            blocked({"01": 0, "12": 1}, "12"),
            blocked({"02": 1, "12": 0}, "02"),
        ],
        ALL,
    ),
    "a subgroup is blocked while the rest work": (
        [blocked({"01": 3}, "01"), blocked({"01": 3}, "01"), working(0)],
        ALL,
    ),
    "under NCCL ranks have enqueued different numbers of calls": ([blocked(9), blocked(7), idle(5)], [2]),
    "under NCCL a whole subgroup waits, but one of it for a rank that works": (
        [blocked({"01": 3}, "01"), blocked({"01": 3, "12": 3}, "01", "12"), working({"12": 2})],
        [],
    ),
    "under NCCL without a recorder a rank sleeps": ([presumed(9), presumed(7), idle(5)], [2]),
    "under NCCL without a recorder all spin": ([presumed(6), presumed(6)], []),
    "under NCCL without a recorder one spins and is not ahead": ([presumed(6), idle(6)], []),
}
