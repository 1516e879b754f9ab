"""Looks at the groups about once a second, and leaves the latest reading in a file for the agent.

The file is written over in place, so its age tells the agent that the rank has gone silent, and a rank whose
agent is away does not fill its spool. `sources/progress/reading.py` has the format.
"""

import atexit
import json
import os
import time
import zlib
from collections import deque
from contextlib import suppress

from rayvitals.probe import background, family, records, setups, spool, stacks
from rayvitals.probe.progress import threads, waits
from rayvitals.probe.progress.groups import Group, Groups
from rayvitals.probe.progress.threads import Position
from rayvitals.probe.progress.waits import Wait
from rayvitals.settings import read_settings
from rayvitals.settings.sources import SourceName
from rayvitals.system import layout

TIMER = "progress"
#: The time between looks grows with their cost: with the number of groups, and in a long pause.
LOOK_SECONDS, SECONDS_PER_GROUP, LONGEST_LOOK_SECONDS = 1.0, 0.05, 3.0
LONG_PAUSE_SECONDS = 6.0
#: Without a recorder, a thread that spins on a device is taken to wait only this soon after a collective.
RUN_AHEAD_SECONDS = 10.0
SPINNING_SHARE = 0.3
MOST_PLACES = 1024
SHOWN_THREADS = 3


class Watch:
    def __init__(self, world: records.Membership, path: str) -> None:
        self._groups, self._recorder = Groups(world), waits.Recorder()
        self._job_id, self._path = world.job_id, path
        self._calls: dict[Group, int] = {}
        #: The counts at the last few looks that found them changed.
        self._earlier: deque[dict[Group, int]] = deque(maxlen=4)
        self._described = b"[]"
        self._looked = self._since = self._moved = self._new_place = time.time()
        self._cpu, self._still_looks = 0.0, 0
        self._positions: list[Position] = []
        self._seen: set[int] = set()
        self._waits: list[Wait] = []

    def look(self) -> float:
        """Returns the time until the next look."""
        now, seconds = time.time(), LOOK_SECONDS + SECONDS_PER_GROUP * len(self._calls)
        if self._has_moved() or setups.is_in_setup():
            self._since = self._moved = now
            self._positions, self._waits, self._seen, self._still_looks = [], [], set(), 0
            self._write(now, {})
        else:
            self._write(now, self._pause(now))
            seconds *= 2 if now - self._since > LONG_PAUSE_SECONDS else 1
        self._looked = now
        return min(seconds, LONGEST_LOOK_SECONDS)

    def leave(self) -> None:
        now = time.time()
        # Groups that have been destroyed keep their last counts.
        counted = self._groups.count_calls()
        self._calls = {group: counted.get(group, count) for group, count in self._calls.items()}
        self._since = now
        self._write(now, {"left": True})

    def remove_file(self) -> None:
        """A reading that is no longer renewed would make the rank seem to be stuck."""
        with suppress(OSError):
            os.unlink(self._path)

    def _has_moved(self) -> bool:
        calls = self._groups.count_calls()
        if calls == self._calls:
            return False
        if list(calls) != list(self._calls):
            described = [(each.name, each.address, each.ranks, each.size, each.world_rank) for each in calls]
            self._described = json.dumps(described).encode()
        self._earlier.append(self._calls)
        self._calls = calls
        return True

    def _pause(self, now: float) -> dict[str, object]:
        cpu = _jobs_cpu_seconds()
        found = self._find_waits(now, spins=cpu - self._cpu >= SPINNING_SHARE * (now - self._looked))
        self._still_looks += 1
        # It takes two looks to see that a thread stands still, so a wait found by then began with the pause.
        if self._still_looks > 2 and {wait.group for wait in found} != {wait.group for wait in self._waits}:
            self._since = self._looked
        self._waits, self._cpu = found, cpu
        index = {group: number for number, group in enumerate(self._calls)}
        shown = [position.places for position in self._positions[:SHOWN_THREADS]]
        return {
            "waits": [(index[wait.group], *wait[1:]) for wait in found],
            "on_device": any(wait.group.is_on_device for wait in found),
            "cpu": cpu,
            "io": _io_bytes(),
            "new_place": self._new_place,
            "stack": "\n\n".join(map(stacks.format_places, shown)),
            "where": stacks.users_place(shown[0]) if shown else None,
        }

    def _find_waits(self, now: float, spins: bool) -> list[Wait]:
        frames = stacks.current_frames()
        positions = threads.positions(frames)
        still = [position for position in positions if position in self._positions]
        self._note_places([position.places for position in still] if positions else [()])
        calls = {each: waits.in_torch_call(each, frames[each.thread], self._groups) for each in still}
        frames.clear()
        self._positions = sorted(positions, key=lambda position: calls.get(position) is None)
        found = {wait.group: wait for wait in calls.values() if wait and wait.group in self._calls}
        on_device = any(group.is_on_device for group in self._calls)
        if not still or (found and not on_device):
            return list(found.values())
        in_backward = any(map(waits.is_in_backward, still))
        unfinished = self._recorder.unfinished(self._calls, in_backward)
        if unfinished is None and not found and (in_backward or (on_device and spins and still == positions)):
            return self._presumed_waits(now)
        return list(({wait.group: wait for wait in unfinished or ()} | found).values())

    def _presumed_waits(self, now: float) -> list[Wait]:
        """In any of the groups that were called last. The other ranks' counts tell which."""
        if not self._waits and now - self._moved > RUN_AHEAD_SECONDS:
            return []
        before = self._earlier[0] if self._earlier else {}
        return [
            Wait(group, seen=False) for group, count in self._calls.items() if count > before.get(group, 0)
        ]

    def _note_places(self, still: list[tuple[stacks.Place, ...]]) -> None:
        """A thread that settles at a new place is getting on, as is one that ends. One that polls is not."""
        new = set(map(hash, still)) - self._seen
        if new and len(self._seen) < MOST_PLACES:
            self._seen |= new
            self._new_place = self._looked

    def _write(self, now: float, more: dict[str, object]) -> None:
        before = self._earlier[0] if self._earlier else {}
        reading = {
            "time": now,
            "since": self._since,
            "job_id": self._job_id,
            "calls": [(count, before.get(group, 0)) for group, count in self._calls.items()],
            **more,
        }
        body = b'%b, "groups": %b}' % (json.dumps(reading)[:-1].encode(), self._described)
        flags = os.O_WRONLY | os.O_CREAT | sum(getattr(os, flag, 0) for flag in _CAREFULLY)
        try:
            descriptor = os.open(self._path, flags, 0o660)
            try:
                os.write(descriptor, b"%08x %b\n" % (zlib.crc32(body), body))
            finally:
                os.close(descriptor)
        except OSError:
            self.remove_file()


_CAREFULLY = ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY")
#: The one watch of this process, by pid, so that a forked child has none.
_watches: dict[int, Watch] = {}
_exiting: list[bool] = []


def start(world: records.Membership) -> None:
    """Call it on the probe's thread, once torch's default group exists."""
    disabled = read_settings(os.environ).disabled
    if (place := _place()) is None or _exiting or SourceName.PROGRESS in disabled:
        return
    session_dir, node_id = place
    folder = os.path.join(session_dir, layout.WORK, layout.PROGRESS)
    with suppress(OSError):
        os.mkdir(folder, 0o770)
        os.chmod(folder, 0o2770)
    path = os.path.join(folder, layout.progress_name(node_id, os.getpid()))
    _watches[os.getpid()] = Watch(world, path)
    atexit.unregister(_stop_at_exit)
    atexit.register(_stop_at_exit)
    _look()
    with suppress(OSError):
        os.chmod(path, 0o660)


def stop() -> None:
    """Call it on the probe's thread."""
    background.cancel(TIMER)
    if watch := _watches.pop(os.getpid(), None):
        watch.leave()


def _place() -> tuple[str, str] | None:
    """The session folder and the node id."""
    if spool.current is not None and spool.active():
        return spool.current.session_dir, os.path.basename(spool.current.path).partition("_")[0]
    return family.place


def _look() -> None:
    if _exiting or (watch := _watches.get(os.getpid())) is None:
        return
    try:
        background.later(TIMER, watch.look(), _look)
    except Exception as error:
        del _watches[os.getpid()]
        watch.remove_file()
        text = "the progress of torch's groups"
        spool.note_once(text, records.HookFailed(text=text, reason=repr(error)[:300]))


def _stop_at_exit() -> None:
    """Waits for our thread: one that comes back from torch once Python is finalizing aborts the process."""
    _exiting.append(True)
    if os.getpid() in _watches:
        background.run(stop)


def _jobs_cpu_seconds() -> float:
    """Of the process and the children that it has waited for, without this thread's."""
    times = os.times()
    return time.process_time() - time.thread_time() + times.children_user + times.children_system


def _io_bytes() -> int:
    with suppress(OSError), open("/proc/self/io", "rb", buffering=0) as counters:
        _, read, _, written = counters.read(256).split()[:4]
        return int(read) + int(written)
    return 0
