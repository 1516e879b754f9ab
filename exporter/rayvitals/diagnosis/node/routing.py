"""What each kind of fact does. A new kind gets one `case` here."""

from dataclasses import replace

from rayvitals import events, facts
from rayvitals.causes import Cause, Component
from rayvitals.diagnosis.node import (
    children,
    collectives,
    entrypoint_verdict,
    hangs,
    hardware,
    jobs,
    lost_children,
    orphans,
    owners,
    pending,
    printed,
    processes,
    replicas,
    signals,
    standstills,
    symptoms,
)
from rayvitals.diagnosis.node.incident_log import IncidentLog
from rayvitals.diagnosis.node.memory import samples
from rayvitals.diagnosis.node.state import Draft, ProcessRecord, State
from rayvitals.incident import Evidence
from rayvitals.node import Node
from rayvitals.settings.sources import SourceName

#: Time for every source to report the same signal or error, so that it is counted once.
SETTLE_SECONDS = 0.2
PENDING = 512
#: Where Ray's processes are out of sight, these stand for the end itself.
ENDING_FACTS = (facts.ExitCalled, facts.SaidGoodbye, facts.Disconnected, facts.FailureEvent)


def route(log: IncidentLog, fact: facts.Fact) -> None:
    state, time = log.state, fact.time
    match fact:
        case facts.ProcessStarted(pid=int(pid)):
            processes.start(log, fact, pid)
        case facts.ChildStarted():
            children.on_started(state, fact)
        case facts.OrphanSeen():
            orphans.on_seen(log, fact)
        case facts.ProcessFact() if process := processes.find(state, fact):
            if process.child is not None:
                fact = replace(fact, job_id=children.inherit(state, process).job_id)
            processes.identify(state, process, fact)
            _route_to_process(log, process, fact)
            _follow_up(log, process, fact)
        case facts.SourceReport(source=source, detail=detail):
            log.events.append(events.SourceChanged(time=time, source=source, state=fact.state, detail=detail))
        case facts.RecordsDropped():
            log.events.append(events.Dropped(time=time, kind=fact.kind, count=fact.count))
        case facts.VersionsSeen() if not fact.versions.items() <= state.versions.items():
            state.versions |= fact.versions
            log.events.append(events.VersionsChanged(time=time, versions=fact.versions))
        case facts.OomKill():
            _note_oom_kill(state, fact)
        case facts.MemorySampled():
            samples.on_sample(log, fact)
        case facts.DeviceFault():
            hardware.on_fault(log, fact)
        case facts.LibraryWithoutDevices():
            state.vendors_without_devices.add(fact.vendor)
        case facts.DeviceInventory():
            hardware.on_inventory(log, fact)
        case facts.NodeStopping():
            state.status.on_stop(fact)
        case facts.RayletGaveUp():
            state.status.on_gave_up(fact)
        case facts.NodeMarkedDead() if fact.node_id != log.node.node_id:
            _report_lost_node(log, fact)
        case facts.RuntimeEnvFailed() if not _is_a_submissions(state, fact):
            _report_runtime_env(log, fact)
        case facts.JobReported() if fact.node_id in (None, log.node.node_id):
            jobs.on_reported(log, fact)
        case facts.WorkStuck():
            pending.on_stuck(log, fact)
        case facts.WorkLeftQueue():
            pending.on_left(log, fact)
        case facts.ReplicaUnhealthy():
            replicas.on_unhealthy(log, fact)


def _route_to_process(log: IncidentLog, process: ProcessRecord, fact: facts.ProcessFact) -> None:
    match fact:
        case facts.ProbeArmed():
            process.probed, process.last_words = True, fact.last_words
        case facts.Registered():
            processes.register(log, process, fact)
        case facts.Named() if fact.is_actor or not process.is_actor:
            process.name, process.is_actor = fact.name or process.name, fact.is_actor
            process.interactive |= fact.interactive
        case facts.Owned():
            owners.on_owned(log.state, process, fact)
            if process.component is Component.DRIVER:
                jobs.on_driver_connected(log, process, fact.time)
        case facts.WorkloadBegan():
            symptoms.settle(log, process)
            process.workload = fact.workload
        case facts.StopAsked() if job := log.state.submission_of(process):
            job.stopping = True
        case facts.ProcessEnded():
            processes.end(log, process, fact)
        case facts.SignalReceived():
            process.new_signals.append(fact)
            process.fatal_signal = fact if fact.fatal else process.fatal_signal
        case facts.ExitCalled():
            process.exit_call = process.exit_call or fact
        # The core log's goodbye has a reason, and the probe's has none.
        case facts.SaidGoodbye() if process.goodbye is None or not process.goodbye.detail:
            process.goodbye = replace(fact, time=min(fact.time, (process.goodbye or fact).time))
        case facts.WindingDown():
            process.winding_down = process.winding_down or fact
        case facts.CutOff():
            process.cut_off = process.cut_off or fact
        case facts.Disconnected():
            process.disconnect = process.disconnect or fact
        case facts.FailureEvent():
            process.failure = process.failure or fact
        case facts.Dismissed():
            process.dismissal = process.dismissal or fact
        # A core log repeats the crash banner, without the Python stack.
        case facts.Crashed() if process.crash is None or fact.source != SourceName.RAY_LOGS:
            process.crash = fact
        case facts.LibrariesMapped():
            process.libraries = fact
        case facts.StoodStill():
            standstills.on_stood_still(log, process, fact)
        case facts.LastOutput():
            process.last_output = fact
        case facts.ErrorRaised():
            symptoms.on_error(log.state, process, fact)
        case facts.OutputMatched():
            printed.on_output(log, process, fact)
        case facts.DeviceInitEnded():
            symptoms.on_device_init(log, process, fact)
        case facts.SignalSentInFamily():
            children.on_signal_sent(log.state, process, fact)
        case facts.ChildFoundDead():
            children.on_found_dead(log, process, fact)
        case facts.WorkerObserved():
            lost_children.on_observed(log, process, fact)
        case facts.NcclTimed():
            process.nccl_timings = fact.timings
        case facts.RankPaused():
            hangs.on_paused(log, process, fact)
        case facts.RankSeen():
            hangs.on_seen(log, process, fact)
        case facts.RankJoined():
            collectives.on_joined(log, process, fact)
        case facts.RankLeft():
            symptoms.settle(log, process)
            collectives.on_left(log, process, fact)
        case facts.SetupBegan():
            symptoms.settle(log, process)
            collectives.on_began(log, process, fact)
        case facts.SetupEnded(error=facts.Error() as error):
            symptoms.on_setup_error(log, process, fact, error)
        case facts.SetupEnded():
            collectives.on_ended(log, process, fact, None)


def _follow_up(log: IncidentLog, process: ProcessRecord, fact: facts.ProcessFact) -> None:
    if isinstance(fact, facts.Disconnected | facts.FailureEvent):
        log.state.status.on_raylet_activity(fact.time)
    killed_by_raylet = isinstance(fact, facts.Dismissed) and fact.cause is not None
    if log.node.raylet_pid is None and (isinstance(fact, ENDING_FACTS) or killed_by_raylet):
        processes.end(log, process, facts.ProcessEnded(time=fact.time, source=fact.source, seen=False))
    if unsettled := len(process.new_signals) + len(process.symptoms):
        log.state.settle_due.setdefault(process.pid, log.now.steady + SETTLE_SECONDS)
    if unsettled > PENDING:
        signals.settle(log, process)
        symptoms.settle(log, process)


def _note_oom_kill(state: State, kill: facts.OomKill) -> None:
    process = state.processes.get(kill.victim_pid or 0)
    if process is not None and kill.time >= process.started:
        process.oom = max(filter(None, (process.oom, kill)), key=lambda report: len(report.text))
    if kill.victim_pid is None:
        state.oom_counts = [*state.oom_counts[-32:], kill]
    else:
        state.named_oom_kills = [*state.named_oom_kills[-32:], kill.time]
        if process is None:
            children.keep_kill(state, kill.victim_pid, kill)


def _report_lost_node(log: IncidentLog, fact: facts.NodeMarkedDead) -> None:
    log.events.append(events.NodeLost(time=fact.time, lost_ip=fact.ip))
    draft = Draft(
        cause=Cause.NODE_LOST,
        summary=f"The GCS marked node {fact.ip} as dead.",
        evidence=(Evidence(fact.source, fact.text),),
        dedup_key=fact.node_id,
        other_node=Node(session=log.node.session, node_id=fact.node_id, ip=fact.ip, host=""),
    )
    log.report(None, draft, fact.time)


def _is_a_submissions(state: State, fact: facts.RuntimeEnvFailed) -> bool:
    """Then it is reported as that job's outcome, since the raylet does not know whose it is."""
    waiting = any(job.submitted_here and not job.runs_here for job in state.submissions.values())
    return waiting and fact.job_id == state.supervisors_job_id


def _report_runtime_env(log: IncidentLog, fact: facts.RuntimeEnvFailed) -> None:
    lines = [line.strip() for line in fact.text.splitlines() if line.strip()] or [""]
    reason = entrypoint_verdict.last_complaint(tuple(lines))
    draft = Draft(
        cause=Cause.RUNTIME_ENV_FAILED,
        summary=f"A runtime env could not be built: {reason}",
        evidence=(Evidence(fact.source, "\n".join(lines[-8:])),),
        dedup_key="".join(letter for letter in reason if not letter.isdigit()),
        fold_at_once=True,
        component=Component.RUNTIME_ENV_AGENT,
        job_id=fact.job_id,
    )
    log.report(None, draft, fact.time)
