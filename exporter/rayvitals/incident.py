"""An incident: one failure, its cause and its evidence."""

from dataclasses import dataclass, field

from rayvitals.causes import Blame, Cause, Certainty, Component, Phase, Role


@dataclass(frozen=True)
class Evidence:
    source: str
    text: str


@dataclass(frozen=True)
class Sender:
    pid: int | None
    name: str | None


@dataclass(frozen=True)
class Child:
    pid: int
    name: str | None


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The worker whose failure reached a driver, as far as Ray's error names it."""

    node: str | None = None
    pid: int | None = None
    worker_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Incident:
    id: str
    caused_by: str | None = None
    #: Seconds since the epoch of the first occurrence.
    time: float | None = None
    cause: Cause
    role: Role = Role.ROOT
    certainty: Certainty = Certainty.OBSERVED
    count: int = 1
    recovered: bool = False
    session: str | None = None
    node: str | None = None
    node_id: str | None = None
    host: str | None = None
    component: Component | None = None
    pid: int | None = None
    worker_id: str | None = None
    job_id: str | None = None
    submission_id: str | None = None
    #: The Train run, Tune trial, Serve deployment or Data operator, else the actor's class or the task.
    workload: str | None = None
    #: The job's metadata under the keys that RAYVITALS_JOB_LABELS names.
    labels: dict[str, str] = field(default_factory=dict, hash=False)
    name: str | None = None
    #: The place in the code, as 'train.py:12 in step'.
    where: str | None = None
    group: str | None = None
    rank: int | None = None
    phase: Phase | None = None
    device: str | None = None
    trace_id: str | None = None
    exit_code: int | None = None
    signal: str | None = None
    sender: Sender | None = None
    #: Set if what failed was a process that the worker started. `pid` stays the worker's.
    child: Child | None = None
    summary: str
    advice: str
    evidence: tuple[Evidence, ...] = ()
    #: When it last happened, and the latest processes and groups that it hit, if it was repeated.
    last_time: float | None = None
    pids: tuple[int, ...] = ()
    groups: tuple[str, ...] = ()
    #: False if a log gave its times without a zone. They are then held as if they were UTC.
    zone_known: bool = True
    #: True for an error that the job may yet handle, such as a task's exception.
    may_be_handled: bool = False
    #: True for a child's failure after which its worker has stood still, with no error.
    blocks_worker: bool = False
    #: Set if this is a driver's report of a failure elsewhere.
    origin: Origin | None = None

    @property
    def alerts(self) -> bool:
        """Whether the cause's alert fires now. If an error ends the job, the driver's incident fires it."""
        # A driver's exit code is its own decision, as an exception of its own is.
        if self.cause is Cause.EXITED and self.component is Component.DRIVER:
            return False
        return not self.may_be_handled or (
            self.cause.blame is Blame.HOST and self.certainty is Certainty.OBSERVED
        )
