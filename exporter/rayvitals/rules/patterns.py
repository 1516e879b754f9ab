"""Regular expressions that take linear time on any text: RE2 over bytes, ignoring case."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import re2

#: Any of several alternatives. With none, it matches nothing. A match never spans lines.
Pattern = tuple[str, ...]
_NOTHING = (r"[^\s\S]",)


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.case_sensitive = False
    options.never_nl = True
    options.log_errors = False
    return options


def _source(pattern: Pattern) -> bytes:
    return ("(?m)" + "|".join(f"(?:{alternative})" for alternative in pattern or _NOTHING)).encode()


@lru_cache(maxsize=1024)
def compiled(pattern: Pattern) -> Any:
    return re2.compile(_source(pattern), _options())


def occurs(pattern: Pattern, text: str) -> bool:
    return bool(pattern and compiled(pattern).search(text.encode(errors="replace")))


def fault_in(pattern: str) -> str | None:
    """Why the pattern cannot be used, if it cannot."""
    try:
        re2.compile(pattern.encode(), _options())
        found = occurs((pattern,), "")
    except re2.error as error:
        reason = error.args[0]
        return reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
    return "it matches an empty line" if found else None


class PatternSet:
    """Tells in one pass which of many patterns occur in a text."""

    def __init__(self, patterns: Sequence[Pattern], memory: int = 12 << 20) -> None:
        """`memory` holds the patterns and the automaton's cache, which grows only as text needs it."""
        options = _options()
        options.max_mem = memory
        options.never_capture = True
        self._set = re2.Set.SearchSet(options)
        for pattern in patterns:
            self._set.Add(_source(pattern))
        self._set.Compile()

    def present(self, text: bytes) -> list[int]:
        return sorted(self._set.Match(text) or ())
