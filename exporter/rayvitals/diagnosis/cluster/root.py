"""The one choice of a root: which incident best explains a failure."""

from collections.abc import Iterable

from rayvitals.causes import Cause, Certainty, Component, Family, Kind, Role
from rayvitals.diagnosis.cluster.group import Group
from rayvitals.incident import Incident

#: While one of these is open, the job goes neither on nor down.
HOLD_UPS = (Cause.UNSCHEDULABLE, Cause.COLLECTIVE_STALLED, Cause.COLLECTIVE_HANG, Cause.WORKER_STALLED)


def best_first(incidents: Iterable[Incident], group: Group | None = None) -> list[Incident]:
    """The root comes first, and incidents that are equally good keep their order.

    Pass `group` if all the incidents hit that collective group, and so belong to one failure.
    """
    listed = list(incidents)
    # A job whose group is broken hangs until someone stops it, so the stop is not why it failed.
    hung = any(map(holds_up, listed))

    def standing(incident: Incident) -> tuple[int, ...]:
        if group:
            # gloo and NCCL abort the process when a peer goes away.
            doubtful = incident.cause is Cause.COLLECTIVE_CRASH and incident.signal == "SIGABRT"
        else:
            # Tasks raise exceptions all the time, which may have nothing to do with a fault beside them.
            doubtful = incident.cause is Cause.APPLICATION_ERROR
        return (
            not (group and _healthy_ranks_see(incident.cause)),
            # What a job leaves behind is not why it failed.
            incident.cause is not Cause.DEVICE_HELD,
            not incident.recovered,
            incident.role is Role.ROOT,
            not (hung and stops_the_job(incident)),
            not doubtful,
            incident.cause.precedence,
            incident.certainty is Certainty.OBSERVED,
            group.failed_at_once(incident) if group else incident.count,
        )

    return sorted(listed, key=standing, reverse=True)


def holds_up(incident: Incident) -> bool:
    """Whether the job may be waiting because of it."""
    is_open = incident.role is Role.ROOT and not incident.recovered
    return is_open and (incident.group is not None or is_a_wait(incident))


def is_a_wait(incident: Incident) -> bool:
    return incident.cause in HOLD_UPS or incident.blocks_worker


def _healthy_ranks_see(cause: Cause) -> bool:
    return cause.family is Family.COLLECTIVE and cause.after_peer and cause.kind is not Kind.CRASH


def stops_the_job(incident: Incident) -> bool:
    stop = incident.cause in (Cause.INTERRUPTED, Cause.TERMINATED)
    return stop and incident.component in (Component.DRIVER, None) and incident.group is None
