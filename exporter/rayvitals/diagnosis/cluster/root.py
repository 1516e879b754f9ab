"""Which incident best explains a failure."""

from collections.abc import Sequence

from rayvitals.causes import Cause, Component, Role
from rayvitals.incident import Incident
from rayvitals.rules.precedence import explains


def best_first(incidents: Sequence[Incident]) -> list[Incident]:
    # A job whose group is broken hangs until someone stops it.
    hung = any(each.group and each.role is Role.ROOT and not each.recovered for each in incidents)

    def standing(incident: Incident) -> tuple[int, ...]:
        return (
            incident.role is Role.ROOT,
            not incident.recovered,
            not (hung and _stops_the_job(incident)),
            incident.cause is not Cause.APPLICATION_ERROR,
            explains(incident.cause),
            incident.count,
        )

    return sorted(incidents, key=standing, reverse=True)


def _stops_the_job(incident: Incident) -> bool:
    stop = incident.cause in (Cause.INTERRUPTED, Cause.TERMINATED)
    return stop and incident.component in (Component.DRIVER, None) and incident.group is None
