"""Opens the spool in a worker, driver or daemon, and notes when it joins and leaves the cluster."""

import atexit
import os
import sys
from typing import Any

from rayvitals.probe import collectives, context, devices, endings, errors, spool
from rayvitals.probe.hooks import After, after_import, observe, quietly
from rayvitals.system import layout

_hooked: list[bool] = []


def begin_worker(flags: dict[str, str]) -> None:
    session_dir = os.path.join(flags.get("temp_dir", ""), flags.get("session_name", ""))
    launched = quietly(lambda: int(flags["worker_launch_time_ms"]) / 1000)
    if _open(
        session_dir, flags.get("node_id"), "worker", launched=launched, worker_id=flags.get("worker_id")
    ):
        _hook_job()
        after_import("ray._private.worker", lambda module: _watch_connect(module, _before_worker_connects))


def begin_daemon(component: str, flags: dict[str, str]) -> None:
    logs = flags.get("log_dir") or flags.get("logs_dir") or ""
    if _open(flags.get("session_dir") or os.path.dirname(logs), layout.host_key(), component):
        endings.hook()


def watch_driver(module: Any) -> None:
    _watch_connect(module, _before_driver_connects)
    observe(module, "disconnect", _before_disconnect)


def _open(session_dir: str, owner: str | None, component: str, **hello: Any) -> bool:
    opened = quietly(spool.open_for, session_dir, owner) if owner and os.path.isabs(session_dir) else None
    if opened is not None:
        spool.note("hello", component=component, last_words=bool(quietly(endings.attach, opened)), **hello)
    return opened is not None


def _hook_job() -> None:
    for part in (endings, errors, devices, collectives):
        quietly(part.hook)
    atexit.register(quietly, errors.flush)


def _watch_connect(module: Any, before: Any) -> None:
    context.observe_or_say(module, "connect", before)


def _before_worker_connects(*args: Any, **kwargs: Any) -> After:
    # Unlike `atexit`, this runs before any exit handler of the job's, and those may crash.
    quietly(lambda: sys.modules["threading"]._register_atexit(quietly, endings.note_winding_down))
    return _after_connect


def _before_driver_connects(node: Any, *args: Any, **kwargs: Any) -> After | None:
    script = sys.argv[0] if sys.argv else ""
    # The dashboard's subprocesses connect as drivers too.
    if _is_rays_own(script) or not _open(node.get_session_dir_path(), node.node_id, "driver"):
        return None
    if not _hooked:
        _hooked.append(True)
        quietly(endings.hook)
        # Registered after Ray's own shutdown hook, so it runs while the node is still up.
        atexit.register(quietly, errors.note_uncaught)
    spool.note("named", name=os.path.basename(script) if script not in ("", "-c", "-m") else None)
    return _after_connect


def _is_rays_own(script: str) -> bool:
    return "/ray/dashboard/" in script.replace("\\", "/")


def _after_connect(result: object, error: BaseException | None) -> None:
    if error is None:
        # Ray's crash handler has just taken SIGTERM.
        endings.go_in_front()
        worker = sys.modules["ray._private.worker"].global_worker
        spool.note("connected", worker_id=quietly(lambda: worker.worker_id.hex()), job_id=context.job_id())
        collectives.announce_from_environment()


def _before_disconnect(*args: Any, **kwargs: Any) -> None:
    if sys.modules["ray._private.worker"].global_worker.connected:
        spool.note("disconnected")
