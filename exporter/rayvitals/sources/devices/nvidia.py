"""NVIDIA GPUs, through NVML. Only the helper process calls `read`."""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from rayvitals.causes import Cause, Vendor
from rayvitals.sources.devices.reading import NOT_LISTED, Device, Problem, Reading, bus_id
from rayvitals.sources.kernel.xids import NOTHING, RECOVERY_ACTIONS

TOOL = "NVML"
DEVICE_FILES = "dev/nvidia[0-9]*"
PCI_VENDOR, PCI_DISPLAY_CLASS = 0x10DE, 0x03
# NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, which older bindings do not name.
RECOVERY_ACTION_FIELD = 230
DENIED = (errno.EPERM, errno.EACCES)
REGAIN_ACCESS = (
    "Run nvidia-smi on the host. If it works there, this container has lost its devices: restart it. "
    "If not, drain the node and reload the driver or reboot."
)


def read(root: Path) -> Reading:
    import pynvml

    files = sorted(root.glob(DEVICE_FILES))
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        return _init_failure(pynvml, error, root)
    if not count:
        # Slurm leaves every device file in place, and denies a job those that it did not ask for.
        if all(_open_error(path) in DENIED for path in files):
            return Reading(Vendor.NVIDIA)
        text = f"NVML counts 0 devices beside {', '.join(path.name for path in files)}"
        return _no_access("none_seen", "GPU device files exist, but NVML sees no GPU.", text)
    gpus = [_Gpu(pynvml, index) for index in range(count)]
    unlisted = _unlisted(files, gpus)
    cuda = _optional(pynvml, "nvmlSystemGetCudaDriverVersion")
    return Reading(
        Vendor.NVIDIA,
        devices=(*(gpu.device for gpu in gpus), *(Device(each.device, lost=True) for each in unlisted)),
        problems=(*(problem for gpu in gpus for problem in gpu.problems), *unlisted),
        driver=_text(_optional(pynvml, "nvmlSystemGetDriverVersion")) or None,
        cuda=(cuda // 1000, cuda % 1000 // 10) if cuda else None,
    )


def _init_failure(nvml: ModuleType, error: Any, root: Path) -> Reading:
    text = f"NVML: {error}"
    out_of_reach = error.value in (
        nvml.NVML_ERROR_LIBRARY_NOT_FOUND,
        nvml.NVML_ERROR_FUNCTION_NOT_FOUND,
        nvml.NVML_ERROR_NO_PERMISSION,
    )
    # A CPU node with the library, or with CUDA's stub of it, answers with one of these.
    no_driver = error.value in (nvml.NVML_ERROR_DRIVER_NOT_LOADED, nvml.NVML_ERROR_OPERATING_SYSTEM)
    if not any(root.glob(DEVICE_FILES)) and (out_of_reach or no_driver):
        return Reading(Vendor.NVIDIA, library_only=no_driver and not _has_gpu_without_driver(root))
    if out_of_reach:
        return Reading(
            Vendor.NVIDIA,
            obstacle=f"{text}. This user needs libnvidia-ml.so.1 and access to /dev/nvidia*; "
            "in a container, add 'utility' to NVIDIA_DRIVER_CAPABILITIES.",
        )
    if error.value == nvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        problem = Problem(
            code="driver_mismatch",
            cause=Cause.DEVICE_DRIVER_MISMATCH,
            summary="The loaded NVIDIA driver and its libraries are of different versions.",
            action="Reboot the node, or reload the nvidia modules, to finish the driver's upgrade.",
            text=text,
        )
    elif error.value in (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED):
        problem = Problem(code="lost", summary="A lost GPU keeps NVML from starting.", text=text)
    else:
        return _no_access("nvml_init", f"NVML would not initialise: {error}.", text)
    return Reading(Vendor.NVIDIA, problems=(problem,))


def _no_access(code: str, summary: str, text: str) -> Reading:
    cause = Cause.DEVICE_INIT_FAILED
    problem = Problem(code=code, cause=cause, summary=summary, action=REGAIN_ACCESS, text=text)
    return Reading(Vendor.NVIDIA, problems=(problem,))


def _has_gpu_without_driver(root: Path) -> bool:
    """A container that was given no GPU still sees its host's bus, and the driver that serves it."""
    if (root / "sys/module/nvidia").exists():
        return False
    for device in root.glob("sys/bus/pci/devices/*"):
        with suppress(OSError):
            vendor, kind = (int((device / name).read_text(), 16) for name in ("vendor", "class"))
            if vendor == PCI_VENDOR and kind >> 16 == PCI_DISPLAY_CLASS:
                return True
    return False


def _unlisted(files: list[Path], gpus: "list[_Gpu]") -> list[Problem]:
    """The driver leaves a GPU that it could not start out of its list, though the device file is there."""
    if len(files) <= len(gpus) or any(gpu.file_name is None for gpu in gpus):
        return []
    others = [path for path in files if path.name not in {gpu.file_name for gpu in gpus}]
    return [
        Problem(
            device=path.name,
            code=NOT_LISTED,
            summary=f"The driver cannot start the GPU behind /dev/{path.name}.",
            action="Drain the node and power-cycle it. If the GPU stays missing, have it serviced.",
            text=f"NVML lists {len(gpus)} GPUs, and opening /dev/{path.name} gives an I/O error",
        )
        # A file with no GPU behind it gives ENODEV instead, and another job's GPU gives EPERM.
        for path in others
        if _open_error(path) == errno.EIO
    ]


def _open_error(path: Path) -> int | None:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError as error:
        return error.errno
    return None


class _Gpu:
    def __init__(self, nvml: ModuleType, index: int) -> None:
        self._nvml = nvml
        self._index = str(index)
        self.device = Device(self._index)
        self.file_name: str | None = None
        self.problems: list[Problem] = []
        try:
            self._handle = nvml.nvmlDeviceGetHandleByIndex(index)
            self._inspect()
        except nvml.NVMLError as error:
            if error.value == nvml.NVML_ERROR_NO_PERMISSION:
                return
            self.device = Device(self._index, lost=True)
            self._report("lost", f"no longer answers: {error}", f"NVML: {error}")

    def _inspect(self) -> None:
        pci = self._ask("nvmlDeviceGetPciInfo")
        mig = bool((self._ask("nvmlDeviceGetMigMode") or [0])[0])
        action = self._recovery_action()
        if (minor := self._ask("nvmlDeviceGetMinorNumber")) is not None:
            self.file_name = f"nvidia{minor}"
        self.device = Device(
            self._index,
            model=_text(self._ask("nvmlDeviceGetName")),
            bus=bus_id(_text(pci.busId)) if pci else "",
            uuids=(_text(self._ask("nvmlDeviceGetUUID")), *(self._mig_uuids() if mig else ())),
            mig=mig,
            cleared=action == 0,
        )
        need, remedy = RECOVERY_ACTIONS.get(action or 0, ("", NOTHING))
        if remedy is not NOTHING:
            what, text = f"needs {need}, says its driver", f"recovery action {action}"
            self._report("recovery_needed", what, text, cause=remedy.cause, action=remedy.action)
        uncorrected, since_reset = self._nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, self._nvml.NVML_VOLATILE_ECC
        if errors := self._ask("nvmlDeviceGetTotalEccErrors", uncorrected, since_reset):
            self._report(
                "ecc_uncorrectable",
                "has had uncorrectable memory errors since its last reset",
                f"volatile uncorrectable ECC errors: {errors}",
                count=errors,
                # The count stays after an error that the driver has contained.
                cause=None if self.device.cleared else Cause.DEVICE_HARDWARE_FAULT,
            )
        _, _, pending, failed = self._ask("nvmlDeviceGetRemappedRows") or (0, 0, 0, 0)
        if failed:
            self._report(
                "row_remap_failed",
                "could not remap a bad row of its memory",
                "remapping failure occurred",
                action="Drain the node and have the GPU replaced.",
            )
        elif pending:
            self._report(
                "row_remap_pending",
                "will remap a bad row of its memory at its next reset",
                "remapping pending",
                cause=None,
                action="Reset the GPU when it is next idle.",
            )

    def _mig_uuids(self) -> Iterator[str]:
        for slot in range(self._ask("nvmlDeviceGetMaxMigDeviceCount") or 0):
            if instance := self._ask("nvmlDeviceGetMigDeviceHandleByIndex", slot):
                yield _text(_optional(self._nvml, "nvmlDeviceGetUUID", instance))

    def _recovery_action(self) -> int | None:
        fields = self._ask("nvmlDeviceGetFieldValues", [RECOVERY_ACTION_FIELD])
        return fields[0].value.uiVal if fields and fields[0].nvmlReturn == 0 else None

    def _ask(self, function: str, *arguments: object) -> Any:
        """None where this GPU or driver has no answer. Raises only if the GPU is gone."""
        try:
            return getattr(self._nvml, function)(self._handle, *arguments)
        except self._nvml.NVMLError as error:
            if error.value in (self._nvml.NVML_ERROR_GPU_IS_LOST, self._nvml.NVML_ERROR_RESET_REQUIRED):
                raise
            return None

    def _report(self, code: str, what: str, text: str, **details: Any) -> None:
        summary, text = f"GPU {self._index} {what}.", f"GPU {self._index}: {text}"
        self.problems.append(Problem(device=self._index, code=code, summary=summary, text=text, **details))


def _optional(nvml: ModuleType, function: str, *arguments: object) -> Any:
    try:
        return getattr(nvml, function)(*arguments)
    except nvml.NVMLError:
        return None


def _text(value: str | bytes | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""
