"""Reads journals as they grow, and tells which incidents are new or changed."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rayvitals import journal
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.verdict import conclude
from rayvitals.explain.archives import CHUNK
from rayvitals.explain.journals import JournalReader
from rayvitals.explain.narrowing import UnknownJob, narrow
from rayvitals.explain.report import Report
from rayvitals.incident import Incident

#: From a journal folder, a state folder, `logs`, a session and Ray's temp dir. Never a walk: logs are many.
FOLDERS = (".", "session_*", journal.FOLDER, f"logs/{journal.FOLDER}", f"session_*/logs/{journal.FOLDER}")
OVERLAP = 256


class Tail(JournalReader):
    offset = 0
    #: The bytes just before `offset`. If they change, the file was replaced.
    last = b""


class Follower:
    def __init__(
        self, paths: Callable[[], Sequence[str]], job: str | None = None, start: float | None = None
    ) -> None:
        self.history = History()
        #: Set while the job that was asked for has not appeared.
        self.unknown_job: UnknownJob | None = None
        self._paths, self._job, self._start = paths, job, start
        #: By inode, which a rotation's rename leaves as it is.
        self._tails: dict[tuple[int, int], Tail] = {}
        self._printed: dict[str, Incident] = {}

    def poll(self) -> list[Incident]:
        tails, self._tails = self._tails, {}
        grown = [self._read(file, tails) for path in self._paths() for file in _journals(Path(path))]
        return self.changes() if any(grown) else []

    def changes(self) -> list[Incident]:
        try:
            report = narrow(Report(**vars(conclude(self.history))), self._job, None)
        except UnknownJob as error:
            self.unknown_job = error
            return []
        self.unknown_job = None
        current = {incident.id: incident for incident in narrow(report, None, self._start).incidents}
        changed = [incident for incident in current.values() if self._printed.get(incident.id) != incident]
        self._printed = current
        return changed

    def _read(self, file: Path, known: dict[tuple[int, int], Tail]) -> bool:
        try:
            with file.open("rb") as stream:
                status = os.fstat(stream.fileno())
                identity = (status.st_dev, status.st_ino)
                tail = self._tails.get(identity) or known.get(identity)
                if tail:
                    stream.seek(tail.offset - len(tail.last))
                if tail is None or stream.read(len(tail.last)) != tail.last:
                    tail = Tail(self.history, str(file))
                    stream.seek(0)
                self._tails[identity] = tail
                before = tail.records
                while chunk := stream.read(CHUNK):
                    tail.feed(chunk)
                    tail.offset, tail.last = tail.offset + len(chunk), (tail.last + chunk)[-OVERLAP:]
                return tail.records > before
        except OSError:
            # Not there yet, or rotated away since it was listed.
            return False


def _journals(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for folder in FOLDERS:
            yield from sorted(path.glob(f"{folder}/journal-*.jsonl"))
    else:
        # What was written just before a rotation is in the renamed file.
        yield from sorted(path.parent.glob(f"{path.stem}.*{path.suffix}")) if path.suffix else ()
        yield path
