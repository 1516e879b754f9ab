"""Which of several pieces of evidence names the root cause."""

from collections.abc import Collection, Iterable

from rayvitals.causes import Cause
from rayvitals.finding import Finding

#: Exceptions that programs raise and catch all the time. Their own message is their summary.
ORDINARY = (Cause.APPLICATION_ERROR, Cause.DEPENDENCY_BROKEN)
_HEIGHT = {cause: 2 * (len(Cause) + cause.precedence) for cause in Cause}
# Vague evidence yields to all that a process says plainly of itself, but not to what survivors notice.
_VAGUE_CEILING = _HEIGHT[Cause.GCS_UNREACHABLE] + 1


def weight(finding: Finding) -> tuple[int, int]:
    height = _HEIGHT[finding.cause]
    if finding.cause is Cause.UNKNOWN:
        # Within one process, any named cause says more than a bare death.
        return (0, -finding.vague)
    if not finding.vague:
        return (height, height)
    if height < _VAGUE_CEILING:
        return (min(height - 1, _HEIGHT[Cause.WORKER_START_FAILED] - 1), height)
    return (_VAGUE_CEILING, height)


def counts(finding: Finding, failures: Collection[Cause]) -> bool:
    """Whether the finding is evidence, given the failures that are certain."""
    return not finding.only_with or not finding.only_with.isdisjoint(failures)


def strongest(findings: Iterable[Finding]) -> Finding | None:
    """The root among one process's findings, whatever their order."""
    found = list(findings)
    failures = {finding.cause for finding in found if not finding.only_with}
    return max(
        (finding for finding in found if counts(finding, failures)),
        key=lambda finding: (weight(finding), -finding.order, finding.rule, finding.text),
        default=None,
    )
