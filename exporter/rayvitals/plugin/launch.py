"""Hooks for the process that starts or joins a node. They work even while the probe is disabled."""

import os
import sys
from typing import Any

from rayvitals.plugin.preflight import launch_problems
from rayvitals.probe import context
from rayvitals.probe.hooks import Call, Hook, Steps
from rayvitals.system import layout


def _start_raylet(call: Call) -> Steps:
    # The agent has no console, so problems with the settings are printed here.
    for message in launch_problems(os.environ):
        print(f"rayvitals: {message}", file=sys.stderr)
    yield
    if call.error is None:
        node = call.arguments["self"]
        _tell_run("raylet", node.all_processes["raylet"][0].process.pid, node)


def _connect(call: Call) -> Steps:
    yield
    if call.error is None:
        _tell_run("job", context.job_id(), call.arguments["node"])


def _tell_run(kind: str, value: object, node: Any) -> None:
    """Tells `rayvitals run` which sessions and jobs are its command's."""
    try:
        # Never created here: a node can outlive the command that started it.
        with open(os.open(os.environ.get(layout.RUN_NOTES, ""), os.O_WRONLY | os.O_APPEND), "w") as notes:
            notes.write(f"{kind}\t{value}\t{node.get_session_dir_path()}\n")
    except OSError:
        return


HOOKS = (
    Hook("ray._private.node", "Node.start_raylet", _start_raylet, needs_spool=False),
    Hook("ray._private.worker", "connect", _connect, needs_spool=False),
)
