"""A pause: a time in which a rank begins no collective call. Most are harmless."""

from dataclasses import dataclass

from rayvitals.causes import Label


class Activity(Label):
    """What a rank does meanwhile."""

    #: It is in a collective that has not finished, and does nothing else.
    BLOCKED = "blocked"
    #: It is in one but busy, as in a long transfer, or it only stands where it would wait for one.
    WAITING = "waiting"
    WORKING = "working"
    IDLE = "idle"
    #: The probe's thread has not run, so something holds the GIL.
    SILENT = "silent"
    STOPPED = "stopped"
    #: It has destroyed its groups, or its Python is exiting.
    LEFT = "left"


class Ending(Label):
    #: It began another call, or its wait is over.
    WENT_ON = "went_on"
    PROCESS_ENDED = "process_ended"


@dataclass(frozen=True, kw_only=True)
class GroupProgress:
    """How far a rank has come in one of its groups."""

    group: str
    #: The group itself, unless it is a subgroup.
    world: str
    size: int
    rank: int
    world_rank: int
    #: How many calls it has begun, and how many that was a few looks before it stopped.
    calls: int
    earlier_calls: int = 0
    waits: bool = False
    #: The collective that it waits in, where that is certain.
    call: str | None = None
    #: In a send or a receive, the other rank in the world, or -1 if that is not known.
    peer: int | None = None
    #: Whether every group that the rank waits in is this one or a part of it.
    holds_waits: bool = False


@dataclass(frozen=True, kw_only=True)
class RankPause:
    #: When it began, by its node's clock. With the process, this names it.
    since: float
    activity: Activity
    activity_since: float
    #: The activity has lasted for RAYVITALS_HANG_SECONDS. Work is never overdue.
    overdue: bool = False
    groups: tuple[GroupProgress, ...] = ()
    stack: str = ""
    where: str | None = None
    ending: Ending | None = None
    #: The groups in which it had begun another call when it went on.
    moved_in: tuple[str, ...] = ()

    @property
    def waits(self) -> tuple[GroupProgress, ...]:
        return tuple(progress for progress in self.groups if progress.waits)

    def progress_in(self, group: str) -> GroupProgress | None:
        return next((progress for progress in self.groups if progress.group == group), None)
