"""The records that the probe writes and the agent reads, as lines of JSON.

A job's runtime env may hold another release than the agent, so a kind or a field is never renamed or given
another meaning, and a new field has a default. `_last_words.c` writes Signal, Exit, Libraries, Unwatched,
ChildEnded and SignalSent. A record that a worker's child writes also has its `pid` and its name, `process`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

#: Records without a version are of version 1.
VERSION = 3

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    # The agent gives each of these its limits.
    Short = str
    Long = str
    Small = int
    Code = int
    Seconds = float
    Pairs = dict[str, str]
else:

    def dataclass_transform(**_: Any) -> Any:
        return lambda base: base


KINDS: dict[str, type[Record]] = {}


@dataclass_transform(kw_only_default=True)
class Record:
    """Typed like a dataclass without being one, which would cost every worker milliseconds at its start."""

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str = "") -> None:
        if kind:
            cls.kind, KINDS[kind] = kind, cls

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


class Hello(Record, kind="hello"):
    component: Short
    #: Whether a crash, an exit and a SIGTERM will each leave a record.
    last_words: bool = False
    launched: Seconds | None = None
    worker_id: Short | None = None
    #: The process that the raylet started, if that forked this one, as `uv run` does.
    wrapper: Small | None = None
    #: For a driver, the worker that it descends from.
    child_of: Small | None = None


class Unwatched(Record, kind="unwatched"):
    """`last_words` no longer holds: a signal has lost its handler, or another program takes over."""


class Connected(Record, kind="connected"):
    worker_id: Short | None = None
    job_id: Short | None = None


class Named(Record, kind="named"):
    name: Short | None = None
    #: A notebook or a prompt, where an interrupt ends only the present cell.
    interactive: bool = False


class OfJob(Record):
    job_id: Short | None = None
    metadata: Pairs = {}  # noqa: RUF012


class Owner(OfJob, kind="owner"):
    #: Ray counts this process under a job that it does not work for.
    overrides_ray: bool = False


class Workload(Record, kind="workload"):
    name: Short


class Submission(Record, kind="submission"):
    """Ray's job API stored a job's status."""

    submission_id: Short
    status: Short
    entrypoint: Short = ""
    metadata: Pairs = {}  # noqa: RUF012
    submitted: Seconds | None = None
    exit_code: Code | None = None
    message: Long = ""
    node_id: Short | None = None


class StopAsked(Record, kind="stop_asked"):
    """This supervisor is about to stop its job."""


class ReplicaUnhealthy(OfJob, kind="replica_unhealthy"):
    workload: Short
    failures: Small = 0
    timeout: Seconds = 0.0
    pid: Small | None = None
    worker_id: Short | None = None
    node_id: Short | None = None
    ip: Short | None = None


class Disconnected(Record, kind="disconnected"): ...


class WindingDown(Record, kind="winding_down"):
    catches_interrupts: bool = False


class Stopping(Record, kind="stopping"):
    """This process is stopping the node that it started."""


class Losses(Record, kind="losses"):
    """Only carries the count of dropped records, as any record may."""


class Signal(Record, kind="signal"):
    number: Small
    #: si_code, which tells a fault from a signal that was sent.
    code: Code | None = None
    fatal: bool = False
    sender_pid: Small | None = None
    sender_name: Short | None = None


class Interrupted(Record, kind="keyboard_interrupt"): ...


class Exit(Record, kind="exit"):
    call: Short = "exit"
    code: Code | None = None
    by_ray: bool = False
    #: Version 1 has the job's line, and later ones the stack that it is in.
    where: Short | None = None
    stack: Long = ""


class Libraries(Record, kind="libraries"):
    text: Long
    #: The crashed thread's Python stack, as faulthandler prints it.
    stack: Long = ""
    #: The address of the instruction that faulted.
    fault: int | None = None


class ChildEnded(Record, kind="child_ended"):
    """A parent found its child ended by a signal, or with the code that a shell gives for one."""

    child: Small
    child_name: Short | None = None
    number: Small | None = None
    code: Code | None = None
    reaped: bool = False
    by_main_thread: bool = False


class SignalSent(Record, kind="signal_sent"):
    number: Small
    #: None for a process group.
    to: Small | None = None


class HookMissing(Record, kind="hook_missing"):
    text: Short


class HookFailed(Record, kind="hook_failed"):
    text: Short
    reason: Short


class Raised(Record):
    type: Short
    message: Short
    #: The whole traceback.
    text: Long
    where: Short | None = None
    #: It passes on a failure of another process.
    relayed: bool = False


class OnDevice(Record):
    job_id: Short | None = None
    visible: Pairs = {}  # noqa: RUF012
    assigned: tuple[Short, ...] = ()


class Error(OnDevice, kind="error"):
    error: Raised
    name: Short | None = None
    during: Short | None = None
    workload: Short | None = None
    count: Small = 1


class DeviceInit(OnDevice, kind="device_init"):
    vendor: Short = "unknown"
    seconds: Seconds = 0.0
    error: Raised | None = None
    fell_back: bool = False
    where: Short | None = None
    versions: Pairs = {}  # noqa: RUF012


class Membership(Record):
    """A process's place in one collective group."""

    address: Short = ""
    #: A subgroup's ranks in the world.
    ranks: tuple[Small, ...] | None = None
    rank: Small = 0
    world_size: Small = 0
    backend: Short = "unknown"
    job_id: Short | None = None


class Joined(Membership, kind="member"):
    stack: Long | None = None


class Left(Membership, kind="left"): ...


class SetupBegan(Membership, kind="setup_began"):
    phase: Short = "rendezvous"
    stack: Long | None = None
    model_device: Short | None = None
    settings: Pairs = {}  # noqa: RUF012
    versions: Pairs = {}  # noqa: RUF012


class SetupEnded(Membership, kind="setup_ended"):
    phase: Short = "rendezvous"
    seconds: Seconds = 0.0
    ok: bool = False
    error: Raised | None = None
