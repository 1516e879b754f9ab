"""A snapshot where no agent answers, as on a Ray that was started without the plugin.

Run as a module with a session's folder, it prints the snapshot of the calling worker's node.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from rayvitals.settings import read_settings
from rayvitals.settings.sources import SourceName
from rayvitals.sources.files.log_folder import OwnFile, own_file
from rayvitals.sources.stacks.py_spy import read_stack, withheld
from rayvitals.sources.stacks.snapshot import Snapshot, Target, take_snapshot

_JOB_MARK = re.compile(rb"^:job_id:([0-9a-f]+)", re.MULTILINE)


def look_directly(session_dir: Path, raylet_pid: int | None = None) -> Snapshot:
    """With `raylet_pid`, the workers of this host's other nodes are left out."""
    settings = read_settings(os.environ)
    read = withheld if SourceName.STACKS in settings.disabled else read_stack
    node = Snapshot(host=settings.host, from_agent=False)
    return take_snapshot(node, _targets(session_dir / "logs", raylet_pid), read)


def _targets(logs: Path, raylet_pid: int | None) -> Iterator[Target]:
    files = list(filter(None, map(own_file, os.listdir(logs))))
    outputs = {file.worker_id: logs / file.name for file in files if file.kind == "out"}
    for file in files:
        with suppress(psutil.Error):
            if file.kind == "driver" and _is_written(file):
                # A driver's worker id begins with its job's id.
                yield Target(pid=file.pid, kind=file.kind, job_id=file.worker_id[:8])
            elif file.kind == "worker" and _is_written(file) and _descends_from(file.pid, raylet_pid):
                yield Target(pid=file.pid, kind=file.kind, job_id=_job_in(outputs.get(file.worker_id)))


def _is_written(log: OwnFile) -> bool:
    """Its pid may have been reused, or be another host's if the folder is shared."""
    return any(os.path.basename(each.path) == log.name for each in psutil.Process(log.pid).open_files())


def _descends_from(pid: int, ancestor: int | None) -> bool:
    return ancestor is None or any(parent.pid == ancestor for parent in psutil.Process(pid).parents())


def _job_in(output: Path | None) -> str | None:
    with suppress(OSError), open(output or "", "rb") as file:
        if mark := _JOB_MARK.search(file.read(65536)):
            return mark[1].decode()
    return None


if __name__ == "__main__":
    snapshot = look_directly(Path(sys.argv[1]), int(os.environ["RAY_RAYLET_PID"]))
    sys.stdout.buffer.write(msgspec.json.encode(snapshot))
