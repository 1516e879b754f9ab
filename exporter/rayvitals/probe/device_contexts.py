"""Asks the GPU's driver whether this process has opened a device. Asking opens none."""

import ctypes
import functools
import os
import sys
from typing import Any

from rayvitals.probe.hooks import attempt

MOST_DEVICES = 128


def has_context(vendor: str) -> bool | None:
    """None where the driver cannot be asked, as on an NPU, which the lazy init itself opens."""
    functions = attempt(_driver_functions, vendor)
    if functions is None:
        return None
    get_device, get_state = functions
    device, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    for ordinal in range(MOST_DEVICES):
        if get_device(ctypes.byref(device), ordinal):
            return False if ordinal else None
        if not get_state(device, ctypes.byref(flags), ctypes.byref(active)) and active.value:
            return True
    return False


@functools.cache
def _driver_functions(vendor: str) -> tuple[Any, Any] | None:
    """Not through torch, which would hold the GIL while a driver that hangs keeps the call waiting."""
    if vendor == "nvidia":
        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
        return cuda.cuDeviceGet, cuda.cuDevicePrimaryCtxGetState
    if vendor == "amd":
        # torch brings its own copy of HIP, which is found among the libraries that it links to.
        hip = ctypes.CDLL(sys.modules["torch._C"].__file__, os.RTLD_NOLOAD)
        return hip.hipDeviceGet, hip.hipDevicePrimaryCtxGetState
    return None
