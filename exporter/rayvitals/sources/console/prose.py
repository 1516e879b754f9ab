"""Tells what a person wrote around a pasted log from what a program printed."""

import re
from collections.abc import Sequence

from rayvitals.sources.console.lines import Line, Process
from rayvitals.sources.console.text import rejoinings

#: A person's sentence starts with plain words, where a log line has a level, a path or an exception.
_OPENING = re.compile(r"(?:[-*] |#{1,6} |@[\w-]+,? )?(?!Error|ERROR|WARN|INFO)[A-Za-z']{1,15},? ")
_PERSON = re.compile(
    r"(?<![\w/-])(?:I(?:'m|'ve| [a-z]+(?![\w/]|\.\w))|[Mm]y |[Oo]ur |[Ww]e (?:\w+ed|had|have|did|see|saw"
    r"|get|got|think|thought|suspect)\b"
    r"|(?:It|This|That)(?:'s| is) (?:not|probably) |(?:Maybe|Perhaps|Probably) )"
    r"|(?:^|[.!?] )(?:Is|Could|Might|Can|Does|Was) (?:this|it|that|the) [^?]{1,300}\?"
)
#: A guess, a denial or another occasion, up to the end of its sentence or the start of what it introduces.
_DOUBT = re.compile(
    r"(?i)(?:\b(?:maybe|perhaps|possibly|probably|might|think|thought|guess|suspect|assume|wonder|suggest"
    r"|(?:is|was|could|can) (?:this|it|that)|could be|looks like|related to|same as|similar to"
    r"|unlike|ruled? out"
    r"|(?:there(?:'s| is| was| are| were)|see|saw|found|shows?) no|no (?:sign|trace)|never|previously|used to"
    r"|last (?:week|month|time))|(?:\bnot|n't) (?:an?|the|any|see|seen|find|get|due|because|caused)\b)"
    r"(?:(?![.?!](?: |$)|(?-i:(?:the|this|following) (?:\w+ )?(?:error|log|output|message|part)s?: )).)*"
)
_LONGEST = 4000
_PARAGRAPH_LINES = 6
_WRAPPED = 60


def prose_at(lines: Sequence[Line], number: int) -> str | None:
    """What a person states on this line and those it was wrapped from. None if a program printed it."""
    text = ""
    for at in range(number, max(-1, number - _PARAGRAPH_LINES), -1):
        line = lines[at]
        if line.time or line.writer != Process() or (text and not _runs_into(line.text, text)):
            return None
        text = f"{line.text} {text}"
        if _is_personal(line.text):
            return _DOUBT.sub("", text)
    return None


def title_in(first_line: str) -> str:
    """What the Markdown title of a bug report states. Further down, such a line is a comment in code."""
    if not first_line.startswith("# ") or first_line.endswith("?"):
        return ""
    return _DOUBT.sub("", first_line[2:_LONGEST])


def _runs_into(line: str, rest: str) -> bool:
    return len(line) >= _WRAPPED and not line.endswith((":", ".", "?", "!")) and bool(rejoinings(line, rest))


def _is_personal(text: str) -> bool:
    """Only the words before the first colon tell: after it, a program may quote a person."""
    person = _PERSON.search(text, 0, _LONGEST) if _OPENING.match(text) else None
    return person is not None and ": " not in text[: person.start()]
