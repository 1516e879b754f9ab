"""Shared memory, disk and limits."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from rayvitals.doctor.check import Check, Status
from rayvitals.system.layout import SHARED_MEMORY
from rayvitals.system.temp_dir import ray_temp_dir

MIB, GIB = 2**20, 2**30
# Ray warns from here on, and stops spilling objects.
FULL_FRACTION = 0.95
SHM_FIX = "Clear it or enlarge it: --shm-size in Docker, an emptyDir with medium Memory in Kubernetes."
DISK_FIX = "Free some space, or point RAY_TMPDIR at a larger disk."


def check_resources(env: Mapping[str, str]) -> Iterator[Check]:
    if sys.platform == "linux":
        yield check_space("shm", Path(SHARED_MEMORY), SHM_FIX)
    yield check_space("disk", nearest_existing(ray_temp_dir(env)), DISK_FIX)
    yield from _limits()


def nearest_existing(path: str) -> Path:
    folder = Path(path).absolute()
    return next(each for each in (folder, *folder.parents) if os.path.exists(each))


def check_space(name: str, folder: Path, fix: str) -> Check:
    try:
        total, _, free = shutil.disk_usage(folder)
    except OSError as error:
        return Check(name, Status.WARNING, f"Cannot look at {folder}: {error.strerror}.", fix)
    summary = f"{folder} has {free / GIB:.2f} of {total / GIB:.2f} GiB free."
    # A tmpfs without a limit reports no size.
    if total and free < MIB:
        return Check(name, Status.FAILED, summary, fix)
    if total and (free < GIB or free < total * (1 - FULL_FRACTION)):
        return Check(name, Status.WARNING, summary, fix)
    return Check(name, Status.OK, summary)


def _limits() -> Iterator[Check]:
    if sys.platform == "win32":
        return
    import resource

    # Ray raises its soft limit on files to the hard one.
    limits = [
        ("open files", resource.getrlimit(resource.RLIMIT_NOFILE)[1], 8192, "ulimit -n 65536"),
        ("processes and threads", resource.getrlimit(resource.RLIMIT_NPROC)[0], 4096, "ulimit -u"),
        ("pids in this cgroup", _cgroup_pids(), 4096, "--pids-limit or podPidsLimit"),
    ]
    if os.path.isdir("/dev/infiniband"):
        locked = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
        limits.append(("bytes of locked memory, which InfiniBand needs", locked, GIB, "ulimit -l unlimited"))
    yield from [
        Check("limits", Status.WARNING, f"The limit is {limit} {what}.", f"Raise it with {how}.")
        for what, limit, enough, how in limits
        if 0 <= limit < enough
    ] or [Check("limits", Status.OK, "The limits on files and processes are high enough.")]


def _cgroup_pids() -> int:
    try:
        return int(Path("/sys/fs/cgroup/pids.max").read_text())
    except (OSError, ValueError):
        return -1
