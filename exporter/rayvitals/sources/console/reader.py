"""Reads a console, a bug report or any other log text, and says what failed."""

import re
from collections import Counter
from functools import lru_cache

from rayvitals.incident import Incident
from rayvitals.rules.crashes import BANNER
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.patterns import Pattern, PatternSet
from rayvitals.sources.console.incidents import incidents_from
from rayvitals.sources.console.lines import read_line
from rayvitals.sources.console.observations import Observations
from rayvitals.sources.console.text import messages
from rayvitals.sources.console.verdicts import MARK

_BLOCK = 1 << 17
_LONGEST_LINE = 1 << 16
# Reading line by line is slow. The first block is read so unless it is calm; later, only the text
# around a match.
_BEFORE, _AFTER = 2000, 3000
#: After this many matches, a pattern is found only in text that another pattern selected.
_PASSAGES = 60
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
        self._rulebook = rulebook
        self._source = source
        self._observations = Observations(rulebook, source)
        self._pending = b""
        #: The end of the last block, if it was not read.
        self._skipped = b""
        #: How far into the next block the last passage reaches.
        self._owed = 0
        self._at_start = True
        self._passages: Counter[int] = Counter()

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
        if self._at_start and not self._is_calm(block):
            self._owed = len(block)
        self._at_start = False
        read_to = _line_end(block, self._owed) if self._owed else 0
        reach = self._owed
        passage = block[:read_to]
        for hit in self._hits(block) if read_to < len(block) else ():
            start = _line_start(block, hit - _BEFORE)
            if start > read_to:
                self._read(passage)
                passage, read_to = b"", start
            elif read_to == 0:
                passage = self._skipped
            reach = max(reach, hit + _AFTER)
            end = max(read_to, _line_end(block, reach))
            passage, read_to = passage + block[read_to:end], end
        self._read(passage)
        self._owed = max(0, reach - len(block))
        self._skipped = block[max(read_to, _line_start(block, len(block) - _BEFORE)) :]

    def _is_calm(self, block: bytes) -> bool:
        if any(word in block for word in _ALARMS):
            return False
        _, prefilter = _prefilter(self._rulebook)
        unwrapped = block.replace(b"\r", b"")
        return not any(prefilter.present(unwrapped.replace(b"\n", joint)) for joint in (b"\n", b"", b" "))

    def _hits(self, block: bytes) -> list[int]:
        patterns, prefilter = _prefilter(self._rulebook)
        hits = []
        for index in prefilter.present(block):
            position = 0
            while self._passages[index] < _PASSAGES and position < len(block):
                span = patterns[index].search(block, position)
                if span is None:
                    break
                self._passages[index] += 1
                hits.append(span[0])
                position = span[0] + _AFTER // 2
        return sorted(hits)

    def _read(self, passage: bytes) -> None:
        if passage:
            self._observations.read([read_line(text) for text in messages(passage.decode(errors="replace"))])


@lru_cache(maxsize=1)
def _prefilter(rulebook: Rulebook) -> tuple[list[Pattern], PatternSet]:
    """Patterns that select the passages to parse. Lines still have prefixes here, so anchors are dropped."""
    wanted = [rule.match for rule in rulebook.rules if not rule.needs_traceback]
    wanted += dict.fromkeys(rule.cancelled_by for rule in rulebook.rules if rule.cancelled_by)
    patterns = [Pattern([_ANCHOR.sub("", part) for part in parts]) for parts in wanted]
    patterns += (Pattern([landmark]) for landmark in _LANDMARKS)
    return patterns, PatternSet(patterns)


def _cut(data: bytes, limit: int) -> int:
    """The end of the last whole line before the limit; in an overlong line, of a sentence or a word."""
    for separator in (b"\n", b"\r", b". ", b" "):
        if (at := data.rfind(separator, limit - _LONGEST_LINE, limit)) >= 0:
            return at + len(separator)
    return limit


def _line_start(block: bytes, at: int) -> int:
    floor = max(0, at - _BEFORE)
    return 0 if at <= 0 else max(floor, block.rfind(b"\n", floor, at) + 1)


def _line_end(block: bytes, at: int) -> int:
    return block.find(b"\n", at, at + _AFTER) + 1 or min(len(block), at + _AFTER)
