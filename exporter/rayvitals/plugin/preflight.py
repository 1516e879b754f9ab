"""What is wrong with the settings, as far as can be told before a node starts. Standard library only."""

import socket
from collections.abc import Mapping

from rayvitals.plugin.boot import OFF, ON
from rayvitals.settings import read_settings
from rayvitals.system import own_process


def port_problem(port: int, error: OSError) -> str:
    return f"RAYVITALS_PORT: cannot listen on port {port} ({error.strerror}). Free it or choose another."


def launch_problems(env: Mapping[str, str]) -> list[str]:
    if (switch := env.get("RAYVITALS", "1").strip().lower()) not in (*ON, *OFF):
        return [f"RAYVITALS={switch!r} is not 0 or 1; the plugin stays off."]
    settings = read_settings(env)
    problems = list(settings.problems)
    if settings.port is not None:
        try:
            socket.create_server(("", settings.port)).close()
        except OSError as error:
            problems.append(f"{port_problem(settings.port, error)} Using Ray's metrics port instead.")
    return problems + _from_a_child(env) if _needs_a_closer_look(env) else problems


def _needs_a_closer_look(env: Mapping[str, str]) -> bool:
    return any(env.get(name) for name in ("RAYVITALS_STATE_DIR", "RAYVITALS_RULES")) or any(
        name.startswith("OTEL_EXPORTER_OTLP") for name in env
    )


def _from_a_child(env: Mapping[str, str]) -> list[str]:
    """A folder may hang, as NFS does, and the agent's libraries have no place in the job's process."""
    import subprocess
    import sys

    command = [sys.executable, "-m", "rayvitals.agent.check"]
    child = subprocess.Popen(
        command,
        env={**env, **own_process.carrying_working_dir(), "RAYVITALS": ""},
        cwd=own_process.START_FOLDER,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    try:
        return child.communicate(timeout=5)[0].splitlines()
    except subprocess.TimeoutExpired:
        child.kill()
        return ["could not check RAYVITALS_STATE_DIR and RAYVITALS_RULES within 5 s; is their disk hanging?"]
