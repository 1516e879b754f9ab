"""Splits text into lines in bounded memory."""

from collections.abc import Iterable, Iterator

#: A longer line comes as several.
MAX_LINE = 4 << 20


def blocks_of(texts: Iterable[str]) -> Iterator[str]:
    """The same text, parted only between lines."""
    rest = ""
    for text in texts:
        rest += text
        end = rest.rfind("\n") + 1 or (len(rest) if len(rest) > MAX_LINE else 0)
        if end:
            yield rest[:end]
            rest = rest[end:]
    if rest:
        yield rest


def lines_of(texts: Iterable[str]) -> Iterator[str]:
    """Each ends with a line feed."""
    for block in blocks_of(texts):
        for line in block.removesuffix("\n").split("\n"):
            yield line + "\n"
