"""What lets a restarted or upgraded agent carry on where the last one was.

The first line is a copy of the diagnosis state, the metrics and the sources' cursors. Each later line is
one tick: the facts that came, and the cursors that moved.
"""

import logging
import os
from collections import UserDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from rayvitals import facts
from rayvitals.diagnosis.node.state import Moment, State
from rayvitals.facts import Fact
from rayvitals.system.private_files import Folder

#: Of the first line. Ticks hold only facts, whose fields are public and never change.
VERSION = 2
#: The ticks are folded into a new copy once they outweigh this, and the copy itself.
TICK_BYTES = 1 << 20
#: How long cursors that moved without news may go unsaved, and how long after a failed copy to try again.
PAUSE_SECONDS = 5.0
_FACTS = {
    name: kind for name, kind in vars(facts).items() if isinstance(kind, type) and issubclass(kind, Fact)
}
_DAMAGE = (OSError, KeyError, TypeError, AttributeError, ValueError, RecursionError, msgspec.MsgspecError)

log = logging.getLogger("rayvitals")


class TrackedCursors(UserDict[str, int]):
    def __init__(self) -> None:
        super().__init__()
        #: What has changed since the last tick was written. None stands for a deletion.
        self.unsaved: dict[str, int | None] = {}

    def __setitem__(self, key: str, value: int) -> None:
        self.data[key] = self.unsaved[key] = value

    def __delitem__(self, key: str) -> None:
        del self.data[key]
        self.unsaved[key] = None


class Copy(msgspec.Struct):
    version: int
    diagnosis: State
    metrics: Any
    cursors: dict[str, int]


class _Versioned(msgspec.Struct):
    version: int = 1


class _Tick(msgspec.Struct):
    now: Moment
    news: list[tuple[str, msgspec.Raw]]
    cursors: dict[str, int | None]
    last: bool = False


class Checkpoint:
    """Best effort: without a writable folder the agent works on, and a restart reads the logs anew."""

    def __init__(self, folder: Folder | None, node_id: str) -> None:
        self.cursors = TrackedCursors()
        #: How often a part of the file could not be read.
        self.discarded = 0
        self._folder = folder
        self._name = f"state-{node_id}.jsonl"
        self._descriptor: int | None = None
        self._copy_bytes = self._tick_bytes = 0
        self._next_try = self._last_tick = 0.0

    def last_written(self) -> float:
        """0 if there is no file, or none that can be read."""
        if self._folder is not None and self._copy_bytes:
            with suppress(OSError):
                return self._folder.stat(self._name).st_mtime
        return 0.0

    def start_afresh(self) -> None:
        """Gives up what was read. The next tick writes a new copy."""
        self.close()
        self.cursors.data, self._copy_bytes, self._tick_bytes = {}, 0, 0
        self.discarded = 1

    def read_copy(self) -> Copy | None:
        if self._folder is None:
            return None
        try:
            with open(self._folder.open_file(self._name, os.O_RDONLY), "rb") as file:
                line = file.readline()
            copy = _decode_copy(line)
        except FileNotFoundError:
            return None
        except _DAMAGE as error:
            self._discard("it", error)
            return None
        self.cursors.data, self._copy_bytes = copy.cursors, len(line)
        return copy

    def read_ticks(self) -> Iterator[tuple[list[Fact], Moment, bool]]:
        """After `read_copy`. A torn tick is cut off with its cursors, so its sources are read again."""
        if self._folder is None or not self._copy_bytes:
            return
        try:
            with open(self._folder.open_file(self._name, os.O_RDONLY), "rb") as file:
                file.seek(self._copy_bytes)
                while (line := file.readline()).endswith(b"\n"):
                    tick = msgspec.json.decode(line, type=_Tick)
                    news = [msgspec.json.decode(raw, type=_FACTS[kind]) for kind, raw in tick.news]
                    self._apply(tick.cursors)
                    self._tick_bytes += len(line)
                    yield news, tick.now, tick.last
        except _DAMAGE as error:
            self._discard("its end", error)
        try:
            self._descriptor = self._folder.open_file(self._name, os.O_WRONLY | os.O_APPEND)
            os.ftruncate(self._descriptor, self._copy_bytes + self._tick_bytes)
        except OSError:
            self.close()

    def wants_a_copy(self, now: Moment, sinks_are_settled: Callable[[], bool]) -> bool:
        """A restart gives the sinks what they missed from the ticks, so a copy waits a while for them."""
        if self._folder is None or now.steady < self._next_try:
            return False
        room = max(TICK_BYTES, self._copy_bytes)
        overdue = self._descriptor is None or self._tick_bytes > 4 * room
        return overdue or (self._tick_bytes > room and sinks_are_settled())

    def is_behind(self, now: Moment) -> bool:
        return bool(self.cursors.unsaved) and now.steady > self._last_tick + PAUSE_SECONDS

    def write_copy(self, state: State, metrics: Any, now: Moment) -> None:
        assert self._folder is not None
        self._next_try = now.steady + PAUSE_SECONDS
        line, draft = _line(Copy(VERSION, state, metrics, self.cursors.data)), f"{self._name}.new"
        try:
            with open(self._folder.open_file(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "wb") as file:
                file.write(line)
            # Windows renames no file that is open.
            self.close()
            self._folder.rename(draft, self._name)
            self._descriptor = self._folder.open_file(self._name, os.O_WRONLY | os.O_APPEND)
        except OSError:
            with suppress(OSError):
                self._folder.unlink(draft)
            return
        self.cursors.unsaved.clear()
        self._copy_bytes, self._tick_bytes, self._next_try = len(line), 0, 0.0

    def write_tick(self, news: list[Fact], now: Moment, last: bool = False) -> None:
        """After a failed write, ticks are dropped until there is a new copy, so the file never has a gap."""
        cursors, self.cursors.unsaved = self.cursors.unsaved, {}
        self._last_tick = now.steady
        if self._descriptor is None:
            return
        written = False
        try:
            named = [(type(fact).__name__, fact) for fact in news]
            line = _line({"now": now, "news": named, "cursors": cursors, "last": last})
            with suppress(OSError):
                # A cleaner of temporary files may have deleted it.
                linked = os.fstat(self._descriptor).st_nlink > 0
                written = linked and os.write(self._descriptor, line) == len(line)
            self._tick_bytes += len(line)
        finally:
            if not written:
                self.close()

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _discard(self, what: str, error: Exception) -> None:
        log.warning(
            "cannot read %s (%.300r); discarding %s and reading the logs anew", self._name, error, what
        )
        self.discarded += 1

    def _apply(self, changes: dict[str, int | None]) -> None:
        for key, value in changes.items():
            if value is None:
                self.cursors.data.pop(key, None)
            else:
                self.cursors.data[key] = value


def _decode_copy(line: bytes) -> Copy:
    version = msgspec.json.decode(line, type=_Versioned).version
    if version == 1:
        line = msgspec.json.encode(_from_version_1(msgspec.json.decode(line)))
    elif version != VERSION:
        raise ValueError(f"it has version {version}, and this agent reads up to {VERSION}")
    return msgspec.json.decode(line, type=Copy)


def _from_version_1(copy: dict[str, Any]) -> dict[str, Any]:
    """Fields that version 2 does not know are ignored, so the old names may stay."""
    state = copy["state"]
    for process in state["lives"].values():
        process["memberships"] = process["seats"]
        process["symptoms"] = [symptom | {"dedup_key": symptom["site"]} for symptom in process["symptoms"]]
    status = {name: state[name] for name in ("raylet_signalled", "raylet_gave_up", "raylet_ended")}
    status |= {"stop": state["stopping"], "failure": state["fall"]}
    renamed = {"processes": state["lives"], "critical_due": state["pillars_due"], "status": status}
    return copy | {"version": 2, "diagnosis": state | renamed}


def _line(value: object) -> bytearray:
    # In place, since a copy can take megabytes.
    line = bytearray()
    msgspec.json.Encoder().encode_into(value, line)
    line += b"\n"
    return line
