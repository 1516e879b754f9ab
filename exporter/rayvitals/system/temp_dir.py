"""Where Ray keeps its sessions unless it is told otherwise."""

import os
import sys
import tempfile
from collections.abc import Mapping


def ray_temp_dir(env: Mapping[str, str]) -> str:
    if "RAY_TMPDIR" in env:
        return os.path.join(env["RAY_TMPDIR"], "ray")
    if sys.platform.startswith("linux"):
        return os.path.join(env.get("TMPDIR", "/tmp"), "ray")
    return "/tmp/ray" if sys.platform == "darwin" else os.path.join(tempfile.gettempdir(), "ray")
