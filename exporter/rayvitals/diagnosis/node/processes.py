"""Finds the process that a fact belongs to, and files the fact there."""

from dataclasses import replace

from rayvitals import facts
from rayvitals.causes import Component
from rayvitals.diagnosis.identifiers import digest
from rayvitals.diagnosis.node import deaths
from rayvitals.diagnosis.node.incident_log import IncidentLog
from rayvitals.diagnosis.node.state import ProcessRecord, State
from rayvitals.events import WorkerReady, WorkerSpawned

#: Facts of which a process keeps the first, by the field that holds it.
FIRST_KEPT = {
    facts.ExitCalled: "exit_call",
    facts.SaidGoodbye: "goodbye",
    facts.Disconnected: "disconnect",
    facts.FailureEvent: "failure",
    facts.Dismissed: "dismissal",
    facts.CutOff: "cut_off",
    facts.WindingDown: "winding_down",
}
LAST_KEPT = {facts.Crashed: "crash", facts.LibrariesMapped: "libraries", facts.LastOutput: "last_output"}
#: Where Ray's processes are out of sight, these stand for the end itself.
FAREWELLS = (facts.ExitCalled, facts.SaidGoodbye, facts.Disconnected, facts.FailureEvent)


def start(log: IncidentLog, fact: facts.ProcessStarted, pid: int) -> None:
    state = log.state
    process = state.processes.get(pid)
    if process is not None and _is_another(process, fact):
        process.end = process.end or facts.ProcessEnded(
            time=process.last_seen, source=fact.source, seen=False
        )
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
    process.start_sources.append(fact.source)
    identify(state, process, fact)


def _is_another(process: ProcessRecord, fact: facts.ProcessStarted) -> bool:
    """The pid was reused, or a driver has connected again."""
    if process.worker_id and fact.worker_id:
        return process.worker_id != fact.worker_id
    if process.component not in deaths.USERS or fact.source == "processes":
        return False
    after_the_end = process.end is not None and process.end.seen and fact.time > process.end.time
    return after_the_end or fact.source in process.start_sources


def find(state: State, fact: facts.ProcessFact) -> ProcessRecord | None:
    pid = state.pids_by_worker_id.get(fact.worker_id or "", fact.pid)
    process = state.processes.get(pid) if pid is not None else None
    if process is None or (fact.worker_id and process.worker_id and fact.worker_id != process.worker_id):
        return None
    return process


def identify(state: State, process: ProcessRecord, fact: facts.ProcessFact) -> None:
    if fact.worker_id and process.worker_id is None:
        process.worker_id = fact.worker_id
        state.pids_by_worker_id[fact.worker_id] = process.pid
    process.job_id = fact.job_id or process.job_id
    if not isinstance(fact, facts.ProcessEnded):
        process.last_seen = max(process.last_seen, fact.time)


def file(log: IncidentLog, process: ProcessRecord, fact: facts.ProcessFact) -> None:
    kind = type(fact)
    if kind in FIRST_KEPT:
        kept = getattr(process, FIRST_KEPT[kind])
        # The core log's goodbye has a reason, and the probe's has none.
        if kept is None or (kind is facts.SaidGoodbye and not kept.detail):
            setattr(process, FIRST_KEPT[kind], replace(fact, time=min(fact.time, (kept or fact).time)))
    elif kind in LAST_KEPT:
        # A core log repeats the crash banner, without the Python stack.
        if fact.source != "ray_logs" or getattr(process, LAST_KEPT[kind]) is None:
            setattr(process, LAST_KEPT[kind], fact)
    elif isinstance(fact, facts.Registered):
        process.logs_goodbye = process.logs_goodbye or fact.source == "ray_logs"
        if not process.registered and process.component is Component.WORKER:
            log.events.append(WorkerReady(time=max(fact.time, process.started), process=process.identity()))
        process.registered = True
    elif isinstance(fact, facts.ProbeArmed):
        process.probed, process.last_words = True, fact.last_words
    elif isinstance(fact, facts.Named) and (fact.is_actor or not process.is_actor):
        process.name, process.is_actor = fact.name or process.name, fact.is_actor
    elif isinstance(fact, facts.NcclTimed):
        process.nccl_timings = fact.timings
    elif isinstance(fact, facts.ProcessEnded):
        end(log, process, fact)
    timed_out = isinstance(fact, facts.Dismissed) and fact.cause is not None
    if log.node.raylet_pid is None and (isinstance(fact, FAREWELLS) or timed_out):
        end(log, process, facts.ProcessEnded(time=fact.time, source=fact.source, seen=False))


def end(log: IncidentLog, process: ProcessRecord, fact: facts.ProcessEnded) -> None:
    if process.end is not None and (process.end.seen or not fact.seen):
        return
    process.end = fact
    log.state.verdict_due[process.pid] = log.now.steady + deaths.VERDICT_DELAY
    if process.component is Component.RAYLET:
        log.state.raylet_ended = fact.time
