"""`rayvitals agent`: the agent alone, as a sidecar or a service."""

import argparse
import logging
import os
import sys
import threading
from dataclasses import replace
from pathlib import Path

from rayvitals.agent.discovery import Unidentified, running_nodes
from rayvitals.agent.startup import prepare_process
from rayvitals.agent.watch import AlreadyWatched, watch
from rayvitals.plugin.preflight import port_problem
from rayvitals.settings import Settings, read_settings
from rayvitals.sinks.metrics.port import MetricsPort
from rayvitals.system.temp_dir import ray_temp_dir

DEFAULT_PORT = 9478
LOOK_SECONDS = 1.0

log = logging.getLogger("rayvitals")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--temp-dir", type=Path, metavar="DIR", help="Ray's temp folder (default: Ray's default)"
    )
    parser.add_argument(
        "--port",
        type=_port,
        help=f"serve /metrics and /healthz here (default: RAYVITALS_PORT, or {DEFAULT_PORT})",
    )


def run(args: argparse.Namespace) -> int:
    logging.basicConfig(format="rayvitals: %(message)s", stream=sys.stderr)
    log.setLevel(logging.INFO)
    settings = read_settings(os.environ)
    for problem in settings.problems:
        log.warning("%s", problem)
    number = args.port or settings.port or DEFAULT_PORT
    temp_dir = Path(args.temp_dir or ray_temp_dir(os.environ)).absolute()
    stop = prepare_process()
    try:
        port = MetricsPort(None, number)
    except OSError as error:
        log.error("%s", port_problem(number, error))
        return 1
    log.info("serving metrics on port %d; waiting for Ray in %s", number, temp_dir)
    _follow(temp_dir, replace(settings, problems=()), stop, port)
    port.close()
    return 0


def _follow(temp_dir: Path, settings: Settings, stop: threading.Event, port: MetricsPort) -> None:
    # Judged by its files alone, a raylet that has ended looks alive for a while yet.
    ended: set[str] = set()
    said: set[str] = set()

    def say_once(text: str) -> None:
        if text not in said:
            said.add(text)
            log.info("%s", text)

    while not stop.is_set():
        try:
            for node, raylet_pid in running_nodes(temp_dir, settings.host):
                if node.node_id in ended or stop.is_set():
                    continue
                name = f"node {node.node_id[:8]} of {node.session}"
                say_once(f"found {name}" + ("" if node.raylet_pid else "; its processes are out of sight"))
                try:
                    if watch(node, raylet_pid, settings, stop, port):
                        ended.add(node.node_id)
                        log.info("%s has ended", name)
                except AlreadyWatched:
                    say_once(f"{name} has another agent; waiting")
        except Unidentified as problem:
            say_once(str(problem))
        except PermissionError:
            say_once(f"cannot read {temp_dir}: permission denied. Run this as Ray's user, or in Ray's group.")
        except OSError as error:
            say_once(f"cannot read {temp_dir}: {error}")
        stop.wait(LOOK_SECONDS)


def _port(text: str) -> int:
    port = read_settings({"RAYVITALS_PORT": text}).port
    if port is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 1 to 65535")
    return port
