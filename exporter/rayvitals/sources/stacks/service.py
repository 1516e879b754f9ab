"""Answers `rayvitals stacks` through named pipes, in a folder that only Ray's user and root can enter.

A request is one line: the name of another pipe in that folder, to which the answer goes.
"""

import logging
import os
import re
import select
import stat
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec

from rayvitals.node import Node
from rayvitals.sources.stacks.snapshot import Snapshot, Target, take_snapshot
from rayvitals.sources.stacks.stack import Stack
from rayvitals.system import layout
from rayvitals.system.private_files import Folder

SEND_SECONDS = 5.0
_REQUEST = re.compile(rb"^answer-[0-9a-f]+$", re.MULTILINE)


class StackService:
    """Linux only. Raises OSError if the pipe cannot be made."""

    def __init__(self, node: Node, read: Callable[[int], Stack]) -> None:
        self._blank = Snapshot(host=node.host, ip=node.ip, node_id=node.node_id)
        self._read = read
        self._pool = ThreadPoolExecutor(1, "stacks")
        with Folder.open(node.session_dir) as session, session.child(layout.WORK, create=True) as work:
            owner = os.fstat(session.fileno()).st_uid
            self._folder = work.child(layout.PIPES, create=True)
        try:
            self._requests = _make_pipe(self._folder.fileno(), node.node_id, owner)
        except OSError:
            self._folder.close()
            raise

    def fileno(self) -> int:
        return self._requests

    def answer(self, targets: Callable[[], list[Target]]) -> None:
        """Hands each request to another thread. `targets` is called on this one."""
        with suppress(BlockingIOError):
            for name in _REQUEST.findall(os.read(self._requests, 65536)):
                self._pool.submit(self._send, name, targets())

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        os.close(self._requests)
        self._folder.close()

    def _send(self, name: bytes, targets: list[Target]) -> None:
        try:
            pipe = os.open(name, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=self._folder.fileno())
        except OSError:
            # The asker has given up.
            return

        def read(pid: int) -> Stack:
            # A space before the JSON tells the asker that the work goes on.
            with suppress(OSError):
                os.write(pipe, b" ")
            return self._read(pid)

        try:
            if stat.S_ISFIFO(os.fstat(pipe).st_mode):
                _write(pipe, msgspec.json.encode(take_snapshot(self._blank, targets, read)))
        except Exception:
            logging.getLogger("rayvitals").exception("could not answer for stacks")
        finally:
            os.close(pipe)


def _make_pipe(folder: int, name: str, owner: int) -> int:
    # Anyone but root fails here unless it is Ray's user. Such an agent could read no stack anyway.
    os.fchown(folder, owner, -1)
    # The group may list it, so that `explain` can walk the session, but cannot reach what it holds.
    os.fchmod(folder, 0o2740)
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
    os.mkfifo(name, 0o600, dir_fd=folder)
    # For writing too, or it would read as closed after the first request.
    pipe = os.open(name, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder)
    if not stat.S_ISFIFO(os.fstat(pipe).st_mode):
        os.close(pipe)
        raise FileExistsError(f"{name} is not a pipe")
    os.fchown(pipe, owner, -1)
    return pipe


def _write(pipe: int, answer: bytes) -> None:
    room, unsent = select.poll(), memoryview(answer)
    room.register(pipe, select.POLLOUT)
    with suppress(BrokenPipeError):
        while unsent and room.poll(SEND_SECONDS * 1000):
            unsent = unsent[os.write(pipe, unsent) :]
