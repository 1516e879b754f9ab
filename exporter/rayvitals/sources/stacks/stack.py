"""A process's threads as they were read, and which of them run the job."""

from dataclasses import dataclass
from enum import Enum

from rayvitals.probe.stacks import Place, format_places, is_own, runs_a_task, users_place


class Obstacle(str, Enum):
    """Why there is no stack."""

    REFUSED = "refused"
    SWITCHED_OFF = "switched_off"
    NO_PY_SPY = "no_py_spy"
    NOT_PYTHON = "not_python"
    GONE = "gone"
    FAILED = "failed"


def describe(place: Place) -> str:
    return f"{place[0]}:{place[1]} in {place[2]}"


@dataclass(frozen=True)
class Thread:
    name: str | None
    #: Innermost first.
    places: tuple[Place, ...]
    holds_gil: bool = False
    is_running: bool = False

    @property
    def has_own_code(self) -> bool:
        return any(map(is_own, self.places))

    @property
    def is_at_work(self) -> bool:
        return runs_a_task(self.places)


@dataclass(frozen=True)
class Stack:
    pid: int
    #: The thread that best shows what the job is doing comes first.
    threads: tuple[Thread, ...] = ()
    obstacle: Obstacle | None = None
    #: py-spy's own words, if it failed.
    detail: str = ""
    #: It was also watched for a while, and did not stay at this line.
    moves: bool = False

    @property
    def job_threads(self) -> tuple[Thread, ...]:
        return tuple(thread for thread in self.threads if thread.is_at_work or thread.has_own_code)

    @property
    def where(self) -> str | None:
        """The innermost line of the job's code. None for a worker that waits for a task."""
        return next((users_place(thread.places) for thread in self.job_threads), None)

    @property
    def text(self) -> str:
        """The first thread, short enough for evidence, in the form that the probe writes."""
        return format_places(self.threads[0].places if self.threads else ())


def by_interest(thread: Thread) -> tuple[object, ...]:
    """A sort key. It ends in the places, so that equal processes list their threads in one order."""
    return not thread.is_at_work, not thread.has_own_code, thread.name != "MainThread", thread.places
