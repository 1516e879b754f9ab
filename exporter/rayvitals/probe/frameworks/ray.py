"""Ray itself: connecting, taking on a job's work, leaving, stopping a job or node, and a task's errors."""

import atexit
import os
import sys
from typing import Any

from rayvitals.probe import (
    background,
    context,
    endings,
    errors,
    lifetime,
    ptrace_grant,
    records,
    setups,
    spool,
)
from rayvitals.probe.hooks import Call, Hook, Steps, attempt

#: Ray runs these actors for other jobs than the one that it counts them under.
SHARED_ACTORS = ("ray.serve._private.", "ray.dashboard.")
#: These handle SIGINT for a while: they cut the run short, and the program exits with 0.
STOP_AT_SIGINT = ("ray.tune", "ray.train")
REPLICA_CLASS = "ServeReplica:"
FUNCTIONS = "ray._private.function_manager"

#: Which of "job" and "actor" this worker has said. It serves one job, and becomes one actor at most.
_noted: set[str] = set()


def _connect(call: Call) -> Steps:
    if lifetime.is_worker:
        # Unlike `atexit`, this runs before any exit handler of the job's, and those may crash.
        sys.modules["threading"]._register_atexit(lifetime.run_at_exit, endings.note_winding_down)
    elif not _begin_driver(call.arguments["node"]):
        return
    yield
    endings.give_way_to_job()
    if call.error is None:
        worker_id = attempt(lambda: context.ray_worker().worker_id.hex())
        spool.note(records.Connected(worker_id=worker_id, job_id=context.job_id()))
        if not lifetime.is_worker:
            spool.note(records.Owner(job_id=context.job_id(), metadata=context.job_metadata()))
        setups.announce_from_environment()
        # A node's first processes can start before it has said whom they are to admit.
        node = call.arguments["node"]
        attempt(ptrace_grant.give, node.get_session_dir_path(), node.node_id, not lifetime.is_worker)


def _begin_driver(node: Any) -> bool:
    script = sys.argv[0] if sys.argv else ""
    # The dashboard's subprocesses connect as drivers too.
    if "/ray/dashboard/" in script.replace("\\", "/"):
        return False
    first = spool.current is None
    if not lifetime.open_spool(node.get_session_dir_path(), node.node_id, "driver"):
        return False
    if first:
        # Registered after Ray's own shutdown hook, so it runs while the node is still up.
        atexit.register(lifetime.run_at_exit, _driver_exits)
    name = os.path.basename(script) if script not in ("", "-c", "-m") else None
    spool.note(records.Named(name=name, interactive=context.is_interactive()))
    return True


def _driver_exits() -> None:
    import signal

    by_exception = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    swallowed = any(library in sys.modules for library in STOP_AT_SIGINT)
    uncaught = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    spool.note(records.WindingDown(catches_interrupts=by_exception and not (swallowed or uncaught)))
    errors.note_uncaught()


def _is_first_load(_: object, *args: object, **kwargs: object) -> bool:
    return lifetime.is_worker and not _noted


def _load_function(call: Call) -> None:
    _noted.add("job")
    spool.note(records.Owner(job_id=context.job_id(), metadata=context.job_metadata()))


def _is_own_class(_: object, manager: object, *args: object, **kwargs: object) -> bool:
    """A worker also loads the class of every actor that it is given a handle to."""
    if not lifetime.is_worker or "actor" in _noted:
        return False
    actor_id: Any = getattr(getattr(manager, "_worker", None), "actor_id", None)
    return hasattr(actor_id, "is_nil") and not actor_id.is_nil()


def _load_actor(call: Call) -> Steps:
    _noted.add("actor")
    described = call.arguments["actor_creation_function_descriptor"]
    if described.class_name.startswith(REPLICA_CLASS):
        from rayvitals.probe.frameworks import serve

        serve.note_replica(described.class_name.removeprefix(REPLICA_CLASS))
    elif described.module_name.startswith(SHARED_ACTORS):
        spool.note(records.Owner(overrides_ray=True))
    else:
        _load_function(call)
        yield
        # Ray names its stand-in for a class that cannot be loaded, and not the class.
        if getattr(call.result, "__name__", None) == "TemporaryActor":
            spool.note(records.Workload(name=described.class_name.rpartition(".")[2][:400]))


def _stop_job(call: Call) -> None:
    spool.note(records.StopAsked())


def _is_a_connected_driver(module: dict[str, Any], /, *args: object, **kwargs: object) -> bool:
    return not lifetime.is_worker and getattr(module.get("global_worker"), "connected", False)


def _disconnect(call: Call) -> None:
    if not context.ray_worker().connected:
        spool.note(records.Disconnected())


def _start_raylet(call: Call) -> Steps:
    yield
    # The node may be stopped from an exit handler, when no thread can be started.
    background.stay()


def _stop_node(call: Call) -> None:
    node = call.arguments["self"]
    if "raylet" in node.all_processes and (
        own := attempt(spool.Spool, node.get_session_dir_path(), node.node_id)
    ):
        own.write(records.Stopping())
        own.close()


def _was_just_raised(_: object, *args: object, **kwargs: object) -> bool:
    """The constructor runs again wherever the error is unpickled, and its cause then has no traceback."""
    return any(isinstance(each, BaseException) and each.__traceback__ for each in (*args, *kwargs.values()))


def _task_error(call: Call) -> None:
    name, title = call.arguments["function_name"], call.arguments.get("proctitle")
    # All of Data's operators run one function, and Ray titles the process with the operator's name.
    if title and name.endswith("._map_task"):
        name = title.removeprefix("ray::").removesuffix("()")
    errors.note(call.arguments["cause"], name)


HOOKS = (
    Hook("ray._private.worker", "connect", _connect, needs_spool=False),
    Hook("ray._private.worker", "disconnect", _disconnect, when=_is_a_connected_driver, after_only=True),
    Hook("ray._private.node", "Node.start_raylet", _start_raylet, needs_spool=False),
    Hook("ray._private.node", "Node.kill_all_processes", _stop_node, needs_spool=False),
    Hook(
        FUNCTIONS, "FunctionActorManager.fetch_and_register_remote_function", _load_function, _is_first_load
    ),
    Hook(FUNCTIONS, "FunctionActorManager.load_actor_class", _load_actor, when=_is_own_class),
    Hook("ray.dashboard.modules.job.job_supervisor", "JobSupervisor.stop", _stop_job),
    Hook("ray.exceptions", "RayTaskError.__init__", _task_error, when=_was_just_raised),
)
