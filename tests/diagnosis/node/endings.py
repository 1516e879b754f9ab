"""What every source says of each way in which a worker ends, as seen on Ray 2.40 and 2.61."""

from rayvitals import facts
from rayvitals.causes import Cause, Routine
from rayvitals.facts import ExitType
from tests.diagnosis.node.story import (
    PID,
    RAYLET,
    T,
    crashed,
    disconnected,
    ended,
    exits,
    failure_event,
    finding,
    goodbye,
    killed,
    log,
    missed,
    oom_count,
    printed,
    raised,
    sent,
)

SYSTEM, USER, ERROR = ExitType.INTENDED_SYSTEM_EXIT, ExitType.INTENDED_USER_EXIT, ExitType.SYSTEM_ERROR
SIGTERM = "Worker exits unexpectedly. Worker exits with an exit code 1. The process receives a SIGTERM."
CODE_3 = "Worker exits unexpectedly. Worker exits with an exit code 3."
KILLED_ACTOR = "Worker exits because the actor is killed. The actor is dead because "


def intended(exit_type, detail, code=0):
    leaving = exits(0) if code == 0 else [ended(code=code)]
    return [goodbye(exit_type, detail), disconnected(exit_type, True), *leaving]


def terminated(**sender):
    heard = log(facts.SignalReceived, signal="SIGTERM", hearsay=True)
    return [sent("SIGTERM", **sender), goodbye(ERROR, SIGTERM), heard, *exits(0)]


BY_RAYLET = terminated(by=RAYLET, name="raylet")
JOB_GONE = log(facts.Dismissed, time=T - 0.02, routine=Routine.JOB_FINISHED, text="its job finished")
STOPPING = facts.NodeStopping(source="ray_logs", time=T - 0.05, on_purpose=False, text="received SIGTERM")

ROUTINE = {
    "idle": (Routine.IDLE, intended(SYSTEM, "Worker exits because it was idle for a long time")),
    "ray_kill": (Routine.RAY_KILL, intended(SYSTEM, KILLED_ACTOR + "it was killed by `ray.kill`.", 1)),
    "out_of_scope": (
        Routine.OUT_OF_SCOPE,
        intended(SYSTEM, KILLED_ACTOR + "all references to the actor were removed.", 1),
    ),
    "max_calls": (Routine.MAX_CALLS, intended(USER, "Worker exits with an exit code 0. max_calls=1")),
    "exit_actor": (
        Routine.EXIT_ACTOR,
        intended(USER, "Worker exits by an user request. exit_actor() is called."),
    ),
    "cancelled": (Routine.CANCELLED, intended(USER, "The task has received a force ray.cancel request.", 1)),
    "owner_died": (Routine.JOB_FINISHED, intended(SYSTEM, KILLED_ACTOR + "its owner has died.", 1)),
    "job_ends_while_busy": (Routine.JOB_FINISHED, [JOB_GONE, *BY_RAYLET, disconnected(ERROR, True)]),
    "job_ends_while_busy_on_old_ray": (Routine.JOB_FINISHED, [JOB_GONE, *BY_RAYLET, failure_event(SIGTERM)]),
    "placement_group": (
        Routine.PLACEMENT_GROUP_REMOVED,
        [disconnected(SYSTEM, False, time=T - 0.02), *BY_RAYLET],
    ),
    "placement_group_on_old_ray": (Routine.PLACEMENT_GROUP_REMOVED, [*BY_RAYLET, log(facts.CutOff)]),
    "placement_group_while_stuck": (
        Routine.PLACEMENT_GROUP_REMOVED,
        [disconnected(SYSTEM, False), BY_RAYLET[0], ended(signal="SIGKILL")],
    ),
    "node_shutdown": (Routine.NODE_SHUTDOWN, [STOPPING, ended(signal="SIGKILL")]),
    "crash_at_shutdown": (
        Routine.CRASH_AT_SHUTDOWN,
        [
            *intended(SYSTEM, "it was idle")[:2],
            *crashed(time=T + 0.011, signal="SIGABRT")[:3],
            ended(time=T + 0.03, signal="SIGABRT"),
        ],
    ),
}

KERNEL_SAYS = facts.OomKill(source="kernel", time=T + 0.05, victim_pid=PID, text="Killed process 100")
MONITOR_SAYS = log(facts.Dismissed, cause=Cause.RAY_OOM_KILL, text="Memory on the node was 7.6GB / 8GB")
OUT_OF_MEMORY = disconnected(ExitType.NODE_OUT_OF_MEMORY, False)
CONSTRUCTOR = [
    raised(time=T - 0.01),
    goodbye(ExitType.USER_ERROR, "exception in the initialization"),
    disconnected(ExitType.USER_ERROR, True),
    *exits(0),
]

FAILED = {
    "segfault": (Cause.NATIVE_CRASH, crashed()),
    "abort": (Cause.NATIVE_CRASH, crashed(signal="SIGABRT")),
    "bad_alloc": (
        Cause.HOST_ALLOC_FAILED,
        crashed(signal="SIGABRT", finding=finding(Cause.HOST_ALLOC_FAILED)),
    ),
    "crash_in_nccl": (Cause.COLLECTIVE_CRASH, crashed(symbol="ncclTopoGetLocal")),
    "sigterm": (Cause.TERMINATED, [*terminated(), disconnected(ERROR, True), failure_event(SIGTERM)]),
    "sigterm_while_idle": (Cause.TERMINATED, [*terminated(), disconnected(ERROR, True)]),
    "sighup": (Cause.TERMINATED, [sent("SIGHUP", fatal=True), *missed(), ended(signal="SIGHUP")]),
    "sigkill": (Cause.KILLED, killed()),
    "sigkill_while_idle_on_old_ray": (Cause.KILLED, [ended(signal="SIGKILL")]),
    "os_exit": (Cause.EXITED, [*exits(3, time=T, call="os._exit"), *missed()]),
    "os_exit_0": (Cause.EXITED, [*exits(0, time=T, call="os._exit"), *missed()]),
    "c_exit": (Cause.EXITED, [*exits(3, time=T), *missed()]),
    "sys_exit": (
        Cause.EXITED,
        [goodbye(ERROR, CODE_3), disconnected(ERROR, True), failure_event(CODE_3), *exits(0)],
    ),
    "sigterm_then_crash_at_exit": (
        Cause.TERMINATED,
        [
            *terminated()[:3],
            failure_event(SIGTERM),
            *crashed(time=T + 0.05)[:3],
            ended(time=T + 0.07, signal="SIGSEGV"),
        ],
    ),
    "library_gives_up": (
        Cause.RESOURCE_LIMIT,
        [printed(Cause.RESOURCE_LIMIT, fatal=True), *exits(1, time=T), *missed()],
    ),
    "kernel_oom": (Cause.KERNEL_OOM_KILL, [*killed(), oom_count(), KERNEL_SAYS]),
    "memory_monitor": (Cause.RAY_OOM_KILL, [MONITOR_SAYS, OUT_OF_MEMORY, ended(signal="SIGKILL")]),
    "constructor": (Cause.APPLICATION_ERROR, CONSTRUCTOR),
}
