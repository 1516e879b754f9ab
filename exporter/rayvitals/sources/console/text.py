"""Undoes what terminals, log shippers and pasting do to a log: gives back its messages, one a line."""

import html
import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

_ESCAPE = r"(?:\x1b|\\x1b|\\u001b|\\033|\\e|\^\[|#033|ESC|[\ufffd\u241b\u2190])"
_COLOUR = re.compile(
    rf"{_ESCAPE}\[[0-9;?]{{0,30}}[A-Za-z]|\x1b\][^\x07\x1b\n]{{0,300}}(?:\x07|\x1b\\)"
    r"|\[\d{1,2}(?:;\d{1,3}){0,6}m(?![s\]]\b)|[\x1b\ufeff\u200b]"
)
_TYPOGRAPHY = str.maketrans({"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\xa0": " "})
_ENTITY = re.compile(r"&(?:quot|lt|gt|amp|#39|#x27);")
_ESCAPED = re.compile(r"""\\{1,8}(?:r\\{1,8}n|n(?![a-z]+[\\.])|(["'])|(t(?=[A-Z ])))""")
_SPACES = re.compile(r"(?<=\S)[ \t]{2,}")
_MESSAGE_KEYS = ("log", "message", "msg", "textPayload", "MESSAGE", "body", "text", "line")
_TRACEBACK_KEYS = ("exc_text", "exc_info", "exception", "traceback", "stack_trace")
#: How a message starts, for text whose line breaks were lost.
_START = re.compile(
    r"(?<=\s)(?=\((?:[^\s()]{1,80} )?pid=\d+[,)]|(?<!\d\] )\((?:raylet|autoscaler|gcs_server)[,) ]"
    r"|\[rank\d+\]:"
    r"|Traceback \(most|File \"|ray::[\w.<>]{1,200}\(\) \(|During handling of|The above exception was"
    r"|\[?\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d[,.]\d+\s[A-Z]|\[ *\d+\.\d{6}\] |slurmstepd|srun: |PC: @"
    r"|@ +0x|raise \w"
    r"|\[[\w.-]{1,64}:\d+[\]: ]|\d{1,2} +(?:0x0000|/\S{1,200}\()"
    r"|\*\*\* SIG|Fatal Python error|[\w.]{0,80}(?:Error|Exception)(?:\([\w.]{1,80}\))?: |KeyboardInterrupt"
    r"|[A-Z]\w{1,40}Error$|(?:[a-z_]\w{0,40}\.){1,6}[A-Z][a-z]+[A-Z]\w{1,40}: |Exception ignored )"
)
#: What ends a line is followed by more, or what starts one comes later.
_RUN_ON = re.compile(
    r'", line \d+,? in [\w<>.]+ +\S|call last\): +\S'
    r"| \(raylet\) | slurmstepd: | srun: | \*\*\* SIG|\) [\w.]+Error\("
)
_CONTINUES = re.compile(
    r"(?:[:=,]|[: ]\d+\]|\[[\w.-]+\]|\(\)|\d\d|-->?"
    r"|\braise|\bexcept|pid=\d+\)|ip=[\d.]+\)|\(raylet\)) +$"
)
_ONE_A_LINE = (" pid=", "(pid=", " 0x0000")
_FLAT = 250
_GUTTER = 8
_NARROWEST, _WIDEST = 40, 260
#: No wrapped line goes on with one of these.
_FRESH = re.compile(
    r"\s*(?:\([\w.<>: -]{0,80}pid=\d|\(raylet|\[rank\d|\[?\d{4}-\d\d-\d\d[ T]\d|\[ *\d+\.\d{6}\]"
    r"|File \"|@ +0x"
    r"|Traceback \(|[|+\u2500-\u257f]|```|$|[\w.]{0,80}(?:Error|Exception)(?:\(\w+\))?(?:: |$)"
    r"|KeyboardInterrupt"
    r"|\[[EWIF][\d ]|[EWIF]\d{4} \d|\[?(?:INFO|WARNING|ERROR)[\]:]|[\w.-]+:\d+:\d+ \[|\*\*\* [A-Z]"
    r"|Fatal Python error|slurmstepd|srun: |Killed$|Aborted|Segmentation fault)"
)


def messages(text: str) -> Iterator[str]:
    records = re.split(r"\r{0,2}\n|\r", text)
    for line in _unwrapped([part for record in records for part in _unpacked(record).split("\n")]):
        line = _COLOUR.sub("", line)
        if not line.isascii():
            line = line.translate(_TYPOGRAPHY)
        if _ENTITY.search(line):
            line = html.unescape(line)
        if "\\" in line:
            line = _ESCAPED.sub(lambda found: found[1] or (" " if found[2] else "\n"), line)
        for part in line.replace("```", "\n").split("\n"):
            yield from _unflattened(_SPACES.sub(" ", part.rstrip("` \t").lstrip("`")))


def _unpacked(line: str, depth: int = 0) -> str:
    """The text inside a JSON log record, which may itself be one."""
    start = line.find('{"', 0, 120)
    if start < 0 or depth > 2:
        return line
    try:
        record = json.loads(line[start:].rstrip(", "))
    except (ValueError, RecursionError):
        return line
    key = next((key for key in _MESSAGE_KEYS if isinstance(record.get(key), str)), None)
    if key is None:
        return line
    stamp = next((record[key] for key in ("asctime", "time", "timestamp") if key in record), "")
    head = str(stamp) if re.match(r"\d{4}-", str(stamp)) else ""
    rest = [record[key] for key in _TRACEBACK_KEYS if isinstance(record.get(key), str)]
    rest += [
        f"{key}: {record[key]}" for key in ("error", "reason", "status") if isinstance(record.get(key), str)
    ]
    message = _unpacked(record[key].rstrip("\r\n"), depth + 1)
    return "\n".join([f"{line[:start]}{head} {message}" if head else line[:start] + message, *rest])


def _unwrapped(lines: list[str]) -> Iterator[str]:
    """Joins lines that a terminal cut at its width."""
    widths = Counter(len(line) for line in set(lines))
    width = max((width for width, count in widths.items() if count > 1), default=0)
    longer = sum(count for other, count in widths.items() if other > width)
    if _wrapped_at_words(lines):
        yield from _joined_words(lines)
        return
    # With few full lines and a ragged one, it is unclear whether a break took a space with it.
    unclear = widths[width] < 4 and any(
        len(line) < width - 1 and _goes_on(line, following, width) for line, following in pairwise(lines)
    )
    if not _NARROWEST <= width <= _WIDEST or longer * 4 > widths[width] or unclear:
        yield from lines
        return
    parts: list[str] = []
    for line in lines:
        # A line cut just after a space may have lost it.
        if parts and (len(parts[-1]) not in (width - 1, width) or _is_fresh(line, parts[0])):
            yield "".join(part.ljust(width) for part in parts).rstrip()
            parts = []
        parts.append(line)
    yield "".join(part.ljust(width) for part in parts).rstrip()


def _is_fresh(line: str, above: str) -> bool:
    """Lines that start alike have a gutter, which the rest of a wrapped line would lack."""
    return line[:_GUTTER] == above[:_GUTTER] or bool(_FRESH.match(_COLOUR.sub("", line)))


def _goes_on(line: str, following: str, width: int) -> bool:
    """Whether the following line's first word was moved down because it did not fit."""
    word = following.partition(" ")[0]
    return bool(word) and len(line) + 1 + len(word) > width and not _is_fresh(following, line)


def _wrapped_at_words(lines: list[str]) -> bool:
    width = max(map(len, lines))
    if not _NARROWEST <= width <= _WIDEST:
        return False
    breaks = [len(line) for line, following in pairwise(lines) if _goes_on(line, following, width)]
    ragged = sum(length < width - 1 for length in breaks)
    return ragged >= 2 and 2 * ragged >= len(breaks) and 5 * len(breaks) >= len(lines)


def _joined_words(lines: list[str]) -> list[str]:
    width = max(map(len, lines))
    rest = (
        (" " if _goes_on(line, following, width) else "\n") + following for line, following in pairwise(lines)
    )
    return (lines[0] + "".join(rest)).split("\n")


def _unflattened(line: str) -> Iterator[str]:
    start = 0
    if len(line) > _FLAT or any(line.count(mark) > 1 for mark in _ONE_A_LINE) or _RUN_ON.search(line):
        for found in _START.finditer(line):
            at = found.start()
            prefix = line[at] == "(" and not line.startswith("() (pid=", max(0, at - 3))
            if prefix or _ends_frame(line, start, at) or not _CONTINUES.search(line, max(start, at - 30), at):
                yield line[start:at].rstrip()
                start = at
    yield line[start:]


def _ends_frame(line: str, start: int, at: int) -> bool:
    """A statement may end like a gutter: in a bracket or a number."""
    statement = line.startswith(('File "', "raise ", "Traceback (most"), start)
    return statement and line[at] != "(" and not line.endswith(("raise ", "except ", "= "), 0, at)


def rejoinings(first: str, second: str) -> tuple[str, ...]:
    """What two lines were if a wrap of unknown width parted them, in a word or between words."""
    if not _NARROWEST <= len(first) <= _WIDEST or _FRESH.match(second):
        return ()
    return (first + second, f"{first} {second.lstrip()}")
