"""Each fault and routine ending, how to bring it about, and what rayvitals must make of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rayvitals.causes import Cause, Routine
from rayvitals.faults import injections

if TYPE_CHECKING:
    from rayvitals.faults.runner import Runner


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str
    play: Callable[["Runner"], None]
    expected: Cause | Routine
    signal: str | None = None
    exit_code: int | None = None
    #: Whether the worker is still there afterwards.
    survives: bool = False


def _crash(name: str, title: str, inject: Callable[[], None], signal: str) -> Scenario:
    return Scenario(name, title, lambda runner: runner.in_actor(inject), Cause.NATIVE_CRASH, signal)


def _exit(name: str, title: str, inject: Callable[[], None], code: int) -> Scenario:
    return Scenario(name, title, lambda runner: runner.in_actor(inject), Cause.EXITED, exit_code=code)


def _error(name: str, title: str, inject: Callable[[], None], cause: Cause) -> Scenario:
    return Scenario(name, title, lambda runner: runner.in_actor(inject), cause, survives=True)


def _signal(signal: str, cause: Cause, busy: bool) -> Scenario:
    state = "busy" if busy else "idle"
    return Scenario(
        f"{signal.lower()}_{state}",
        f"{signal} from outside, to {'a' if busy else 'an'} {state} worker",
        lambda runner: runner.signal_busy(signal) if busy else runner.signal_idle(signal),
        cause,
        signal,
    )


FAULTS = (
    _crash("segfault", "A segfault in native code", injections.segfault, "SIGSEGV"),
    _crash("abort", "abort()", injections.abort, "SIGABRT"),
    _crash("bus_error", "A write to a mapped file that has shrunk", injections.bus_error, "SIGBUS"),
    _crash("illegal_instruction", "SIGILL", injections.illegal_instruction, "SIGILL"),
    _crash("arithmetic_fault", "SIGFPE", injections.arithmetic_fault, "SIGFPE"),
    *(
        _signal(signal, cause, busy)
        for signal, cause in (
            ("SIGKILL", Cause.KILLED),
            ("SIGTERM", Cause.TERMINATED),
            ("SIGHUP", Cause.TERMINATED),
        )
        for busy in (True, False)
    ),
    _exit("os_exit", "os._exit(3)", injections.hard_exit, 3),
    _exit("sys_exit", "sys.exit(4)", injections.python_exit, 4),
    _exit("exit_and_crash", "sys.exit(4), then a segfault as Python exits", injections.exit_and_crash, 4),
    _exit("c_exit", "A library's exit(5)", injections.library_exit, 5),
    _exit("scary_line", "A logged CUDA OOM, then os._exit(6)", injections.scary_line_then_exit, 6),
    _error("exception", "An ordinary exception", injections.ordinary_error, Cause.APPLICATION_ERROR),
    _error(
        "device_init",
        "A GPU that will not initialise (staged: the task raises CUDA's own error)",
        injections.device_init_error,
        Cause.DEVICE_INIT_FAILED,
    ),
    _error("memory_error", "A refused allocation", injections.allocate_too_much, Cause.HOST_ALLOC_FAILED),
    _error("disk_full", "A write to a full device", injections.fill_disk, Cause.DISK_FULL),
    _error("no_files", "No file descriptor left", injections.exhaust_files, Cause.RESOURCE_LIMIT),
    _error("no_threads", "A thread that cannot start", injections.exhaust_threads, Cause.RESOURCE_LIMIT),
    Scenario(
        "constructor",
        "An actor's constructor raises",
        lambda runner: runner.fail_constructor(),
        Cause.APPLICATION_ERROR,
    ),
)

ROUTINE_ENDINGS = (
    Scenario("ray_kill", "ray.kill", lambda runner: runner.kill_actor(), Routine.RAY_KILL),
    Scenario(
        "out_of_scope", "The last handle is dropped", lambda runner: runner.drop_actor(), Routine.OUT_OF_SCOPE
    ),
    Scenario("max_calls", "max_calls is reached", lambda runner: runner.reach_max_calls(), Routine.MAX_CALLS),
    Scenario("exit_actor", "ray.actor.exit_actor()", lambda runner: runner.exit_actor(), Routine.EXIT_ACTOR),
    Scenario("cancelled", "ray.cancel(force=True)", lambda runner: runner.cancel_task(), Routine.CANCELLED),
    Scenario(
        "placement_group",
        "Its placement group is removed",
        lambda runner: runner.remove_placement_group(),
        Routine.PLACEMENT_GROUP_REMOVED,
    ),
    Scenario(
        "lost_child",
        "Its child segfaults, then ray.kill",
        lambda runner: runner.kill_actor(injections.lose_a_child),
        Routine.RAY_KILL,
    ),
    Scenario(
        "crash_at_shutdown",
        "exit_actor(), then a segfault as Python exits",
        lambda runner: runner.exit_actor(injections.crash_at_exit),
        Routine.CRASH_AT_SHUTDOWN,
    ),
    Scenario("idle", "More idle workers than CPUs", lambda runner: runner.leave_one_too_many(), Routine.IDLE),
    Scenario(
        "job_finished",
        "The job ends with a task running",
        lambda runner: runner.leave_busy(),
        Routine.JOB_FINISHED,
    ),
)

SCENARIOS = {scenario.name: scenario for scenario in (*FAULTS, *ROUTINE_ENDINGS)}
#: Starts each line of the runner's output that reports a scenario.
MARK = "scenario: "


def rays_gist(said: str) -> str:
    """The line of Ray's error that comes closest to a cause."""
    lines = [line.strip() for line in said.splitlines() if line.strip()]
    detail = next(
        (line.partition("Worker exit detail: ")[2] for line in lines if "Worker exit detail: " in line), None
    )
    return detail or (lines[-1] if lines else "nothing")
