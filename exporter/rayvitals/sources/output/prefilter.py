"""Passes over floods of output that hold nothing for us, several times faster than the rules can read."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

#: Hyperscan takes 6 MB, so a quiet node never loads it.
WORTH_IT_BYTES = 8 << 20


class Prefilter:
    """Only ever saves time: the rules still judge whatever passes, and without Hyperscan everything does."""

    def __init__(self, patterns: Sequence[str], worth_it_bytes: int = WORTH_IT_BYTES) -> None:
        self._patterns = patterns
        self._bytes_left: float = worth_it_bytes
        self._database: Any = None

    def may_matter(self, data: bytes) -> bool:
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            self._bytes_left, self._database = float("inf"), _compile(self._patterns)
        if self._database is None:
            return True
        hits: list[object] = []
        self._database.scan(data, match_event_handler=lambda *hit: hits.append(hit))
        return bool(hits)


def _compile(patterns: Sequence[str]) -> Any:
    # It is not built for every platform, and a user's pattern may be beyond it.
    with suppress(Exception):
        import hyperscan

        flags = hyperscan.HS_FLAG_CASELESS | hyperscan.HS_FLAG_MULTILINE | hyperscan.HS_FLAG_SINGLEMATCH
        database = hyperscan.Database()
        # Beyond ASCII it folds case differently from RE2.
        expressions = [pattern.encode("ascii") for pattern in patterns]
        database.compile(expressions, ids=[0] * len(patterns), flags=flags | hyperscan.HS_FLAG_PREFILTER)
        return database
    return None
