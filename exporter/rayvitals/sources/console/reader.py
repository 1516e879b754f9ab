"""Reads a console, a bug report or any other log text, and says what failed."""

import re
from collections import Counter, deque
from functools import lru_cache

from rayvitals.incident import Incident
from rayvitals.rules.crashes import BANNER
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.patterns import Pattern, PatternSet
from rayvitals.sources.console.incidents import incidents_from
from rayvitals.sources.console.lines import read_line
from rayvitals.sources.console.observations import Observations
from rayvitals.sources.console.outcome import outcome_of
from rayvitals.sources.console.runs import FINISH, START, SUCCESS
from rayvitals.sources.console.text import messages
from rayvitals.sources.console.verdicts import MARK

_BLOCK = 1 << 17
_LONGEST_LINE = 1 << 16
# Reading line by line is slow. The start and the end of a text are read so; between them, only the pieces
# around a match. A piece ends with its line, unless the line is very long.
_PIECE = re.compile(rb"(?s).{1,1500}[^\n]{0,3000}\n?")
_PIECES_AFTER = 2
#: After this many pieces, a pattern is found only in text that another pattern selected.
_MOST_HITS = 60
#: The count starts anew for the last blocks, which are held back, and for the first few runs.
_HELD_BLOCKS = 8
_MOST_RENEWALS = 8
#: How many pieces may be read only because they begin a run, or go on with a traceback.
_MOST_STARTS, _MOST_SEQUELS = 1000, 300
#: A log with many kinds of failure needs a larger automaton than the agent can afford.
_PREFILTER_MEMORY = 64 << 20
_ALARMS = (b"Error", b"Exception", b"ERROR", b"Fatal", b'File "')
# Only where an anchor is surely one: it begins or ends the pattern, or a group of it.
_ANCHOR = re.compile(r"^\^(?![*+?])|(?<=\(\?-i:)\^|(?<=\(\?:)\^|(?<=\\r\?)\$")
_TRACEBACK = r"Traceback \(most recent|\(\)\S{0,8} \(pid="
_LANDMARKS = (
    BANNER,
    MARK,
    r"Wrapping provided model in",
    _TRACEBACK,
    r"world_rank=\d+, local_rank|worker processes: \[",
    SUCCESS,
    FINISH,
    START,
)


class ConsoleReader:
    """Takes UTF-8, split anywhere, in bounded memory. The result does not depend on the splits."""

    def __init__(self, rulebook: Rulebook, source: str) -> None:
        #: After `finish`, a sentence for each thing that was left out or counted short.
        self.problems: list[str] = []
        self._rulebook = rulebook
        self._prefilter = _prefilter(rulebook)
        self._start_index = _wanted(rulebook).index((START,))
        self._source = source
        self._observations = Observations(rulebook, self._prefilter, source)
        self._pending = b""
        self._held: deque[bytes] = deque()
        #: The last piece, if it was not read.
        self._skipped = b""
        #: How many more pieces the last match calls for.
        self._owed = 0
        self._at_start = True
        self._hits: Counter[int] = Counter()
        self._starts = self._sequels = 0
        #: The patterns that matched in text that was not read.
        self._passed_over: set[int] = set()

    def feed(self, data: bytes) -> None:
        data = self._pending + data
        start = 0
        while len(data) - start > _BLOCK:
            end = _cut(data, start + _BLOCK)
            self._held.append(data[start:end])
            if len(self._held) > _HELD_BLOCKS:
                self._read_block(self._held.popleft())
            start = end
        self._pending = data[start:]

    def finish(self) -> list[Incident]:
        """The incidents, with the best root first."""
        self._hits.clear()
        while len(self._held) > 1:
            self._read_block(self._held.popleft())
        self._read_block(b"".join([*self._held, self._pending]), is_end=True)
        self._held.clear()
        self._pending = b""
        outcome = outcome_of(self._observations.finish())
        self._note_shortfall()
        if causes := sorted({each.finding.cause for each in outcome.in_replies if not each.is_relay}):
            self.problems.append(
                f"the replies in this thread tell of other runs ({', '.join(causes)}), and were left out."
                " Save one by itself to have it explained."
            )
        return incidents_from(outcome, self._source)

    def _note_shortfall(self) -> None:
        rules = self._rulebook.rules
        passed = [rules[index] for index in self._passed_over if index < len(rules)]
        kinds = {str(rule.cause) for rule in passed if not (rule.only_with or rule.waiting)}
        kinds.update(self._observations.counted_short)
        patterns = [_wanted(self._rulebook)[index] for index in self._passed_over]
        named = {"crashes": BANNER, "tracebacks": _TRACEBACK, "runs": START}
        kinds.update(name for name, landmark in named.items() if (landmark,) in patterns)
        if kinds:
            self.problems.append(
                f"there are too many reports of a kind to take them all in ({', '.join(sorted(kinds))})."
                " The first and the last were read, so counts are lower bounds."
            )

    def _read_block(self, block: bytes, is_end: bool = False) -> None:
        # The end is read for what it says of earlier trouble, even if it is calm itself.
        read_all = (is_end and not self._observations.is_empty) or (
            (is_end or self._at_start) and not self._is_calm(block)
        )
        self._at_start = False
        present = self._prefilter.present(block)
        read_some = any(map(self._is_sought, present))
        if not (read_all or read_some or self._owed):
            self._passed_over.update(present)
            self._observations.skip(block.count(b"\n"))
            self._skipped = block[-4500:].partition(b"\n")[2] or block[-4500:]
            return
        passage = b""
        for piece in _PIECE.findall(block):
            # In a very long line, a match may start in the piece before.
            present = self._prefilter.present(self._skipped[-200:] + piece)
            found = list(filter(self._is_sought, present))
            if found or read_all:
                self._count(found)
                self._owed = 1 + _PIECES_AFTER
            if self._owed == 1 and self._sequels < _MOST_SEQUELS and b'File "' in piece[-600:]:
                self._sequels += 1
                self._owed += 1
            if self._owed:
                passage += self._skipped + piece
                self._skipped, self._owed = b"", self._owed - 1
            else:
                self._read(passage)
                self._passed_over.update(present)
                self._observations.skip(self._skipped.count(b"\n"))
                passage, self._skipped = b"", piece
        self._read(passage)

    def _is_calm(self, block: bytes) -> bool:
        if any(word in block for word in _ALARMS):
            return False
        lines = block.splitlines()
        found = (self._prefilter.present(joint.join(lines)) for joint in (b"\n", b"", b" "))
        return all(present in ([], [self._start_index]) for present in found)

    def _is_sought(self, index: int) -> bool:
        return self._starts < _MOST_STARTS if index == self._start_index else self._hits[index] < _MOST_HITS

    def _count(self, found: list[int]) -> None:
        self._hits.update(found)
        if self._start_index in found:
            self._starts += 1
            if self._starts <= _MOST_RENEWALS:
                self._hits.clear()

    def _read(self, passage: bytes) -> None:
        if passage:
            self._observations.read([read_line(text) for text in messages(passage.decode(errors="replace"))])


@lru_cache(maxsize=1)
def _wanted(rulebook: Rulebook) -> list[Pattern]:
    """Each rule's pattern, then others worth reading."""
    cancellers = dict.fromkeys(rule.cancelled_by for rule in rulebook.rules)
    return [*(rule.line_pattern for rule in rulebook.rules), *cancellers, *((mark,) for mark in _LANDMARKS)]


@lru_cache(maxsize=1)
def _prefilter(rulebook: Rulebook) -> PatternSet:
    """Lines still have prefixes here, so anchors go."""
    wanted = [tuple(_ANCHOR.sub("", part) for part in parts) for parts in _wanted(rulebook)]
    return PatternSet(wanted, _PREFILTER_MEMORY)


def _cut(data: bytes, limit: int) -> int:
    """The end of the last whole line before the limit; in an overlong line, of a sentence or a word."""
    for separator in (b"\n", b"\r", b". ", b" "):
        if (at := data.rfind(separator, limit - _LONGEST_LINE, limit)) >= 0:
            return at + len(separator)
    return limit
