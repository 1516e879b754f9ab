"""All that diagnosis remembers. Plain data, so that a restarted agent can carry on from a copy."""

from dataclasses import dataclass, field

from rayvitals import facts
from rayvitals.causes import Cause, Component, Phase, Vendor
from rayvitals.events import Process, SignalSeen
from rayvitals.finding import Finding
from rayvitals.incident import Evidence, Incident


@dataclass(frozen=True)
class Moment:
    wall: float
    #: Deadlines use this one, which no clock adjustment moves.
    steady: float


@dataclass(frozen=True, kw_only=True)
class Symptom:
    """A failure that a process may outlive."""

    time: float
    #: Which way it was seen. One failure can be seen in every way, and is still one.
    channel: str
    cause: Cause
    summary: str
    finding: Finding | None = None
    evidence: tuple[Evidence, ...] = ()
    #: Tells one application error from another.
    site: str = ""
    count: int = 1
    name: str | None = None
    vendor: Vendor | None = None
    device: str | None = None
    group: str | None = None
    phase: Phase | None = None
    #: For a timed device initialisation.
    seconds: float | None = None
    #: Counted, but no incident unless something else shows that it mattered.
    harmless: bool = False


@dataclass
class Tally:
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
    is_actor: bool = False
    constructor_raised: bool = False
    registered: bool = False
    #: Its core log is there to read, so a goodbye would be too.
    logs_goodbye: bool = False
    probed: bool = False
    last_words: bool = False
    devices: list[str] = field(default_factory=list)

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

    new_signals: list[facts.SignalReceived] = field(default_factory=list)
    signals: list[SignalSeen] = field(default_factory=list)
    symptoms: list[Symptom] = field(default_factory=list)
    tallies: dict[str, Tally] = field(default_factory=dict)
    device_finding: Finding | None = None
    #: The incident of its latest symptom or, for a driver, of the signal that stopped it.
    incident_id: str | None = None
    incident_time: float = 0.0
    memberships: dict[str, Membership] = field(default_factory=dict)
    nccl_timings: dict[str, float] = field(default_factory=dict)

    def identity(self) -> Process:
        return Process(
            life_id=self.life_id,
            pid=self.pid,
            component=self.component,
            started=self.started,
            worker_id=self.worker_id,
            job_id=self.job_id,
            name=self.name,
        )

    def membership(self) -> Membership | None:
        """The group that it is waiting in, or else its world."""
        return max(
            self.memberships.values(),
            key=lambda membership: (membership.waiting, membership.is_world),
            default=None,
        )

    def death_time(self) -> float:
        """The earliest sign that it was ending."""
        signs = (self.end, self.exit_call, self.goodbye, self.disconnect, self.failure, self.fatal_signal)
        times = [sign.time for sign in signs if sign is not None]
        return min(times, default=self.last_seen)


@dataclass(frozen=True)
class NodeFailure:
    """A death that takes the node's other processes with it."""

    time: float
    incident_id: str
    component: Component
    what: str


@dataclass
class Alike:
    """Incidents that differ only in their process."""

    latest_id: str
    separate: int
    last_steady: float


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

    ray_pids: set[int] = field(default_factory=set)
    launcher_pid: int | None = None
    stopping: facts.NodeStopping | None = None
    raylet_signalled: facts.NodeStopping | None = None
    raylet_gave_up: facts.RayletGaveUp | None = None
    raylet_ended: float | None = None
    node_failure: NodeFailure | None = None

    oom_counts: list[facts.OomKill] = field(default_factory=list)
    #: When the kernel named a victim. The counter rose for that kill, and explains no other death.
    named_oom_kills: list[float] = field(default_factory=list)
    device_faults: list[tuple[facts.DeviceFault, str | None]] = field(default_factory=list)
    vendors_without_devices: set[Vendor] = field(default_factory=set)
    versions: dict[str, str] = field(default_factory=dict)

    def note_stop(self, stop: facts.NodeStopping) -> None:
        """The earliest holds."""
        if self.stopping is None or stop.time < self.stopping.time:
            self.stopping = stop
