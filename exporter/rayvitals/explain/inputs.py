"""Finds the text in whatever a user names: files, folders, archives, standard input."""

import codecs
import itertools
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import IO

import charset_normalizer

from rayvitals import journal
from rayvitals.explain.archives import HEAD, File, Unpacker
from rayvitals.explain.passed_over import PassedOver
from rayvitals.explain.report import Problems
from rayvitals.explain.session_layout import is_rays_own

STDIN = "-"
#: A log that was truncated under its writer starts with a hole as long as it used to be.
MAX_LEADING_NULS = 256 << 20
#: Hidden folders, installed code and macOS's shadow files quote error messages without being logs.
NOT_LOGS = re.compile(r"(^|/)(\.git|\.venv|__MACOSX|__pycache__|site-packages|runtime_resources)/|/\._[^/]*$")
NO_LOGS = "installed code or a tool's own files"
BINARY = "binary, and neither a log nor a zip, tar, gz, bz2, xz or zst archive"
#: Rules match ASCII, which all code pages share. cp437 stands for the others, since it has every byte.
ENCODINGS = ["utf_8", "cp1252", "cp437"]
WIDE_ENCODINGS = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
#: A terminal's output has few of these. They make up a tenth of compressed or random data.
CONTROLS = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]|\0+")


class Inputs:
    def __init__(self, problems: Problems, on_read: Callable[[int], None]) -> None:
        self._problems, self._on_read = problems, on_read
        self.passed_over = PassedOver()
        self._met: set[tuple[int, int]] = set()

    def texts(self, path: str) -> Iterator[File]:
        """In UTF-8. Each must be read, as far as it is wanted, before the next is asked for."""
        if path == STDIN:
            path, texts = "stdin", self._texts_in("stdin", sys.stdin.buffer, found=False)
        elif self._is_new(path):
            texts = self._folder(path) if os.path.isdir(path) else self._file(path, found=False)
        else:
            return
        problems = self._problems.count + self.passed_over.count
        if first := next(texts, None):
            yield first
            yield from texts
        elif self._problems.count + self.passed_over.count == problems:
            self._problems.add(f"{path}: it is empty, or holds no logs.")

    def _is_new(self, path: str) -> bool:
        """Links lead to one file or folder by several paths."""
        try:
            status = os.stat(path)
        except OSError:
            return True
        new = not status.st_ino or (status.st_dev, status.st_ino) not in self._met
        self._met.add((status.st_dev, status.st_ino))
        return new

    def _folder(self, top: str) -> Iterator[File]:
        def refuse(error: OSError) -> None:
            self._problems.add(f"{error.filename}: {error.strerror}.", fatal=error.filename == top)

        for folder, folders, files in os.walk(top, onerror=refuse, followlinks=True):
            wanted = [name for name in sorted(folders) if not NOT_LOGS.search(f"{name}/")]
            for name in sorted(set(folders) - set(wanted)):
                self._pass_over(NO_LOGS, os.path.join(folder, name, ""))
            folders[:] = [name for name in wanted if self._is_new(os.path.join(folder, name))]
            # Journals go first, which spares reading the logs that they answer for.
            for name in sorted({"logs", journal.FOLDER}.intersection(folders)):
                folders.remove(name)
                yield from self._folder(os.path.join(folder, name))
            # `session_latest` and `.` do not say which session a file is of.
            real = os.path.realpath(folder)
            for path in (os.path.join(real, name) for name in sorted(files)):
                if not os.path.isfile(path):
                    self._pass_over("a broken link, a pipe or a socket", path)
                elif self._is_new(path):
                    yield from self._file(path, found=True)

    def _file(self, path: str, found: bool) -> Iterator[File]:
        try:
            with open(path, "rb") as stream:
                yield from self._texts_in(path.replace(os.sep, "/"), stream, found)
        except OSError as error:
            self._problems.add(f"{path}: {error.strerror}.", fatal=not found)

    def _texts_in(self, name: str, stream: IO[bytes], found: bool) -> Iterator[File]:
        for file in Unpacker(name, stream, self._problems, self._on_read).files(found):
            # Decompressing only shortens a name, and a member's adds to it.
            if not file.head:
                continue
            if unwanted := NOT_LOGS.search(file.name[len(name) :]):
                self._pass_over(NO_LOGS, file.name[: len(name) + unwanted.end()])
            elif text := _as_text(file):
                yield text
            elif file.found:
                self._pass_over(BINARY, file.name)
            else:
                self._problems.reject(f"{file.name}: it is {BINARY}.")

    def _pass_over(self, reason: str, path: str) -> None:
        # Every session has sockets and installed packages, which nobody takes for logs.
        if not is_rays_own(path := path.replace(os.sep, "/")):
            self.passed_over.add(reason, path)


def _as_text(file: File) -> File | None:
    if file.head.startswith(bytes(4)):
        file = File(file.name, _past_the_hole(file.chunks), file.found)
    texts = codecs.iterdecode(file.chunks, _encoding(file.head[:HEAD]), "replace")
    first = next(texts, "")
    if not first or len(CONTROLS.findall(first, 0, HEAD)) > 1 + len(first[:HEAD]) / 25:
        return None
    # A crash leaves runs of NULs in a log, and joining files leaves byte order marks in the middle.
    utf8 = (text.replace("\0", "").replace("\ufeff", "").encode() for text in itertools.chain([first], texts))
    return File(file.name, utf8, file.found)


def _past_the_hole(chunks: Iterator[bytes]) -> Iterator[bytes]:
    nuls = 0
    while nuls < MAX_LEADING_NULS and (chunk := next(chunks, b"")):
        if chunk.count(0) < len(chunk):
            return itertools.chain([chunk.lstrip(b"\0")], chunks)
        nuls += len(chunk)
    return iter(())


def _encoding(head: bytes) -> str:
    # The sample must not end inside a character.
    end = max((at for at in range(4, len(head) + 1, 4) if head[at - 1] < 0x80), default=0)
    # The library expects prose, and would take colour codes and holes for signs of a wrong encoding.
    sample = head[:end].replace(bytes(8), b"").translate(bytes.maketrans(b"\x1b\b", b"aa"))
    # Any few bytes make some Chinese in UTF-16. A log in it has NULs, in every space and line end.
    encodings = ENCODINGS + WIDE_ENCODINGS if b"\0" in sample else ENCODINGS
    return charset_normalizer.from_bytes(sample, cp_isolation=encodings, threshold=math.inf)[0].encoding
