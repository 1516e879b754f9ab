"""One look at every vendor's devices, by a helper process under a deadline."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import msgspec

from rayvitals.causes import Cause, Vendor
from rayvitals.sources.devices import amd, ascend, nvidia
from rayvitals.sources.devices.child import Child
from rayvitals.sources.devices.reading import Problem, Reading


class VendorModule(Protocol):
    TOOL: str
    #: A glob below the root.
    DEVICE_FILES: str

    def read(self, root: Path) -> Reading:
        """May hang, or end the process."""


VENDORS: dict[Vendor, VendorModule] = {Vendor.NVIDIA: nvidia, Vendor.ASCEND: ascend, Vendor.AMD: amd}


def read_every_vendor(root: str) -> Iterator[Reading]:
    for vendor, module in VENDORS.items():
        try:
            yield module.read(Path(root))
        except Exception as error:
            yield Reading(vendor, obstacle=f"Could not use {module.TOOL}: {error!r}")


class Survey(Child):
    def __init__(self, root: Path) -> None:
        super().__init__(read_every_vendor, str(root.absolute()))

    def readings(self, deadline: float) -> list[Reading]:
        """Call when it has finished or the deadline has passed. Ends the helper."""
        hung = not self.finished()
        readings = [msgspec.json.decode(line, type=Reading) for line in self.lines[1:]]
        status = self.end(wait=0 if hung else 0.05)
        if len(readings) == len(VENDORS):
            return readings
        vendor, module = list(VENDORS.items())[len(readings)]
        if not self.lines:
            return [Reading(vendor, obstacle=f"The helper process did not start (status {status}).")]
        tool, code = module.TOOL, module.TOOL.lower().replace("-", "_")
        if hung:
            problem = Problem(
                code=f"{code}_hang",
                summary=f"{tool} hangs, so a device or its driver is stuck.",
                text=f"{tool} gave no answer in {deadline:g} s",
            )
        else:
            problem = Problem(
                code=f"{code}_exit",
                cause=Cause.DEVICE_INIT_FAILED,
                summary=f"{tool} ends the process that calls it.",
                action="Drain the node, then reload the driver or reboot.",
                text=f"The process that called {tool} ended with status {status}",
            )
        # SIGINT, SIGKILL and SIGTERM come from outside (an OOM kill, a job's end), not from a driver.
        if not hung and status in (-2, -9, -15):
            return readings
        return [*readings, Reading(vendor, problems=(problem,))]
