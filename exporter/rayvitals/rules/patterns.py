"""Regular expressions that take linear time on any text: RE2 over bytes, ignoring case."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import re2

# Holds the compiled patterns and the automaton's cache, which grows only as text needs it.
_SET_MEMORY = 12 << 20


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.case_sensitive = False
    options.never_nl = True
    options.log_errors = False
    return options


def _source(alternatives: Sequence[str]) -> bytes:
    return ("(?m)" + "|".join(f"(?:{alternative})" for alternative in alternatives)).encode()


def fault_in(pattern: str) -> str | None:
    """Why the pattern cannot be used, if it cannot."""
    try:
        re2.compile(pattern.encode(), _options())
        found = Pattern([pattern]).search(b"")
    except re2.error as error:
        reason = error.args[0]
        return reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
    return "it matches an empty line" if found else None


class Pattern:
    """Any of several alternatives, compiled at first use. A match never spans lines."""

    def __init__(self, alternatives: Sequence[str]) -> None:
        self.alternatives = tuple(alternatives)

    @cached_property
    def _compiled(self) -> Any:
        return re2.compile(_source(self.alternatives), _options())

    def search(self, text: bytes, start: int = 0) -> tuple[int, int] | None:
        found = self._compiled.search(text, start) if self.alternatives else None
        return found.span() if found else None

    def spans(self, text: bytes) -> Iterator[tuple[int, int]]:
        start = 0
        while start < len(text) and (span := self.search(text, start)):
            yield span
            start = max(span[1], start + 1)


_cached_pattern = lru_cache(maxsize=1024)(Pattern)


def occurs(alternatives: tuple[str, ...], text: str) -> bool:
    return _cached_pattern(alternatives).search(text.encode(errors="replace")) is not None


class PatternSet:
    """Tells in one pass which of many patterns occur in a text."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        options = _options()
        options.max_mem = _SET_MEMORY
        options.never_capture = True
        self._set = re2.Set.SearchSet(options)
        # A pattern with no alternatives matches nothing, where RE2 would have it match everything.
        self._indices = [index for index, pattern in enumerate(patterns) if pattern.alternatives]
        for index in self._indices:
            self._set.Add(_source(patterns[index].alternatives))
        self._set.Compile()

    def present(self, text: bytes) -> list[int]:
        return sorted(self._indices[found] for found in self._set.Match(text) or ())
