"""The folder in shared memory that takes the probes' records while the session's disk is full."""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path

from rayvitals.node import Node
from rayvitals.system import layout
from rayvitals.system.private_files import Folder


class SpareSpool:
    """Its agent holds a lock on it, so that one whose agent was killed can be told and removed."""

    def __init__(self, node: Node, shared_memory: str = layout.SHARED_MEMORY) -> None:
        self._session_dir = node.session_dir
        self._path = Path(shared_memory, layout.spare_spool_name(node.session, node.node_id))
        self._lock: int | None = None
        for path in self._path.parent.glob("rayvitals-session_*"):
            with suppress(OSError):
                lock = _lock(path)
                try:
                    # Only an empty one goes: records may yet find their agent.
                    path.rmdir()
                finally:
                    os.close(lock)

    def open(self) -> Folder:
        self._unlock()
        owner = os.stat(self._session_dir)
        with Folder.open(self._path.parent) as memory:
            memory.child(self._path.name, create=True).close()
            self._lock = _lock(self._path)
            # Anyone may make a folder here.
            if os.fstat(self._lock).st_uid not in (0, owner.st_uid, os.geteuid()):
                self._unlock()
                raise OSError(errno.EPERM, "Folder belongs to a stranger", str(self._path))
            with suppress(OSError):
                os.fchown(self._lock, owner.st_uid if os.geteuid() == 0 else -1, owner.st_gid)
            return memory.child(self._path.name)

    def close(self, node_ended: bool) -> None:
        """While the node runs on, unread records are left for the next agent."""
        if self._lock is not None:
            with suppress(OSError):
                for name in os.listdir(self._lock) if node_ended else ():
                    os.unlink(name, dir_fd=self._lock)
                self._path.rmdir()
        self._unlock()

    def _unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None


def _lock(folder: Path) -> int:
    if sys.platform == "win32":
        raise OSError(errno.ENOSYS, "Windows has no folder in shared memory")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
