"""Ascend NPUs, through `npu-smi info`."""

import re
from itertools import pairwise
from pathlib import Path

from rayvitals.causes import Cause, Vendor
from rayvitals.sources.devices.child import tool_output
from rayvitals.sources.devices.reading import Device, Problem, Reading, bus_id

TOOL = "npu-smi"
DEVICE_FILES = "dev/davinci[0-9]*"
# Each chip has two rows: "| NPU Name | Health |", then "| Chip [its device id] | Bus-Id |".
CARD_ROW = re.compile(r"\|\s*(\d+)\s+(\S+)\s*\|\s*([A-Za-z]+)\s*\|")
CHIP_ROW = re.compile(r"\|\s*(\d+)(?:\s+(\d+))?\s*\|\s*(\S+)\s*\|")
HEALTH = {
    "warning": ("has a minor alarm", None),
    "alarm": ("has a major alarm", Cause.DEVICE_HARDWARE_FAULT),
    "critical": ("has a critical alarm", Cause.DEVICE_HARDWARE_FAULT),
    "unknown": ("is absent or has not started", Cause.DEVICE_HARDWARE_FAULT),
}


def read(root: Path) -> Reading:
    if not any(root.glob(DEVICE_FILES)):
        return Reading(Vendor.ASCEND)
    output = tool_output(TOOL, "info", also_in="/usr/local/sbin:/usr/local/bin")
    if output is None:
        return Reading(Vendor.ASCEND, obstacle="npu-smi is not installed; mount or install it.")
    return parse(output)


def parse(output: str) -> Reading:
    devices, problems = [], []
    for upper, lower in pairwise(line.strip() for line in output.splitlines()):
        if not (card := CARD_ROW.match(upper)) or not (chip := CHIP_ROW.match(lower)):
            continue
        index, health = chip[2] or card[1], card[3].lower()
        devices.append(Device(index, model=card[2], bus=bus_id(chip[3]), lost=health == "unknown"))
        if health in HEALTH:
            meaning, cause = HEALTH[health]
            problems.append(
                Problem(
                    device=index,
                    code=f"health_{health}",
                    cause=cause,
                    summary=f"NPU {index} {meaning}.",
                    action=f"`npu-smi info -t health -i {card[1]} -c {chip[1]}` gives the error code. "
                    "Drain the node if the alarm stays.",
                    text=" ".join(upper.split()),
                )
            )
    if not devices:
        return _unreadable(" ".join(output.split())[:300])
    version = re.search(r"Version:\s*([\w.]+)", output)
    return Reading(Vendor.ASCEND, tuple(devices), tuple(problems), driver=version[1] if version else None)


def _unreadable(text: str) -> Reading:
    if not re.search(r"dcmi mod\w+ initiali[sz]ed? failed", text, re.IGNORECASE):
        return Reading(Vendor.ASCEND, obstacle=f"npu-smi listed no device: {text}")
    problem = Problem(
        code="dcmi_init",
        cause=Cause.DEVICE_INIT_FAILED,
        summary="The Ascend driver's management interface would not initialise.",
        action="Check that the driver is loaded, and that no other container holds these NPUs.",
        text=text,
    )
    return Reading(Vendor.ASCEND, problems=(problem,))
