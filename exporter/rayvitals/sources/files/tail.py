"""Reads what was appended to files, in whole lines, across rotation and truncation. Holds none open."""

import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from io import FileIO
from typing import NamedTuple

from rayvitals.sources.source import Cursors
from rayvitals.system.private_files import Folder

BLOCK = 1 << 18
#: A line that has not ended by this length is passed on as it is.
LONGEST_LINE = 1 << 17
BACKUPS = 20
#: A file that no longer starts as it did was truncated or replaced, whatever its size and inode.
HEAD_BYTES = 64
_MASK = 2**32 - 1


@dataclass(frozen=True)
class Chunk:
    data: bytes
    #: When the file was last written, and whether this chunk is that last write.
    mtime: float
    is_last: bool = True
    #: Bytes before it that were passed over.
    skipped: int = 0


class _Place(NamedTuple):
    """Kept as one number, since there are three for each of thousands of workers."""

    offset: int
    inode: int
    head: int

    @classmethod
    def at(cls, offset: int, status: os.stat_result, head: bytes) -> "_Place":
        return cls(offset, status.st_ino & _MASK, zlib.crc32(head[:offset]))

    @classmethod
    def unpack(cls, number: int) -> "_Place":
        return cls(max(0, number >> 64), number >> 32 & _MASK, number & _MASK)

    def pack(self) -> int:
        return self.offset << 64 | self.inode << 32 | self.head


class Tail:
    def __init__(self, folder: Folder, cursors: Cursors, prefix: str = "") -> None:
        self._folder = folder
        self._cursors = cursors
        self._prefix = prefix

    def read(self, name: str, *, most: int | None = None, to_the_end: bool = False) -> Iterator[Chunk]:
        """A reader more than `most` behind skips ahead. `to_the_end` takes an unended line too."""
        key = self._prefix + name
        place = _Place.unpack(self._cursors[key]) if key in self._cursors else None
        if (file := self._open(name)) is None:
            return
        with file:
            status, head = os.fstat(file.fileno()), file.read(HEAD_BYTES)
            if place is None or place != _Place.at(min(place.offset, status.st_size), status, head):
                yield from self._read_backups(name, place, status, most)
                place = _Place.at(0, status, head)
                self._cursors[key] = place.pack()
            for chunk, offset in _chunks(file, status, place.offset, most, to_the_end):
                self._cursors[key] = _Place.at(offset, status, head).pack()
                yield chunk

    def knows(self, name: str) -> bool:
        return self._prefix + name in self._cursors

    def beginning(self, name: str, size: int) -> bytes:
        if (file := self._open(name)) is None:
            return b""
        with file:
            return file.read(size)

    def ending(self, name: str, size: int) -> Chunk | None:
        if (file := self._open(name)) is None:
            return None
        with file:
            status = os.fstat(file.fileno())
            file.seek(max(0, status.st_size - size))
            return Chunk(file.read(size), status.st_mtime)

    def forget(self, name: str) -> None:
        self._cursors.pop(self._prefix + name, None)

    def _open(self, name: str) -> FileIO | None:
        try:
            return FileIO(self._folder.open_file(name, os.O_RDONLY))
        except OSError:
            return None

    def _read_backups(
        self, name: str, place: _Place | None, current: os.stat_result, most: int | None
    ) -> Iterator[Chunk]:
        """What was moved or copied away since we last read, oldest first."""
        unread: list[tuple[FileIO, os.stat_result, int]] = []
        # In a file that was cut in place, older backups hold only what was read long ago.
        only_if_found = place is not None and place.inode == current.st_ino & _MASK
        with ExitStack() as opened:
            for file in map(opened.enter_context, filter(None, map(self._open, self._backups(name)))):
                status = os.fstat(file.fileno())
                here = _Place.at(place.offset if place else 0, status, file.read(HEAD_BYTES))
                if place and (here.head == place.head if place.offset else here.inode == place.inode):
                    unread.append((file, status, place.offset))
                    only_if_found = False
                    break
                unread.append((file, status, 0))
            for file, status, start in () if only_if_found else reversed(unread):
                # It may be the file that we hold, rotated this very moment.
                if status.st_ino != current.st_ino:
                    yield from (chunk for chunk, _ in _chunks(file, status, start, most, True))

    def _backups(self, name: str) -> Iterator[str]:
        """Newest first."""
        stem, _, suffix = name.rpartition(".")
        for number in range(1, BACKUPS):
            # `raylet.1.out` is no backup but a second raylet's log.
            for backup in (f"{name}.{number}", *([f"{stem}.{number}.log"] if suffix == "log" else [])):
                with suppress(OSError):
                    self._folder.stat(backup)
                    yield backup
                    break
            else:
                return


def _chunks(
    file: FileIO, status: os.stat_result, offset: int, most: int | None, to_the_end: bool
) -> Iterator[tuple[Chunk, int]]:
    """Each with the offset at which it ends."""
    skipped = max(0, status.st_size - offset - most) if most else 0
    offset += skipped
    while offset < status.st_size:
        file.seek(offset)
        data = file.read(min(BLOCK, status.st_size - offset))
        is_last = offset + len(data) >= status.st_size
        data = data if is_last and to_the_end else _whole_lines(data, is_last)
        if not data:
            return
        offset += len(data)
        yield Chunk(data, status.st_mtime, is_last, skipped), offset
        skipped = 0


def _whole_lines(data: bytes, is_last: bool) -> bytes:
    # One of Ray's entries can span lines, and only its first starts with a bracket.
    end = 0 if is_last else data.rfind(b"\n[", -(1 << 15)) + 1
    end = end or data.rfind(b"\n") + 1
    return data[:end] if len(data) - end < LONGEST_LINE else data
