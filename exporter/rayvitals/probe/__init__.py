"""Runs inside Ray's processes and only appends to a spool. Standard library only."""

import os

from rayvitals.system import layout


def arm(component: str | None, flags: dict[str, str]) -> None:
    """`component` is None in any other Python process, which may yet turn out to be a driver."""
    from rayvitals.probe import launch
    from rayvitals.probe.hooks import after_import, before_import

    disabled = os.environ.get("RAYVITALS_DISABLE", "").lower().replace(" ", "").split(",")
    if component is None and os.environ.get(layout.RUN_NOTES):
        launch.note_for_run()
    if "probe" in disabled:
        return
    if component is None:
        # Loaded only when needed, and silent until the process connects to Ray.
        before_import("torch", _watch_torch)
        before_import("ray", _watch_ray)
        after_import("ray._private.node", launch.watch_node)
        after_import("ray._private.worker", _watch_driver)
        return
    from rayvitals.probe import lifetime

    if component == "worker":
        lifetime.begin_worker(flags)
    else:
        lifetime.begin_daemon(component, flags)


def _watch_torch() -> None:
    from rayvitals.probe import collectives, devices

    devices.hook()
    collectives.hook_torch()


def _watch_ray() -> None:
    from rayvitals.probe import collectives

    collectives.hook_ray()


def _watch_driver(module: object) -> None:
    from rayvitals.probe import lifetime

    lifetime.watch_driver(module)
