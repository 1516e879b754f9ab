"""Memory cgroups, in version 1 or 2. Anyone may read them."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MOST_WALKED = 256
#: With resource isolation, Ray keeps its daemons and its workers in separate cgroups below this one.
RAY_NODE = re.compile(r"ray[-_]node_")
#: cgroup v1 spells "no limit" as a huge number.
UNLIMITED = 2**60


@dataclass(frozen=True)
class MemoryCgroup:
    """Each method tries version 2's file and then version 1's, and gives None where there is neither."""

    folder: Path

    def oom_kills(self) -> int | None:
        """Version 2 includes the kills in the cgroups below, and version 1 does not."""
        return counter("oom_kill", f"{self.folder}/memory.events", f"{self.folder}/memory.oom_control")

    def usage(self) -> int | None:
        """With the page cache."""
        return self._number("memory.current", "memory.usage_in_bytes")

    def peak(self) -> int | None:
        return self._number("memory.peak", "memory.max_usage_in_bytes") or self.usage()

    def limit(self) -> int | None:
        """The tightest of its own and its ancestors'."""
        folders = (self.folder, *self.folder.parents)
        limits = (MemoryCgroup(each)._number("memory.max", "memory.limit_in_bytes") for each in folders)
        return min((limit for limit in limits if limit and limit < UNLIMITED), default=None)

    def whole_node(self) -> "MemoryCgroup":
        """The cgroup that holds all of this Ray node's processes."""
        above = (MemoryCgroup(each) for each in self.folder.parents if RAY_NODE.match(each.name))
        return next(above, self)

    def walk(self) -> Iterator["MemoryCgroup"]:
        """It and those below it."""
        folders = (MemoryCgroup(Path(folder)) for folder, _, _ in os.walk(self.folder))
        return itertools.islice(folders, MOST_WALKED)

    def _number(self, *names: str) -> int | None:
        return next((int(text) for name in names if (text := _text(self.folder / name)).isdigit()), None)


def cgroup_of(pid: int | str = "self", root: Path = Path("/")) -> MemoryCgroup | None:
    """None if the process is gone, or is in another container, whose cgroup is out of sight."""
    lines = [line.split(":", 2) for line in _text(root / f"proc/{pid}/cgroup").splitlines()]
    paths = {controller: path for _, controllers, path in lines for controller in controllers.split(",")}
    path = paths.get("memory", paths.get(""))
    if path is None or path.startswith("/.."):
        return None
    top = root / "sys/fs/cgroup" / ("memory" if "memory" in paths else "")
    folder = top / path.lstrip("/")
    # A container may be told the host's path, while it sees its own cgroup at the top.
    return MemoryCgroup(folder if os.path.isdir(folder) else top)


def counter(name: str, *paths: Path | str) -> int | None:
    """The number after `name` in the first of the files that has such a line."""
    found = (re.search(rf"\n{name} (\d+)", f"\n{_text(path)}") for path in paths)
    return next((int(match[1]) for match in found if match), None)


def _text(path: Path | str) -> str:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return os.fsdecode(file.read()).strip()
    return ""
