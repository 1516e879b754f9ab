"""Real memory cgroups, in whichever version the machine has, laid out as Ray's resource isolation does."""

import itertools
import os
from contextlib import contextmanager, suppress

import pytest

from rayvitals.sources.kernel.cgroups import cgroup_of
from tests.harness.waiting import wait_for

_numbers = itertools.count()


class NodeCgroup:
    """Start Ray behind `prefix`, and leave this block only after the cluster has ended."""

    def __enter__(self):
        self.folder, self.prefix = None, []
        with suppress(OSError, StopIteration):
            self._make()
        return self

    def __exit__(self, *_):
        if self.folder:
            _remove(self.folder / "system")
            self.folder.rmdir()

    @contextmanager
    def capped(self, limit):
        """A process joins by writing its pid to the folder's cgroup.procs. The machine never runs short."""
        if self.folder is None:
            pytest.skip("needs a memory cgroup in which this user may make others")
        folder = self.folder / f"capped-{next(_numbers)}"
        folder.mkdir()
        try:
            (folder / ("memory.max" if self._version_2 else "memory.limit_in_bytes")).write_text(str(limit))
            if (swap := folder / ("memory.swap.max" if self._version_2 else "memory.swappiness")).exists():
                swap.write_text("0")
            yield folder
        finally:
            _remove(folder)

    def _make(self):
        if (own := cgroup_of()) is None:
            return
        self._version_2 = (own.folder / "cgroup.controllers").exists()
        # In version 2, only a cgroup without processes can give its children the memory controller.
        places = (own.folder, *own.folder.parents)
        place = next(filter(_shares_memory, places)) if self._version_2 else own.folder
        folder = place / f"ray-node_test-{os.getpid()}-{next(_numbers)}"
        folder.mkdir()
        if self._version_2:
            (folder / "cgroup.subtree_control").write_text("+memory")
        (folder / "system").mkdir()
        self.folder = folder
        self.prefix = ["sh", "-c", 'echo $$ >"$0" && exec "$@"', folder / "system/cgroup.procs"]


def _shares_memory(folder):
    return "memory" in (folder / "cgroup.subtree_control").read_text()


def _remove(folder):
    wait_for(lambda: not (folder / "cgroup.procs").read_text(), "the cgroup to empty")
    folder.rmdir()
