"""Which of several pieces of evidence names the root cause."""

from collections.abc import Collection, Iterable

from rayvitals.causes import Cause
from rayvitals.finding import Finding

#: A cause can bring about those below it, and is seldom brought about by them.
ROOTS_FIRST = (
    Cause.DEVICE_HARDWARE_FAULT,
    # Exhausted resources and wrong installations surface as almost any other error.
    Cause.SHM_EXHAUSTED,
    Cause.DISK_FULL,
    Cause.DEVICE_DRIVER_MISMATCH,
    Cause.DEVICE_FORKED,
    Cause.DEVICE_ARCH_MISMATCH,
    Cause.COLLECTIVE_DUPLICATE_DEVICE,
    Cause.DEVICE_BUSY,
    Cause.RESOURCE_LIMIT,
    Cause.VERSION_MISMATCH,
    Cause.RAY_OOM_KILL,
    Cause.KERNEL_OOM_KILL,
    Cause.DEVICE_OOM,
    Cause.DEVICE_KERNEL_FAULT,
    Cause.HOST_ALLOC_FAILED,
    Cause.DEVICE_INIT_FAILED,
    Cause.DEVICE_NOT_VISIBLE,
    Cause.COLLECTIVE_BACKEND_MISMATCH,
    Cause.OBJECT_STORE_FULL,
    Cause.RUNTIME_ENV_FAILED,
    # How a process ended.
    Cause.COLLECTIVE_CRASH,
    Cause.COLLECTIVE_NETWORK_ERROR,
    Cause.INTERRUPTED,
    Cause.TERMINATED,
    Cause.RAY_CHECK_FAILED,
    Cause.AGENT_DIED,
    Cause.NATIVE_CRASH,
    Cause.KILLED,
    Cause.LOG_MONITOR_FAILED,
    Cause.APPLICATION_ERROR,
    Cause.EXITED,
    Cause.COLLECTIVE_RENDEZVOUS_FAILED,
    # What the survivors notice.
    Cause.GCS_UNREACHABLE,
    Cause.NODE_LOST,
    Cause.WORKER_START_FAILED,
    Cause.COLLECTIVE_TIMEOUT,
    Cause.COLLECTIVE_STALLED,
    Cause.DASHBOARD_DIED,
    Cause.UNKNOWN,
    Cause.COLLECTIVE_PEER_LOST,
)
_HEIGHT = {cause: 2 * height for height, cause in enumerate(reversed(ROOTS_FIRST), 1)}
# Vague evidence yields to all that a process says plainly of itself, but not to what survivors notice.
_VAGUE_CEILING = _HEIGHT[Cause.GCS_UNREACHABLE] + 1


def explains(cause: Cause) -> int:
    """Higher is a better candidate for the root among several incidents."""
    return _HEIGHT[cause]


def weight(finding: Finding) -> tuple[int, int]:
    height = explains(finding.cause)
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
