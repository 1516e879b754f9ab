"""What one look at a vendor's devices found."""

import re
from dataclasses import dataclass

from rayvitals.causes import Cause, DeviceState, Vendor

#: Stands for the device when no single one is meant.
ALL = "all"
#: The code for a device that has a device file, and that the vendor's library leaves out.
NOT_LISTED = "not_listed"
DRAIN = "Drain the node, then reset the device or reboot. If it comes back, have the device replaced."


@dataclass(frozen=True)
class Device:
    index: str
    model: str = ""
    bus: str = ""
    #: Its own UUID, then those of its MIG instances.
    uuids: tuple[str, ...] = ()
    mig: bool = False
    lost: bool = False
    #: The driver states that it needs no reset or reboot. Older drivers cannot say.
    cleared: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name in (self.index, self.bus, *self.uuids) if name)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Apart from its count, these become the fields of a DeviceFault."""

    device: str = ALL
    code: str
    #: None for a harmless one.
    cause: Cause | None = Cause.DEVICE_HARDWARE_FAULT
    summary: str
    action: str = DRAIN
    text: str
    #: The problem is reported again when this grows.
    count: int = 1


@dataclass(frozen=True)
class Reading:
    vendor: Vendor
    devices: tuple[Device, ...] = ()
    problems: tuple[Problem, ...] = ()
    driver: str | None = None
    #: The newest CUDA that the driver supports, as (major, minor).
    cuda: tuple[int, int] | None = None
    #: Why devices that seem to be here cannot be looked at. That is no fault of theirs.
    obstacle: str = ""
    #: The library is installed, and there is no device for it to serve.
    library_only: bool = False

    def states(self) -> dict[str, DeviceState]:
        faulty = {problem.device for problem in self.problems if problem.cause}
        states = {
            device.index: DeviceState.UNHEALTHY if faulty & {device.index, ALL} else DeviceState.HEALTHY
            for device in self.devices
        }
        return states | {device.index: DeviceState.MISSING for device in self.devices if device.lost}


def bus_id(text: str) -> str:
    """One spelling of a PCI address. NVML pads the domain, and Xid lines leave out the function."""
    found = re.search(r"\b([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2})", text.lower())
    return f"{int(found[1], 16):04x}:{found[2]}" if found else ""
