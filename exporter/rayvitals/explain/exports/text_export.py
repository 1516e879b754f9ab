"""The records of text in which a tool has put a source before each line, or the newest line first."""

import re
from collections.abc import Iterator

from rayvitals.explain.exports.direction import Direction
from rayvitals.explain.exports.lines import blocks_of, lines_of
from rayvitals.explain.exports.records import Record, nanoseconds, source_in
from rayvitals.masking import without_colours

_SAMPLE_LINES = 1000
_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
_ISO = _TIME.replace("[T ]", "T")
_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"
_THEN_A_TIME = rf"(?: (?P<stamp>{_ISO}))?(?: |$)"
#: Kubernetes ends a pod's name with five of these letters.
_GENERATED = "-[bcdfghjklmnpqrstvwxz2456789]{5}"
_STERN_NOTICE = re.compile(rf"[+-] (?:{_NAME} ){{1,2}}\u203a {_NAME}$")
_PREFIXES = tuple(
    map(
        re.compile,
        (
            # stern: a namespace if there are several, the pod, its container.
            rf"(?P<source>(?:{_NAME} )??{_NAME}(?:{_GENERATED} {_NAME}| ray-(?:head|worker))){_THEN_A_TIME}",
            # kubectl logs --prefix, and docker compose logs.
            rf"\[pod/(?P<source>\S+)\]{_THEN_A_TIME}",
            rf"(?P<source>[\w.-]{{1,100}}[-_]\d+) +\|{_THEN_A_TIME}",
            # logcli, and Grafana's download as text.
            rf'(?P<stamp>{_ISO}) (?P<labels>\{{(?:\w+="(?:[^"\\]|\\.)*",? ?)*\}})(?: |$)',
            rf"(?P<stamp>\d{{13}})\t(?:{_ISO}\t)?",
            # aws logs tail, which pads milliseconds with zeros.
            r"(?P<stamp>[\d-]{10}T[\d:]{8}(?:\.\d{3}000)?\+00:00) (?P<source>[^\s(\[]*[-/_.]\S+)(?: |$)",
        ),
    )
)
_STAMPED = re.compile(rf"(?P<stamp>{_ISO}|{_TIME}(?=\t))(?:[ \t]|$)")
_ANY_TIME = re.compile(_TIME)
_LABEL = re.compile(r'(\w+)="([^"]*)"')


def text_records(head: str, texts: Iterator[str]) -> tuple[Iterator[Record], bool] | None:
    """The records, and whether the last is known to be the oldest. None for a log as it was printed."""
    sample = without_colours(head).split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    sample = [line.rstrip("\r") for line in sample if line.strip()]
    for prefix in (*_announced(sample), *_PREFIXES):
        if _is_on_most(prefix, sample):
            return _records(prefix, texts), False
    signs = Direction()
    for line in sample:
        stamp = _ANY_TIME.search(line, 0, 160)
        time = nanoseconds(stamp[0]) if stamp else None
        signs.see(line, time[0] if time else None)
    falling = signs.earlier > 4 * signs.later
    if falling and _is_on_most(_STAMPED, sample):
        return _records(_STAMPED, texts), False
    # A bug report may quote two or three lines in any order.
    if (falling and signs.earlier >= 3 and not signs.upright) or (
        signs.upside_down > signs.upright and signs.earlier >= signs.later
    ):
        return (Record(_last_line_first(block)) for block in blocks_of(texts)), True
    return None


def _announced(sample: list[str]) -> list[re.Pattern[str]]:
    """stern names each container that it starts to follow, unless its stderr went elsewhere."""
    notice = next(filter(_STERN_NOTICE.match, sample[:20]), None)
    if notice is None:
        return []
    return [re.compile(rf"(?P<source>(?:{_NAME} ){{{notice.count(' ') - 2}}}{_NAME}){_THEN_A_TIME}")]


def _is_on_most(prefix: re.Pattern[str], sample: list[str]) -> bool:
    """Grafana puts a few lines of its own on top, and a record may have several lines."""
    first = next((at for at, line in enumerate(sample[:20]) if prefix.match(line)), None)
    if first is None:
        return False
    lines = [line for line in sample[first:] if not _STERN_NOTICE.match(line)]
    share = 0.9 if "source" in prefix.groupindex else 0.5
    return sum(bool(prefix.match(line)) for line in lines) >= share * len(lines)


def _records(prefix: re.Pattern[str], texts: Iterator[str]) -> Iterator[Record]:
    for line in lines_of(texts):
        line = line.rstrip("\r\n")
        if found := prefix.match(line) or prefix.match(line := without_colours(line)):
            parts = found.groupdict("")
            source = source_in(dict(_LABEL.findall(parts["labels"]))) if "labels" in parts else ""
            yield Record(line[found.end() :], parts["stamp"], parts.get("source", source))
        elif not _STERN_NOTICE.match(line):
            yield Record(line)


def _last_line_first(block: str) -> str:
    return "\n".join(reversed(block.removesuffix("\n").split("\n")))
