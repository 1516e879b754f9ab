"""Called by the .pth line in every Python that starts with RAYVITALS set. Tells which Ray process it is."""

import os
import sys

SCRIPTS = {
    "/workers/default_worker.py": "worker",
    "/dashboard/agent.py": "dashboard_agent",
    "/runtime_env/agent/main.py": "runtime_env_agent",
    "/_private/log_monitor.py": "log_monitor",
    "/dashboard/dashboard.py": "dashboard",
}

ON, OFF = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")

_started = False


def start() -> None:
    global _started
    # A virtual environment's .pth files are read twice.
    if _started:
        return
    _started = True
    try:
        _start(os.environ["RAYVITALS"].strip().lower())
    except Exception as error:
        print(f"rayvitals: not started in this process: {error!r}", file=sys.stderr)


def _start(switch: str) -> None:
    argv = getattr(sys, "argv", None) or [""]
    component = component_of(argv[0])
    if switch in OFF:
        return
    if component is None:
        _watch_launch()
    if switch not in ON:
        return
    if component == "dashboard_agent":
        from rayvitals.plugin import supervisor

        supervisor.start(flags(argv))
    if "probe" not in os.environ.get("RAYVITALS_DISABLE", "").lower().replace(" ", "").split(","):
        _arm_probe(component, argv)


def _arm_probe(component: str | None, argv: list[str]) -> None:
    """`component` is None in any other Python process, which may yet turn out to be a driver."""
    from rayvitals.probe import frameworks

    if component is not None:
        from rayvitals.probe import lifetime

        if not lifetime.begin(component, flags(argv)):
            return
    elif family := os.environ.get("RAYVITALS_FAMILY"):
        from rayvitals.probe import children

        children.begin_in_child(family)
    if component in (None, "worker"):
        frameworks.watch()
    elif component == "dashboard_agent":
        frameworks.watch(["jobs"])


def component_of(script: str) -> str | None:
    path = script.replace("\\", "/")
    if "/ray/" not in path:
        return None
    return next((name for ending, name in SCRIPTS.items() if path.endswith(ending)), None)


def flags(argv: list[str]) -> dict[str, str]:
    """Ray's `--some-flag=value` and `--some_flag=value` arguments, by the name `some_flag`."""
    pairs = (word[2:].partition("=") for word in argv if word.startswith("--"))
    return {name.replace("-", "_"): value for name, _, value in pairs}


def _watch_launch() -> None:
    from rayvitals.probe.frameworks import patch
    from rayvitals.probe.importlib_bootstrap import after_import

    for name in ("ray._private.node", "ray._private.worker"):
        after_import(name, lambda module: patch("rayvitals.plugin.launch", module))
