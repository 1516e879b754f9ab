"""Facts as the sources tell them, and a diagnosis that is stepped as the agent steps it."""

from dataclasses import replace

from rayvitals import events, facts
from rayvitals.causes import Cause, Component, Phase
from rayvitals.diagnosis.node.engine import Diagnosis
from rayvitals.diagnosis.node.state import Moment
from rayvitals.facts import ExitType
from rayvitals.finding import CrashReport, Finding, Frame
from rayvitals.node import Node

RAYLET, GCS, AGENT, MONITOR, DRIVER, PID = 10, 11, 12, 13, 20, 100
DAEMONS = {
    RAYLET: Component.RAYLET,
    GCS: Component.GCS_SERVER,
    AGENT: Component.DASHBOARD_AGENT,
    MONITOR: Component.LOG_MONITOR,
}
NODE = Node(session="session", node_id="node", ip="192.0.2.1", host="host", raylet_pid=RAYLET)
#: Processes start at START, and by default things happen to them at T.
START, T, STALL_SECONDS = 900.0, 1000.0, 60.0
MODES = ("full", "old_kernel", "old_kernel_without_probe")
THREE_GUESSES = "Worker unexpectedly exits with a connection error code 2. End of file. Some common causes"


def probe(kind, pid=PID, time=T, **fields):
    return kind(source="probe", pid=pid, time=time, **fields)


def log(kind, pid=PID, time=T, **fields):
    return kind(source="ray_logs", pid=pid, time=time, **fields)


def started(pid=PID, time=START, component=Component.WORKER, worker_id=None, registers=True):
    about = {"pid": pid, "time": time, "worker_id": worker_id or f"w{pid}"}
    born = [source(facts.ProcessStarted, **about, component=component) for source in (log, probe)]
    born.append(probe(facts.ProbeArmed, pid, time, last_words=True))
    about |= {"time": time + 0.5, "job_id": "01000000"}
    return born + [source(facts.Registered, **about) for source in (log, probe) if registers]


def ended(pid=PID, time=T + 0.02, code=None, signal=None):
    return facts.ProcessEnded(source="exit_status", pid=pid, time=time, exit_code=code, signal=signal)


def exits(code, pid=PID, time=T + 0.015, call="exit", **fields):
    return [
        probe(facts.ExitCalled, pid, time, call=call, code=code, **fields),
        ended(pid, time + 0.005, code),
    ]


def sent(signal, pid=PID, time=T - 0.01, by=412, name="bash", **fields):
    return probe(facts.SignalReceived, pid, time, signal=signal, sender_pid=by, sender_name=name, **fields)


def goodbye(exit_type, detail, pid=PID, time=T):
    return log(facts.SaidGoodbye, pid, time, exit_type=exit_type, detail=detail)


def disconnected(exit_type, graceful, pid=PID, time=T + 0.01):
    return log(facts.Disconnected, pid, time, exit_type=exit_type, graceful=graceful)


def failure_event(detail=THREE_GUESSES, pid=PID, time=T + 0.01, exit_type=ExitType.SYSTEM_ERROR):
    return log(facts.FailureEvent, pid, time, exit_type=exit_type, detail=detail)


def missed(pid=PID, time=T + 0.01):
    """All that Ray says of a worker that ends abruptly."""
    return [disconnected(ExitType.SYSTEM_ERROR, False, pid, time), failure_event(pid=pid, time=time)]


def killed(pid=PID, time=T):
    return [*missed(pid, time + 0.01), ended(pid, time + 0.02, signal="SIGKILL")]


def crashed(pid=PID, time=T, signal="SIGSEGV", symbol="decode", finding=None):
    report = CrashReport(signal=signal, frames=(Frame(0x1500, symbol),), python_line="job.py:7 in step")
    return [
        facts.Crashed(source="worker_output", pid=pid, time=time, report=report, finding=finding),
        probe(facts.SignalReceived, pid, time, signal=signal, by_kernel=True, fatal=True),
        probe(facts.LibrariesMapped, pid, time, ranges=((0x1000, 0x2000, "libcodec.so"),)),
        *missed(pid, time + 0.01),
        ended(pid, time + 0.02, signal=signal),
    ]


def finding(cause, **fields):
    return Finding(
        rule=cause.value, cause=cause, text=f"{cause} line", summary="It failed.", advice="Mend it.", **fields
    )


def printed(cause, pid=PID, time=T, **fields):
    return facts.OutputMatched(source="worker_output", pid=pid, time=time, finding=finding(cause, **fields))


def error(cause=None, where="job.py:3 in task", type="ValueError", message="bad"):
    return facts.Error(type=type, message=message, where=where, finding=cause and finding(cause))


def raised(cause=None, pid=PID, time=T, where="job.py:3 in task", message="bad", **fields):
    return probe(facts.ErrorRaised, pid, time, error=error(cause, where, message=message), **fields)


def oom_count(time=T, count=1):
    return facts.OomKill(source="oom_counters", time=time, count=count, text="1.0 of 1.0 GiB used")


def of_rank(kind, rank, time=T, pid=None, **fields):
    membership = {"address": "192.0.2.1:29500", "rank": rank, "world_size": 3, "backend": "gloo"}
    return probe(kind, pid or PID + rank, time, job_id="01000000", **membership | fields)


def began(rank, time=T, phase=Phase.RENDEZVOUS, **fields):
    return of_rank(facts.SetupBegan, rank, time, phase=phase, stack="train.py:5 in setup", **fields)


def finished(rank, time, phase=Phase.RENDEZVOUS, cause: Cause | None = None, **fields):
    failure = cause and error(cause, type="RuntimeError")
    return of_rank(
        facts.SetupEnded, rank, time, phase=phase, seconds=1.0, ok=not cause, error=failure, **fields
    )


def as_seen_in(mode, told):
    for fact in told:
        if mode != "full" and isinstance(fact, facts.ProcessEnded):
            yield replace(fact, exit_code=None, signal=None)
        elif mode == "full" or fact.source not in ("tracefs", "kernel", "probe" * ("without" in mode)):
            yield fact


class Story:
    def __init__(self, *pids, mode="full", node=NODE, launcher=None):
        self.diagnosis = Diagnosis(node, STALL_SECONDS)
        self.events, self.mode, self.now = [], mode, START
        for pid, component in DAEMONS.items() if node.raylet_pid else ():
            about = {"pid": pid, "time": START, "component": component, "parent_pid": launcher}
            self.step([facts.ProcessStarted(source="processes", **about)], START)
        self.tell(*started(DRIVER, component=Component.DRIVER), *(f for pid in pids for f in started(pid)))

    def step(self, news, time):
        self.now = time
        self.events += self.diagnosis.step(news, Moment(time, time))
        self.diagnosis.raise_deferred_error()

    def until(self, time):
        while (due := self.diagnosis.next_due()) is not None and due <= time:
            self.step([], due)
        return self

    def tell(self, *told, wait=1.0):
        """Each fact arrives as it happens."""
        for fact in sorted(as_seen_in(self.mode, told), key=lambda fact: fact.time):
            self.until(fact.time).step([fact], max(self.now, fact.time))
        return self.until(self.now + wait)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def incidents(self):
        return list(
            {event.incident.id: event.incident for event in self.of(events.IncidentReported)}.values()
        )

    @property
    def causes(self):
        return [incident.cause for incident in self.incidents]

    @property
    def outcomes(self):
        return [event.routine or event.cause for event in self.of(events.WorkerExited)]

    @property
    def signals(self):
        return [(event.seen.signal, event.seen.sender_kind) for event in self.of(events.SignalCounted)]
