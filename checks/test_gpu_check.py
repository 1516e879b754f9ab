"""The GPU check's own machinery, where there is no GPU."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.harness.fake_nvml import FakeNvml
from tests.probe.test_devices import DRIVER

REPOSITORY = Path(__file__).parents[1]
#: A torch with two GPUs, which fails in the words of the real one.
TORCH = {
    "__init__.py": """
        import types
        from torch import cuda
        __version__, version = "0", types.SimpleNamespace(hip=None)
        def empty(size, device): cuda.set_device(0)
        def ones(size, device): return types.SimpleNamespace(item=lambda: 2)
    """,
    "cuda.py": """
        import ctypes, time, types
        driver, _initialized = ctypes.CDLL("libcuda.so.1"), False
        nccl = types.SimpleNamespace(version=lambda: (2, 27, 5))
        def is_available(): return True
        def device_count(): return 2
        def _lazy_init():
            global _initialized
            _initialized = True
        def set_device(ordinal):
            _lazy_init(); time.sleep(1); ordinal > 1 or driver.open_device(ordinal)
            if ordinal > 1:
                raise RuntimeError("CUDA error: invalid device ordinal")
    """,
    "distributed/__init__.py": "from torch.distributed.distributed_c10d import *",
    "distributed/distributed_c10d.py": """
        import ctypes, os, time
        class GroupMember: WORLD = None
        class _world: pg_names = {}
        def init_process_group(backend, init_method, world_size, rank, store=None):
            global taken
            taken = init_method.removeprefix("file://")
        def all_reduce(tensor): ...
        def barrier(group=None, device_ids=None):
            with open(taken, "a") as file:
                file.write(str(device_ids[0]))
            while len(devices := open(taken).read()) < 2:
                time.sleep(0.05)
            if devices == "00":
                raise RuntimeError("Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000")
            time.sleep(1.5)
            said = "NCCL INFO Init timings - ncclCommInitRank: rank 0 nranks 2 total 1.50 (kernels 0.25)"
            ctypes.CDLL(None).puts(said.encode())
    """,
}


def check(*arguments, **env):
    command = [REPOSITORY / "scripts/check", "gpu", *arguments]
    env = {**os.environ, "PYTHON": sys.executable, **env}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=330)


def results(outcome, result):
    return [line.split()[1] for line in outcome.stdout.splitlines() if line.startswith(result)]


@pytest.fixture
def without_ray(tmp_path):
    (tmp_path / "ray.py").write_text("raise ImportError('The check must not need Ray.')")
    return str(tmp_path)


@pytest.fixture
def stand_ins(tmp_path, without_ray):
    for name, text in TORCH.items():
        (tmp_path / "torch" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "torch" / name).write_text(textwrap.dedent(text))
    nvml = FakeNvml(tmp_path)
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-x", "c", "-", "-o", "libcuda.so.1"]
    subprocess.run(command, input=DRIVER, text=True, check=True, cwd=tmp_path)
    return nvml, nvml.env | {"PYTHONPATH": without_ray}


def test_without_a_gpu_it_says_so_and_fails():
    outcome = check(CUDA_VISIBLE_DEVICES="")
    assert (outcome.returncode, outcome.stdout) == (2, "")
    assert "No GPU was found" in outcome.stderr


def test_the_rehearsal_passes_with_real_torch_on_the_cpu(without_ray):
    outcome = check("--rehearse", PYTHONPATH=without_ray)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    assert results(outcome, "skipped") == ["inventory", "init", "bad-ordinal", "shared-device"]


def test_the_checks_that_need_a_gpu_pass_on_stand_ins(stand_ins):
    names = ["inventory", "init", "bad-ordinal", "setup", "shared-device"]
    outcome = check(*(f"--only={name}" for name in names), **stand_ins[1])
    assert (results(outcome, "ok"), outcome.returncode) == (names, 0), outcome.stdout + outcome.stderr
    assert "own total is 1.5 s" in outcome.stdout


def test_a_faulty_gpu_fails_the_check(stand_ins, tmp_path):
    nvml, env = stand_ins
    nvml.play("lost")
    outcome = check("--only=inventory", TMPDIR=str(tmp_path), **env)
    assert (results(outcome, "FAILED"), outcome.returncode) == (["inventory"], 1)
    assert "1 of 2 devices are healthy" in outcome.stdout
