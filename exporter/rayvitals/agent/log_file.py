"""The agent's own log, beside the journal."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler

from rayvitals import journal
from rayvitals.system.private_files import Folder

LOG_BYTES = 1 << 20

log = logging.getLogger("rayvitals")


class _Handler(RotatingFileHandler):
    """Opens and renames through the folder, since another user may plant a link on the path."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._file_name = folder, name
        super().__init__(folder.path / name, maxBytes=LOG_BYTES)
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s"))

    def _open(self) -> TextIOWrapper:
        descriptor = self._folder.open_file(self._file_name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        return open(descriptor, "a", encoding="utf-8", errors="replace")

    def doRollover(self) -> None:
        with suppress(OSError):
            if self.stream:
                self.stream.close()
            self._folder.rename(self._file_name, f"{self._file_name}.1")
        self.stream = self._open()


@contextmanager
def log_to_file(logs: Folder, node_id: str) -> Iterator[None]:
    """The agent works on without a log if the folder cannot be written."""
    with ExitStack() as held:
        with suppress(OSError):
            handler = _Handler(held.enter_context(logs.child(journal.FOLDER, True)), f"agent-{node_id}.log")
            log.addHandler(handler)
            held.callback(_remove, handler)
        yield


def _remove(handler: logging.Handler) -> None:
    log.removeHandler(handler)
    with suppress(OSError):
        handler.close()
