"""Opens the spool in a worker, driver or daemon."""

import atexit
import os

from rayvitals.probe import (
    background,
    children,
    endings,
    errors,
    family,
    ptrace_grant,
    records,
    setups,
    spool,
)
from rayvitals.probe.hooks import attempt, replacements
from rayvitals.system import layout

is_worker = False


def begin(component: str, flags: dict[str, str]) -> bool:
    """As Python starts, when no handler of the job's exists yet. Returns whether there is a spool."""
    global is_worker
    is_worker = component == "worker"
    if not is_worker:
        logs = flags.get("log_dir") or flags.get("logs_dir") or ""
        return open_spool(flags.get("session_dir") or os.path.dirname(logs), layout.host_key(), component)
    session_dir = os.path.join(flags.get("temp_dir", ""), flags.get("session_name", ""))
    launched = attempt(lambda: int(flags["worker_launch_time_ms"]) / 1000)
    if not open_spool(session_dir, flags.get("node_id"), component, launched, flags.get("worker_id")):
        return False
    for owner, name, wrapper in replacements([setups.ENVIRONMENT_HOOK], os):
        setattr(owner, name, wrapper)
    children.begin_in_worker(session_dir, flags["node_id"])
    return True


def open_spool(
    session_dir: str,
    owner: str | None,
    component: str,
    launched: float | None = None,
    worker_id: str | None = None,
) -> bool:
    first, runs_a_job = spool.current is None, component in ("worker", "driver")
    opened = attempt(spool.open_for, session_dir, owner) if owner and os.path.isabs(session_dir) else None
    if opened is None:
        return False
    last_words = endings.attach(opened, runs_a_job)
    spool.note(
        records.Hello(
            component=component,
            last_words=last_words,
            launched=launched,
            worker_id=worker_id,
            wrapper=attempt(_wrapper) if is_worker else None,
            child_of=family.worker,
        )
    )
    if first:
        endings.hook(job_has_run=component == "driver")
    if runs_a_job:
        background.stay()
        attempt(ptrace_grant.give, session_dir, owner, component == "driver")
    if first and runs_a_job:
        atexit.register(run_at_exit, _write_what_is_left)
    return True


def _wrapper() -> int | None:
    """The ancestor that is the raylet's child. Raises if the raylet is no ancestor."""
    raylet, child, parent = int(os.environ["RAY_RAYLET_PID"]), None, os.getppid()
    while parent != raylet:
        with open(f"/proc/{parent}/stat", "rb") as stat:
            child, parent = parent, int(stat.read().rpartition(b")")[2].split()[1])
    return child


def run_at_exit(action: background.Action) -> None:
    if spool.active():
        background.run(action)


def _write_what_is_left() -> None:
    errors.flush()
    spool.note_losses()
