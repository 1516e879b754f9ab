"""In the process that starts a node (`ray start`, or a driver): whose node it is, and stopping it on purpose."""

import os
import sys
from typing import Any

from rayvitals.probe.hooks import After, after_import, observe
from rayvitals.system import layout


def note_for_run() -> None:
    """Tells `rayvitals run` which sessions and jobs are its command's."""

    def before_raylet(node: Any, *args: Any, **kwargs: Any) -> After:
        return lambda result, error: _note("raylet", node.all_processes["raylet"][0].process.pid, node)

    def before_connect(node: Any, *args: Any, **kwargs: Any) -> After:
        worker = sys.modules["ray._private.worker"].global_worker
        return lambda result, error: _note("job", worker.current_job_id.hex(), node)

    after_import("ray._private.node", lambda module: observe(module.Node, "start_raylet", before_raylet))
    after_import("ray._private.worker", lambda module: observe(module, "connect", before_connect))


def _note(kind: str, value: object, node: Any) -> None:
    # Never created here: a node can outlive the command that started it.
    with open(os.open(os.environ[layout.RUN_NOTES], os.O_WRONLY | os.O_APPEND), "w") as notes:
        notes.write(f"{kind}\t{value}\t{node.get_session_dir_path()}\n")


def watch_node(module: Any) -> None:
    observe(module.Node, "kill_all_processes", _before_stop)


def _before_stop(node: Any, *args: Any, **kwargs: Any) -> After | None:
    from rayvitals.probe.spool import Spool

    if "raylet" in node.all_processes:
        own = Spool(node.get_session_dir_path(), node.node_id)
        own.write("stopping", {})
        os.close(own.descriptor)
    return None
