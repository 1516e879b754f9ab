"""Deletes old files from the state folder, if the user has asked for that."""

import logging
import os
import re
import threading
import time
from contextlib import suppress

from rayvitals.system.private_files import Folder

DAY_SECONDS = 86400
#: The folder may be shared with other programs, so only these are ever deleted.
_OUR_FILE = re.compile(r"(?:journal|memory)-[\w.-]+\.(?:jsonl|txt)")

log = logging.getLogger("rayvitals")


def prune_daily(state_dir: str, keep_days: float, this_session: str) -> threading.Event:
    """Until the returned event is set. It has a thread of its own, since a shared disk may hang."""
    done = threading.Event()

    def run() -> None:
        while True:
            prune(state_dir, time.time() - keep_days * DAY_SECONDS, this_session)
            if done.wait(DAY_SECONDS):
                return

    threading.Thread(target=run, name="rayvitals-pruning", daemon=True).start()
    return done


def prune(state_dir: str, before: float, this_session: str) -> None:
    """A session goes whole or stays whole, so that no verdict is drawn from a part of one."""
    with suppress(OSError), Folder.open(state_dir) as state:
        for name in state.names():
            if name.startswith("session_") and name != this_session:
                # Other nodes prune the same folder.
                with suppress(OSError):
                    _prune_session(state, name, before)


def _prune_session(state: Folder, name: str, before: float) -> None:
    with state.child(name) as session:
        ours = [file for file in session.names() if _OUR_FILE.fullmatch(file)]
        if not ours or any(session.stat(file).st_mtime >= before for file in ours):
            return
        for file in ours:
            session.unlink(file)
    log.warning("deleted the journals of %s from the state folder", name)
    os.rmdir(state.path / name)
