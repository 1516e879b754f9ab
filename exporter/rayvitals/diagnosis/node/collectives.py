"""Each rank's way through its group's setup, and setups that stall."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rayvitals.causes import Cause, Family, Phase
from rayvitals.diagnosis.identifiers import group_id
from rayvitals.diagnosis.missing_rank import Progress, find_missing
from rayvitals.diagnosis.node import hangs
from rayvitals.diagnosis.node.incident_log import IncidentLog, subject, tidy
from rayvitals.diagnosis.node.state import Draft, Membership, ProcessRecord, State
from rayvitals.events import RankChanged, RankState
from rayvitals.facts import RankFact, RankJoined, RankLeft, SetupBegan, SetupEnded
from rayvitals.incident import Evidence
from rayvitals.masking import mask
from rayvitals.rules.crashes import PHASES
from rayvitals.settings.sources import SourceName

MEMBERSHIPS = 256
_DEVICE_TYPE = re.compile(r"associated with device type (\w+)")
BACKEND_FOR = {"cpu": "gloo", "cuda": "nccl", "npu": "hccl", "hpu": "hccl", "xpu": "xccl"}


def on_joined(log: IncidentLog, process: ProcessRecord, fact: RankJoined) -> None:
    member = _join(log, process, fact)
    member.late_stack = fact.stack and mask(fact.stack)
    if not member.waiting:
        joined = _change(process, member, fact.time, RankState.JOINED)
        log.events.append(replace(joined, stack=member.late_stack))
    elif fact.stack and member.stall_due is not None:
        # The probe has found it at work inside the call, so its wait has yet to begin.
        _time_the_wait(log, member, fact.time)


def on_left(log: IncidentLog, process: ProcessRecord, fact: RankLeft) -> None:
    member = _join(log, process, fact)
    had_subgroups = member.began is not None and not fact.address.startswith("ray.util.collective")
    for each in list(process.memberships.values()):
        if each is member or (had_subgroups and not each.is_world):
            _leave(log, process, each, fact.time)


def on_began(log: IncidentLog, process: ProcessRecord, fact: SetupBegan) -> None:
    member = _join(log, process, fact)
    member.began, member.waiting, member.late_stack, member.stall_id = fact, True, None, None
    # Any that are left over were printed in a collective, outside every setup call.
    process.nccl_timings = {}
    _time_the_wait(log, member, fact.time)
    log.state.waiting_pids.add(process.pid)
    settings = {name: mask(f"{name}={value}").partition("=")[2] for name, value in fact.settings.items()}
    waiting = _change(process, member, fact.time, RankState.WAITING, fact.phase)
    log.events.append(replace(waiting, settings=settings, versions=fact.versions, stack=mask(fact.stack)))


def on_ended(log: IncidentLog, process: ProcessRecord, fact: SetupEnded, cause: Cause | None) -> Membership:
    member = _join(log, process, fact)
    member.waiting, member.stall_due, member.late_stack, member.failed = False, None, None, not fact.ok
    timings, process.nccl_timings = process.nccl_timings, {}
    ended = _change(process, member, fact.time, RankState.OK if fact.ok else RankState.FAILED, fact.phase)
    log.events.append(replace(ended, seconds=fact.seconds, cause=cause, timings=timings))
    if fact.ok:
        member.completed += 1
        _recover(log, process, member, fact)
    return member


def leave_all(log: IncidentLog, process: ProcessRecord, cause: Cause | None) -> None:
    for member in list(process.memberships.values()):
        _leave(log, process, member, process.death_time(), cause)
    hangs.on_process_end(log, process)


def stall_deadlines(state: State) -> Iterator[float]:
    members = (member for pid in state.waiting_pids for member in state.processes[pid].memberships.values())
    return (member.stall_due for member in members if member.stall_due is not None)


def report_stalls(log: IncidentLog) -> None:
    for pid in sorted(log.state.waiting_pids):
        process = log.state.processes[pid]
        for member in process.memberships.values():
            if member.stall_due is not None and member.stall_due <= log.now.steady:
                member.stall_due = None
                if process.end is None and member.began is not None:
                    _report_stall(log, process, member, member.began)
        if all(member.stall_due is None for member in process.memberships.values()):
            log.state.waiting_pids.discard(pid)


def with_setup_evidence(process: ProcessRecord, draft: Draft) -> Draft:
    """Adds the group's settings to a collective incident, and the fix to a mismatch."""
    member = process.membership(draft.group)
    if member is None or member.began is None or draft.cause.family is not Family.COLLECTIVE:
        return draft
    began, backend = member.began, member.backend
    settings = " ".join(f"{name}={value}" for name, value in began.settings.items())
    where = f"backend {backend}, rank {member.rank} of {member.world_size}, rendezvous at {began.address}"
    added = (Evidence(SourceName.PROBE, t) for t in (where, settings or "no NCCL_, HCCL_ or GLOO_ settings"))
    draft = replace(draft, evidence=(*draft.evidence, *added))
    named = _DEVICE_TYPE.search(" ".join(line.text for line in draft.evidence))
    device = named[1] if named else began.model_device
    if draft.cause is not Cause.COLLECTIVE_BACKEND_MISMATCH or not device:
        return draft
    summary = f"{subject(process)}: the group's backend is {backend}, but the model is on {device}."
    if (fitting := BACKEND_FOR.get(device)) and fitting != backend:
        how = f'TorchConfig(backend="{fitting}") in Ray Train, or init_process_group("{fitting}")'
        draft = replace(draft, advice=f"Set the backend to {fitting}: {how}.")
    return replace(draft, summary=summary)


def _join(log: IncidentLog, process: ProcessRecord, fact: RankFact) -> Membership:
    group = group_id(log.node.session, fact.job_id, fact.address, fact.ranks)
    if group not in process.memberships and len(process.memberships) >= MEMBERSHIPS:
        least = min(process.memberships.values(), key=lambda each: (each.waiting, each.is_world))
        _leave(log, process, least, fact.time)
    new = Membership(group, fact.rank, fact.world_size, fact.backend, is_world=fact.ranks is None)
    member = process.memberships.setdefault(group, new)
    member.rank, member.world_size = fact.rank, fact.world_size
    member.backend = fact.backend if fact.backend != "unknown" else member.backend
    return member


def _time_the_wait(log: IncidentLog, member: Membership, since: float) -> None:
    waited = max(0.0, log.now.wall - since)
    # Never at once: an agent that is catching up may be about to read that the wait is long over.
    member.stall_due = log.now.steady + max(log.stall_seconds - waited, min(log.stall_seconds, 0.5))


def _progress(member: Membership) -> Progress:
    if member.waiting:
        return Progress(member.completed, RankState.WAITING)
    return Progress(member.completed, RankState.FAILED if member.failed else RankState.OK)


def _report_stall(log: IncidentLog, process: ProcessRecord, member: Membership, began: SetupBegan) -> None:
    summary = f"{subject(process)} has waited over {log.stall_seconds:g} s in {PHASES[began.phase]}."
    stacks = [f"rank {member.rank} waits at:\n{began.stack}"]
    peers = {peer.rank: (other, peer) for other, peer in log.state.members(member.group)}
    missing = find_missing({rank: _progress(peer) for rank, (_, peer) in peers.items()})
    for rank in missing.absent or missing.dropped_out:
        other, peer = peers[rank]
        what = "has not arrived" if missing.absent else "has dropped out"
        summary += f" Rank {rank} (pid {other.pid}) on this node {what}."
        if peer.late_stack:
            stacks.append(f"rank {rank} is at:\n{peer.late_stack}")
    for rank, (_, peer) in peers.items():
        if peer.waiting and peer.late_stack and peer is not member:
            stacks.append(f"rank {rank} was last seen at work inside the call, at:\n{peer.late_stack}")
    draft = Draft(
        cause=Cause.COLLECTIVE_STALLED,
        summary=summary,
        evidence=tidy(tuple(Evidence(SourceName.PROBE, stack) for stack in stacks)),
        dedup_key=f"{member.group} {began.phase}",
        fold_at_once=True,
        group=member.group,
    )
    time = min(began.time + log.stall_seconds, log.now.wall)
    member.stall_id = log.report(process, with_setup_evidence(process, draft), time)


def _recover(log: IncidentLog, process: ProcessRecord, member: Membership, fact: SetupEnded) -> None:
    stall_id, member.stall_id = member.stall_id, None
    if stall_id and all(peer.stall_id != stall_id for _, peer in log.state.members(member.group)):
        log.recover(stall_id, fact.time)
    # The job caught a failed setup and tried again.
    failed = log.state.incident(process.incident_id)
    is_its_own = failed is not None and process.pid in (failed.pid, *failed.pids)
    if failed and is_its_own and failed.phase is fact.phase and not process.symptoms:
        log.recover(failed.id, fact.time)


def _leave(
    log: IncidentLog, process: ProcessRecord, member: Membership, time: float, cause: Cause | None = None
) -> None:
    if member.waiting and member.began is not None:
        failed = _change(process, member, time, RankState.FAILED, member.phase)
        log.events.append(replace(failed, seconds=max(0.0, time - member.began.time), cause=cause))
    log.events.append(_change(process, member, time, RankState.ENDED))
    del process.memberships[member.group]


def _change(
    process: ProcessRecord, member: Membership, time: float, state: RankState, phase: Phase | None = None
) -> RankChanged:
    return RankChanged(
        time=time,
        process=process.identity(),
        group=member.group,
        rank=member.rank,
        world_size=member.world_size,
        backend=member.backend,
        state=state,
        phase=phase,
        subgroup=not member.is_world,
    )
