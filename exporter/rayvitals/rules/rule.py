"""A rule, as a rule file states it."""

from dataclasses import dataclass

from rayvitals.causes import Cause, Vendor


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    cause: Cause
    summary: str
    advice: str
    match: tuple[str, ...]
    unless: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    counterexamples: tuple[str, ...] = ()
    vendor: Vendor | None = None
    stands_alone: bool = False
    fatal: bool = False
    vague: bool = False
    only_with: frozenset[Cause] = frozenset()
    #: A user's rule has the last word on the lines that it matches.
    from_user: bool = False
