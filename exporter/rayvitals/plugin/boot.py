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
    if switch not in ("1", "true", "yes", "on"):
        if switch not in ("", "0", "false", "no", "off"):
            _warn_at_launch(f"RAYVITALS={switch!r} is not 0 or 1; the plugin stays off.")
        return
    if component == "dashboard_agent":
        from rayvitals.plugin import supervisor

        supervisor.start(flags(argv))
    if component is None:
        _warn_at_launch()
    from rayvitals import probe

    probe.arm(component, flags(argv) if component else {})


def component_of(script: str) -> str | None:
    path = script.replace("\\", "/")
    if "/ray/" not in path:
        return None
    return next((name for ending, name in SCRIPTS.items() if path.endswith(ending)), None)


def flags(argv: list[str]) -> dict[str, str]:
    """Ray's `--some-flag=value` and `--some_flag=value` arguments, by the name `some_flag`."""
    pairs = (word[2:].partition("=") for word in argv if word.startswith("--"))
    return {name.replace("-", "_"): value for name, _, value in pairs}


def _warn_at_launch(problem: str | None = None) -> None:
    """The agent has no console, so problems with the settings are printed by whoever starts the node."""
    from rayvitals.probe.hooks import after_import, observe

    def before_raylet(*args: object, **kwargs: object) -> None:
        from rayvitals.plugin.preflight import launch_problems

        for message in [problem] if problem else launch_problems(os.environ):
            print(f"rayvitals: {message}", file=sys.stderr)

    after_import("ray._private.node", lambda module: observe(module.Node, "start_raylet", before_raylet))
