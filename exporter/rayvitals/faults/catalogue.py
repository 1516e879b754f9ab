"""Each fault and routine ending, and what rayvitals must make of it. The runner brings them about."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from signal import SIGFPE, SIGILL, raise_signal

from rayvitals.causes import Cause, Routine
from rayvitals.faults import injections


@dataclass(frozen=True)
class Scenario:
    name: str
    title: str
    expected: Cause | Routine
    #: What the worker does to itself: the whole of a fault, or the prelude to a routine ending.
    inject: Callable[[], object] | None = None
    signal: str | None = None
    exit_code: int | None = None
    #: Whether the worker is still there afterwards.
    survives: bool = False


def _crash(name: str, title: str, inject: Callable[[], object], signal: str) -> Scenario:
    return Scenario(name, title, Cause.NATIVE_CRASH, inject, signal)


def _exit(name: str, title: str, inject: Callable[[], object], code: int) -> Scenario:
    return Scenario(name, title, Cause.EXITED, inject, exit_code=code)


def _error(name: str, title: str, inject: Callable[[], object], cause: Cause) -> Scenario:
    return Scenario(name, title, cause, inject, survives=True)


_SENT = {"SIGKILL": Cause.KILLED, "SIGTERM": Cause.TERMINATED, "SIGHUP": Cause.TERMINATED}

FAULTS = (
    _crash("segfault", "A segfault in native code", injections.segfault, "SIGSEGV"),
    _crash("abort", "abort()", os.abort, "SIGABRT"),
    _crash("bus_error", "A write to a mapped file that has shrunk", injections.bus_error, "SIGBUS"),
    _crash("illegal_instruction", "SIGILL", partial(raise_signal, SIGILL), "SIGILL"),
    _crash("arithmetic_fault", "SIGFPE", partial(raise_signal, SIGFPE), "SIGFPE"),
    *(
        Scenario(f"{signal.lower()}_{state}", f"{signal} from outside, to {worker}", cause, signal=signal)
        for signal, cause in _SENT.items()
        for state, worker in (("busy", "a busy worker"), ("idle", "an idle worker"))
    ),
    _exit("os_exit", "os._exit(3)", partial(os._exit, 3), 3),
    _exit("sys_exit", "sys.exit(4)", partial(sys.exit, 4), 4),
    _exit("exit_and_crash", "sys.exit(6), then a segfault as Python exits", injections.exit_and_crash, 6),
    _exit("c_exit", "A library's exit(5)", injections.library_exit, 5),
    _exit("scary_line", "A logged CUDA OOM, then os._exit(6)", injections.scary_line_then_exit, 6),
    _error("exception", "An ordinary exception", injections.ordinary_error, Cause.APPLICATION_ERROR),
    _error(
        "device_init",
        "A GPU that will not initialise (staged: the task raises CUDA's own error)",
        injections.device_init_error,
        Cause.DEVICE_INIT_FAILED,
    ),
    _error("memory_error", "A refused allocation", partial(bytearray, 1 << 60), Cause.HOST_ALLOC_FAILED),
    _error("disk_full", "A write to a full device", injections.fill_disk, Cause.DISK_FULL),
    _error("no_files", "No file descriptor left", injections.exhaust_files, Cause.RESOURCE_LIMIT),
    _error("no_threads", "A thread that cannot start", injections.exhaust_threads, Cause.RESOURCE_LIMIT),
    Scenario("constructor", "An actor's constructor raises", Cause.APPLICATION_ERROR),
)

ROUTINE_ENDINGS = (
    Scenario("ray_kill", "ray.kill", Routine.RAY_KILL),
    Scenario("out_of_scope", "The last handle is dropped", Routine.OUT_OF_SCOPE),
    Scenario("max_calls", "max_calls is reached", Routine.MAX_CALLS),
    Scenario("exit_actor", "ray.actor.exit_actor()", Routine.EXIT_ACTOR),
    Scenario("cancelled", "ray.cancel(force=True)", Routine.CANCELLED),
    Scenario("placement_group", "Its placement group is removed", Routine.PLACEMENT_GROUP_REMOVED),
    Scenario("lost_child", "Its child segfaults, then ray.kill", Routine.RAY_KILL, injections.lose_a_child),
    Scenario(
        "crash_at_shutdown",
        "exit_actor(), then a segfault as Python exits",
        Routine.CRASH_AT_SHUTDOWN,
        injections.crash_at_exit,
    ),
    Scenario("idle", "More idle workers than CPUs", Routine.IDLE),
    Scenario("job_finished", "The job ends with a task running", Routine.JOB_FINISHED),
)

#: `faults.memory` plays these, on a node with a limit of its own. Each healthy one grows as the leak does.
MEMORY_FAULTS = (Scenario("leak", "An actor leaks until Ray kills a bystander", Cause.RAY_OOM_KILL),)
HEALTHY_GROWTH = (
    Scenario("load_model", "An actor reads a model into memory", Routine.JOB_FINISHED),
    Scenario("sawtooth", "An actor fills and drops a batch, again and again", Routine.JOB_FINISHED),
    Scenario("page_cache", "An actor writes a file as large as the memory", Routine.JOB_FINISHED),
)

SCENARIOS = {scenario.name: scenario for scenario in (*FAULTS, *ROUTINE_ENDINGS)}
#: Starts each line of the runner's output that reports a scenario.
MARK = "scenario: "


def rays_gist(said: str) -> str:
    """The line of Ray's error that comes closest to a cause."""
    if detail := re.search(r"Worker exit detail: (.*\S)", said):
        return detail[1]
    return said.strip().rpartition("\n")[2].strip() or "nothing"
