"""Finds the text in whatever a user names: files, folders, archives, standard input."""

import codecs
import itertools
import math
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

import charset_normalizer

from rayvitals import journal
from rayvitals.explain.archives import CHUNK, DAMAGE, Budget, Entry, PastLimit, unpack

STDIN = "-"
MAX_PROBLEMS = 20
#: A log that was truncated under its writer starts with a hole as long as it used to be.
MAX_LEADING_NULS = 256 << 20
#: Hidden folders, installed code and macOS's shadow files quote error messages without being logs.
NOT_LOGS = re.compile(r"(^|/)(\.git|\.venv|__MACOSX|__pycache__|site-packages|runtime_resources)/|/\._[^/]*$")
SAMPLE = 8192
#: Rules match ASCII, which all code pages share. cp437 stands for the others, since it has every byte.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252", "cp437"]
#: A terminal's output has few of these. They make up a tenth of compressed or random data.
CONTROLS = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]|\0+")


@dataclass(frozen=True)
class Text:
    name: str
    mtime: float
    #: Found in a folder or an archive, rather than named by the user.
    found: bool
    #: The first chunk, which `chunks` gives too. Both are UTF-8.
    head: bytes
    chunks: Iterator[bytes]


class Problems:
    """What could not be read. `fatal` means that the user did not get what they asked for."""

    def __init__(self) -> None:
        self.fatal = False
        self._messages: list[str] = []
        self._more = 0

    def add(self, message: str, *, fatal: bool = False) -> None:
        self.fatal |= fatal
        if len(self._messages) >= MAX_PROBLEMS and not fatal:
            self._more += 1
        elif message not in self._messages:
            self._messages.append(message)

    def messages(self) -> list[str]:
        return [*self._messages, *([f"and {self._more} more problems"] if self._more else [])]


class Inputs:
    def __init__(self, problems: Problems, on_read: Callable[[int], None]) -> None:
        self._problems, self._on_read = problems, on_read
        self._opened: set[tuple[int, int]] = set()
        #: Something was binary or damaged, which is fatal only if nothing else could be read.
        self.rejected = False

    def texts(self, path: str) -> Iterator[Text]:
        """Each must be read, as far as it is wanted, before the next is asked for."""
        if path == STDIN:
            yield from self._texts_in(Entry("stdin", time.time(), sys.stdin.buffer), found=False)
        elif os.path.isdir(path):
            met_before = self._is_repeat(os.stat(path))
            texts = 0
            for file in () if met_before else self._walk(path):
                for text in self._file(file, found=True):
                    texts += 1
                    yield text
            if not texts and not met_before:
                self._problems.add(f"{path}: the folder holds no logs.")
        else:
            yield from self._file(path, found=False)

    def _walk(self, top: str) -> Iterator[str]:
        def refuse(error: OSError) -> None:
            self._problems.add(f"{error.filename}: {error.strerror}.", fatal=error.filename == top)

        for folder, folders, files in os.walk(top, onerror=refuse, followlinks=True):
            wanted = [name for name in sorted(folders) if not NOT_LOGS.search(f"{name}/")]
            folders[:] = [name for name in wanted if self._is_new_folder(os.path.join(folder, name))]
            # Journals go first, which spares reading the logs that they answer for.
            for name in sorted({"logs", journal.FOLDER}.intersection(folders)):
                folders.remove(name)
                yield from self._walk(os.path.join(folder, name))
            yield from filter(os.path.isfile, (os.path.join(folder, name) for name in sorted(files)))

    def _is_new_folder(self, path: str) -> bool:
        try:
            return not self._is_repeat(os.stat(path))
        except OSError:
            return False

    def _is_repeat(self, status: os.stat_result) -> bool:
        identity = (status.st_dev, status.st_ino)
        repeat = bool(status.st_ino) and identity in self._opened
        self._opened.add(identity)
        return repeat

    def _file(self, path: str, found: bool) -> Iterator[Text]:
        try:
            stream = open(path, "rb")  # noqa: SIM115
        except OSError as error:
            self._problems.add(f"{path}: {error.strerror}.", fatal=not found)
            return
        with stream:
            status = os.fstat(stream.fileno())
            if not self._is_repeat(status):
                # `session_latest` and `.` do not say which session a file is of.
                name = (
                    os.path.realpath(os.path.dirname(path)) + "/" + os.path.basename(path) if found else path
                )
                yield from self._texts_in(Entry(name.replace(os.sep, "/"), status.st_mtime, stream), found)

    def _texts_in(self, file: Entry, found: bool) -> Iterator[Text]:
        reported, texts = len(self._problems.messages()), 0
        try:
            for entry in unpack(file, Budget(self._on_read), self._damaged):
                # Decompressing only shortens a name, and a member's adds to it.
                is_member = not file.name.startswith(entry.name)
                if is_member and NOT_LOGS.search(entry.name.removeprefix(file.name)):
                    continue
                if text := self._text(entry, found or is_member):
                    texts += 1
                    yield text
        except PastLimit as limit:
            self._past_limit(file.name, limit)
        if not found and not texts and reported == len(self._problems.messages()):
            self._problems.add(f"{file.name}: the archive holds no logs.")

    def _text(self, entry: Entry, found: bool) -> Text | None:
        chunks = self._chunks(entry.name, entry.stream)
        head, nuls = b"", 0
        while len(head) < SAMPLE and nuls < MAX_LEADING_NULS and (chunk := next(chunks, b"")):
            if not head and chunk.startswith(bytes(4)):
                content = b"" if chunk.count(0) == len(chunk) else chunk.lstrip(b"\0")
                nuls, chunk = nuls + len(chunk) - len(content), content
            head += chunk
        if not head and not nuls:
            if not found:
                self._problems.add(f"{entry.name}: it is empty.")
            return None
        texts = _decoded(head, chunks)
        first = next(texts, "")
        if not first or len(CONTROLS.findall(first, 0, SAMPLE)) > 1 + len(first[:SAMPLE]) / 25:
            if not found:
                self.rejected = True
                self._problems.add(
                    f"{entry.name}: it is binary, and neither a log nor a zip, tar, gz, bz2 or xz archive."
                )
            return None
        # A crash leaves runs of NULs in a log, and joining files leaves byte order marks in the middle.
        utf8 = (
            text.replace("\0", "").replace("\ufeff", "").encode() for text in itertools.chain([first], texts)
        )
        head = next(utf8)
        return Text(entry.name, entry.mtime, found, head, itertools.chain([head], utf8))

    def _chunks(self, name: str, stream: IO[bytes]) -> Iterator[bytes]:
        try:
            while chunk := stream.read(CHUNK):
                yield chunk
        except DAMAGE as damage:
            self._damaged(name, damage)
        except PastLimit as limit:
            self._past_limit(name, limit)

    def _past_limit(self, name: str, limit: PastLimit) -> None:
        self._problems.add(f"{name}: the archive {limit}. Unpack it and name the folder.", fatal=True)

    def _damaged(self, name: str, damage: Exception) -> None:
        self.rejected = True
        self._problems.add(f"{name}: it is corrupt or cut off, and could not be read to its end ({damage}).")


def _decoded(head: bytes, rest: Iterator[bytes]) -> Iterator[str]:
    # The sample must not end inside a character.
    end = max((at for at in range(4, min(len(head), SAMPLE) + 1, 4) if head[at - 1] < 0x80), default=0)
    # The library expects prose, and would take colour codes and holes for signs of a wrong encoding.
    sample = head[:end].replace(bytes(8), b"").translate(bytes.maketrans(b"\x1b\b", b"aa"))
    best = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=math.inf)[0]
    return codecs.iterdecode(itertools.chain([head], rest), best.encoding, "replace")
