"""Finds the lines of a text that rules know."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from rayvitals.finding import Finding
from rayvitals.masking import excerpt
from rayvitals.rules.boilerplate import BOILERPLATE, HANDLED
from rayvitals.rules.patterns import Pattern, PatternSet
from rayvitals.rules.precedence import strongest
from rayvitals.rules.rule import Rule

FINDINGS_PER_RULE = 8
# One pass names the rules that occur in a block; only those then search it.
_BLOCK = 1 << 16
_TRIES_PER_BLOCK = 32
# How much of a long line, on each side of a match, is its context.
_REACH = 1000

_RANK = re.compile(r"(?i)\[rank ?(\d{1,6})\]|\brank[ =:]{1,2}(\d{1,6})\b")
_DEVICE = re.compile(
    r"(?i)\b(?:GPU|NPU|cuda|device(?:[ _]?id)?|chipId)(?: |:|=|: )(\d{1,2})\b(?![:.]\w)"
    r"|PCI:([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})"
)


class Rulebook:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = tuple(rules)
        self.patterns = tuple(Pattern(rule.match) for rule in rules)
        self._exceptions = [Pattern(rule.unless) for rule in rules]
        self._all = PatternSet(self.patterns)
        self._boilerplate = Pattern(BOILERPLATE)
        self._handled = Pattern(HANDLED)

    def present(self, text: bytes) -> list[int]:
        """The indices of the rules whose patterns occur in the text, as evidence or not."""
        return self._all.present(text)

    def scan(self, text: bytes | str) -> list[Finding]:
        """The best finding of each line, in text order, and only the first few of each rule."""
        data = text.encode(errors="replace") if isinstance(text, str) else text
        findings: list[Finding] = []
        found: Counter[int] = Counter()
        for block in _blocks(data):
            by_line: defaultdict[int, list[Finding]] = defaultdict(list)
            for index in self.present(block):
                for start, finding in islice(self._find(index, block), FINDINGS_PER_RULE - found[index]):
                    found[index] += 1
                    by_line[start].append(finding)
            findings += (self._best(by_line[start]) for start in sorted(by_line))
        return findings

    def _best(self, findings: list[Finding]) -> Finding:
        findings = [finding for finding in findings if self.rules[finding.order].from_user] or findings
        return strongest(findings) or findings[0]

    def _find(self, index: int, block: bytes) -> Iterator[tuple[int, Finding]]:
        position = 0
        for _ in range(_TRIES_PER_BLOCK):
            span = self.patterns[index].search(block, position) if position < len(block) else None
            if span is None:
                return
            floor = max(0, span[0] - _REACH)
            start = max(floor, block.rfind(b"\n", floor, span[0]) + 1)
            line = block[start : span[0] + _REACH].partition(b"\n")[0].rstrip(b"\r")
            if self._is_quoted(index, line, span[0] - start):
                position = max(span[1], position + 1)
                continue
            position = start + len(line) + 1
            if not self._exceptions[index].search(line):
                yield start, self._finding(index, line, span[0] - start)

    def _is_quoted(self, index: int, line: bytes, at: int) -> bool:
        if self.rules[index].from_user:
            return False
        return any(start <= at < end for start, end in self._boilerplate.spans(line))

    def _finding(self, index: int, line: bytes, at: int) -> Finding:
        rule = self.rules[index]
        text = line.decode(errors="replace")
        handled = not (rule.from_user or rule.stands_alone or rule.only_with) and self._handled.search(line)
        rank, device = _RANK.search(text), _DEVICE.search(text) if rule.vendor else None
        return Finding(
            rule=rule.id,
            cause=rule.cause,
            text=excerpt(text, at),
            summary=rule.summary,
            advice=rule.advice,
            stands_alone=rule.stands_alone,
            fatal=rule.fatal and not handled,
            vendor=rule.vendor,
            device=device[1] or device[2] if device else None,
            rank=int(rank[1] or rank[2]) if rank else None,
            vague=rule.vague,
            only_with=frozenset({rule.cause}) if handled else rule.only_with,
            order=index,
        )


def _blocks(data: bytes) -> Iterator[bytes]:
    """Whole lines; a line longer than a block comes in overlapping parts."""
    start = 0
    while len(data) - start > _BLOCK:
        end = data.rfind(b"\n", start, start + _BLOCK) + 1
        yield data[start : end or start + _BLOCK]
        start = end or start + _BLOCK - _REACH
    yield data[start:]
