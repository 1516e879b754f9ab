"""What sources say and diagnosis reads. Times are seconds since the epoch, by this node's clock."""

from dataclasses import dataclass, field

from rayvitals.causes import Cause, Component, DeviceState, Label, Phase, Routine, SourceState, Vendor
from rayvitals.finding import CrashReport, Finding


@dataclass(frozen=True, kw_only=True)
class Fact:
    time: float
    source: str


@dataclass(frozen=True, kw_only=True)
class SourceReport(Fact):
    state: SourceState
    #: Why it is not ok, and what would mend it.
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class RecordsDropped(Fact):
    kind: str
    count: int


@dataclass(frozen=True, kw_only=True)
class VersionsSeen(Fact):
    #: Keys: "ray", "driver", "torch", "nccl".
    versions: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class OomKill(Fact):
    """The kernel killed a process for memory. A counter does not say which."""

    victim_pid: int | None = None
    count: int = 1
    #: Usage, limit and the biggest processes, as far as the source knows them.
    text: str


@dataclass(frozen=True, kw_only=True)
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


@dataclass(frozen=True, kw_only=True)
class DeviceInventory(Fact):
    """Every device of one vendor. A device's open incidents are recovered once it is healthy again."""

    vendor: Vendor
    states: dict[str, DeviceState]


@dataclass(frozen=True, kw_only=True)
class LibraryWithoutDevices(Fact):
    """A vendor's library is installed on a node, or in a container, that is meant to have no device."""

    vendor: Vendor


@dataclass(frozen=True, kw_only=True)
class NodeStopping(Fact):
    """Someone is stopping this node."""

    #: False for the raylet's bare SIGTERM, which may as well come from a stranger.
    on_purpose: bool
    by_pid: int | None = None
    text: str


@dataclass(frozen=True, kw_only=True)
class RayletGaveUp(Fact):
    """The raylet said that it is leaving because one of Ray's agents failed."""

    agent: Component
    text: str


@dataclass(frozen=True, kw_only=True)
class NodeMarkedDead(Fact):
    node_id: str
    ip: str
    text: str


@dataclass(frozen=True, kw_only=True)
class RuntimeEnvFailed(Fact):
    job_id: str | None
    text: str


@dataclass(frozen=True, kw_only=True)
class ProcessFact(Fact):
    """About one process, which some of Ray's lines name only by its worker id."""

    pid: int | None = None
    worker_id: str | None = None
    job_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class ProcessStarted(ProcessFact):
    component: Component
    parent_pid: int | None = None


@dataclass(frozen=True, kw_only=True)
class ProbeArmed(ProcessFact):
    #: Whether every end but a SIGKILL will leave a note.
    last_words: bool


@dataclass(frozen=True, kw_only=True)
class Registered(ProcessFact):
    pass


@dataclass(frozen=True, kw_only=True)
class Named(ProcessFact):
    name: str | None = None
    is_actor: bool = False


@dataclass(frozen=True, kw_only=True)
class ProcessEnded(ProcessFact):
    """Both the code and the signal are None where the kernel tells only when."""

    exit_code: int | None = None
    signal: str | None = None
    #: False if it was gone before we first looked.
    seen: bool = True


@dataclass(frozen=True, kw_only=True)
class SignalReceived(ProcessFact):
    signal: str
    sender_pid: int | None = None
    sender_name: str | None = None
    by_kernel: bool = False
    #: Nothing handled it, so it ended the process.
    fatal: bool = False
    #: Worked out from its effects, so the time is late and it may be one that is already known.
    hearsay: bool = False


@dataclass(frozen=True, kw_only=True)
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


@dataclass(frozen=True, kw_only=True)
class SaidGoodbye(ProcessFact):
    """The process's own account of why it is leaving."""

    exit_type: ExitType
    detail: str = ""
    finding: Finding | None = None


@dataclass(frozen=True, kw_only=True)
class WindingDown(ProcessFact):
    """A worker's task loop is over, and its Python has begun to exit."""


@dataclass(frozen=True, kw_only=True)
class CutOff(ProcessFact):
    """As it left, it found that the raylet had already hung up on it."""


@dataclass(frozen=True, kw_only=True)
class Disconnected(ProcessFact):
    """The raylet's account."""

    exit_type: ExitType
    graceful: bool


@dataclass(frozen=True, kw_only=True)
class FailureEvent(ProcessFact):
    """Ray told the job that this worker failed."""

    exit_type: ExitType
    detail: str


@dataclass(frozen=True, kw_only=True)
class Dismissed(ProcessFact):
    """The raylet decided to end this worker: as routine, or for a cause."""

    routine: Routine | None = None
    cause: Cause | None = None
    text: str


@dataclass(frozen=True, kw_only=True)
class Crashed(ProcessFact):
    report: CrashReport
    #: What the rules make of its abort message.
    finding: Finding | None = None


@dataclass(frozen=True, kw_only=True)
class LibrariesMapped(ProcessFact):
    #: First address, end address and file name.
    ranges: tuple[tuple[int, int, str], ...]
    #: The crashed thread's line in the job's code, as the probe saved it.
    python_line: str | None = None


@dataclass(frozen=True, kw_only=True)
class OutputMatched(ProcessFact):
    finding: Finding


@dataclass(frozen=True, kw_only=True)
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


@dataclass(frozen=True, kw_only=True)
class DeviceFact(ProcessFact):
    #: CUDA_VISIBLE_DEVICES and its kin, and the devices that Ray gave the worker.
    visible: dict[str, str] = field(default_factory=dict)
    assigned: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ErrorRaised(DeviceFact):
    """It ended a task, a constructor, a Train loop or a driver."""

    error: Error
    name: str | None = None
    count: int = 1
    #: "device_init" if that hook saw it first.
    during: str | None = None


@dataclass(frozen=True, kw_only=True)
class DeviceInitEnded(DeviceFact):
    vendor: Vendor
    seconds: float
    error: Error | None = None
    #: The framework said that there is no device, though Ray assigned one.
    fell_back: bool = False
    where: str | None = None


@dataclass(frozen=True, kw_only=True)
class RankFact(ProcessFact):
    address: str
    #: A subgroup's ranks in the world.
    ranks: tuple[int, ...] | None = None
    rank: int
    world_size: int
    backend: str = "unknown"


@dataclass(frozen=True, kw_only=True)
class RankJoined(RankFact):
    #: Where it is, once it has been slow to reach the next phase.
    stack: str | None = None


@dataclass(frozen=True, kw_only=True)
class RankLeft(RankFact):
    pass


@dataclass(frozen=True, kw_only=True)
class SetupBegan(RankFact):
    phase: Phase
    stack: str = ""
    model_device: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class SetupEnded(RankFact):
    phase: Phase
    seconds: float
    ok: bool
    error: Error | None = None


@dataclass(frozen=True, kw_only=True)
class NcclTimed(ProcessFact):
    timings: dict[str, float]
