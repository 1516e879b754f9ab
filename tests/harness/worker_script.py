"""A Python that the probe takes for a Ray worker, by its script's path and its flags. No Ray runs."""

import sys
from pathlib import Path


def worker_script(folder, code=""):
    script = Path(folder, "ray/_private/workers/default_worker.py")
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(code)
    return script


def worker_command(script, session_dir, node_id):
    flags = [f"--temp-dir={session_dir.parent}", f"--session-name={session_dir.name}", f"--node-id={node_id}"]
    return [sys.executable, "-u", script, *flags]
