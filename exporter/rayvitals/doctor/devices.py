"""Device health, visibility, first use, and the driver against the framework."""

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rayvitals.causes import Cause, Vendor, advice
from rayvitals.doctor.check import Check, Status
from rayvitals.doctor.first_use import use_devices
from rayvitals.rules.precedence import strongest
from rayvitals.sources.devices.child import Child
from rayvitals.sources.devices.reading import Reading
from rayvitals.sources.devices.source import NO_DEVICES
from rayvitals.sources.devices.survey import Survey
from rayvitals.sources.rule_files import load_rulebook

VISIBLE_DEVICES = {
    Vendor.NVIDIA: ("CUDA_VISIBLE_DEVICES",),
    Vendor.ASCEND: ("ASCEND_RT_VISIBLE_DEVICES",),
    Vendor.AMD: ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
}
HIDES_ALL = ("", "-1", "NoDevFiles")


def survey_devices(deadline: float) -> list[Reading]:
    if sys.platform != "linux":
        return [Reading(Vendor.UNKNOWN, obstacle="Device health needs Linux.")]
    survey = Survey(Path("/"))
    survey.finished(wait=deadline)
    return survey.readings(deadline)


def check_devices(readings: list[Reading], env: Mapping[str, str], deadline: float) -> Iterator[Check]:
    if not any(reading.devices or reading.problems or reading.obstacle for reading in readings):
        yield Check("devices", Status.INFO, NO_DEVICES)
    for reading in readings:
        if reading.obstacle:
            yield Check("devices", Status.WARNING, reading.obstacle)
        for problem in reading.problems:
            status = Status.FAILED if problem.cause else Status.WARNING
            yield Check("devices", status, f"{problem.summary} ({problem.text})", problem.action)
        if not reading.devices:
            continue
        if not any(problem.cause for problem in reading.problems):
            yield Check("devices", Status.OK, _inventory(reading))
        settings = {name: env[name] for name in VISIBLE_DEVICES.get(reading.vendor, ()) if name in env}
        yield from (_visible(reading, name, value) for name, value in settings.items())
        if not any(value.strip() in HIDES_ALL for value in settings.values()):
            yield from _first_use(reading, deadline)


def _inventory(reading: Reading) -> str:
    models = ", ".join(sorted({device.model for device in reading.devices})) or "model unknown"
    split = sum(device.mig for device in reading.devices)
    mig = f", {split} in MIG mode" if split else ""
    return f"{len(reading.devices)} {reading.vendor} ({models}){mig}, driver {reading.driver or 'unknown'}."


def _visible(reading: Reading, name: str, value: str) -> Check:
    setting, fix = f"{name}={value!r}", f"Unset {name}, or list only devices that are here, once each."
    if value.strip() in HIDES_ALL:
        return Check("visible_devices", Status.WARNING, f"{setting} hides every device.", fix)
    entries = [entry.strip() for entry in value.split(",") if entry.strip()]
    indexes = {*map(str, range(len(reading.devices))), *(device.index for device in reading.devices)}
    # A UUID is left for the first use to judge: it may be shortened, and has several spellings.
    if absent := [entry for entry in entries if entry.isdigit() and entry not in indexes]:
        summary = f"{setting} names device {', '.join(absent)}, but there are {len(reading.devices)}."
        return Check("visible_devices", Status.FAILED, summary, fix)
    if len(set(entries)) < len(entries):
        return Check("visible_devices", Status.FAILED, f"{setting} names a device twice.", fix)
    return Check("visible_devices", Status.OK, f"{setting}.")


def _first_use(reading: Reading, deadline: float) -> Iterator[Check]:
    result = _try_devices(reading.vendor, 0, deadline)
    if "framework" not in result and "done" in result:
        summary = f"No torch built for {reading.vendor} is installed, so no device was initialised."
        yield Check("device_init", Status.WARNING, summary, "Run this in the environment of your jobs.")
        return
    if result.get("cuda") and reading.cuda:
        yield _driver_against_framework(reading.cuda, result["framework"], result["cuda"], "done" in result)
    if result.get("count") == 0:
        summary = f"{result['framework']} sees none of the {len(reading.devices)} devices."
        yield Check("device_init", Status.FAILED, summary, advice(Cause.DEVICE_NOT_VISIBLE))
    elif "done" in result:
        summary = f"All {result['count']} visible devices initialise with {result['framework']}."
        yield Check("device_init", Status.OK, summary)
    # An error can spoil the whole process, so the devices after it get a new one.
    while "done" not in result:
        yield _failure(result)
        if "trying" not in result or result["trying"] + 1 == result["count"]:
            return
        result = _try_devices(reading.vendor, result["trying"] + 1, deadline)


def _try_devices(vendor: Vendor, first: int, deadline: float) -> dict[str, Any]:
    child = Child(use_devices, str(vendor), str(first))
    seen = 1
    # The deadline is for each step, not for all the devices together.
    while not (finished := child.finished(wait=deadline)) and len(child.lines) > seen:
        seen = len(child.lines)
    result = {name: value for line in child.lines[1:] for name, value in json.loads(line).items()}
    status = child.end(wait=1)
    silence = f"the process ended with status {status}" if finished else f"no answer in {deadline:g} s"
    return {"error": silence, **result}


def _failure(result: dict[str, Any]) -> Check:
    finding = strongest(load_rulebook()[0].scan(f"{result['error']}\n"))
    what = f"Visible device {result['trying']}" if "trying" in result else "The framework"
    # In exclusive mode a device that is at work refuses a second process.
    status = Status.WARNING if finding and finding.cause == Cause.DEVICE_BUSY else Status.FAILED
    fix = finding.advice if finding else advice(Cause.DEVICE_INIT_FAILED)
    return Check("device_init", status, f"{what} did not initialise: {result['error']}", fix)


def _driver_against_framework(supported: tuple[int, int], framework: str, built: str, works: bool) -> Check:
    summary = f"{framework} is built for CUDA {built}; the driver supports {supported[0]}.{supported[1]}."
    # Any driver of a major version runs its later minor ones, and a compatibility package can do more.
    if works or int(built.split(".")[0]) <= supported[0]:
        return Check("driver", Status.OK, summary)
    fix = f"Upgrade the driver, or use a build for CUDA {supported[0]}."
    return Check("driver", Status.FAILED, summary, fix)
