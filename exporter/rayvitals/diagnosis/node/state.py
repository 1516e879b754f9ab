"""All that diagnosis remembers.

The checkpoint stores these fields by name. Give a new one a default; to rename or move one, raise
`agent.checkpoint.VERSION` and add a migration.
"""

from dataclasses import dataclass, field, replace
from typing import TypeVar

import msgspec

from rayvitals import facts
from rayvitals.causes import Cause, Certainty, Component, Phase, Vendor
from rayvitals.diagnosis.node.memory.history import MemoryHistory
from rayvitals.events import PendingChanged, Process, SignalSeen
from rayvitals.finding import Finding
from rayvitals.incident import Child, Evidence, Incident, Origin, Sender
from rayvitals.node import Node
from rayvitals.rank_pause import RankPause
from rayvitals.settings.sources import SourceName

#: A raylet that still reports on workers this long after a stop was not stopped.
RESUME_SECONDS = 60.0
JUDGED_REMEMBERED = 20_000
#: How long a child may take to go after its family has asked it to.
LEAVING_SECONDS = 60.0

K = TypeVar("K")
V = TypeVar("V")


@dataclass(frozen=True)
class Moment:
    wall: float
    #: Deadlines use this one, which no clock adjustment moves.
    steady: float


@dataclass(frozen=True, kw_only=True)
class Draft:
    """What is known of a failure. `IncidentLog.report` adds the node, the process and the id."""

    cause: Cause
    summary: str
    evidence: tuple[Evidence, ...] = ()
    certainty: Certainty = Certainty.OBSERVED
    #: Where None, the cause's general advice applies.
    advice: str | None = None
    caused_by: str | None = None
    signal: str | None = None
    sender: Sender | None = None
    exit_code: int | None = None
    device: str | None = None
    #: What else must be equal for a later failure to be a repeat. It is part of the id.
    dedup_key: str = ""
    #: A repeat adds to the first incident's count, even if it is of another process.
    fold_at_once: bool = False
    #: An incident that is already open for this very failure.
    known_as: str | None = None
    #: Where None, these are taken from the process and from this node.
    name: str | None = None
    group: str | None = None
    phase: Phase | None = None
    job_id: str | None = None
    component: Component | None = None
    other_node: Node | None = None
    owner: facts.Owner | None = None
    workload: str | None = None
    pid: int | None = None
    worker_id: str | None = None
    where: str | None = None
    trace_id: str | None = None
    may_be_handled: bool = False
    origin: Origin | None = None
    #: It follows from a failure that may be on another node.
    is_cascade: bool = False


@dataclass(frozen=True, kw_only=True)
class Symptom(Draft):
    """A failure that a process may outlive. Its summary lacks the subject until it is reported."""

    time: float
    #: How it was seen: "error", "init", "setup" or "output". One failure may be seen in several ways.
    channel: str
    finding: Finding | None = None
    count: int = 1
    vendor: Vendor | None = None
    #: For a timed device initialisation.
    seconds: float | None = None
    #: Counted, but no incident unless something else shows that it mattered.
    harmless: bool = False
    #: An error's type and message.
    said: str = ""


@dataclass
class Tally:
    """How often one symptom was seen, and how much of that is in the metrics and in its incident."""

    by_channel: dict[str, int] = field(default_factory=dict)
    counted: int = 0
    reported: int = 0
    incident_id: str | None = None


@dataclass
class Membership:
    """A process's place in one collective group."""

    group: str
    rank: int
    world_size: int
    backend: str
    is_world: bool
    began: facts.SetupBegan | None = None
    waiting: bool = False
    stall_due: float | None = None
    stall_id: str | None = None
    late_stack: str | None = None
    #: How many setup calls it has come through.
    completed: int = 0
    #: Whether its latest setup call raised.
    failed: bool = False

    @property
    def phase(self) -> Phase | None:
        """The setup phase that it is waiting in."""
        return self.began.phase if self.waiting and self.began else None


@dataclass(slots=True)
class ProcessRecord:
    life_id: str
    pid: int
    component: Component
    started: float
    last_seen: float
    start_sources: list[str] = field(default_factory=list)
    worker_id: str | None = None
    job_id: str | None = None
    name: str | None = None
    submission_id: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    #: The job that Ray's logs name for it is not its own.
    overrides_ray: bool = False
    workload: str | None = None
    interactive: bool = False
    is_actor: bool = False
    constructor_raised: bool = False
    registered: bool = False
    #: Its core log is being read, so a reason for leaving would be seen.
    logs_goodbye: bool = False
    probed: bool = False
    last_words: bool = False
    devices: list[str] = field(default_factory=list)
    #: These are set for a worker's descendant. Its other names and ids are that worker's.
    child: Child | None = None
    worker_pid: int | None = None
    #: Had its parent signalled it, the probe would have said so.
    kills_are_noted: bool = False
    #: For a driver, the worker that it descends from.
    started_by: int | None = None

    end: facts.ProcessEnded | None = None
    exit_call: facts.ExitCalled | None = None
    goodbye: facts.SaidGoodbye | None = None
    disconnect: facts.Disconnected | None = None
    failure: facts.FailureEvent | None = None
    winding_down: facts.WindingDown | None = None
    cut_off: facts.CutOff | None = None
    dismissal: facts.Dismissed | None = None
    crash: facts.Crashed | None = None
    libraries: facts.LibrariesMapped | None = None
    fatal_signal: facts.SignalReceived | None = None
    fatal_line: facts.OutputMatched | None = None
    last_output: facts.LastOutput | None = None
    oom: facts.OomKill | None = None
    standstill: facts.StoodStill | None = None

    new_signals: list[facts.SignalReceived] = field(default_factory=list)
    signals: list[SignalSeen] = field(default_factory=list)
    symptoms: list[Symptom] = field(default_factory=list)
    tallies: dict[str, Tally] = field(default_factory=dict)
    device_finding: Finding | None = None
    #: The incident of its latest symptom or, for a driver, of the signal that stopped it.
    incident_id: str | None = None
    incident_time: float = 0.0
    #: A driver's incidents: of the exception that ended it, and of the last signal that told it to stop.
    uncaught_id: str | None = None
    stop_id: str | None = None
    memberships: dict[str, Membership] = field(default_factory=dict)
    nccl_timings: dict[str, float] = field(default_factory=dict)
    pause: RankPause | None = None

    def identity(self) -> Process:
        """What a child does counts as its worker's."""
        named = msgspec.convert(self, Process, from_attributes=True)
        return replace(named, pid=self.worker_pid or self.pid, workload=self.work())

    def is_worker(self) -> bool:
        return self.component is Component.WORKER and self.child is None

    def owner(self) -> facts.Owner:
        return facts.Owner(job_id=self.job_id, submission_id=self.submission_id, labels=self.labels)

    def work(self, task: str | None = None) -> str | None:
        """Its workload. Where no library has named one, that is a worker's class or task."""
        name = task or self.name
        if self.workload or not name or self.component is not Component.WORKER:
            return self.workload
        # Data names an actor after its operator.
        if name.startswith("MapWorker(") and name.endswith(")"):
            return name.removeprefix("MapWorker(")[:-1]
        return name.removeprefix("__main__.")

    def membership(self, group: str | None = None) -> Membership | None:
        """In the given group, or else the group that it is waiting in, or else its world."""
        main = max(self.memberships.values(), key=lambda each: (each.waiting, each.is_world), default=None)
        return self.memberships.get(group or "", main)

    def end_time(self) -> float:
        """When it was seen to end, if it was."""
        return self.end.time if self.end and self.end.seen else self.death_time()

    def death_time(self) -> float:
        """The earliest sign that it was ending."""
        signs = (self.end, self.exit_call, self.goodbye, self.disconnect, self.failure, self.fatal_signal)
        times = [sign.time for sign in signs if sign is not None]
        return min(times, default=self.last_seen)


@dataclass
class OpenHang:
    root: str
    #: The pids that still wait.
    waiting: list[int] = field(default_factory=list)
    #: The late rank's pid, and the group that waits for it.
    late: tuple[int, str] | None = None
    #: Whether one of these ranks has begun the next call. A wait can also end in an error.
    has_moved: bool = False
    cascades: list[str] = field(default_factory=list)


@dataclass
class Loss:
    """A child's death, which is no incident until something follows from it; or a child's error."""

    time: float
    child: ProcessRecord
    draft: Draft | None = None
    incident_id: str | None = None
    #: Whether an error or an exit followed from it, the worker waits because of it, or went on after it.
    followed: bool = False
    holds_up: bool = False
    outlived: bool = False
    #: The worker's latest call, how long that has stood still, and how long the worker has been busy since.
    call: str | None = None
    still_seconds: float = 0.0
    worked_seconds: float = 0.0


@dataclass
class Kin:
    """What is known of one worker's descendants."""

    living: set[int] = field(default_factory=set)
    #: When the latest of them ended, and when the family last signalled each, or a group with each signal.
    ended: dict[int, float] = field(default_factory=dict)
    signalled: dict[int, float] = field(default_factory=dict)
    swept: dict[str, float] = field(default_factory=dict)
    reaped: dict[int, facts.ChildFoundDead] = field(default_factory=dict)
    losses: list[Loss] = field(default_factory=list)
    newest_started: float = 0.0

    def asked_to_end(self, pid: int, time: float) -> bool:
        return 0 <= time - self.signalled.get(pid, 0.0) < LEAVING_SECONDS


@dataclass
class Orphan:
    child: ProcessRecord
    held: facts.OrphanSeen | None = None
    incident_id: str | None = None


@dataclass
class Alike:
    """Incidents that differ only in their process."""

    latest_id: str
    last_steady: float


@dataclass
class Submission:
    """A job that has not had its outcome yet."""

    owner: facts.Owner
    started: float
    name: str | None = None
    #: Whether this node's dashboard agent took it, and whether its supervisor is on this node.
    submitted_here: bool = False
    runs_here: bool = False
    stopping: bool = False
    #: What ended its latest driver, if that failed.
    incident_id: str | None = None
    ending: facts.JobReported | None = None


@dataclass(frozen=True)
class NodeFailure:
    """A death that takes the node's other processes with it."""

    time: float
    incident_id: str
    component: Component
    what: str

    def evidence_for(self, pid: int) -> Evidence:
        return Evidence(SourceName.PROCESSES, f"pid {pid} ended after {self.what}")


@dataclass
class NodeStatus:
    """The node is running until it has a `stop` or a `failure`. A stop can be undone; a failure is final."""

    stop: facts.NodeStopping | None = None
    failure: NodeFailure | None = None
    #: The raylet's SIGTERM, which is a stop only if the rest of the node follows.
    raylet_signalled: facts.NodeStopping | None = None
    raylet_gave_up: facts.RayletGaveUp | None = None
    raylet_ended: float | None = None

    def on_stop(self, stop: facts.NodeStopping) -> None:
        if not stop.on_purpose:
            self.raylet_signalled = self.raylet_signalled or stop
        elif self.stop is None or stop.time < self.stop.time:
            self.stop = stop

    def on_gave_up(self, said: facts.RayletGaveUp) -> None:
        # When the whole node is signalled, a raylet that is already leaving may still blame an agent.
        if self.raylet_signalled is None or said.time <= self.raylet_signalled.time:
            self.raylet_gave_up = self.raylet_gave_up or said

    def on_raylet_activity(self, time: float) -> None:
        """Undoes a stop that never happened, such as a `ray stop` for another node on this host."""
        if self.stop and not self.failure and time - self.stop.time > RESUME_SECONDS:
            self.stop = None

    def is_failing(self) -> bool:
        return self.failure is not None or self.raylet_gave_up is not None


@dataclass
class State:
    processes: dict[int, ProcessRecord] = field(default_factory=dict)
    pids_by_worker_id: dict[str, int] = field(default_factory=dict)
    #: When each recently judged pid ended. Its late lines must not start another process.
    judged: dict[int, float] = field(default_factory=dict)
    #: Steady deadlines by pid.
    settle_due: dict[int, float] = field(default_factory=dict)
    verdict_due: dict[int, float] = field(default_factory=dict)
    waiting_pids: set[int] = field(default_factory=set)
    #: When the daemons that have ended were first ready to be judged.
    critical_due: float | None = None

    incidents: dict[str, Incident] = field(default_factory=dict)
    alike: dict[str, Alike] = field(default_factory=dict)
    group_roots: dict[str, str] = field(default_factory=dict)
    #: By world.
    hangs: dict[str, OpenHang] = field(default_factory=dict)
    pauses_changed: bool = False

    #: Work that cannot be placed, by the key of its WorkStuck.
    unplaced: dict[str, PendingChanged] = field(default_factory=dict)

    #: By job id, and by submission id.
    owners: dict[str, facts.Owner] = field(default_factory=dict)
    submissions: dict[str, Submission] = field(default_factory=dict)
    outcome_due: dict[str, float] = field(default_factory=dict)
    #: The dashboard agent's own job, under which Ray counts every submitted job's supervisor.
    supervisors_job_id: str | None = None

    #: By the worker's pid, and by the child's.
    kin: dict[int, Kin] = field(default_factory=dict)
    orphans: dict[int, Orphan] = field(default_factory=dict)
    #: By the victim's pid, which may yet turn out to be a child's.
    unclaimed_oom_kills: dict[int, facts.OomKill] = field(default_factory=dict)

    ray_pids: set[int] = field(default_factory=set)
    launcher_pid: int | None = None
    status: NodeStatus = field(default_factory=NodeStatus)

    memory: MemoryHistory = field(default_factory=MemoryHistory)
    oom_counts: list[facts.OomKill] = field(default_factory=list)
    #: When the kernel named a victim. The counter rose for that kill, and explains no other death.
    named_oom_kills: list[float] = field(default_factory=list)
    device_faults: list[tuple[facts.DeviceFault, str | None]] = field(default_factory=list)
    vendors_without_devices: set[Vendor] = field(default_factory=set)
    versions: dict[str, str] = field(default_factory=dict)

    def incident(self, incident_id: str | None) -> Incident | None:
        return self.incidents.get(incident_id or "")

    def forget(self, process: ProcessRecord) -> None:
        del self.processes[process.pid]
        self.verdict_due.pop(process.pid, None)
        self.settle_due.pop(process.pid, None)
        self.waiting_pids.discard(process.pid)
        if process.worker_pid is not None:
            self.kin[process.worker_pid].living.discard(process.pid)
            return
        self.kin.pop(process.pid, None)
        self.pids_by_worker_id.pop(process.worker_id or "", None)
        remember(self.judged, process.pid, process.death_time(), JUDGED_REMEMBERED)

    def drivers(self) -> list[ProcessRecord]:
        return [each for each in self.processes.values() if each.component is Component.DRIVER]

    def submission_of(self, process: ProcessRecord) -> Submission | None:
        """The submitted job on this node that the process is the supervisor or a driver of."""
        job = self.submissions.get(process.submission_id or "")
        runs_it = process.component is Component.DRIVER or process.job_id is None
        return job if job is not None and job.runs_here and runs_it else None

    def is_ended_by_its_worker(self, driver: ProcessRecord, time: float) -> bool:
        kin = self.kin.get(driver.started_by or 0)
        return kin is not None and kin.asked_to_end(driver.pid, time)

    def is_being_stopped(self, driver: ProcessRecord, time: float) -> bool:
        """By `ray job stop`, by the worker that started it, or with a node that someone else stops."""
        if self.is_ended_by_its_worker(driver, time):
            return True
        job, stop = self.submission_of(driver), self.status.stop
        by_another = (
            stop is not None and stop.time <= time and driver.pid not in (stop.by_pid, self.launcher_pid)
        )
        return (job is not None and job.stopping) or (by_another and self.status.failure is None)

    def members(self, group: str) -> list[tuple[ProcessRecord, Membership]]:
        processes = self.processes.values()
        return [(each, each.memberships[group]) for each in processes if group in each.memberships]


def remember(recent: dict[K, V], key: K, value: V, most: int) -> None:
    """Makes it the newest entry, and drops the oldest if there are too many."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]
