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
    r"(?<=\s)(?=(?<!\(\) )\((?:[^\s()]{1,80} )?pid=\d+[,)]|(?<!\d\] )\((?:raylet|autoscaler|gcs_server)[,) ]"
    r"|\[rank\d+\]:"
    r"|Traceback \(most|File \"|ray::[\w.<>]{1,200}\(\) \(|During handling of|The above exception was"
    r"|\[?\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d[,.]\d+\s[A-Z]|\[ *\d+\.\d{6}\] |slurmstepd|srun: |PC: @"
    r"|@ +0x|raise \w"
    r"|\[[\w.-]{1,64}:\d+[\]: ]|\d{1,2} +(?:0x0000|/\S{1,200}\()"
    r"|\*\*\* SIG|Fatal Python error|[\w.]{0,80}(?:Error|Exception)(?:\([\w.]{1,80}\))?: |KeyboardInterrupt"
    r"|[A-Z]\w{1,40}Error$|(?:[a-z_]\w{0,40}\.){1,6}[A-Z][a-z]+[A-Z]\w{1,40}: |Exception ignored )"
)
#: Signs that a short line is several: text after the end of a frame, or a prefix in the middle.
_RUN_ON = re.compile(
    r'", line \d+,? in [\w<>.]+ +\S|call last\): +\S|[( ]pid=.*[( ]pid=\d'
    r"| \(raylet\) | slurmstepd: | srun: | \*\*\* SIG|\) [\w.]+Error\("
)
#: How a prefix or a statement ends, so that what follows belongs on the same line.
_CONTINUES = re.compile(
    r"(?:[:=,]|[: ]\d+\]|\[[\w.-]+\]|\d\d|-->?"
    r"|\braise|\bexcept|pid=\d+\)|ip=[\d.]+\)|\(raylet\)) +$"
)
_WORKER = re.compile(r"\((?:[^\s()]{1,100} )?pid=\d+(?:, ip=[\w.:-]{1,60})?\) ")
#: A log that has lost its line breaks is left with no more lines than this.
_FEW_LINES = 12
_FLAT = 250
_NARROWEST, _USUAL, _WIDEST = 40, 60, 260
_ZEROS = str.maketrans("123456789", "0" * 9)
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
        parts = [
            message
            for part in line.replace("```", "\n").split("\n")
            for message in _unflattened(_SPACES.sub(" ", part.rstrip("` \t").lstrip("`")))
        ]
        yield from _with_their_writer(parts) if len(parts) > 1 and len(records) > _FEW_LINES else parts


def _with_their_writer(parts: list[str]) -> list[str]:
    """What a worker quotes in one line, such as a tool's traceback, is still that worker's."""
    prefix = _WORKER.match(parts[0])
    if not prefix or any(_WORKER.match(part) for part in parts[1:]):
        return parts
    return [parts[0], *(prefix[0] + part for part in parts[1:])]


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


def _unwrapped(lines: list[str]) -> list[str]:
    """Joins lines that a terminal cut at its width, or that an editor broke between words."""
    # A message that is repeated with other numbers keeps its length, and is no sign of a wrap.
    widths = Counter(map(len, {line.translate(_ZEROS) for line in lines}))
    pairs, width = list(pairwise(lines)), max(widths)
    breaks = [len(line) for line, following in pairs if goes_on(line, following, width)]
    ragged = sum(length < width - 1 for length in breaks)
    if width >= _USUAL and ragged >= 2 and 2 * ragged >= len(breaks) and 5 * len(breaks) >= len(lines):
        joints = [" " if goes_on(line, following, width) else "\n" for line, following in pairs]
    else:
        # The longest length that recurs, since a few lines around the log may be longer.
        recurring = (length for length, count in widths.items() if count > (1 if length >= _USUAL else 2))
        width = max(recurring, default=0)
        if 4 * sum(count for length, count in widths.items() if length > width) > widths[width]:
            return lines
        # A line that was cut just after a space may have lost it.
        joints = [
            " " * (width - len(line))
            if len(line) in (width - 1, width) and goes_on(line, following)
            else "\n"
            for line, following in pairs
        ]
    if not _NARROWEST <= width <= _WIDEST:
        return lines
    return "".join(line + joint for line, joint in zip(lines, [*joints, ""], strict=True)).split("\n")


def goes_on(line: str, following: str, width: int = _NARROWEST) -> bool:
    """Whether the following line continues this one, on which its first word did not fit."""
    if len(line) > _WIDEST or len(line) + 1 + len(following.partition(" ")[0]) <= width:
        return False
    # Lines that start alike have a prefix, which the rest of a wrapped line would lack.
    return line[:8] != following[:8] and not _FRESH.match(_COLOUR.sub("", following))


def _unflattened(line: str) -> Iterator[str]:
    """Splits a line wherever a message starts, unless what comes before is that message's own prefix."""
    start = 0
    for found in _START.finditer(line) if len(line) > _FLAT or _RUN_ON.search(line) else ():
        at = found.start()
        if line[at] == "(" or not _CONTINUES.search(line, max(start, at - 30), at):
            yield line[start:at].rstrip()
            start = at
    yield line[start:]
