"""Tells what a person wrote around a pasted log from what a program printed."""

import re

from rayvitals.sources.console.lines import Line, Process

#: A person's sentence starts with plain words, where a log line has a level, a path or an exception.
_OPENING = re.compile(r"(?:[-*] |#{1,6} |@[\w-]+,? )?(?!Error|ERROR|WARN|INFO)[A-Za-z']{1,15},? ")
_PERSON = re.compile(
    r"(?<![\w/-])(?:I(?:'m|'ve| [a-z]+(?![\w/]|\.\w))|[Mm]y |[Oo]ur |Maybe "
    r"|[Ww]e (?:\w+ed|see|saw|get|got)\b)|(?:^|[.!?] )(?:Is|Could) (?:this|it) [^?]{1,300}\?"
)
#: A guess or a denial, up to the end of its sentence or the colon that introduces a quotation.
_DOUBT = re.compile(
    r"(?i)(?:\b(?:maybe|perhaps|probably|might|think|thought|guess|suspect|(?:is|could) (?:this|it)|never)"
    r"|(?:\bnot|n't) (?:an?|the|any|see|seen|find|get))\b(?:(?![.?!](?: |$)|(?:error|log|output)s?: ).)*"
)
_REPLY = re.compile(
    r"(?i)@?[\w-]{1,39} (?:commented|replied)\b"
    r"|(?:\+1|same here|me too|(?:the )?same (?:issue|problem|error))\b"
    r"|(?:\w+,? )?(?:I|we)\b[^.]{0,40}\b(?:same|similar) (?:issue|problem|error|bug)"
)


def is_reply(text: str) -> bool:
    """Whether the line begins another person's part of a thread."""
    return bool(_REPLY.match(text))


def stated_by_a_person(line: Line) -> str | None:
    """What the line states without doubt, or None if a program printed it."""
    text = line.text[:4000]
    if line.time or line.writer != Process() or not _OPENING.match(text):
        return None
    person = _PERSON.search(text)
    # After a colon, a program may be quoting a person.
    return _DOUBT.sub("", text) if person and ": " not in text[: person.start()] else None
