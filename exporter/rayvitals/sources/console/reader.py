"""Reads a console, a bug report or any other log text, and says what failed."""

import re
from collections import Counter
from functools import lru_cache

from rayvitals.incident import Incident
from rayvitals.rules.crashes import BANNER
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.patterns import PatternSet
from rayvitals.sources.console.incidents import incidents_from
from rayvitals.sources.console.lines import read_line
from rayvitals.sources.console.observations import Observations
from rayvitals.sources.console.text import messages
from rayvitals.sources.console.verdicts import MARK

_BLOCK = 1 << 17
_LONGEST_LINE = 1 << 16
# Reading line by line is slow. The first block is read so unless it is calm; later, only the pieces
# around a match. A piece ends with its line, unless the line is very long.
_PIECE = re.compile(rb"(?s).{1,1500}[^\n]{0,3000}\n?")
_PIECES_AFTER = 2
#: After this many pieces, a pattern is found only in text that another pattern selected.
_MOST_HITS = 60
#: A log with many kinds of failure needs a larger automaton than the agent can afford.
_PREFILTER_MEMORY = 64 << 20
_ALARMS = (b"Error", b"Exception", b"ERROR", b"Fatal")
# Only where an anchor is surely one: it begins or ends the pattern, or a group of it.
_ANCHOR = re.compile(r"^\^(?![*+?])|(?<=\(\?-i:)\^|(?<=\(\?:)\^|(?<=\\r\?)\$")
_LANDMARKS = (
    BANNER,
    MARK,
    r"Wrapping provided model in",
    r"Traceback \(most recent|\(\) \(pid=",
    r"world_rank=\d+, local_rank|worker processes: \[",
    r"Job '[^']+' (?:succeeded|failed)|Training (?:completed|errored) after",
)


class ConsoleReader:
    """Takes UTF-8, split anywhere, in bounded memory. The result does not depend on the splits."""

    def __init__(self, rulebook: Rulebook, source: str) -> None:
        self._prefilter = _prefilter(rulebook)
        self._source = source
        self._observations = Observations(rulebook, self._prefilter, source)
        self._pending = b""
        #: The last piece, if it was not read.
        self._skipped = b""
        #: How many more pieces the last match calls for.
        self._owed = 0
        self._at_start = True
        self._hits: Counter[int] = Counter()

    def feed(self, data: bytes) -> None:
        data = self._pending + data
        start = 0
        while len(data) - start > _BLOCK:
            end = _cut(data, start + _BLOCK)
            self._read_block(data[start:end])
            start = end
        self._pending = data[start:]

    def finish(self) -> list[Incident]:
        """The incidents, with the best root first."""
        self._read_block(self._pending)
        self._pending = b""
        return incidents_from(self._observations.finish(), self._source)

    def _read_block(self, block: bytes) -> None:
        read_all = self._at_start and not self._is_calm(block)
        self._at_start = False
        passage, read_some = b"", self._sought(block)
        for piece in _PIECE.findall(block):
            # In a very long line, a match may start in the piece before.
            found = self._sought(self._skipped[-200:] + piece) if read_some else []
            if found or read_all:
                self._hits.update(found)
                self._owed = 1 + _PIECES_AFTER
            if self._owed:
                passage += self._skipped + piece
                self._skipped, self._owed = b"", self._owed - 1
            else:
                self._read(passage)
                passage, self._skipped = b"", piece
        self._read(passage)

    def _is_calm(self, block: bytes) -> bool:
        if any(word in block for word in _ALARMS):
            return False
        lines = block.splitlines()
        return not any(self._sought(joint.join(lines)) for joint in (b"\n", b"", b" "))

    def _sought(self, text: bytes) -> list[int]:
        return [index for index in self._prefilter.present(text) if self._hits[index] < _MOST_HITS]

    def _read(self, passage: bytes) -> None:
        if passage:
            self._observations.read([read_line(text) for text in messages(passage.decode(errors="replace"))])


@lru_cache(maxsize=1)
def _prefilter(rulebook: Rulebook) -> PatternSet:
    """Each rule's pattern, then others worth reading. Lines still have prefixes here, so anchors go."""
    wanted = [rule.line_pattern for rule in rulebook.rules]
    wanted += dict.fromkeys(rule.cancelled_by for rule in rulebook.rules)
    wanted += ((landmark,) for landmark in _LANDMARKS)
    return PatternSet([tuple(_ANCHOR.sub("", part) for part in parts) for parts in wanted], _PREFILTER_MEMORY)


def _cut(data: bytes, limit: int) -> int:
    """The end of the last whole line before the limit; in an overlong line, of a sentence or a word."""
    for separator in (b"\n", b"\r", b". ", b" "):
        if (at := data.rfind(separator, limit - _LONGEST_LINE, limit)) >= 0:
            return at + len(separator)
    return limit
