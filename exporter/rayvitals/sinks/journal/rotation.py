"""One node's journal files in a folder: appending, repairing, rotating, and keeping the incidents.

Oldest first, they are `.0.jsonl` (what was worth keeping of retired files), `.<n>.jsonl` and `.jsonl`.
"""

import bisect
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import FileIO
from itertools import accumulate

import msgspec

from rayvitals import journal
from rayvitals.events import IncidentReported, VersionsChanged
from rayvitals.node import Node
from rayvitals.system.private_files import Folder

LONGEST_RECORD = 256 * 1024
_WORTH_KEEPING = re.compile(rb'"kind": ?"(incident|versions)"')
_ONCE_PER_PROCESS = re.compile(rb'"kind":"(worker_[a-z]+)".*?"life_id":"([^"]+)"')
_MOMENT = re.compile(rb'"kind":"(\w+)","time":([^,]+),(?:"process":\{"life_id":"([^"]+)")?')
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
            size = _cut_torn_record(file)
            unwritten = lines if size else self._header + lines
            try:
                while unwritten:
                    unwritten = unwritten[file.write(unwritten) :]
                if durably:
                    os.fsync(file.fileno())
            except OSError:
                with suppress(OSError):
                    file.truncate(size)
                raise

    def already_written(self, folder: Folder, lines: set[bytes]) -> set[bytes]:
        """The lines that the journal has already. An incident counts only if its latest state is equal."""
        wanted = set(map(_subject, lines))
        written: dict[bytes, list[bytes]] = {}
        for line in self.lines(folder):
            if (subject := _subject(line)) in wanted:
                written.setdefault(subject, []).append(line)
        return {line for line in lines if _is_among(line, written.get(_subject(line), []))}

    def lines(self, folder: Folder) -> Iterator[bytes]:
        """The oldest first."""
        for part in (".0", *(f".{number}" for number in self._rotated(folder)), ""):
            yield from _whole_lines(folder, f"{self._stem}{part}.jsonl")

    def last_written(self, folder: Folder) -> float:
        return folder.stat(f"{self._stem}.jsonl").st_mtime

    def _rotated(self, folder: Folder) -> list[int]:
        pattern = re.compile(re.escape(self._stem) + r"\.([1-9][0-9]{0,17})\.jsonl")
        return sorted(int(found[1]) for name in folder.names() if (found := pattern.fullmatch(name)))

    def _rotate(self, folder: Folder, current: str) -> None:
        numbers = self._rotated(folder)
        for number in numbers[: max(len(numbers) + 1 - self._caps.rotated_files, 0)]:
            self._retire(folder, f"{self._stem}.{number}.jsonl")
        folder.rename(current, f"{self._stem}.{max(numbers, default=0) + 1}.jsonl")

    def _retire(self, folder: Folder, name: str) -> None:
        if newer := _worth_keeping(folder, name):
            archive, draft = f"{self._stem}.0.jsonl", f".{self._stem}.draft"
            lines = list((_worth_keeping(folder, archive) | newer).values())
            kept = _first_and_last(lines, self._caps.archive_bytes - len(self._header))
            try:
                with open(folder.open_file(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "wb") as file:
                    file.writelines([self._header, *kept])
                    file.flush()
                    os.fsync(file.fileno())
                folder.rename(draft, archive)
            finally:
                with suppress(OSError):
                    folder.unlink(draft)
            self._on_incidents_dropped(len(lines) - len(kept))
        folder.unlink(name)


def _whole_lines(folder: Folder, name: str) -> Iterator[bytes]:
    with suppress(FileNotFoundError), open(folder.open_file(name, os.O_RDONLY), "rb") as file:
        while line := file.readline(LONGEST_RECORD):
            if line.endswith(b"\n"):
                yield line


def _worth_keeping(folder: Folder, name: str) -> dict[str, bytes]:
    """Lines of incidents and versions, each under a key by which a later line replaces it."""
    kept = {}
    for line in _whole_lines(folder, name):
        match _decode_kept(line):
            case IncidentReported(incident=incident):
                kept[incident.id] = line
            case VersionsChanged(versions=versions):
                kept[f"versions {sorted(versions)}"] = line
    return kept


def _decode_kept(line: bytes) -> object:
    """None for a routine record, which is too common to decode, and for a damaged one."""
    with suppress(journal.UnreadableRecord):
        return journal.decode(line) if _WORTH_KEEPING.search(line, 0, 64) else None
    return None


def _incident(line: bytes) -> object:
    return getattr(_decode_kept(line), "incident", None)


def _subject(line: bytes) -> bytes:
    """What a line is about, without decoding it."""
    found = (
        _ONCE_PER_PROCESS.search(line, 0, 160) or _INCIDENT_ID.search(line, 0, 128) or _MOMENT.search(line)
    )
    return b" ".join(found.groups(b"")) if found else line


def _is_among(line: bytes, written: list[bytes]) -> bool:
    """An upgraded agent may write more fields than the one that wrote the earlier line."""
    if not written or _ONCE_PER_PROCESS.search(line, 0, 160):
        return bool(written)
    if incident := _incident(line):
        return incident == _incident(written[-1])
    fields = _fields(line)
    return any(old and all(fields.get(name) == old[name] for name in old) for old in map(_fields, written))


def _fields(line: bytes) -> dict[str, object]:
    try:
        fields = msgspec.json.decode(line, type=dict[str, object])
    except msgspec.MsgspecError:
        return {}
    # An upgraded agent may know more of the same process, or of who sent the same signal.
    seen = fields.get("seen")
    return fields | {"process": None, "seen": seen.get("signal") if isinstance(seen, dict) else None}


def _first_and_last(lines: list[bytes], room: int) -> list[bytes]:
    """The first incidents show how the trouble began, and the last how things stand."""
    offsets = [0, *accumulate(map(len, lines))]
    gap_start = bisect.bisect_right(offsets, room // 2, lo=1) - 1
    gap_end = bisect.bisect_left(offsets, offsets[gap_start] + offsets[-1] - room, lo=gap_start)
    return lines[:gap_start] + lines[gap_end:]


def _cut_torn_record(file: FileIO) -> int:
    """Returns the size that is left."""
    file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
    if file.read(1) in (b"", b"\n"):
        return file.tell()
    file.seek(0)
    return file.truncate(file.readall().rfind(b"\n") + 1)
