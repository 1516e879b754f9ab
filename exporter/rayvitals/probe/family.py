"""The notes that a worker and its descendants share. The C module writes them, and holds no file open."""

import os
from contextlib import suppress

from rayvitals.probe import native
from rayvitals.system import layout

SEGMENTS, SEGMENT_BYTES = 4, 256 * 1024

#: The worker's pid, in the worker and in all its descendants.
worker: int | None = None
#: The session folder and the node id, in the same processes.
place: tuple[str, str] | None = None


def join(session_dir: str, node_id: str, worker_pid: int) -> bool:
    global worker, place
    if native.module is None:
        return False
    name = layout.family_notes_stem(node_id, worker_pid)
    native.module.join_family(os.fsencode(os.path.join(session_dir, layout.WORK, layout.SPOOL, name)))
    worker, place = worker_pid, (session_dir, node_id)
    return True


def is_child() -> bool:
    """By the pid, so that no code of ours has to run at a fork."""
    return worker is not None and worker != os.getpid()


def own_name() -> str | None:
    with suppress(OSError), open("/proc/self/comm", errors="replace") as name:
        return name.read().strip()
    return None


def append(line: bytes) -> None:
    if native.module is not None:
        native.module.note_for_family(line)
