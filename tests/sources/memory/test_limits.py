"""Files in the kernel's form, for the cgroup version and the layouts that this machine may not have."""

import pytest

from rayvitals.memory import LimitKind, Usage
from rayvitals.sources.memory.limits import Limits

KIB, RAYLET = 1024, 7
MEMINFO = "MemTotal: 1000 kB\nMemFree: 10 kB\nMemAvailable: 800 kB\nShmem: 30 kB\nShmemHugePages: 0 kB\n"


def cgroup(version, limit, used, cache=0, shared=0):
    sizes = {"anon": 1, "shmem": shared * KIB, "inactive_file": cache * 768, "active_file": cache * 256}
    if version == 2:
        stat = "".join(f"{name} {size}\n" for name, size in sizes.items())
        return {"max": limit * KIB if limit else "max", "current": used * KIB, "stat": stat}
    stat = "".join(f"{name} 0\n" for name in sizes)
    stat += "".join(f"total_{name} {size}\n" for name, size in sizes.items())
    return {
        "limit_in_bytes": limit * KIB if limit else 2**63 - 4096,
        "usage_in_bytes": used * KIB,
        "stat": stat,
    }


@pytest.fixture(params=[1, 2])
def limits(request, tmp_path):
    def limits(**cgroups):
        version, folder = request.param, tmp_path / "sys/fs/cgroup" / ("memory" if request.param == 1 else "")
        (tmp_path / f"proc/{RAYLET}").mkdir(parents=True, exist_ok=True)
        (tmp_path / "proc/meminfo").write_text(MEMINFO)
        line = f"{'4:memory' if version == 1 else '0:'}:/{'/'.join(cgroups)}\n"
        (tmp_path / f"proc/{RAYLET}/cgroup").write_text(line)
        for name, sizes in cgroups.items():
            (folder := folder / name).mkdir(parents=True, exist_ok=True)
            for file, text in cgroup(version, *sizes).items():
                (folder / f"memory.{file}").write_text(f"{text}\n")
        return Limits(RAYLET, tmp_path)

    return limits


def test_without_a_limit_the_host_counts(limits):
    assert limits(job=(None, 100)).tightest() == Usage(LimitKind.HOST, 1000 * KIB, 200 * KIB, 30 * KIB)


def test_the_page_cache_does_not_count_against_a_cgroups_limit(limits):
    assert limits(pod=(500, 490, 400, 20)).tightest() == Usage(
        LimitKind.CGROUP, 500 * KIB, 90 * KIB, 20 * KIB
    )


def test_an_ancestors_limit_is_compared_with_that_ancestors_usage(limits):
    usage = limits(job=(500, 450), step=(None, 100)).tightest()
    assert (usage.limit, usage.used) == (500 * KIB, 450 * KIB)


@pytest.mark.parametrize(
    ("threshold", "total", "expected"),
    [
        (475, 500, (LimitKind.RAY_THRESHOLD, 475, 100)),
        (380, 400, (LimitKind.RAY_THRESHOLD, 475, 100)),
        (950, 1000, (LimitKind.CGROUP, 500, 100)),
        (300, 1000, (LimitKind.RAY_THRESHOLD, 300, 200)),
    ],
    ids=["in a pod", "in a resized pod", "under Slurm, where Ray sees the host", "lowered"],
)
def test_rays_threshold_applies_to_the_total_that_ray_sees(limits, threshold, total, expected):
    usage = limits(pod=(500, 100)).tightest(threshold * KIB, total * KIB)
    assert (usage.kind, usage.limit // KIB, usage.used // KIB) == expected


def test_without_proc_there_is_no_reading(tmp_path):
    assert Limits(RAYLET, tmp_path).tightest(95, 100) is None
