"""AMD GPUs, through amd-smi, or for the inventory alone the older rocm-smi."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from rayvitals.causes import Vendor
from rayvitals.sources.devices.child import tool_output
from rayvitals.sources.devices.reading import Device, Problem, Reading, bus_id

TOOL = "amd-smi"
DEVICE_FILES = "dev/kfd"
ROCM_BIN = "/opt/rocm/bin"


def read(root: Path) -> Reading:
    if not any(root.glob(DEVICE_FILES)):
        return Reading(Vendor.AMD)
    if (listing := tool_output(TOOL, "list", "--json", also_in=ROCM_BIN)) is not None:
        errors = tool_output(TOOL, "metric", "--ecc", "--json", also_in=ROCM_BIN)
        driver = tool_output(TOOL, "static", "--driver", "--json", also_in=ROCM_BIN)
        return parse_amd_smi(listing, errors or "", driver or "")
    listing = tool_output("rocm-smi", "--showbus", "--showdriverversion", "--json", also_in=ROCM_BIN)
    # Any machine with AMD graphics has /dev/kfd, so without ROCm's tools there is nothing to say.
    return Reading(Vendor.AMD) if listing is None else parse_rocm_smi(listing)


def parse_amd_smi(listing: str, errors: str, driver: str) -> Reading:
    devices = []
    for index, gpu in _gpus(listing).items():
        uuids = (str(uuid),) if (uuid := _field(gpu, "uuid")) else ()
        devices.append(Device(index, bus=bus_id(str(_field(gpu, "bdf"))), uuids=uuids))
    if not devices:
        return Reading(Vendor.AMD, obstacle=f"amd-smi listed no device: {listing[:300]}")
    # In each of these pairs, the second name is ROCm 6.0's.
    counts = {
        index: _field(gpu, "ecc", "total_uncorrectable_count") or _field(gpu, "ecc", "total_uncorrectable")
        for index, gpu in _gpus(errors).items()
    }
    problems = tuple(
        Problem(
            device=index,
            code="ecc_uncorrectable",
            summary=f"GPU {index} has had uncorrectable errors since its driver was loaded.",
            text=f"GPU {index}: total_uncorrectable_count {count}",
            count=count,
        )
        for index, count in counts.items()
        if isinstance(count, int) and count
    )
    first = _field(next(iter(_gpus(driver).values()), None), "driver")
    version = _field(first, "version") or _field(first, "driver_version")
    return Reading(Vendor.AMD, tuple(devices), problems, driver=str(version) if version else None)


def parse_rocm_smi(listing: str) -> Reading:
    cards = _json(listing)
    devices = tuple(
        Device(name.removeprefix("card"), bus=bus_id(str(_field(cards, name, "PCI Bus"))))
        for name in (cards if isinstance(cards, dict) else ())
        if re.fullmatch(r"card\d+", name)
    )
    if not devices:
        return Reading(Vendor.AMD, obstacle=f"rocm-smi listed no device: {listing[:300]}")
    return Reading(Vendor.AMD, devices, driver=_field(cards, "system", "Driver version"))


def _gpus(output: str) -> dict[str, Any]:
    match _json(output):
        # Newer releases wrap the list.
        case [*gpus] | {"gpu_data": [*gpus]}:
            return {str(gpu["gpu"]): gpu for gpu in gpus if _field(gpu, "gpu") is not None}
    return {}


def _json(output: str) -> Any:
    """The first JSON value that starts a line; warnings may come before and after it."""
    for start in re.finditer(r"^[\[{]", output, re.MULTILINE):
        with suppress(ValueError):
            return json.JSONDecoder().raw_decode(output, start.start())[0]
    return None


def _field(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return None if value == "N/A" else value
