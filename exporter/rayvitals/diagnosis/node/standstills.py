"""Passes on to the journal where a silent process stands."""

from rayvitals import facts
from rayvitals.diagnosis.node.incident_log import IncidentLog
from rayvitals.diagnosis.node.state import ProcessRecord
from rayvitals.events import Standstill
from rayvitals.masking import mask


def on_stood_still(log: IncidentLog, process: ProcessRecord, fact: facts.StoodStill) -> None:
    process.standstill = None if fact.moved else fact
    member = process.membership()
    log.events.append(
        Standstill(
            time=fact.time,
            process=process.identity(),
            rank=member.rank if member else None,
            since=fact.since,
            last_look=fact.last_look,
            looks=fact.looks,
            where=mask(fact.where),
            stack=mask(fact.stack),
            waits_for_ray=fact.waits_for_ray,
            moved=fact.moved,
        )
    )
