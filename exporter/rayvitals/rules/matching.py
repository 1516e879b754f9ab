"""Finds the lines of a text that rules know."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice

from rayvitals.causes import Cause, Phase
from rayvitals.finding import Finding
from rayvitals.masking import excerpt
from rayvitals.rules.boilerplate import BOILERPLATE, HANDLED
from rayvitals.rules.patterns import PatternSet, compiled, occurs
from rayvitals.rules.precedence import ORDINARY, strongest
from rayvitals.rules.rule import Rule

FINDINGS_PER_RULE = 8
# After its first tries, a rule skips ahead between them, so that a flood of near misses stays cheap.
_FIRST_TRIES = 32
_STRIDE = 2048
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
        self._for_tracebacks = [(index, rule) for index, rule in enumerate(rules) if rule.needs_traceback]
        self._all = PatternSet([rule.line_pattern for rule in rules])

    def scan(self, text: bytes | str, candidates: Sequence[int] | None = None) -> list[Finding]:
        """The best finding of each line, in text order, and only the first few of each rule.

        `candidates` are the indices of the rules that may match, if the caller knows them already.
        """
        data = text.encode(errors="replace") if isinstance(text, str) else text
        by_line: defaultdict[int, list[Finding]] = defaultdict(list)
        for index in self._all.present(data) if candidates is None else candidates:
            for start, finding in islice(self._find(index, data), FINDINGS_PER_RULE):
                by_line[start].append(finding)
        return [self._best(by_line[start]) for start in sorted(by_line)]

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
                finding = self._finding(index, line, 0)
                if rule.cause in ORDINARY and rule.summary == rule.cause.meaning:
                    return replace(finding, summary=excerpt(line, limit=160), only_with=rule.only_with)
                return finding
        return None

    def _best(self, findings: list[Finding]) -> Finding:
        findings = [finding for finding in findings if self.rules[finding.order].from_user] or findings
        return strongest(findings) or findings[0]

    def _find(self, index: int, data: bytes) -> Iterator[tuple[int, Finding]]:
        rule, position = self.rules[index], 0
        for tried in count():
            position = max(position, (tried - _FIRST_TRIES) * _STRIDE)
            found = compiled(rule.match).search(data, position) if position < len(data) else None
            if found is None:
                return
            at = found.start()
            floor = max(0, at - _REACH)
            start = max(floor, data.rfind(b"\n", floor, at) + 1)
            line = data[start : at + _REACH].partition(b"\n")[0].rstrip(b"\r")
            if not rule.from_user and _is_boilerplate(line, at - start):
                position = max(found.end(), position + 1)
                continue
            position = start + len(line) + 1
            if not occurs(rule.unless, text := line.decode(errors="replace")):
                yield start, self._finding(index, text, at - start)

    def _finding(self, index: int, text: str, at: int) -> Finding:
        rule = self.rules[index]
        handled = not (rule.from_user or rule.stands_alone or rule.only_with) and occurs(HANDLED, text)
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


def own_finding(name: str, cause: Cause, text: str, summary: str, order: int = -1) -> Finding:
    """A finding that comes from a log's structure and not from a rule."""
    return Finding(
        rule=name, cause=cause, text=excerpt(text), summary=summary, advice=cause.advice, order=order
    )


def _is_boilerplate(line: bytes, at: int) -> bool:
    return any(found.start() <= at < found.end() for found in compiled(BOILERPLATE).finditer(line))
