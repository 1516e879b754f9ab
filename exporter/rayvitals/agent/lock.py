"""One agent a node. The lock goes with its holder, however that ends."""

import os
import sys

from rayvitals.system.private_files import Folder


def try_lock(work: Folder, name: str) -> int | None:
    """Returns the descriptor that holds the lock, or None if another process does."""
    descriptor = work.open_file(name, os.O_RDWR | os.O_CREAT)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return None
    return descriptor
