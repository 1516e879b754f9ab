"""Sends each input to the reader for its kind, and gathers what they find."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.linking import news_in
from rayvitals.diagnosis.cluster.verdict import conclude
from rayvitals.explain.archives import File
from rayvitals.explain.exports import read_logs
from rayvitals.explain.inputs import Inputs
from rayvitals.explain.journals import JournalReader, is_journal, is_reformatted_journal
from rayvitals.explain.report import Problems, Report, UnreadNode
from rayvitals.explain.session_layout import CONSOLE, OUR_REPORT, is_rays_own, locate
from rayvitals.incident import Incident
from rayvitals.masking import mask
from rayvitals.node import Node
from rayvitals.settings import Settings

if TYPE_CHECKING:
    from rayvitals.explain.session import SessionReplay
    from rayvitals.rules.matching import Rulebook

MAX_CONSOLE_INCIDENTS = 20_000


class Reading:
    def __init__(self, settings: Settings, on_read: Callable[[int], None] = lambda size: None) -> None:
        self.history = History()
        self.problems = Problems()
        self._settings = settings
        self._inputs = Inputs(self.problems, on_read)
        self._consoles: list[list[Incident]] = []
        self._console_incidents = 0
        #: An archive may hold a session's journal after its logs, so what these say is held until the end.
        self._sessions: dict[str, SessionReplay] = {}
        self._journaled: set[str] = set()
        self._reports: list[str] = []
        self._files = 0
        self._lock = threading.Lock()

    @cached_property
    def _rulebook(self) -> "Rulebook":
        # Journals need no rules, and loading them is most of a short run.
        from rayvitals.sources.rule_files import load_rulebook

        rulebook, refusals = load_rulebook(self._settings.rule_paths)
        for refusal in refusals:
            self.problems.add(refusal)
        return rulebook

    def read(self, path: str) -> None:
        for text in self._inputs.texts(path):
            place = locate(text.name) if text.found else None
            if is_journal(text.head):
                if self.read_journal(text.name, text.chunks) and place:
                    self._journaled.add(place[0])
                    self._sessions.pop(place[0], None)
            elif is_reformatted_journal(text.head):
                self.problems.add(
                    f"{text.name}: this journal was reformatted. It needs one record a line, "
                    "as `jq -c` writes them (`jq -c '.[]'` for an array).",
                    fatal=not text.found,
                )
            elif text.found and OUR_REPORT.search(text.name):
                self._reports.append(text.name)
            elif place is None:
                self._consoles += self._read_logs(text)
            elif place[0] not in self._journaled:
                self._read_session_file(text, *place)

    def report(self, unread_nodes: Sequence[UnreadNode] = ()) -> Report:
        self._finish_sessions()
        for name in () if self.history.nodes else self._reports:
            self._inputs.passed_over.add("a report that rayvitals wrote", name)
        for what in sorted(self.history.overflowed):
            self.problems.add(f"There are too many {what} to hold, so the later ones were left out.")
        return Report(
            **vars(conclude(self.history, self._consoles)),
            files_read=self._files,
            unread_nodes=tuple(replace(node, reason=mask(node.reason)) for node in unread_nodes),
            problems=tuple(map(mask, self.problems.messages() + self._inputs.passed_over.messages())),
            readable=not self.problems.fatal and not (self.problems.rejected and not self._files),
        )

    def _finish_sessions(self) -> None:
        journaled = {node_id for _, node_id in self.history.nodes if node_id}
        for name, session in self._sessions.items():
            records = session.finish()
            # The journal may have come from elsewhere, such as the state folder.
            if any(isinstance(record, Node) and record.node_id in journaled for record in records):
                continue
            reader = JournalReader(self.history, name)
            for record in records:
                reader.add(record)
            self._consoles += filter(None, (news_in(console, records) for console in session.consoles()))
        self._sessions.clear()

    def read_journal(self, name: str, chunks: Iterable[bytes]) -> bool:
        """False if it had lines and none could be read. Several threads may call this at once."""
        reader = JournalReader(self.history, name)
        for chunk in chunks:
            with self._lock:
                reader.feed(chunk)
        with self._lock:
            if loss := reader.finish():
                self.problems.reject(loss)
            self._files += reader.records > 0
        return bool(reader.records or not loss)

    def _read_logs(self, text: File) -> list[list[Incident]]:
        def report(problem: str) -> None:
            self.problems.add(f"{text.name}: {problem}")

        self._files += 1
        return list(filter(None, read_logs(text.name, text.chunks, self._read_console, report)))

    def _read_console(self, name: str, chunks: Iterable[bytes]) -> list[Incident]:
        from rayvitals.sources.console.reader import ConsoleReader

        reader = ConsoleReader(self._rulebook, name)
        for chunk in chunks:
            reader.feed(chunk)
        incidents = reader.finish()
        for problem in getattr(reader, "problems", ()):
            self.problems.add(f"{name}: {problem}")
        self._console_incidents += len(incidents)
        if self._console_incidents > MAX_CONSOLE_INCIDENTS:
            self.history.overflowed.add("incidents")
            return []
        return incidents

    def _read_session_file(self, text: File, folder: str, path: str) -> None:
        from rayvitals.explain.session import SessionReplay

        if folder not in self._sessions:
            self._sessions[folder] = SessionReplay(self._rulebook, folder)
        session = self._sessions[folder]
        if session.read(path, text.chunks):
            self._files += 1
        elif CONSOLE.fullmatch(path):
            session.add_consoles(path, self._read_logs(text))
        elif not is_rays_own(text.name):
            self._inputs.passed_over.add("not one of Ray's core logs (name it to have it read)", text.name)


def read_report(paths: Sequence[str], settings: Settings) -> Report:
    """Never raises for bad input: the report's `problems` and `readable` tell of it."""
    reading = Reading(settings)
    for path in paths:
        reading.read(path)
    return reading.report()
