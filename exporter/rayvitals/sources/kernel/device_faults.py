"""Device faults in the kernel's records: NVIDIA's Xid and SXid, and amdgpu's."""

import re
from dataclasses import replace

from rayvitals.causes import Cause, Vendor
from rayvitals.facts import DeviceFault
from rayvitals.sources.devices.reading import DRAIN, bus_id
from rayvitals.sources.devices.source import RECOVERED
from rayvitals.sources.kernel.xids import CHECK_LINKS, NOTHING, REBOOT, Remedy, explain_xid

# Each is anchored, since a process chooses its own name and the kernel quotes that in other records.
XID = re.compile(r"NVRM: Xid \(([^)]*)\): (\d{1,3})\b(?:, pid='?(\d{1,9}))?")
SXID = re.compile(r"nvidia-(nvswitch\d+): SXid \([^)]*\): (\d{1,5}), (Fatal|Non-fatal)")
OFF_THE_BUS = re.compile(r"NVRM: (?:The NVIDIA )?GPU (?:at )?(\S+).*fallen off the bus", re.DOTALL)
INIT_FAILED = re.compile(r"NVRM: GPU (\S+) RmInitAdapter failed!")
AMDGPU = re.compile(r"amdgpu ([0-9a-f:.]+): ")
AMD_PROCESS = re.compile(r"\b[Pp]rocess .{0,32}? ?pid (\d{1,9})")

_HARDWARE = Remedy(Cause.DEVICE_HARDWARE_FAULT, DRAIN)
_APPLICATION = Remedy(
    Cause.DEVICE_KERNEL_FAULT, "Restart the application, and look for the bug in its kernels."
)
AMD_FAULTS = (
    (r"page fault \(src_id|GPU fault detected", "page_fault", "an illegal memory access", _APPLICATION),
    (r"ring \S+ timeout", "ring_timeout", "a kernel that stopped making progress", _APPLICATION),
    (
        r"uncorrectable hardware error\(|\b[1-9]\d* (?:new )?uncorrectable hardware errors",
        "ras_uncorrectable",
        "an uncorrectable hardware error",
        _HARDWARE,
    ),
    (r"GPU reset(?:\(\d+\))? failed|GPU Recovery Failed", "reset_failed", "a reset that failed", REBOOT),
    (r"device lost from bus", "lost", "that it has fallen off the bus", REBOOT),
    (r"GPU reset begin", "reset", "a hang or fault that forced a reset", _HARDWARE),
    (r"GPU reset(?:\(\d+\))? succeeded", RECOVERED, "that its reset succeeded", NOTHING),
)


def device_fault(text: str, time: float, source: str) -> DeviceFault | None:
    """The fault in one record. Its device is a PCI address or a switch, and its pid is the host's."""

    def fault(vendor: Vendor, device: str, code: str, what: str, remedy: Remedy) -> DeviceFault:
        return DeviceFault(
            time=time,
            source=source,
            vendor=vendor,
            device=device or "unknown",
            code=code,
            cause=remedy.cause,
            summary=what,
            action=remedy.action,
            text=text,
        )

    if xid := XID.match(text):
        meaning, remedy = explain_xid(int(xid[2]), text)
        code = RECOVERED if xid[2] == "154" and remedy is NOTHING else f"xid_{xid[2]}"
        found = fault(Vendor.NVIDIA, bus_id(xid[1]), code, f"Xid {xid[2]}: {meaning}", remedy)
        return replace(found, victim_pid=int(xid[3] or 0) or None)
    if sxid := SXID.match(text):
        what = f"SXid {sxid[2]}: a {sxid[3].lower()} NVSwitch error"
        return fault(
            Vendor.NVIDIA, sxid[1], f"sxid_{sxid[2]}", what, CHECK_LINKS if sxid[3] == "Fatal" else NOTHING
        )
    if gone := OFF_THE_BUS.match(text):
        return fault(Vendor.NVIDIA, bus_id(gone[1]), "off_the_bus", "that it has fallen off the bus", REBOOT)
    if dead := INIT_FAILED.match(text):
        return fault(
            Vendor.NVIDIA, bus_id(dead[1]), "adapter_init", "that its driver could not start it", REBOOT
        )
    if amd := AMDGPU.match(text):
        for pattern, code, what, remedy in AMD_FAULTS:
            if re.search(pattern, AMD_PROCESS.split(text)[0]):
                return with_amd_victim(fault(Vendor.AMD, bus_id(amd[1]), code, what, remedy), text)
    return None


def with_amd_victim(fault: DeviceFault, text: str) -> DeviceFault:
    """amdgpu names the process in the fault's own record or, in newer kernels, in the next."""
    amd, process = AMDGPU.match(text), AMD_PROCESS.search(text)
    if amd and process and bus_id(amd[1]) == fault.device and fault.victim_pid is None:
        return replace(fault, victim_pid=int(process[1]) or None)
    return fault
