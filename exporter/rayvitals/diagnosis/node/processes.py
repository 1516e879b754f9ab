"""Starts and ends the record of each process, and finds the one that a fact belongs to."""

from rayvitals import facts
from rayvitals.causes import Component
from rayvitals.diagnosis.identifiers import digest
from rayvitals.diagnosis.node import children, deaths, owners, verdict
from rayvitals.diagnosis.node.incident_log import IncidentLog
from rayvitals.diagnosis.node.state import JUDGED_REMEMBERED, ProcessRecord, State, remember
from rayvitals.events import WorkerReady, WorkerSpawned
from rayvitals.settings.sources import SourceName


def start(log: IncidentLog, fact: facts.ProcessStarted, pid: int) -> None:
    state = log.state
    if fact.component is Component.WORKER and fact.parent_pid is not None:
        _replace_wrapper(state, fact.parent_pid, pid, fact.time)
    if (child := state.processes.get(pid)) and child.child:
        # It has connected to Ray as a driver, or its pid was reused.
        children.close(log, child)
    process = state.processes.get(pid)
    if process is not None and _is_another(process, fact):
        unseen = facts.ProcessEnded(time=process.last_seen, source=fact.source, seen=False)
        process.end = process.end or unseen
        deaths.close(log, process)
        process = None
    elif process is None and fact.time <= state.judged.get(pid, 0.0):
        return
    if process is None:
        life_id = digest(log.node.node_id, pid, fact.time, length=32)
        process = state.processes[pid] = ProcessRecord(life_id, pid, fact.component, fact.time, fact.time)
        identify(state, process, fact)
        if fact.component is Component.WORKER:
            log.events.append(WorkerSpawned(time=fact.time, process=process.identity()))
        elif fact.component is not Component.DRIVER:
            state.ray_pids.add(pid)
        if fact.component is Component.RAYLET:
            state.launcher_pid = fact.parent_pid
    if fact.child_of is not None:
        children.on_became_driver(state, process, fact.child_of)
    process.start_sources.append(fact.source)
    identify(state, process, fact)


def _replace_wrapper(state: State, wrapper: int, pid: int, time: float) -> None:
    """The raylet started `uv run` or a profiler, which forked the real worker. The two are one worker."""
    remember(state.judged, wrapper, time, JUDGED_REMEMBERED)
    process = state.processes.get(wrapper)
    if process is None or process.registered or process.probed or pid in state.processes:
        return
    state.processes[pid] = state.processes.pop(wrapper)
    state.verdict_due.pop(wrapper, None)
    state.settle_due.pop(wrapper, None)
    process.pid, process.end = pid, None
    if process.worker_id:
        state.pids_by_worker_id[process.worker_id] = pid


def _is_another(process: ProcessRecord, fact: facts.ProcessStarted) -> bool:
    """The pid was reused, or a driver has connected again."""
    if process.worker_id and fact.worker_id:
        return process.worker_id != fact.worker_id
    if process.component not in deaths.USERS or fact.source == SourceName.PROCESSES:
        return False
    after_the_end = process.end is not None and process.end.seen and fact.time > process.end.time
    return after_the_end or fact.source in process.start_sources


def find(state: State, fact: facts.ProcessFact) -> ProcessRecord | None:
    pid = state.pids_by_worker_id.get(fact.worker_id or "", fact.pid)
    process = state.processes.get(pid) if pid is not None else None
    if process is None or (fact.worker_id and process.worker_id and fact.worker_id != process.worker_id):
        return None
    # A wrapper ends under its worker's id.
    return None if isinstance(fact, facts.ProcessEnded) and fact.pid not in (None, process.pid) else process


def identify(state: State, process: ProcessRecord, fact: facts.ProcessFact) -> None:
    if fact.worker_id and process.worker_id is None:
        process.worker_id = fact.worker_id
        state.pids_by_worker_id[fact.worker_id] = process.pid
    if fact.job_id:
        owners.on_job_id(state, process, fact.job_id)
    if not isinstance(fact, facts.ProcessEnded):
        process.last_seen = max(process.last_seen, fact.time)


def register(log: IncidentLog, process: ProcessRecord, fact: facts.Registered) -> None:
    process.logs_goodbye |= fact.source == SourceName.RAY_LOGS
    if not process.registered and process.component is Component.WORKER:
        log.events.append(WorkerReady(time=max(fact.time, process.started), process=process.identity()))
    process.registered = True


def end(log: IncidentLog, process: ProcessRecord, fact: facts.ProcessEnded) -> None:
    if process.end is not None and (process.end.seen or not fact.seen):
        return
    process.end = fact
    log.state.verdict_due[process.pid] = log.now.steady + verdict.VERDICT_DELAY
    if process.component is Component.RAYLET:
        log.state.status.raylet_ended = fact.time
