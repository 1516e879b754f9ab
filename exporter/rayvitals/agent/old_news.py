"""Keeps an agent that has no usable checkpoint from reporting again what its journal already holds.

It must read Ray's logs from their start, but the spools of the processes that were judged are gone.
Judging those again would give poorer causes, and double every incident.
"""

from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from rayvitals import events, facts, journal
from rayvitals.node import Node
from rayvitals.settings.sources import SourceName
from rayvitals.sinks.journal.rotation import Caps, JournalFiles
from rayvitals.system.private_files import Folder

#: The journal is written just after the checkpoint. If it is this far ahead, the checkpoint is outdated.
LAG_SECONDS = 2.0
_CONCLUSIONS = (events.IncidentReported, events.WorkerSpawned, events.WorkerExited, events.JobChanged)
#: These say how things stand, not that something happened.
_STANDING = (facts.SourceReport, facts.VersionsSeen, facts.DeviceInventory, facts.LibraryWithoutDevices)
_COUNTED_AT_ONCE = (facts.ErrorRaised, facts.DeviceInitEnded, facts.SignalReceived)


@dataclass
class OldNews:
    #: The time of the journal's last conclusion.
    until: float = 0.0
    #: For each worker in the journal, by pid, whether its end is there too.
    judged: dict[int, bool] = field(default_factory=dict)

    def includes(self, fact: facts.Fact) -> bool:
        if fact.time > self.until or isinstance(fact, _STANDING):
            return False
        if isinstance(fact, facts.ProcessStarted) and fact.pid is not None:
            still_open = fact.source == SourceName.PROBE or psutil.pid_exists(fact.pid)
            return self.judged.get(fact.pid, not still_open)
        # Diagnosis ignores the other facts of a process whose start it was not told.
        return isinstance(fact, _COUNTED_AT_ONCE) or not isinstance(fact, facts.ProcessFact)


def read_old_news(node: Node, logs: Folder, checkpoint_time: float) -> OldNews | None:
    """None if the journal holds nothing that the checkpoint lacks."""
    old, files = OldNews(), JournalFiles(node, Caps(), lambda _: None)
    with suppress(OSError), logs.child(journal.FOLDER) as folder:
        if files.last_written(folder) <= checkpoint_time + LAG_SECONDS:
            return None
        for line in files.lines(folder):
            with suppress(journal.UnreadableRecord):
                _note(old, journal.decode(line))
    return old if old.until > checkpoint_time + LAG_SECONDS else None


def _note(old: OldNews, record: journal.Record | None) -> None:
    if isinstance(record, _CONCLUSIONS):
        old.until = max(old.until, record.time)
    if isinstance(record, events.WorkerSpawned | events.WorkerExited):
        old.judged[record.process.pid] = isinstance(record, events.WorkerExited)
