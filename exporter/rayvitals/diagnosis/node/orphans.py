"""Children that outlive their worker and still hold a device. They are reported, and never killed."""

from dataclasses import replace

from rayvitals import facts
from rayvitals.causes import Cause
from rayvitals.diagnosis.node.incident_log import IncidentLog, subject
from rayvitals.diagnosis.node.state import Draft, Orphan, ProcessRecord, State, remember
from rayvitals.incident import Evidence

REMEMBERED = 256
NAMED = 4


def leave_behind(state: State, child: ProcessRecord) -> None:
    kept = replace(child, symptoms=[], tallies={}, memberships={})
    # Those that hold a device are the last to be forgotten.
    idle = next((pid for pid, orphan in state.orphans.items() if orphan.held is None), None)
    if idle is not None and len(state.orphans) >= REMEMBERED:
        del state.orphans[idle]
    remember(state.orphans, child.pid, Orphan(kept), REMEMBERED)


def on_seen(log: IncidentLog, fact: facts.OrphanSeen) -> None:
    orphan = log.state.orphans.get(fact.child_pid)
    if orphan is None:
        return
    if fact.device_files and orphan.incident_id is None:
        job = f" It is left over from job {job_id}." if (job_id := _job(orphan.child)) else ""
        draft = Draft(
            cause=Cause.DEVICE_HELD,
            summary=f"{subject(orphan.child)} has outlived that worker and still holds {_files(fact)}.{job}",
            evidence=(Evidence(fact.source, f"pid {fact.child_pid} has {_files(fact)} open"),),
            dedup_key=str(fact.child_pid),
            # It is a matter for the node, and not why that job ended.
            owner=facts.Owner(),
        )
        orphan.incident_id = log.report(orphan.child, draft, fact.time)
    orphan.held = fact if fact.device_files else None
    if not fact.device_files:
        del log.state.orphans[fact.child_pid]
        log.recover(orphan.incident_id, fact.time)


def name_holders(state: State, draft: Draft) -> Draft:
    """A device file's number is not the index that a job uses, so every holder on the node is named."""
    held = [(orphan.child, orphan.held) for orphan in state.orphans.values() if orphan.held]
    if draft.cause not in (Cause.DEVICE_BUSY, Cause.DEVICE_OOM) or not held:
        return draft
    said = [
        Evidence(seen.source, f"{subject(child)} has outlived that worker and still holds {_files(seen)}.")
        for child, seen in held[:NAMED]
    ]
    pids = ", ".join(str(child.pid) for child, _ in held[:NAMED])
    more = f" So do {len(held) - 1} more." if len(held) > 1 else ""
    usual = draft.advice or draft.cause.advice
    return replace(
        draft,
        summary=f"{draft.summary} {said[0].text}{more}",
        advice=f"End what is left over (pid {pids}), if nothing needs it. {usual}",
        evidence=(*said, *draft.evidence),
    )


def _files(seen: facts.OrphanSeen) -> str:
    return ", ".join(seen.device_files)


def _job(child: ProcessRecord) -> str | None:
    return child.submission_id or child.job_id
