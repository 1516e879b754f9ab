"""Each rank's way through its group's setup, and setups that stall."""

import re
from typing import Any

from rayvitals.causes import Cause, Phase, advice
from rayvitals.diagnosis.identifiers import digest
from rayvitals.diagnosis.node.incident_log import IncidentLog, subject, tidy
from rayvitals.diagnosis.node.state import Membership, ProcessRecord
from rayvitals.diagnosis.node.verdict import PHASES
from rayvitals.events import RankChanged, RankState
from rayvitals.facts import RankFact, RankJoined, RankLeft, SetupBegan, SetupEnded
from rayvitals.incident import Evidence
from rayvitals.masking import mask

MEMBERSHIPS = 256
_DEVICE_TYPE = re.compile(r"associated with device type (\w+)")
BACKEND_FOR = {"cpu": "gloo", "cuda": "nccl", "npu": "hccl", "hpu": "hccl", "xpu": "xccl"}


def membership_of(log: IncidentLog, process: ProcessRecord, fact: RankFact) -> Membership:
    group = digest(log.node.session, fact.job_id, fact.address, fact.ranks, length=12)
    membership = process.memberships.get(group)
    if membership is None:
        if len(process.memberships) >= MEMBERSHIPS:
            _leave(
                log,
                process,
                min(process.memberships.values(), key=lambda s: (s.waiting, s.is_world)),
                fact.time,
            )
        membership = process.memberships[group] = Membership(
            group, fact.rank, fact.world_size, fact.backend, fact.ranks is None
        )
    membership.rank, membership.world_size = fact.rank, fact.world_size
    membership.backend = fact.backend if fact.backend != "unknown" else membership.backend
    return membership


def on_joined(log: IncidentLog, process: ProcessRecord, fact: RankJoined) -> None:
    membership = membership_of(log, process, fact)
    if not membership.waiting:
        membership.late_stack = fact.stack and mask(fact.stack)
        _tell(log, process, membership, fact.time, RankState.JOINED, stack=membership.late_stack)


def on_left(log: IncidentLog, process: ProcessRecord, fact: RankLeft) -> None:
    membership = membership_of(log, process, fact)
    had_subgroups = membership.began is not None and not fact.address.startswith("ray.util.collective")
    for each in list(process.memberships.values()):
        if each is membership or (had_subgroups and not each.is_world):
            _leave(log, process, each, fact.time)


def on_began(log: IncidentLog, process: ProcessRecord, fact: SetupBegan, stall_seconds: float) -> None:
    membership = membership_of(log, process, fact)
    membership.began, membership.waiting, membership.late_stack, membership.stall_id = fact, True, None, None
    waited = max(0.0, log.now.wall - fact.time)
    # Never at once: an agent that is catching up may be about to read that the wait is long over.
    membership.stall_due = log.now.steady + max(stall_seconds - waited, min(stall_seconds, 0.5))
    log.state.waiting_pids.add(process.pid)
    settings = {name: mask(f"{name}={value}").partition("=")[2] for name, value in fact.settings.items()}
    details = {"settings": settings, "versions": fact.versions, "stack": mask(fact.stack)}
    _tell(log, process, membership, fact.time, RankState.WAITING, phase=fact.phase, **details)


def on_ended(log: IncidentLog, process: ProcessRecord, fact: SetupEnded, cause: Cause | None) -> Membership:
    membership = membership_of(log, process, fact)
    membership.waiting, membership.stall_due = False, None
    timings, process.nccl_timings = process.nccl_timings, {}
    outcome = RankState.OK if fact.ok else RankState.FAILED
    _tell(
        log,
        process,
        membership,
        fact.time,
        outcome,
        phase=fact.phase,
        seconds=fact.seconds,
        cause=cause,
        timings=timings,
    )
    if fact.ok:
        _recover(log, process, membership, fact)
    return membership


def leave_all(log: IncidentLog, process: ProcessRecord, cause: Cause | None) -> None:
    for membership in list(process.memberships.values()):
        _leave(log, process, membership, process.death_time(), cause)


def next_stall(processes: dict[int, ProcessRecord], pids: set[int]) -> float | None:
    memberships = (membership for pid in pids for membership in processes[pid].memberships.values())
    return min(
        (membership.stall_due for membership in memberships if membership.stall_due is not None), default=None
    )


def report_stalls(log: IncidentLog, stall_seconds: float) -> None:
    for pid in sorted(log.state.waiting_pids):
        process = log.state.processes[pid]
        for membership in process.memberships.values():
            if membership.stall_due is not None and membership.stall_due <= log.now.steady:
                membership.stall_due = None
                if process.end is None and membership.began is not None:
                    _report_stall(log, process, membership, membership.began, stall_seconds)
        if all(membership.stall_due is None for membership in process.memberships.values()):
            log.state.waiting_pids.discard(pid)


def with_setup_evidence(process: ProcessRecord, fields: dict[str, Any]) -> dict[str, Any]:
    """Adds the group's settings to a collective incident, and the fix to a mismatch."""
    membership = process.memberships.get(fields.get("group") or "") or process.membership()
    if membership is None or membership.began is None or not fields["cause"].startswith("collective_"):
        return fields
    began = membership.began
    settings = " ".join(f"{name}={value}" for name, value in began.settings.items())
    rank = f"rank {membership.rank} of {membership.world_size}"
    where = f"backend {membership.backend}, {rank}, rendezvous at {began.address}"
    added = (Evidence("probe", where), Evidence("probe", settings or "no NCCL_, HCCL_ or GLOO_ settings"))
    fields = {**fields, "evidence": (*fields["evidence"], *added)}
    named = _DEVICE_TYPE.search(" ".join(line.text for line in fields["evidence"]))
    device = named[1] if named else began.model_device
    if fields["cause"] is Cause.COLLECTIVE_BACKEND_MISMATCH and device:
        fields["summary"] = (
            f"{subject(process)}: the group's backend is {membership.backend}, but the model is on {device}."
        )
        if (fitting := BACKEND_FOR.get(device)) and fitting != membership.backend:
            fields["advice"] = (
                f'Set the backend to {fitting}: TorchConfig(backend="{fitting}") in Ray Train, '
                f'or init_process_group("{fitting}").'
            )
    return fields


def _report_stall(
    log: IncidentLog, process: ProcessRecord, membership: Membership, began: SetupBegan, seconds: float
) -> None:
    summary = f"{subject(process)} has waited over {seconds:g} s in {PHASES[began.phase]}."
    evidence = [Evidence("probe", f"rank {membership.rank} waits at:\n{began.stack}")]
    for other, place in _members(log, membership.group):
        # With NCCL a rank can be through the rendezvous while rank 0 still waits for another.
        if not place.waiting and not (began.phase is Phase.RENDEZVOUS and place.began is not None):
            summary += f" Rank {place.rank} (pid {other.pid}) on this node has not arrived."
            evidence.append(
                Evidence("probe", f"rank {place.rank} is at:\n{place.late_stack}" * bool(place.late_stack))
            )
    cause = Cause.COLLECTIVE_STALLED
    fields = {"cause": cause, "summary": summary, "advice": advice(cause), "evidence": tidy(tuple(evidence))}
    membership.stall_id = log.report(
        process,
        time=min(began.time + seconds, log.now.wall),
        dedup_key=f"{membership.group} {began.phase}",
        fold_at_once=True,
        **with_setup_evidence(process, {**fields, "group": membership.group}),
    )


def _members(log: IncidentLog, group: str) -> list[tuple[ProcessRecord, Membership]]:
    return [
        (process, process.memberships[group])
        for process in log.state.processes.values()
        if group in process.memberships
    ]


def _recover(log: IncidentLog, process: ProcessRecord, membership: Membership, fact: SetupEnded) -> None:
    stall_id, membership.stall_id = membership.stall_id, None
    if stall_id is not None and all(
        place.stall_id != stall_id for _, place in _members(log, membership.group)
    ):
        log.amend(stall_id, fact.time, recovered=True)
    # The job caught a failed setup and tried again.
    failed = log.state.incidents.get(process.incident_id or "")
    if (
        failed is not None
        and failed.phase is fact.phase
        and failed.pid == process.pid
        and not process.symptoms
    ):
        log.amend(failed.id, fact.time, recovered=True)


def _leave(
    log: IncidentLog, process: ProcessRecord, membership: Membership, time: float, cause: Cause | None = None
) -> None:
    if membership.waiting and membership.began is not None:
        seconds = max(0.0, time - membership.began.time)
        _tell(
            log,
            process,
            membership,
            time,
            RankState.FAILED,
            phase=membership.began.phase,
            seconds=seconds,
            cause=cause,
        )
    _tell(log, process, membership, time, RankState.ENDED)
    del process.memberships[membership.group]


def _tell(
    log: IncidentLog,
    process: ProcessRecord,
    membership: Membership,
    time: float,
    state: RankState,
    **details: Any,
) -> None:
    log.events.append(
        RankChanged(
            time=time,
            process=process.identity(),
            group=membership.group,
            rank=membership.rank,
            world_size=membership.world_size,
            backend=membership.backend,
            state=state,
            **details,
        )
    )
