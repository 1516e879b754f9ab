"""Facts in, events out. The same facts at the same moments always give the same events."""

from collections.abc import Iterable
from dataclasses import replace

from rayvitals import events, facts
from rayvitals.causes import Cause, Component, Phase, advice
from rayvitals.diagnosis.node import collectives, deaths, hardware, processes, signals, symptoms
from rayvitals.diagnosis.node.incident_log import IncidentLog
from rayvitals.diagnosis.node.state import Moment, ProcessRecord, State
from rayvitals.incident import Evidence
from rayvitals.node import Node

#: Time for every source to have its say on one signal or error.
SETTLE_SECONDS = 0.2
PENDING = 512


class Diagnosis:
    def __init__(self, node: Node, stall_seconds: float, state: State | None = None) -> None:
        self.node = node
        self.state = state or State()
        self._stall_seconds = stall_seconds
        self._deferred_error: Exception | None = None

    def step(self, news: Iterable[facts.Fact], now: Moment, last: bool = False) -> list[events.Event]:
        """With `last`, nothing waits for more evidence."""
        log = IncidentLog(self.node, self.state, now)
        for fact in sorted(news, key=_order):
            try:
                if isinstance(fact, facts.ProcessFact):
                    self._about_process(log, fact)
                else:
                    self._about_node(log, fact)
            except Exception as error:
                self._deferred_error = error
        try:
            deaths.judge_due(log, everything=last)
            self._settle(log, last)
            collectives.report_stalls(log, self._stall_seconds)
        except Exception as error:
            self._deferred_error = error
        return log.events

    def raise_deferred_error(self) -> None:
        """One bad fact must not cost the others, so `step` keeps its errors for this call."""
        error, self._deferred_error = self._deferred_error, None
        if error is not None:
            raise error

    def _settle(self, log: IncidentLog, last: bool) -> None:
        now = log.now
        for pid, due in list(self.state.settle_due.items()):
            process = self.state.processes[pid]
            if last or (due <= now.steady and not self._may_follow_a_death(process)):
                del self.state.settle_due[pid]
                signals.settle(log, process)
                symptoms.settle(log, process)
            elif due <= now.steady:
                self.state.settle_due[pid] = now.steady + 0.05

    def next_due(self) -> float | None:
        """The steady time at which `step` has something to do even without news."""
        state = self.state
        stall = collectives.next_stall(state.processes, state.waiting_pids)
        deadlines = [*state.verdict_due.values(), *state.settle_due.values(), *([stall] if stall else [])]
        return min(deadlines, default=None)

    def _may_follow_a_death(self, process: ProcessRecord) -> bool:
        """A rank that lost its peer waits for that peer's verdict, to point to it."""
        if not (process.symptoms and process.memberships):
            return False
        ended = (self.state.processes[pid] for pid in self.state.verdict_due if pid != process.pid)
        return any(other.memberships.keys() & process.memberships.keys() for other in ended)

    def _about_process(self, log: IncidentLog, fact: facts.ProcessFact) -> None:
        if isinstance(fact, facts.ProcessStarted) and fact.pid is not None:
            processes.start(log, fact, fact.pid)
            return
        process = processes.find(self.state, fact)
        if process is None:
            return
        processes.identify(self.state, process, fact)
        if isinstance(fact, facts.SignalReceived):
            process.new_signals.append(fact)
            if fact.fatal:
                process.fatal_signal = fact
        elif isinstance(fact, facts.ErrorRaised):
            symptoms.on_error(process, fact)
        elif isinstance(fact, facts.OutputMatched):
            symptoms.on_output(log, process, fact)
        elif isinstance(fact, facts.DeviceInitEnded):
            symptoms.on_device_init(log, process, fact)
        elif isinstance(fact, facts.RankFact):
            self._about_rank(log, process, fact)
        else:
            processes.file(log, process, fact)
        pending = len(process.new_signals) + len(process.symptoms)
        if pending:
            self.state.settle_due.setdefault(process.pid, log.now.steady + SETTLE_SECONDS)
        if pending > PENDING:
            signals.settle(log, process)
            symptoms.settle(log, process)

    def _about_rank(self, log: IncidentLog, process: ProcessRecord, fact: facts.RankFact) -> None:
        if isinstance(fact, facts.RankJoined):
            collectives.on_joined(log, process, fact)
        elif isinstance(fact, facts.RankLeft):
            symptoms.settle(log, process)
            collectives.on_left(log, process, fact)
        elif isinstance(fact, facts.SetupBegan):
            symptoms.settle(log, process)
            collectives.on_began(log, process, fact, self._stall_seconds)
        elif isinstance(fact, facts.SetupEnded) and fact.error is None:
            collectives.on_ended(log, process, fact, None)
        elif isinstance(fact, facts.SetupEnded) and fact.error is not None:
            never_met = fact.phase is Phase.RENDEZVOUS and fact.error.type.startswith(("Dist", "Timeout"))
            default = Cause.COLLECTIVE_RENDEZVOUS_FAILED if never_met else Cause.APPLICATION_ERROR
            symptom = symptoms.from_error(fact.time, fact.error, "setup", default)
            membership = collectives.on_ended(log, process, fact, symptom.cause)
            process.symptoms.append(replace(symptom, group=membership.group, phase=fact.phase))

    def _about_node(self, log: IncidentLog, fact: facts.Fact) -> None:
        state, time = self.state, fact.time
        match fact:
            case facts.SourceReport():
                changed = events.SourceChanged(
                    time=time, source=fact.source, state=fact.state, detail=fact.detail
                )
                log.events.append(changed)
            case facts.RecordsDropped():
                log.events.append(events.Dropped(time=time, kind=fact.kind, count=fact.count))
            case facts.VersionsSeen() if not fact.versions.items() <= state.versions.items():
                state.versions |= fact.versions
                log.events.append(events.VersionsChanged(time=time, versions=fact.versions))
            case facts.OomKill():
                _note_oom_kill(state, fact)
            case facts.DeviceFault():
                hardware.on_fault(log, fact)
            case facts.LibraryWithoutDevices():
                state.vendors_without_devices.add(fact.vendor)
            case facts.DeviceInventory():
                hardware.on_inventory(log, fact)
            case facts.NodeStopping(on_purpose=True):
                state.note_stop(fact)
            case facts.NodeStopping():
                state.raylet_signalled = state.raylet_signalled or fact
            # In a sweep of the whole node, a raylet that is already leaving may still blame an agent.
            case facts.RayletGaveUp() if (
                state.raylet_signalled is None or time <= state.raylet_signalled.time
            ):
                state.raylet_gave_up = state.raylet_gave_up or fact
            case facts.NodeMarkedDead():
                _report_lost_node(log, fact)
            case facts.RuntimeEnvFailed():
                _report_runtime_env(log, fact)


def _order(fact: facts.Fact) -> tuple[float, int]:
    """By time, except that a process starts before anything else that is dated to the same moment."""
    starts = isinstance(fact, facts.ProcessStarted)
    return (fact.time - 0.05 * starts, 0 if starts else 2 if isinstance(fact, facts.ProcessEnded) else 1)


def _note_oom_kill(state: State, kill: facts.OomKill) -> None:
    process = state.processes.get(kill.victim_pid or 0)
    if process is not None and kill.time >= process.started:
        process.oom = max(filter(None, (process.oom, kill)), key=lambda report: len(report.text))
    if kill.victim_pid is None:
        # A counter and the kernel's log may both tell of one kill.
        others = [
            old
            for old in state.oom_counts[-32:]
            if abs(old.time - kill.time) > 1 or old.source == kill.source
        ]
        state.oom_counts = [*others, kill]
    else:
        state.named_oom_kills = [*state.named_oom_kills[-32:], kill.time]


def _report_lost_node(log: IncidentLog, fact: facts.NodeMarkedDead) -> None:
    if fact.node_id == log.node.node_id:
        return
    log.events.append(events.NodeLost(time=fact.time, lost_ip=fact.ip))
    log.report(
        None,
        time=fact.time,
        cause=Cause.NODE_LOST,
        dedup_key=fact.node_id,
        node=fact.ip,
        node_id=fact.node_id,
        host=None,
        summary=f"The GCS marked node {fact.ip} as dead.",
        advice=advice(Cause.NODE_LOST),
        evidence=(Evidence(fact.source, fact.text),),
    )


def _report_runtime_env(log: IncidentLog, fact: facts.RuntimeEnvFailed) -> None:
    lines = [line.strip() for line in fact.text.splitlines() if line.strip()] or [""]
    reason = next((line for line in reversed(lines) if "ERROR" in line), lines[-1])[:300]
    log.report(
        None,
        time=fact.time,
        cause=Cause.RUNTIME_ENV_FAILED,
        dedup_key="".join(letter for letter in reason if not letter.isdigit()),
        fold_at_once=True,
        component=Component.RUNTIME_ENV_AGENT,
        job_id=fact.job_id,
        summary=f"A runtime env could not be built: {reason}",
        advice=advice(Cause.RUNTIME_ENV_FAILED),
        evidence=(Evidence(fact.source, "\n".join(lines[-8:])),),
    )
