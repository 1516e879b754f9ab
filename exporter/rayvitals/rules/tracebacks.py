"""Names the cause of a Python traceback."""

from rayvitals.causes import Cause, Phase
from rayvitals.finding import Finding
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.precedence import strongest

_ENDINGS = (
    Cause.APPLICATION_ERROR,
    Cause.UNKNOWN,
    Cause.EXITED,
    Cause.KILLED,
    Cause.TERMINATED,
    Cause.INTERRUPTED,
    Cause.NATIVE_CRASH,
)


def classify_traceback(text: str, rulebook: Rulebook, phase: Phase | None = None) -> Finding | None:
    """None for an ordinary exception. `phase` is the collective setup call that raised it, if any."""
    finding = strongest(rulebook.scan(text))
    return finding if finding and finding.cause not in _ENDINGS else None
