"""What diagnosis concludes and sinks deliver. Times are seconds since the epoch."""

from dataclasses import dataclass, field

from typing_extensions import dataclass_transform

from rayvitals.causes import (
    Cause,
    Component,
    DeviceState,
    JobStatus,
    Label,
    PendingReason,
    Phase,
    Routine,
    SenderKind,
    SourceState,
    Vendor,
)
from rayvitals.incident import Child, Incident, Sender
from rayvitals.memory import LimitKind, Usage
from rayvitals.rank_pause import RankPause


@dataclass(frozen=True, kw_only=True)
class Process:
    #: 32 hex digits that name this life of this pid. Also its trace id.
    life_id: str
    pid: int
    component: Component
    started: float
    worker_id: str | None = None
    job_id: str | None = None
    name: str | None = None
    submission_id: str | None = None
    workload: str | None = None
    labels: dict[str, str] = field(default_factory=dict, hash=False)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
@dataclass(frozen=True, kw_only=True)
class Event:
    time: float

    def __init_subclass__(cls) -> None:
        # Each event below is a dataclass like this one. Subclasses elsewhere bring their own decorator.
        if cls.__module__ == __name__:
            dataclass(frozen=True, kw_only=True)(cls)


class WorkerSpawned(Event):
    """Exactly one WorkerExited follows, so live workers are the difference."""

    process: Process


class WorkerReady(Event):
    """It registered with its raylet, `time - process.started` after its launch."""

    process: Process


@dataclass(frozen=True, kw_only=True)
class SignalSeen:
    time: float
    signal: str
    sender_kind: SenderKind
    sender: Sender | None = None


class SignalCounted(Event):
    process: Process
    seen: SignalSeen


class WorkerExited(Event):
    process: Process
    #: Exactly one of the two is set.
    routine: Routine | None = None
    cause: Cause | None = None
    exit_code: int | None = None
    signal: str | None = None
    signals: tuple[SignalSeen, ...] = ()
    incident_id: str | None = None


class DeviceInitTimed(Event):
    """One attempt that the probe timed, ending at `time`."""

    process: Process
    vendor: Vendor
    seconds: float
    device: str | None = None
    #: None if it succeeded.
    cause: Cause | None = None


class DeviceInitFailed(Event):
    """Failures, however they were seen. Those that were timed have a DeviceInitTimed as well."""

    process: Process
    vendor: Vendor
    device: str | None
    cause: Cause
    count: int = 1


class DeviceErrorCounted(Event):
    vendor: Vendor
    device: str
    code: str


class DevicesCounted(Event):
    vendor: Vendor
    counts: dict[DeviceState, int]


class RankState(Label):
    #: Known to belong to the group, and not inside a setup call.
    JOINED = "joined"
    WAITING = "waiting"
    #: The phase is over. The rank stays a member.
    OK = "ok"
    FAILED = "failed"
    #: The process ended or left the group. If it was waiting, FAILED came first.
    ENDED = "ended"


class RankChanged(Event):
    process: Process
    group: str
    rank: int
    world_size: int
    state: RankState
    phase: Phase | None = None
    backend: str = "unknown"
    #: Time in the phase, with OK and FAILED.
    seconds: float | None = None
    #: With FAILED, if known.
    cause: Cause | None = None
    #: NCCL_*, HCCL_* and GLOO_* variables and library versions, with WAITING.
    settings: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    #: With WAITING, where it called from. With JOINED, where a rank that may be late is instead.
    stack: str | None = None
    #: NCCL's own init timings in seconds, by its names for them.
    timings: dict[str, float] = field(default_factory=dict)
    #: False for a world: torch's default group, or any other that has a rendezvous of its own.
    subgroup: bool = False


class PauseChanged(Event):
    """A rank has begun no collective call for a few seconds, or that has changed or is over."""

    process: Process
    pause: RankPause
    #: Set if the rank is a process that the worker started.
    child: Child | None = None

    @property
    def whose(self) -> str:
        """Names the rank's process, since a child's `process` is its worker."""
        return f"{self.process.life_id} {self.child.pid}" if self.child else self.process.life_id


class PauseKept(PauseChanged):
    """One for the journal, which has no room for every pause of a job that pauses in every step."""


class IncidentReported(Event):
    """A new incident, or a newer state of the one with that id."""

    incident: Incident
    #: How far its count rose: 0 if only its details changed.
    added: int
    first: bool
    #: The process that it hit this time.
    process: Process | None = None


class JobChanged(Event):
    """A job began or ended. Across the cluster, one agent reports each job's end, once."""

    #: Ray's job id. A submitted job whose entrypoint never connected to Ray has none.
    job_id: str | None = None
    submission_id: str | None = None
    status: JobStatus
    started: float
    #: The entrypoint, or the driver's script.
    name: str | None = None
    labels: dict[str, str] = field(default_factory=dict, hash=False)
    exit_code: int | None = None
    #: For a failed job, what ended it as far as this node can tell.
    cause: Cause | None = None
    incident_id: str | None = None


class Standstill(Event):
    """A busy process printed nothing, and was at one line at each look. That need not be a fault."""

    process: Process
    rank: int | None = None
    since: float
    last_look: float
    looks: int
    where: str
    stack: str
    #: That line is a call such as `ray.get`, so the process waits for another.
    waits_for_ray: bool = False
    #: The standstill was over by `time`.
    moved: bool = False


class MemoryForecast(Event):
    """Comes with each sample while memory grows steadily, and once more when that is over."""

    #: Until the limit is reached. None when it is over.
    seconds: float | None
    limit_kind: LimitKind
    grower: str | None = None
    job: str | None = None
    labels: dict[str, str] = field(default_factory=dict, hash=False)


class MemoryFilled(Event):
    """The node's memory is nearly full, or is so no longer. The agent may not outlive what follows."""

    nearly_full: bool
    usage: Usage
    #: Who holds it, in sentences and as a list.
    summary: str = ""
    table: str = ""


class PendingChanged(Event):
    """Work was found to be unschedulable, its reason changed, or it is no longer `waiting`."""

    incident: Incident
    reason: PendingReason
    since: float
    waiting: bool


class NodeLost(Event):
    lost_ip: str


class VersionsChanged(Event):
    #: Keys: "ray", "driver", "torch", "nccl". Those left out stay as they were.
    versions: dict[str, str]


class SourceChanged(Event):
    source: str
    state: SourceState
    detail: str = ""


class Dropped(Event):
    kind: str
    count: int
