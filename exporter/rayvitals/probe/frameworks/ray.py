"""Ray itself: connecting, leaving, stopping a node, and a task's errors."""

import atexit
import os
import sys
from typing import Any

from rayvitals.probe import background, context, endings, errors, lifetime, records, setups, spool
from rayvitals.probe.hooks import Call, Hook, Steps, attempt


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
        setups.announce_from_environment()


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
        atexit.register(lifetime.run_at_exit, errors.note_uncaught)
    spool.note(records.Named(name=os.path.basename(script) if script not in ("", "-c", "-m") else None))
    return True


def _disconnect(call: Call) -> None:
    if context.ray_worker().connected and not lifetime.is_worker:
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
    errors.note(call.arguments["cause"], call.arguments["function_name"])


HOOKS = (
    Hook("ray._private.worker", "connect", _connect, needs_spool=False),
    Hook("ray._private.worker", "disconnect", _disconnect),
    Hook("ray._private.node", "Node.start_raylet", _start_raylet, needs_spool=False),
    Hook("ray._private.node", "Node.kill_all_processes", _stop_node, needs_spool=False),
    Hook("ray.exceptions", "RayTaskError.__init__", _task_error, when=_was_just_raised),
)
