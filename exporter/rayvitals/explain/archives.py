"""Opens compressed files and archives as streams, by their content. Nothing is written to disk."""

import bz2
import gzip
import io
import itertools
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import zstandard

from rayvitals.explain.report import Problems

CHUNK = 1 << 20
HEAD = 8192
MAX_DEPTH = 5
MAX_MEMBERS = 200_000
MAX_EXPANDED = 16 << 30
#: Logs shrink about twenty-fold. Only padding gets near deflate's limit of 1032.
MAX_RATIO = 800
RATIO_APPLIES_FROM = 128 << 20
#: A zip's index is at its end, so one that comes through a pipe or an archive is held in memory.
MAX_PIPED_ZIP = 64 << 20

#: zstd can expand this much to 16 MiB, and its decompressor takes no limit on what it returns.
ZSTD_STEP = 512
#: The end of a zip of more than 65,535 files, which says how many it has.
ZIP64_END = re.compile(rb"(?s)PK\x06\x06.{28}(.{8}).{16}PK\x06\x07.{16}PK\x05\x06")

UNPACKING_ERRORS = (zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zstandard.ZstdError)
DAMAGE = (OSError, EOFError, ValueError, RuntimeError, *UNPACKING_ERRORS)


class PastLimit(Exception):
    pass


class File:
    """A file that is read once, in chunks. Its `head` is read ahead, and `chunks` gives that too."""

    def __init__(self, name: str, chunks: Iterator[bytes], found: bool) -> None:
        #: With forward slashes. An archive counts as a folder.
        self.name = name
        #: Found in a folder or an archive, rather than named by the user.
        self.found = found
        self.head = b""
        while len(self.head) < HEAD and (more := next(chunks, b"")):
            self.head += more
        self.chunks = itertools.chain([self.head], chunks)


class _RawFile(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk = filter(None, chunks), io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if size := self._chunk.readinto(buffer):
            return size
        self._chunk = io.BytesIO(next(self._chunks, b""))
        return self._chunk.readinto(buffer)


def _from_zstd(stream: IO[bytes]) -> Iterator[bytes]:
    """The library's own reader takes a cut-off file for a whole one."""
    decompressor = zstandard.ZstdDecompressor()
    while data := stream.read(ZSTD_STEP):
        while data:
            frame = decompressor.decompressobj()
            yield frame.decompress(data)
            while not frame.eof:
                if not (data := stream.read(ZSTD_STEP)):
                    raise EOFError("it ends inside a zstd frame")
                yield frame.decompress(data)
            data = frame.unused_data


DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ\0": lzma.open,
    rb"BZh\d1AY": bz2.open,
    # pzstd starts with a frame that is to be skipped.
    rb"\x28\xb5\x2f\xfd|[P-_]\x2a\x4d\x18": lambda stream: io.BufferedReader(_RawFile(_from_zstd(stream))),
}


def _announced_members(archive: IO[bytes]) -> int:
    archive.seek(max(0, archive.seek(0, io.SEEK_END) - (1 << 17)))
    end = ZIP64_END.search(archive.read())
    return int.from_bytes(end[1], "little") if end else 0


class Unpacker:
    """Finds the plain files in one input. The limits apply to all the archives inside it together."""

    def __init__(self, name: str, stream: Any, problems: Problems, on_read: Callable[[int], None]) -> None:
        self._name, self._stream, self._problems, self._on_read = name, stream, problems, on_read
        self._stored = self._expanded = self._members = 0
        self._cut_short = False

    def files(self, found: bool) -> Iterator[File]:
        """Each must be read before the next is asked for."""
        return self._unpack(File(self._name, self._chunks(self._name, self._stream, self._store), found), 0)

    def _unpack(self, file: File, depth: int) -> Iterator[File]:
        with self._reporting(file.name):
            if depth > MAX_DEPTH:
                raise PastLimit(f"has archives nested more than {MAX_DEPTH} deep")
            stream = io.BufferedReader(_RawFile(file.chunks))
            if file.head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                inner = self._zip_members(file.name, stream, in_place=not depth and self._stream.seekable())
            elif file.head[257:262] == b"ustar":
                inner = self._tar_members(file.name, stream)
            elif magic := next((magic for magic in DECOMPRESSORS if re.match(magic, file.head)), None):
                name = re.sub(r"\.(gz|bz2|xz|zstd?)$", "", file.name)
                chunks = self._chunks(name, DECOMPRESSORS[magic](stream), self._expand)
                inner = iter([File(name, chunks, file.found)])
            else:
                yield file
                return
            for member in inner:
                yield from self._unpack(member, depth + 1)

    def _tar_members(self, name: str, stream: IO[bytes]) -> Iterator[File]:
        with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive:
            while member := archive.next():
                # tarfile remembers every header, even when it streams.
                archive.members.clear()  # type: ignore[attr-defined]
                self._admit(member.size)
                if member.isfile():
                    # The holes of a sparse member pass through no decompressor that would count them.
                    count = self._expand if member.issparse() else lambda size: None
                    path = f"{name}/{member.name}"
                    yield File(path, self._chunks(path, archive.extractfile(member), count), found=True)

    def _zip_members(self, name: str, stream: IO[bytes], in_place: bool) -> Iterator[File]:
        seekable = self._stream if in_place else io.BytesIO(stream.read(MAX_PIPED_ZIP))
        if not in_place and stream.read(1):
            raise PastLimit(f"has a piped or nested zip of more than {MAX_PIPED_ZIP >> 20} MiB")
        self._check_limits(members=_announced_members(seekable))
        with zipfile.ZipFile(seekable) as archive:
            for member in archive.infolist():
                self._admit(member.file_size)
                if in_place:
                    self._store(member.compress_size)
                path = f"{name}/" + member.filename.replace("\\", "/")
                if member.flag_bits & 1:
                    self._problems.reject(f"{path}: it is encrypted.")
                    continue
                with self._reporting(path), archive.open(member) as content:
                    yield File(path, self._chunks(path, content, self._expand), found=True)

    def _chunks(self, name: str, stream: Any, count: Callable[[int], None]) -> Iterator[bytes]:
        size = HEAD
        with self._reporting(name):
            # Unlike read, read1 hands over what came before the damage in a cut-off file.
            while chunk := stream.read1(size):
                count(len(chunk))
                yield chunk
                size = CHUNK

    def _store(self, size: int) -> None:
        self._stored += size
        self._on_read(size)

    def _expand(self, size: int) -> None:
        self._expanded += size
        self._check_limits()

    def _admit(self, size: int) -> None:
        self._members += 1
        self._check_limits(size)

    def _check_limits(self, expected: int = 0, members: int = 0) -> None:
        if self._members + members > MAX_MEMBERS:
            raise PastLimit(f"holds more than {MAX_MEMBERS:,} files")
        if self._expanded + expected > MAX_EXPANDED:
            raise PastLimit(f"expands to more than {MAX_EXPANDED >> 30} GiB")
        if self._expanded > max(RATIO_APPLIES_FROM, self._stored * MAX_RATIO):
            raise PastLimit(f"expands more than {MAX_RATIO}-fold")

    @contextmanager
    def _reporting(self, name: str) -> Iterator[None]:
        try:
            yield
        except PastLimit as limit:
            self._cut_short = True
            advice = "Unpack it and name the folder."
            self._problems.add(f"{self._name}: the archive {limit}, which is the limit. {advice}", fatal=True)
        except DAMAGE as damage:
            # What was cut short looks damaged to the layers above it too.
            if not self._cut_short:
                self._problems.reject(
                    f"{name}: it is corrupt or cut off, and was not read to its end ({damage})."
                )
            self._cut_short |= isinstance(damage, EOFError)
