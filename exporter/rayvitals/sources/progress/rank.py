"""Turns one rank's readings into pauses. Only a fresh reading can make one overdue."""

from collections.abc import Iterator
from dataclasses import replace

from rayvitals.masking import mask
from rayvitals.rank_pause import Activity, Ending, RankPause
from rayvitals.sources.progress import effort
from rayvitals.sources.progress.effort import Meter, Usage
from rayvitals.sources.progress.reading import Reading, progress_of
from rayvitals.sources.stacks.stack import Stack

#: By now the probe has looked often enough to tell whether the rank waits.
PAUSE_SECONDS = 2.9
#: Twice the longest time between the probe's looks.
SILENT_SECONDS = 6.0
#: A rank that has left is forgotten after the longest that torch waits for it by default.
LEFT_SECONDS = 1800.0
#: A job may stand still in every step. Journals get this many short pauses at once, then one now and then.
KEPT_AT_FIRST, KEPT_EVERY_SECONDS = 10.0, 300.0
STACK_LENGTH = 4000
_WITHOUT_A_PROBE = (Activity.SILENT, Activity.STOPPED)


class Rank:
    def __init__(self, pid: int, session: str, hang_seconds: float, is_visible: bool) -> None:
        self.pid = pid
        #: It may have been working until then. An earlier agent may have watched it before.
        self.watched_since: float | None = None
        self._worked = self._woke = 0.0
        self.pause: RankPause | None = None
        #: Whether the journal has that pause.
        self.is_kept = False
        self.wants_stack = False
        self._session, self._hang_seconds, self._is_visible = session, hang_seconds, is_visible
        self._reading: Reading | None = None
        self._unrenewed = 0.0
        self._silent_since: float | None = None
        self._stack: Stack | None = None
        self._own, self._outside = self._meter(), self._meter()
        self._looked_from_outside = 0.0
        self._seen_stopped = -SILENT_SECONDS
        self._credit, self._credited_at = KEPT_AT_FIRST, 0.0

    def read(self, reading: Reading, now: float, elapsed: float) -> Iterator[RankPause]:
        """Yields each change. `elapsed` is the time since the last call in which the agent itself ran."""
        last, self._reading = self._reading, reading
        if last is not None and last.time == reading.time:
            self._unrenewed += elapsed
        else:
            self._note_work(reading, last)
            self._note_silence(reading, last)
            self._unrenewed = 0.0
        if (old := self.pause) and (old.since != reading.since or self._is_long_gone(reading)):
            yield self._ended(old, reading)
            self.pause, self.is_kept = None, False
        if (new := self._pause(reading, now)) and not self._is_long_gone(reading):
            yield from self._change_to(new, now)

    @property
    def last_call(self) -> float:
        return self._reading.since if self._reading else 0.0

    def take_stack(self, stack: Stack) -> None:
        self._stack, self.wants_stack = stack, False

    def _note_work(self, reading: Reading, last: Reading | None) -> None:
        self.watched_since = self.watched_since or reading.time
        if last is not None and last.since != reading.since:
            self._own, self._outside = self._meter(), self._meter()
        usage = None if reading.cpu is None else Usage(reading.time, reading.cpu, reading.io)
        if usage and self._own.shows_work(usage):
            # The view from outside includes that work, and must not count it again later.
            self._worked, self._outside = reading.time, self._meter()

    def _note_silence(self, reading: Reading, last: Reading | None) -> None:
        """A loop of calls that each hold the GIL lets a reading through now and then, and is one silence."""
        if last is None:
            return
        if self._unrenewed >= SILENT_SECONDS and last.since == reading.since:
            self._silent_since = self._silent_since or last.time
            return
        if self._silent_since or reading.time - last.time >= SILENT_SECONDS:
            # The whole job may have been suspended, and its other ranks need time to wake too.
            self.watched_since = self._woke = reading.time
        self._silent_since = self._stack = None

    def _pause(self, reading: Reading, now: float) -> RankPause | None:
        is_silent = (self._unrenewed >= SILENT_SECONDS or bool(self._silent_since)) and not reading.left
        known_until = reading.time + (self._unrenewed if is_silent or reading.left else 0)
        if known_until - reading.since < PAUSE_SECONDS:
            return None
        activity, since = self._activity(reading, is_silent, known_until, now)
        overdue = activity is not Activity.WORKING and known_until - since >= self._hang_seconds
        stack, where = reading.stack, reading.where
        if activity in _WITHOUT_A_PROBE:
            self.wants_stack = self._is_visible and self._stack is None
            if self.wants_stack:
                return None
            stack, where = (self._stack.text, self._stack.where) if self._stack else ("", None)
        return RankPause(
            since=reading.since,
            activity=activity,
            activity_since=since,
            overdue=overdue,
            stack=stack,
            where=where,
        )

    def _activity(
        self, reading: Reading, is_silent: bool, until: float, now: float
    ) -> tuple[Activity, float]:
        if reading.left:
            return Activity.LEFT, reading.since
        if is_silent and self._is_visible and effort.is_stopped(self.pid):
            self._seen_stopped = now
        # Once it is woken or killed, it stays silent for a moment, and that is no sign of a held GIL.
        if is_silent and now - self._seen_stopped < SILENT_SECONDS:
            return Activity.STOPPED, reading.time
        # Work comes in bursts, so a rank counts as working for a while after each.
        grace = self._hang_seconds / 2
        if reading.waits and not is_silent:
            # A thread that waits for a device spins, so there the CPU shows nothing.
            is_busy = not reading.on_device and self._worked > max(reading.since + 2, until - grace)
            is_blocked = all(wait.seen for wait in reading.waits) and not is_busy
            return Activity.BLOCKED if is_blocked else Activity.WAITING, max(reading.since, self._woke)
        began = (self._silent_since or reading.time) if is_silent else reading.since
        quiet_since = max(began, reading.new_place, self._worked, self.watched_since or 0)
        if self._works_out_of_sight(quiet_since, now):
            self._worked = quiet_since = until
        has_worked = self._worked > reading.since + 2 and not is_silent
        if has_worked and until - quiet_since < grace:
            return Activity.WORKING, reading.since
        return Activity.SILENT if is_silent else Activity.IDLE, quiet_since

    def _works_out_of_sight(self, quiet_since: float, now: float) -> bool:
        """It takes milliseconds to ask, so it is asked twice before a rank is overdue, and seldom after."""
        quiet, step = now - quiet_since, self._hang_seconds / 3
        if quiet > 2 * self._hang_seconds:
            step *= 3
        if not self._is_visible or quiet < step or now - self._looked_from_outside < step:
            return False
        self._looked_from_outside = now
        return self._outside.shows_work(effort.seen_from_outside(self.pid, now))

    def _change_to(self, new: RankPause, now: float) -> Iterator[RankPause]:
        old, was_kept = self.pause, self.is_kept
        is_long = new.overdue or now - new.since >= self._hang_seconds / 2
        self.is_kept = was_kept or is_long or (old is None and self._has_credit(now))
        if old and (old.activity, old.overdue, was_kept) == (new.activity, new.overdue, self.is_kept):
            return
        assert self._reading is not None
        groups = progress_of(
            self._reading, self._session, new.activity in (Activity.BLOCKED, Activity.WAITING)
        )
        stack, where = mask(new.stack[:STACK_LENGTH]), new.where and mask(new.where)
        self.pause = replace(new, groups=groups, stack=stack, where=where)
        yield self.pause

    def _ended(self, old: RankPause, reading: Reading) -> RankPause:
        calls = {each.group: each.calls for each in progress_of(reading, self._session, with_waits=False)}
        # A rank may make its last calls and destroy its groups between two looks.
        has_just_left = reading.left and old.activity is not Activity.LEFT
        moved_in = tuple(
            each.group for each in old.groups if has_just_left or calls.get(each.group, 0) > each.calls
        )
        # A wait that ends without another call may have timed out.
        self.is_kept |= (
            bool(old.waits)
            and (reading.left or not moved_in)
            and self._has_credit(reading.time, owing=KEPT_AT_FIRST)
        )
        return replace(old, ending=Ending.WENT_ON, moved_in=moved_in)

    def _has_credit(self, now: float, owing: float = 0) -> bool:
        self._credit = min(self._credit + max(now - self._credited_at, 0) / KEPT_EVERY_SECONDS, KEPT_AT_FIRST)
        self._credited_at = now
        if self._credit + owing < 1:
            return False
        self._credit -= 1
        return True

    def _is_long_gone(self, reading: Reading) -> bool:
        return reading.left and self._unrenewed > self._hang_seconds + LEFT_SECONDS

    def _meter(self) -> Meter:
        return Meter(self._hang_seconds / 4)
