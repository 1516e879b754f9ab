"""Whether a raylet runs, for a sidecar that cannot see Ray's processes."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rayvitals import facts
from rayvitals.causes import Component
from rayvitals.facts import Fact
from rayvitals.settings.sources import SourceName
from rayvitals.sources.source import Source

SOURCE = SourceName.PROCESSES
LOOK_SECONDS = 1.0
#: A raylet rewrites its debug state every 10 s.
STALE_SECONDS = 60.0
#: Shorter once a newer session has begun, since no agent watches that one until we leave.
SUPERSEDED_SECONDS = 15.0


def socket_listed(session_dir: Path) -> bool:
    """Its socket is in the kernel's table if we share its network, as the containers of a pod do."""
    with suppress(OSError):
        return f"{session_dir.name}/sockets/raylet".encode() in Path("/proc/net/unix").read_bytes()
    return False


def state_is_fresh(session_dir: Path) -> bool:
    with suppress(OSError):
        latest = (session_dir.parent / "session_latest").resolve().name == session_dir.name
        patience = STALE_SECONDS if latest else SUPERSEDED_SECONDS
        dumps = [session_dir / "logs/debug_state.txt", session_dir / "logs/raylet.out"]
        return any(time.time() - path.stat().st_mtime < patience for path in dumps if path.exists())
    return False


class HiddenRaylet(Source):
    name = SOURCE

    def __init__(self, session_dir: Path, pid: int) -> None:
        self._session_dir = session_dir
        self._pid = pid
        self._runs = socket_listed if socket_listed(session_dir) else state_is_fresh
        self._next_look = 0.0

    def wait_seconds(self) -> float | None:
        return LOOK_SECONDS

    def poll(self, now: float) -> Iterator[Fact]:
        if not self._next_look:
            yield facts.ProcessStarted(time=1.0, source=SOURCE, pid=self._pid, component=Component.RAYLET)
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + LOOK_SECONDS * 0.9
            if not self._runs(self._session_dir):
                yield facts.ProcessEnded(time=now, source=SOURCE, pid=self._pid, seen=False)
