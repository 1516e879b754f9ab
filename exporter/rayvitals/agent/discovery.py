"""Finds the running nodes of a Ray temp folder, for an agent that Ray did not start."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from rayvitals.agent.startup import ray_version
from rayvitals.causes import Component
from rayvitals.masking import printable
from rayvitals.node import Node
from rayvitals.plugin.boot import flags
from rayvitals.sources.files.log_folder import RAYLET_LOG
from rayvitals.sources.files.tail import Chunk, Tail
from rayvitals.sources.processes.hidden_raylet import socket_listed, state_is_fresh
from rayvitals.sources.processes.table import command_line, component
from rayvitals.sources.ray_logs import raylet_log
from rayvitals.sources.ray_logs.entries import entries
from rayvitals.system.private_files import Folder

HEAD_BYTES = 1 << 18
#: Stands in for a hidden raylet's pid where its log, being JSON, has none.
NO_PID = 2**22 + 1
_VERSION = re.compile(rb'ray_version"?[=:] ?"?(\d[\w.]*)')
_NESTED_PID = re.compile(r"^NSpid:\s+\d+\s+\d", re.MULTILINE)


class Unidentified(Exception):
    pass


def running_nodes(temp_dir: Path, host: str) -> list[tuple[Node, int]]:
    """Each with its raylet's pid, which `Node` has only if that process is in our sight.

    Raises OSError if the folder is closed to us, and Unidentified if a node runs but cannot be told.
    """
    with suppress(FileNotFoundError):
        # Only the name: the link holds Ray's own path, and a sidecar may mount the folder elsewhere.
        name = os.path.basename(os.readlink(temp_dir / "session_latest"))
        with Folder.open(temp_dir) as temp, temp.child(name) as session, session.child("logs") as logs:
            # Only a head's logs have it. The Ray in our own environment may be another.
            version = _VERSION.search(Tail(logs, {}).beginning("gcs_server.out", 4096))
            blank = Node(
                name, "", "", printable(host), str(session.path), version[1].decode() if version else None
            )
            return list(_in_process_table(blank)) or _in_logs(blank, logs)
    return []


def _in_process_table(blank: Node) -> Iterator[tuple[Node, int]]:
    for process in psutil.process_iter(["name"]):
        words = command_line(process) if (process.info["name"] or "").startswith("raylet") else []
        given, pid = flags(words), process.pid
        in_session = component(words) is Component.RAYLET and given.get("session_name") == blank.session
        if in_session and _has_our_pids(pid) and _writes_to(pid, given["session_dir"], blank.session_dir):
            node = replace(blank, node_id=given["node_id"], ip=given["node_ip_address"], raylet_pid=pid)
            packages = f"/proc/{pid}/root{words[0].rpartition('/ray/core/')[0]}"
            yield replace(node, ray_version=blank.ray_version or ray_version([packages])), pid


def _has_our_pids(pid: int) -> bool:
    """Seen from its host, a container's processes have other pids than those in its logs."""
    with suppress(OSError):
        return not _NESTED_PID.search(Path(f"/proc/{pid}/status").read_text(errors="replace"))
    return True


def _writes_to(pid: int, its_folder: str, our_folder: str) -> bool:
    """With the host's pids we also see the cluster's other pods, each with a folder of the same name."""
    with suppress(OSError):
        return os.path.samefile(f"/proc/{pid}/root{its_folder}", our_folder)
    return True


def _in_logs(blank: Node, logs: Folder) -> list[tuple[Node, int]]:
    session_dir = Path(blank.session_dir)
    if not (socket_listed(session_dir) or state_is_fresh(session_dir)):
        return []
    # A restarted container leaves its earlier raylets' logs here.
    names = filter(RAYLET_LOG.fullmatch, logs.names())
    if newest := max(names, key=lambda name: logs.stat(name).st_mtime, default=None):
        for part in (*(f"{newest}.{number}" for number in range(9, 0, -1)), newest):
            head = Chunk(Tail(logs, {}).beginning(part, HEAD_BYTES), 0.0)
            if found := raylet_log.identity(entries(head, live=False)):
                return [(replace(blank, node_id=found[0], ip=found[1]), found[3] or NO_PID)]
    # A raylet writes its state only once it has started, and by then it has named itself.
    if socket_listed(session_dir) and "debug_state.txt" in logs.names() and newest in (None, "raylet.out"):
        raise Unidentified(
            f"a raylet of {blank.session} runs, but it is out of sight and its log does not name it. "
            "Share Ray's process namespace with this agent, or let Ray log to files at level INFO."
        )
    return []
