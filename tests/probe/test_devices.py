"""A device init counts once the driver has a context. A small C library stands in for the driver."""

import json
import subprocess

import pytest

from rayvitals import events
from rayvitals.causes import Cause
from rayvitals.sources.spool.records import spool_facts
from tests.diagnosis.node.story import PID, Story, T
from tests.harness.waiting import wait_for
from tests.probe.test_hooks import RAY_ERRORS, RUN_TASK
from tests.sources.ray_logs.ray_lines import rulebook

DRIVER = """
static int opened = -1;
void open_device(int device) { opened = device; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return ordinal < 2 ? 0 : 101; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    *active = device == opened;
    return 0;
}
"""
CUDA = """
    import ctypes, os, time
    driver, _initialized = ctypes.CDLL(os.path.abspath("libcuda.so.1")), False
    def is_available(): return False
    def _lazy_init():
        global _initialized
        _initialized = True
    def set_device(device, error=None, takes=0):
        _lazy_init(); time.sleep(takes); error or driver.open_device(device)
        if error:
            raise RuntimeError(f"CUDA error: {error}")
"""
GIVEN_AN_NPU = """
    class global_worker:
        connected, mode = True, 1
        def get_accelerator_ids_for_accelerator_resource(kind, pattern): return [3] if kind == "NPU" else []
    def connect(node): ...
    def disconnect(): ...
"""


@pytest.fixture
def job(probed):
    probed.module("torch/__init__.py")
    probed.module("torch/cuda.py", CUDA)
    probed.module("ray/__init__.py")
    probed.module("ray/exceptions.py", RAY_ERRORS)
    probed.module("job.py", RUN_TASK)
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-x", "c", "-", "-o", "libcuda.so.1"]
    subprocess.run(command, input=DRIVER, text=True, check=True, cwd=probed.script.parent)
    return probed


def counted(job, code):
    """The causes of the inits that are timed, None for a success, and of the failures that are counted."""
    assert job.run_as_without_us(f"from job import *\nfrom torch.cuda import *\n{code}").status == 0
    assert not job.records("hook_failed")
    lines = [
        json.dumps(each | {"time": T}) for each in job.records() if each["kind"] in ("device_init", "error")
    ]
    story = Story(PID).tell(*spool_facts("\n".join(lines).encode(), PID, T, rulebook()), wait=10)
    failures = [event.cause for event in story.of(events.DeviceInitFailed) for _ in range(event.count)]
    return [event.cause for event in story.of(events.DeviceInitTimed)], failures


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("CUDA-capable device(s) is/are busy or unavailable", Cause.DEVICE_BUSY),
        ("uncorrectable ECC error encountered", Cause.DEVICE_HARDWARE_FAULT),
        ("out of memory", Cause.DEVICE_OOM),
    ],
)
def test_a_gpu_that_cannot_be_opened_is_one_failure_and_no_success(job, error, cause):
    assert counted(job, f"run(set_device, 0, {error!r})") == ([cause], [cause])


def test_a_lazy_init_alone_is_no_success_and_so_heals_no_gpu(job):
    assert counted(job, "import torch.cuda; torch.cuda._lazy_init(); run(fail, KeyError())") == ([], [])


def test_an_error_on_an_open_gpu_is_no_failed_init(job):
    code = "set_device(1); run(fail, RuntimeError('CUDA error: out of memory'))"
    assert counted(job, code) == ([None], [])


def test_a_second_try_that_opens_the_gpu_is_a_success(job):
    timed, failures = counted(job, "run(set_device, 0, 'out of memory'); set_device(0)")
    assert (set(timed), failures) == ({Cause.DEVICE_OOM, None}, [Cause.DEVICE_OOM])


def test_the_time_includes_making_the_context(job):
    with job.start("import torch.cuda; torch.cuda.set_device(0, takes=0.5); input()") as process:
        (init,) = wait_for(lambda: job.records("device_init"), "the init")
        process.communicate("\n")
    assert init["seconds"] >= 0.45


def test_the_time_leaves_out_what_the_job_does_before_it_opens_the_gpu(job):
    job.run("import torch.cuda; torch.cuda._lazy_init()\ntime.sleep(2); torch.cuda.set_device(0)")
    (init,) = job.records("device_init")
    assert init["seconds"] < 2


@pytest.mark.parametrize(("module", "vendors"), [("torch.cuda", []), ("torch_npu.npu", ["ascend"])])
def test_a_worker_with_an_npu_has_not_fallen_back_when_it_finds_no_cuda(job, module, vendors):
    job.module("ray/_private/worker.py", GIVEN_AN_NPU)
    job.module("torch_npu/npu.py", "def is_available(): return False")
    assert job.run(f"import ray._private.worker, {module}; {module}.is_available()").status == 0
    assert [each["vendor"] for each in job.records("device_init") if each["fell_back"]] == vendors
