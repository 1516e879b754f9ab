"""Keeps a readable report of each incident in Ray's log folder, where Ray's dashboard can serve it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from rayvitals import journal
from rayvitals.causes import JobStatus, Role, SourceState
from rayvitals.diagnosis.cluster.job import is_of
from rayvitals.diagnosis.cluster.verdict import masked
from rayvitals.events import Event, IncidentReported, JobChanged
from rayvitals.incident import Incident
from rayvitals.node import Node
from rayvitals.sinks.report.phrases import explain_command
from rayvitals.sinks.report.text import in_full, safe
from rayvitals.sinks.sink import Sink
from rayvitals.sinks.writer import BackgroundWriter, Pause
from rayvitals.system.private_files import Folder

PREFIX, SUFFIX = "incident-", ".txt"
#: The least recently changed go first.
MOST_FILES = 1000
#: At most this many files are written in each pause, however fast incidents come.
BATCH, PAUSE_SECONDS = 50, 1.0
RETRY_SECONDS = 10.0


class Reports(BackgroundWriter, Sink):
    def __init__(self, node: Node, most_files: int = MOST_FILES) -> None:
        self._node, self._most_files = node, most_files
        #: By id, the oldest first: the latest state of each incident, and how its job ended if we saw that.
        self._known: dict[str, tuple[Incident, JobStatus | None]] = {}
        self._unwritten: dict[str, None] = {}
        #: The reports on disk, the oldest first. None until the folder has been listed.
        self._files: dict[str, None] | None = None
        super().__init__("reports")

    def handle(self, events: Sequence[Event]) -> None:
        with self._lock:
            for event in events:
                if isinstance(event, IncidentReported):
                    self._note(event.incident, None)
                elif isinstance(event, JobChanged) and event.status is not JobStatus.RUNNING:
                    for incident, _ in list(self._known.values()):
                        if is_of(incident, event):
                            self._note(incident, event.status)

    def _note(self, incident: Incident, job_status: JobStatus | None) -> None:
        self._known.pop(incident.id, None)
        self._known[incident.id] = (incident, job_status)
        self._unwritten[incident.id] = None
        if len(self._known) > self._most_files:
            oldest = next(iter(self._known))
            del self._known[oldest]
            if oldest in self._unwritten:
                del self._unwritten[oldest]
                self._count_dropped("reports")
        self.wake()

    def _write(self) -> Pause:
        with self._lock:
            # An alert links to its report, so those go first.
            ids = sorted(self._unwritten, key=lambda id: not self._known[id][0].alerts)
            batch = {id: self._known[id] for id in (ids if self._closing else ids[:BATCH])}
        if not batch:
            return Pause()
        try:
            with self._open_folder() as folder:
                for id, state in batch.items():
                    self._put(folder, f"{PREFIX}{id}{SUFFIX}", report_text(self._node, *state))
                    with self._lock:
                        if self._known.get(id) is state:
                            del self._unwritten[id]
        except OSError as error:
            self._report(SourceState.BROKEN, f"cannot write an incident's report: {error}")
            return Pause(RETRY_SECONDS, 0.0)
        self._report(SourceState.OK)
        return Pause(PAUSE_SECONDS, 0.0)

    def _open_folder(self) -> Folder:
        with Folder.open(self._node.session_dir) as session, session.child("logs") as logs:
            return logs.child(journal.FOLDER, create=True)

    def _put(self, folder: Folder, name: str, text: str) -> None:
        if self._files is None:
            names = [each for each in folder.names() if each.startswith(PREFIX) and each.endswith(SUFFIX)]
            self._files = dict.fromkeys(sorted(names, key=lambda each: folder.stat(each).st_mtime))
        self._files.pop(name, None)
        while len(self._files) >= self._most_files:
            oldest = next(iter(self._files))
            with suppress(FileNotFoundError):
                folder.unlink(oldest)
            del self._files[oldest]
        self._files[name] = None
        # A reader never sees half a report. Two nodes on one host share the folder.
        draft = f"{PREFIX}{self._node.node_id[:16]}{SUFFIX}.tmp"
        with open(folder.open_file(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "wb") as file:
            file.write(text.encode(errors="replace"))
        folder.rename(draft, name)


def report_text(node: Node, incident: Incident, job_status: JobStatus | None = None) -> str:
    job = incident.submission_id or incident.job_id
    if job_status is JobStatus.SUCCEEDED:
        incident = replace(incident, recovered=True)
    if incident.caused_by:
        advice = f"Start with what it followed from: {PREFIX}{incident.caused_by}{SUFFIX} in this folder."
        incident = replace(incident, advice=advice)
    title = "Incident" if incident.role is Role.ROOT else "Followed from another failure"
    lines = [text for _, text in in_full(masked(incident), title)]
    lines.append("")
    if job_status:
        lines.append(f"The job has ended since, with the outcome: {job_status}.")
    elif incident.may_be_handled and not incident.recovered:
        lines.append("The job may have handled this error.")
    lines += [
        f"This is what {node.host} knows. Its journal can be read there, even after Ray has stopped:",
        f"  {explain_command(node.session_dir, job)}",
        "The verdict across all nodes:",
        f"  {explain_command('--cluster', job)}",
    ]
    return "".join(f"{safe(line)}\n" for line in lines)
