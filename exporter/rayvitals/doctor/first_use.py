"""Uses each device once, in a child process. It says what it is about to try, since that may hang."""

import ctypes
import importlib
from collections.abc import Iterator
from importlib.util import find_spec

Progress = Iterator[dict[str, object]]


def use_devices(vendor: str, first: str) -> Progress:
    try:
        if _torch_is_built_for(vendor):
            yield from _with_torch("npu" if vendor == "ascend" else "cuda", int(first))
        elif vendor == "nvidia":
            yield from _with_cuda_driver(int(first))
        yield {"done": True}
    except Exception as error:
        yield {"error": f"{type(error).__name__}: {error}"[:1000].encode(errors="replace").decode()}


def _torch_is_built_for(vendor: str) -> bool:
    if not find_spec("torch"):
        return False
    import torch

    if vendor == "ascend":
        return bool(find_spec("torch_npu") and importlib.import_module("torch_npu"))
    return bool(torch.version.hip if vendor == "amd" else torch.version.cuda)


def _with_torch(kind: str, first: int) -> Progress:
    import torch

    yield {"framework": f"torch {torch.__version__}", "cuda": torch.version.cuda}
    count = getattr(torch, kind).device_count()
    yield {"count": count}
    for index in range(first, count):
        yield {"trying": index}
        # Running a kernel also shows that the build has code for this device.
        (torch.ones(1, device=f"{kind}:{index}") + 1).item()


def _with_cuda_driver(first: int) -> Progress:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return

    def call(function: str, *arguments: object) -> None:
        if code := getattr(cuda, function)(*arguments):
            name = ctypes.c_char_p()
            cuda.cuGetErrorName(code, ctypes.byref(name))
            raise RuntimeError(f"{function} failed: {(name.value or b'error').decode()} ({code})")

    count, device, context = ctypes.c_int(), ctypes.c_int(), ctypes.c_void_p()
    yield {"framework": "the CUDA driver"}
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    yield {"count": count.value}
    for index in range(first, count.value):
        yield {"trying": index}
        call("cuDeviceGet", ctypes.byref(device), index)
        call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
