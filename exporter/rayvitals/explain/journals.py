"""Reads a journal's lines into a History. A bad line loses only itself."""

import re

from rayvitals import journal
from rayvitals.diagnosis.cluster.history import History
from rayvitals.node import Node

MAX_LINE = 4 << 20
RECORD = re.compile(rb'\s*\{.{0,2000}?"rayvitals"\s*:\s*"?\d')
#: The node of a journal whose first line is missing.
UNNAMED = Node(session="", node_id="", ip="unknown", host="unknown")


def is_journal(head: bytes) -> bool:
    """A bug report that quotes a record or two is not a journal."""
    lines = [line for line in head[:65536].split(b"\n", 20)[:20] if line.strip()]
    records = [bool(RECORD.match(line)) for line in lines]
    return any(records) and (records[0] or sum(records) * 2 >= len(records))


def is_reformatted_journal(head: bytes) -> bool:
    return bool(re.match(rb'[\s\[]*\{\s*"rayvitals"\s*:\s*\d', head)) and not is_journal(head)


class JournalReader:
    def __init__(self, history: History, name: str) -> None:
        self._history, self._name = history, name
        self._node = UNNAMED
        self._rest = b""
        self._lines = self._bad = 0
        self._first_bad = ""
        self.records = 0

    def feed(self, data: bytes) -> None:
        *lines, rest = (self._rest + data).split(b"\n")
        # Memory stays bounded, and what is kept of an overlong line is still too long to pass.
        self._rest = rest[: MAX_LINE + 1]
        for line in lines:
            self._lines += 1
            if len(line) > MAX_LINE:
                self._lose(f"longer than {MAX_LINE >> 20} MiB")
            elif line.strip() and not self._decode(line) and (start := line.rfind(b'{"rayvitals":')) > 0:
                # A writer that was killed in mid-line leaves its successor's first record glued on.
                self._decode(line[start:])

    def finish(self) -> str | None:
        """A message if lines were lost."""
        self.feed(b"\n")
        if not self._bad:
            return None
        lines = "lines" if self._bad > 1 else "line"
        return f"{self._name}: skipped {self._bad} unreadable {lines} ({self._first_bad})."

    def add(self, record: journal.Record) -> None:
        self.records += 1
        if isinstance(record, Node):
            self._node = self._history.add_node(record)
        else:
            self._history.add(self._node, record)

    def _decode(self, line: bytes) -> bool:
        try:
            if record := journal.decode(line):
                self.add(record)
        except journal.UnreadableRecord as error:
            self._lose(str(error)[:200])
            return False
        return True

    def _lose(self, reason: str) -> None:
        self._bad += 1
        self._first_bad = self._first_bad or f"line {self._lines}: {reason}"
