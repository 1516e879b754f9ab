"""One node's journal files in a folder: appending, repairing, rotating, and keeping the incidents.

Oldest first, they are `.0.jsonl` (what was worth keeping of retired files), `.<n>.jsonl` and `.jsonl`.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from rayvitals import journal
from rayvitals.events import IncidentReported, VersionsChanged
from rayvitals.node import Node
from rayvitals.system.private_files import Folder

LONGEST_RECORD = 256 * 1024
_CHUNK = 64 * 1024
_WORTH_KEEPING = re.compile(rb'"kind": ?"(incident|versions)"')
_ONCE_PER_PROCESS = re.compile(rb'"kind":"(worker_[a-z]+)".*?"life_id":"([^"]+)"')
_INCIDENT_ID = re.compile(rb'"incident":\{"id":"([^"]+)"')


@dataclass(frozen=True)
class Caps:
    file_bytes: int = 4 * 2**20
    rotated_files: int = 3
    archive_bytes: int = 4 * 2**20


class JournalFiles:
    def __init__(self, node: Node, caps: Caps, on_incidents_dropped: Callable[[int], None]) -> None:
        self._stem = "journal-" + re.sub(r"[^A-Za-z0-9_-]", "_", node.node_id)[:128]
        self._header = journal.encode(node) or b""
        self._caps = caps
        self._on_incidents_dropped = on_incidents_dropped

    def append(self, folder: Folder, lines: bytes, durably: bool) -> None:
        """Writes all of the lines or, raising OSError, none of them."""
        name = f"{self._stem}.jsonl"
        with suppress(FileNotFoundError):
            size = folder.stat(name).st_size
            if size > len(self._header) and size + len(lines) > self._caps.file_bytes:
                self._rotate(folder, name)
        with open(folder.open_file(name, os.O_RDWR | os.O_CREAT | os.O_APPEND), "r+b", buffering=0) as file:
            size = _cut_torn_record(file.fileno())
            try:
                _write_all(file.fileno(), lines if size else self._header + lines)
                if durably:
                    os.fsync(file.fileno())
            except OSError:
                with suppress(OSError):
                    file.truncate(size)
                raise

    def already_written(self, folder: Folder, lines: set[bytes]) -> set[bytes]:
        """The lines that the journal has already. An incident counts only if its latest state is equal."""
        incidents = dict(_worth_keeping(lines))
        keys = {key.encode() for key in incidents}
        wanted = {_identity(line): line for line in lines}
        written: set[bytes] = set()
        latest: dict[str, bytes] = {}
        for part in (".0", *(f".{number}" for number in self._rotated(folder)), ""):
            for line in _whole_lines(folder, f"{self._stem}{part}.jsonl"):
                if twin := wanted.get(_identity(line)):
                    written.add(twin)
                if keys and (found := _INCIDENT_ID.search(line, 0, 128)) and found[1] in keys:
                    latest.update(_worth_keeping([line]))
        same = {
            incidents[key] for key, line in latest.items() if _incident(line) == _incident(incidents[key])
        }
        return (written - {incidents[key] for key in latest}) | same

    def _rotated(self, folder: Folder) -> list[int]:
        pattern = re.compile(re.escape(self._stem) + r"\.([1-9][0-9]{0,17})\.jsonl")
        return sorted(int(found[1]) for name in folder.names() if (found := pattern.fullmatch(name)))

    def _rotate(self, folder: Folder, current: str) -> None:
        numbers = self._rotated(folder)
        for number in numbers[: max(len(numbers) + 1 - self._caps.rotated_files, 0)]:
            self._retire(folder, f"{self._stem}.{number}.jsonl")
        folder.rename(current, f"{self._stem}.{max(numbers, default=0) + 1}.jsonl")

    def _retire(self, folder: Folder, name: str) -> None:
        if newer := dict(_worth_keeping(_whole_lines(folder, name))):
            archive, draft = f"{self._stem}.0.jsonl", f".{self._stem}.draft"
            lines = list((dict(_worth_keeping(_whole_lines(folder, archive))) | newer).values())
            kept = _first_and_last(lines, self._caps.archive_bytes - len(self._header))
            with suppress(FileNotFoundError):
                folder.unlink(draft)
            try:
                with open(folder.open_file(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as file:
                    file.writelines([self._header, *kept])
                    file.flush()
                    os.fsync(file.fileno())
                folder.rename(draft, archive)
            except OSError:
                with suppress(OSError):
                    folder.unlink(draft)
                raise
            self._on_incidents_dropped(len(lines) - len(kept))
        folder.unlink(name)


def _whole_lines(folder: Folder, name: str) -> Iterator[bytes]:
    with suppress(FileNotFoundError), open(folder.open_file(name, os.O_RDONLY), "rb") as file:
        while line := file.readline(LONGEST_RECORD):
            if line.endswith(b"\n"):
                yield line


def _worth_keeping(lines: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
    """Lines of incidents and versions, each with a key under which a later line replaces it."""
    for line in lines:
        if _WORTH_KEEPING.search(line, 0, 64):
            with suppress(journal.UnreadableRecord):
                match journal.decode(line):
                    case IncidentReported(incident=incident):
                        yield incident.id, line
                    case VersionsChanged(versions=versions):
                        yield f"versions {sorted(versions)}", line


def _identity(line: bytes) -> bytes:
    """A process starts and ends once, even if an upgraded agent writes other fields for it."""
    found = _ONCE_PER_PROCESS.search(line, 0, 160)
    return found[1] + found[2] if found else line


def _incident(line: bytes) -> object:
    return getattr(journal.decode(line), "incident", None)


def _first_and_last(lines: list[bytes], room: int) -> list[bytes]:
    """The first incidents show how the trouble began, and the last how things stand."""
    excess = sum(map(len, lines)) - room
    start = before = 0
    while start < len(lines) and (before := before + len(lines[start])) <= room // 2:
        start += 1
    end = start
    while excess > 0 and end < len(lines):
        excess -= len(lines[end])
        end += 1
    return lines[:start] + lines[end:]


def _cut_torn_record(descriptor: int) -> int:
    """Returns the size that is left."""
    size = end = os.fstat(descriptor).st_size
    step = 1
    while end:
        start = max(end - step, 0)
        os.lseek(descriptor, start, os.SEEK_SET)
        whole = os.read(descriptor, end - start).rfind(b"\n") + 1
        end, step = start + whole, _CHUNK
        if whole:
            break
    if end != size:
        os.ftruncate(descriptor, end)
    return end


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
