"""Finds the lines of a text that rules know."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from rayvitals.causes import Cause, Phase, meaning
from rayvitals.finding import Finding
from rayvitals.masking import excerpt
from rayvitals.rules.boilerplate import BOILERPLATE, HANDLED
from rayvitals.rules.patterns import Pattern, PatternSet, occurs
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
        self.patterns = tuple(Pattern(() if rule.needs_traceback else rule.match) for rule in rules)
        self._unless = [Pattern(rule.unless) for rule in rules]
        self._for_tracebacks = [(index, rule) for index, rule in enumerate(rules) if rule.needs_traceback]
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

    def match_exception(
        self, line: str, name: str, frames: Sequence[str], phase: Phase | None, known: Sequence[Finding]
    ) -> Finding | None:
        """The first traceback rule that fits an exception's line, and may replace what is `known` of it."""
        stack = "\n".join(frames)
        causes = {finding.cause for finding in known}
        from_user = any(self.rules[finding.order].from_user for finding in known)
        for index, rule in self._for_tracebacks:
            may_replace = rule.from_user or (causes <= rule.narrows and not from_user)
            if not may_replace or (rule.during and phase not in rule.during):
                continue
            tests = zip(
                (rule.exception, rule.match, rule.raised_in, rule.in_frame),
                (name, line, frames[-1], stack),
                strict=True,
            )
            fits = all(occurs(patterns, text) for patterns, text in tests if patterns)
            if fits and not occurs(rule.unless, f"{stack}\n{line}"):
                finding = self._finding(index, line.encode(errors="replace"), 0)
                if rule.summary == meaning(Cause.APPLICATION_ERROR):
                    return replace(finding, summary=excerpt(line, limit=160), only_with=rule.only_with)
                return finding
        return None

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
            if not self._unless[index].search(line):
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
