"""What sources say and diagnosis reads. Times are seconds since the epoch, by this node's clock."""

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
    SourceState,
    Vendor,
)
from rayvitals.finding import CrashReport, Finding
from rayvitals.incident import Origin
from rayvitals.memory import TreeMemory, Usage
from rayvitals.rank_pause import RankPause


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
@dataclass(frozen=True, kw_only=True)
class Fact:
    time: float
    source: str

    def __init_subclass__(cls) -> None:
        # Each fact below is a dataclass like this one. Subclasses elsewhere bring their own decorator.
        if cls.__module__ == __name__:
            dataclass(frozen=True, kw_only=True)(cls)


class SourceReport(Fact):
    state: SourceState
    #: Why it is not ok, and what would mend it.
    detail: str = ""


class RecordsDropped(Fact):
    kind: str
    count: int


class VersionsSeen(Fact):
    #: Keys: "ray", "driver", "torch", "nccl".
    versions: dict[str, str]


class OomKill(Fact):
    """The kernel killed a process for memory. A counter does not say which."""

    victim_pid: int | None = None
    count: int = 1
    #: Usage, limit and the biggest processes, as far as the source knows them.
    text: str


class MemorySampled(Fact):
    usage: Usage
    #: The biggest of Ray's process trees, in order, and the private memory of all of them.
    trees: tuple[TreeMemory, ...]
    private: int


class MemoryThresholdSeen(Fact):
    """Ray kills workers once `threshold` bytes of `total` are used."""

    threshold: int
    total: int


class DeviceFault(Fact):
    """One error that the kernel, NVML or a vendor's tool reported."""

    vendor: Vendor
    device: str
    #: From a small set, since it becomes a label: "xid_79", "ecc_uncorrectable", "nvml_hang".
    code: str
    #: None for a harmless code. DEVICE_KERNEL_FAULT blames the application, so it is only evidence.
    cause: Cause | None
    summary: str
    action: str
    text: str
    victim_pid: int | None = None
    #: Every name that a worker's visible-devices setting may have for it: index, UUID, bus id.
    aliases: tuple[str, ...] = ()


class DeviceInventory(Fact):
    """Every device of one vendor. A device's open incidents are recovered once it is healthy again."""

    vendor: Vendor
    states: dict[str, DeviceState]


class LibraryWithoutDevices(Fact):
    """A vendor's library is installed on a node, or in a container, that is meant to have no device."""

    vendor: Vendor


class NodeStopping(Fact):
    """Someone is stopping this node."""

    #: False for the raylet's bare SIGTERM, which may as well come from a stranger.
    on_purpose: bool
    by_pid: int | None = None
    text: str


class RayletGaveUp(Fact):
    """The raylet said that it is leaving because one of Ray's agents failed."""

    agent: Component
    text: str


class NodeMarkedDead(Fact):
    node_id: str
    ip: str
    text: str


class RuntimeEnvFailed(Fact):
    job_id: str | None
    text: str


class ProcessFact(Fact):
    """About one process, which some of Ray's lines name only by its worker id."""

    pid: int | None = None
    worker_id: str | None = None
    job_id: str | None = None


class ProcessStarted(ProcessFact):
    component: Component
    parent_pid: int | None = None
    #: For a driver, the worker that it descends from.
    child_of: int | None = None


class ProbeArmed(ProcessFact):
    #: Whether every end but a SIGKILL will leave a note.
    last_words: bool


class Registered(ProcessFact):
    pass


class Named(ProcessFact):
    name: str | None = None
    is_actor: bool = False
    interactive: bool = False


@dataclass(frozen=True, kw_only=True)
class Owner:
    """The job that something belongs to."""

    job_id: str | None = None
    submission_id: str | None = None
    labels: dict[str, str] = field(default_factory=dict, hash=False)


class WorkStuck(Fact):
    """A job's request has waited past the threshold and does not fit. It is repeated while that lasts."""

    key: str
    since: float
    reason: PendingReason
    #: False if only Ray's own word shows that it cannot fit.
    proven: bool
    owner: Owner
    workload: str | None
    summary: str
    evidence: tuple[str, ...]


class WorkLeftQueue(Fact):
    """The work of an earlier WorkStuck was placed or withdrawn, or its queue moves again."""

    key: str
    with_its_job: bool


class Owned(ProcessFact):
    owner: Owner
    #: Ray counts the process under another job, as it does with Serve's actors and a job's supervisor.
    overrides_ray: bool = False


class WorkloadBegan(ProcessFact):
    workload: str


class StopAsked(ProcessFact):
    """This supervisor is about to stop its job."""


class ProcessEnded(ProcessFact):
    """Both the code and the signal are None where the kernel tells only when."""

    exit_code: int | None = None
    signal: str | None = None
    #: False if it was gone before we first looked.
    seen: bool = True


class SignalReceived(ProcessFact):
    signal: str
    sender_pid: int | None = None
    sender_name: str | None = None
    by_kernel: bool = False
    #: Nothing handled it, so it ended the process.
    fatal: bool = False
    #: Worked out from its effects, so the time is late and it may be one that is already known.
    hearsay: bool = False


class ExitCalled(ProcessFact):
    call: str
    code: int | None = None
    where: str | None = None
    by_ray: bool = False


class ExitType(Label):
    """Ray's WorkerExitType, in the order of its numbers."""

    SYSTEM_ERROR = "SYSTEM_ERROR"
    INTENDED_SYSTEM_EXIT = "INTENDED_SYSTEM_EXIT"
    USER_ERROR = "USER_ERROR"
    INTENDED_USER_EXIT = "INTENDED_USER_EXIT"
    NODE_OUT_OF_MEMORY = "NODE_OUT_OF_MEMORY"


class SaidGoodbye(ProcessFact):
    """The process's own account of why it is leaving."""

    exit_type: ExitType
    detail: str = ""
    finding: Finding | None = None


class WindingDown(ProcessFact):
    """A worker's task loop or a driver's program is over, and its Python has begun to exit."""

    #: A SIGINT reached this driver's own code as an exception, if any came, and none ended it.
    catches_interrupts: bool = False


class CutOff(ProcessFact):
    """As it left, it found that the raylet had already hung up on it."""


class Disconnected(ProcessFact):
    """The raylet's account."""

    exit_type: ExitType
    graceful: bool


class FailureEvent(ProcessFact):
    """Ray told the job that this worker failed."""

    exit_type: ExitType
    detail: str


class Dismissed(ProcessFact):
    """Ray decided to end this worker: as routine, or for a cause."""

    routine: Routine | None = None
    cause: Cause | None = None
    text: str
    #: The bytes that it held, if it was ended for memory and Ray says how much.
    memory: int | None = None


class Crashed(ProcessFact):
    report: CrashReport
    #: What the rules make of its abort message.
    finding: Finding | None = None


class LibrariesMapped(ProcessFact):
    #: First address, end address and file name.
    ranges: tuple[tuple[int, int, str], ...]
    #: The crashed thread's line in the job's code, as the probe saved it.
    python_line: str | None = None
    #: The address of the instruction that faulted.
    fault: int | None = None


class OutputMatched(ProcessFact):
    finding: Finding


class StoodStill(ProcessFact):
    """It has printed nothing since `since`, and each look at its stack found it at one line."""

    since: float
    last_look: float
    looks: int
    where: str
    stack: str
    #: That line is a call such as `ray.get`, so the process waits for another.
    waits_for_ray: bool = False
    #: It has printed something since the last look, or is elsewhere now.
    moved: bool = False


class LastOutput(ProcessFact):
    """The end of what a process wrote to stderr, once it is dead."""

    text: str


@dataclass(frozen=True, kw_only=True)
class Error:
    type: str
    message: str
    #: The innermost line of the job's code that it passed through, if any.
    where: str | None = None
    finding: Finding | None = None
    #: Set if it passes on a failure of another process.
    origin: Origin | None = None
    #: That failure is the death of a worker, and Ray did not mean it.
    is_a_death: bool = False


class JobReported(Fact):
    """Ray's job API stored the status of a submitted job."""

    owner: Owner
    #: None while it waits to start.
    status: JobStatus | None
    entrypoint: str = ""
    submitted: float | None = None
    exit_code: int | None = None
    #: The node that it is meant for, where several may read it.
    node_id: str | None = None
    #: For a failed job, the end of its output or else Ray's reason, and the exception that it ends with.
    said: tuple[str, ...] = ()
    error: Error | None = None


class ReplicaUnhealthy(Fact):
    """Serve's controller is stopping a replica, which may be on another node."""

    owner: Owner
    workload: str
    failures: int
    timeout: float
    pid: int | None = None
    worker_id: str | None = None
    node_id: str | None = None
    ip: str | None = None


class DeviceFact(ProcessFact):
    #: CUDA_VISIBLE_DEVICES and its kin, and the devices that Ray gave the worker.
    visible: dict[str, str] = field(default_factory=dict)
    assigned: tuple[str, ...] = ()


class ErrorRaised(DeviceFact):
    """It ended a task, a constructor, a Train loop or a driver."""

    error: Error
    name: str | None = None
    count: int = 1
    #: "device_init" if that hook saw it first.
    during: str | None = None
    workload: str | None = None


class DeviceInitEnded(DeviceFact):
    vendor: Vendor
    seconds: float
    error: Error | None = None
    #: The framework said that there is no device, though Ray assigned one.
    fell_back: bool = False
    where: str | None = None


class RankFact(ProcessFact):
    address: str
    #: A subgroup's ranks in the world.
    ranks: tuple[int, ...] | None = None
    rank: int
    world_size: int
    backend: str = "unknown"


class RankJoined(RankFact):
    #: Where it is, once it has been slow to reach the next phase.
    stack: str | None = None


class RankLeft(RankFact):
    pass


class SetupBegan(RankFact):
    phase: Phase
    stack: str = ""
    model_device: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)


class SetupEnded(RankFact):
    phase: Phase
    seconds: float
    ok: bool
    error: Error | None = None


class RankPaused(ProcessFact):
    """A pause has begun, changed or ended."""

    pause: RankPause
    #: Whether the journal is to keep it.
    kept: bool


class RankSeen(ProcessFact):
    """Any pause that began at another time is over, though its end was not seen."""

    since: float


class ChildStarted(ProcessFact):
    """A descendant of a worker, at any depth. It may come again, with a newer name."""

    worker_pid: int
    name: str | None = None
    parent_is_python: bool = False


class SignalSentInFamily(ProcessFact):
    """This worker, or one of its descendants, sent a signal that asks a process to end."""

    by_pid: int
    #: None for a process group.
    to_pid: int | None = None
    signal: str


class ChildFoundDead(ProcessFact):
    """This worker, or one of its descendants, was told how a child had ended."""

    child_pid: int
    name: str | None = None
    signal: str | None = None
    exit_code: int | None = None
    by_pid: int
    reaped: bool = True
    by_main_thread: bool = False


class Waiting(Label):
    """What a thread is blocked in."""

    SLEEP = "sleep"
    EVENTS = "events"  # An event loop, such as the one in which a worker awaits its next call.
    OTHER = "other"
    UNKNOWN = "unknown"


class WorkerObserved(ProcessFact):
    """What a worker that has lost a child did in the last `seconds`."""

    seconds: float
    #: The task or method that it is in.
    call: str | None = None
    #: Of one core.
    cpu_share: float = 0.0
    children_cpu_share: float = 0.0
    #: These two are about its main thread.
    waiting: Waiting = Waiting.UNKNOWN
    woke: bool = False


class OrphanSeen(Fact):
    """A child whose worker is gone. With no device files, it has ended or is no longer looked at."""

    child_pid: int
    device_files: tuple[str, ...] = ()


class NcclTimed(ProcessFact):
    timings: dict[str, float]
