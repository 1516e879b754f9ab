"""In Ray's dashboard agent: starts our agent, restarts it if it dies, and serves its metrics."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from rayvitals.probe import ptrace_grant
from rayvitals.probe.hooks import attempt
from rayvitals.probe.importlib_bootstrap import after_import
from rayvitals.system import own_process
from rayvitals.system.private_files import Folder

#: The agent's exit status when another one already watches this node.
ALREADY_WATCHED = 75
RETRY_SECONDS = 10.0
SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 60.0
#: An agent that ran this long did not die of something that the next one will meet at once.
STEADY_SECONDS = 120.0
STDERR_BYTES = 1 << 20


class Supervisor:
    def __init__(self, flags: dict[str, str]) -> None:
        self._session = flags["session_name"]
        self._ip = flags["node_ip_address"]
        # By environment: `ray stop` ends processes by words in their command lines.
        self._env = {
            **os.environ,
            **own_process.carrying_working_dir(),
            "RAYVITALS": "",
            "RAYVITALS_SESSION_DIR": flags["session_dir"],
            "RAYVITALS_NODE_ID": flags.get("node_id") or os.environ["RAY_NODE_ID"],
            "RAYVITALS_NODE_IP": self._ip,
        }
        attempt(ptrace_grant.announce, flags["session_dir"], self._env["RAYVITALS_NODE_ID"])
        self._bridge: Any = None
        self._registered = threading.Event()

    def register(self, prometheus_client: Any) -> None:
        from rayvitals.plugin.bridge import Bridge

        bridge = Bridge()
        prometheus_client.REGISTRY.register(bridge)
        self._bridge = bridge
        self._registered.set()

    def run(self) -> None:
        pause = 0.0
        while True:
            began = time.monotonic()
            status = attempt(self._run_agent)
            if status == 0:
                return
            if status == ALREADY_WATCHED:
                time.sleep(RETRY_SECONDS)
                continue
            if self._bridge is not None and not os.environ.get("RAYVITALS_PORT"):
                self._bridge.expect(self._session, self._ip)
            pause = next_pause(pause, time.monotonic() - began)
            time.sleep(pause)

    def _run_agent(self) -> int:
        stderr = self._open_stderr()
        try:
            return self._follow_agent(stderr)
        finally:
            if stderr != subprocess.DEVNULL:
                os.close(stderr)

    def _open_stderr(self) -> int:
        """A file beside the agent's log, for the traceback of a crash."""
        name = f"agent-{self._env['RAYVITALS_NODE_ID']}.err"
        with (
            suppress(OSError),
            Folder.open(self._env["RAYVITALS_SESSION_DIR"]) as session,
            session.child("logs") as logs,
            logs.child("rayvitals", create=True) as folder,
        ):
            with suppress(FileNotFoundError):
                if folder.stat(name).st_size > STDERR_BYTES:
                    folder.rename(name, f"{name}.1")
            return folder.open_file(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        return subprocess.DEVNULL

    def _follow_agent(self, stderr: int) -> int:
        # Its own session, so that it outlives the raylet and can report that death too.
        with subprocess.Popen(
            [sys.executable, "-X", "faulthandler", "-m", "rayvitals.agent"],
            cwd=own_process.START_FOLDER,
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        ) as agent:
            assert agent.stdout is not None
            farewell = b""
            for line in agent.stdout:
                if line.startswith(b"exit "):
                    farewell = line
                # The first snapshot can come before Ray has imported prometheus_client.
                elif self._registered.wait(RETRY_SECONDS):
                    attempt(self._bridge.receive, line)
        if self._bridge is not None:
            self._bridge.agent_ended()
        # Not the wait status: where SIGCHLD is ignored, as the raylet leaves it, that always reads 0.
        return int(farewell.split()[1]) if farewell else 1


def next_pause(pause: float, ran_seconds: float) -> float:
    return SHORTEST_PAUSE if ran_seconds > STEADY_SECONDS else min(pause * 2 or SHORTEST_PAUSE, LONGEST_PAUSE)


def start(flags: dict[str, str]) -> None:
    supervisor = Supervisor(flags)
    if "prometheus_client" in sys.modules:
        supervisor.register(sys.modules["prometheus_client"])
    else:
        after_import("prometheus_client", supervisor.register)
    threading.Thread(target=supervisor.run, name="rayvitals", daemon=True).start()
