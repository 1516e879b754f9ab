"""Parses JSON of any size in bounded memory, and gives what came before the damage in a broken file."""

import json
import re
from collections.abc import Iterator
from typing import Any

#: A container that is larger than this is parsed an item at a time.
WINDOW = 1 << 20
MAX_STRING = 16 << 20
_MAX_DEPTH = 20
_MAX_FIELDS = 1000
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder(strict=False)
_TOO_LARGE = object()


class BrokenJson(Exception):
    """Its text ends the sentence "the JSON ..."."""


class JsonStream:
    def __init__(self, texts: Iterator[str]) -> None:
        self._texts, self._text, self._at = texts, "", 0
        self._lines = 1

    def documents(self) -> Iterator[Any]:
        """A large document comes as several of the same shape, each with one item of its large array."""
        while self._peek():
            yield from self._parts(0)

    def rest(self) -> Iterator[str]:
        """What was not parsed."""
        yield self._text[self._at :]
        yield from self._texts

    def _parts(self, depth: int) -> Iterator[Any]:
        if (value := self._value()) is _TOO_LARGE:
            yield from self._split(depth)
        else:
            yield value

    def _split(self, depth: int) -> Iterator[Any]:
        if depth > _MAX_DEPTH:
            raise BrokenJson(f"is nested more than {_MAX_DEPTH} deep")
        if self._take("[{") == "[":
            while self._peek() != "]":
                yield from ([part] for part in self._parts(depth + 1))
                if self._peek() != "]":
                    self._take(",")
            self._take("]")
            return
        fields: dict[str, Any] = {}
        was_split = False
        while self._peek() != "}":
            key = str(self._value())
            self._take(":")
            if (value := self._value()) is _TOO_LARGE:
                was_split = True
                yield from (fields | {key: part} for part in self._split(depth + 1))
            elif len(fields) < _MAX_FIELDS:
                fields[key] = value
            if self._peek() != "}":
                self._take(",")
        self._take("}")
        if not was_split:
            yield fields

    def _value(self) -> Any:
        start = self._peek()
        for size in (WINDOW, MAX_STRING):
            more = self._fill(size)
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
            except (ValueError, RecursionError):
                if start in ("[", "{"):
                    return _TOO_LARGE
                if start != '"' or not more:
                    raise self._broken() from None
            else:
                return value
        raise BrokenJson(f"has a string of more than {MAX_STRING >> 20} MiB, which is the limit")

    def _peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._fill(1):
                return self._text[self._at : self._at + 1]

    def _take(self, expected: str) -> str:
        found = self._peek()
        if not found or found not in expected:
            raise self._broken()
        self._at += 1
        return found

    def _fill(self, size: int) -> bool:
        """False if the text ends before that many more characters."""
        while len(self._text) - self._at < size:
            if (more := next(self._texts, None)) is None:
                return False
            self._lines += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return True

    def _broken(self) -> BrokenJson:
        line = self._lines + self._text.count("\n", 0, self._at)
        return BrokenJson(f"is cut off or damaged at line {line}")
