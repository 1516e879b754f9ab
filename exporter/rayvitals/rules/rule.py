"""A rule, as a rule file states it. docs/rules.md says what each key means."""

from dataclasses import dataclass

from rayvitals.causes import Cause, Phase, Vendor


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    cause: Cause
    summary: str
    advice: str
    match: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    counterexamples: tuple[str, ...] = ()
    vendor: Vendor | None = None
    stands_alone: bool = False
    fatal: bool = False
    vague: bool = False
    only_with: frozenset[Cause] = frozenset()
    relayed: bool = False
    # For the exception at the end of a traceback.
    exception: tuple[str, ...] = ()
    in_frame: tuple[str, ...] = ()
    raised_in: tuple[str, ...] = ()
    during: frozenset[Phase] = frozenset()
    narrows: frozenset[Cause] = frozenset()
    # For a log, where the other lines matter too.
    aftermath_of: frozenset[str] = frozenset()
    yields_to: frozenset[str] = frozenset()
    cancelled_by: tuple[str, ...] = ()
    ends_job: tuple[str, ...] = ()
    waiting: bool = False
    sent_by: str | None = None
    #: A user's rule has the last word on the lines that it matches.
    from_user: bool = False

    @property
    def needs_traceback(self) -> bool:
        return bool(self.exception or self.in_frame or self.raised_in or self.during)

    @property
    def line_pattern(self) -> tuple[str, ...]:
        """What the rule matches in a line by itself."""
        return () if self.needs_traceback else self.match
