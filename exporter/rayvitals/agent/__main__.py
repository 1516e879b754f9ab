"""The agent as the plugin starts it: for one node, with its metrics going up the pipe on stdout."""

import os
import sys
from contextlib import suppress

from rayvitals.agent.startup import prepare_process, ray_version
from rayvitals.agent.watch import AlreadyWatched, watch
from rayvitals.masking import printable
from rayvitals.node import Node
from rayvitals.plugin.supervisor import ALREADY_WATCHED
from rayvitals.settings import read_settings
from rayvitals.sinks.metrics.port import MetricsPort
from rayvitals.system import own_process


def main() -> int:
    own_process.return_to_working_dir()
    stop = prepare_process()
    pipe = open(os.dup(sys.stdout.fileno()), "wb", buffering=0)  # noqa: SIM115
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    settings = read_settings(os.environ)
    session_dir = os.environ["RAYVITALS_SESSION_DIR"]
    node = Node(
        session=os.path.basename(session_dir),
        session_dir=session_dir,
        node_id=os.environ["RAYVITALS_NODE_ID"],
        ip=os.environ["RAYVITALS_NODE_IP"],
        host=printable(settings.host),
        ray_version=ray_version(sys.path),
        raylet_pid=int(os.environ["RAY_RAYLET_PID"]),
    )
    port = None
    # Whoever started the node has been told if the port is taken.
    with suppress(OSError):
        port = MetricsPort(None, settings.port) if settings.port else None
    status = 0
    try:
        node_ended = watch(node, node.raylet_pid or 0, settings, stop, port=port, pipe=None if port else pipe)
        status = 0 if node_ended else 1
    except AlreadyWatched:
        status = ALREADY_WATCHED
    with suppress(OSError):
        pipe.write(b"exit %d\n" % status)
    return status


if __name__ == "__main__":
    # A sink's thread may be stuck on a dead disk for good.
    os._exit(main())
