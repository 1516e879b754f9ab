"""What each NVIDIA Xid means, and what to do. The classes follow NVIDIA's Xid catalogue."""

import re
from typing import NamedTuple

from rayvitals.causes import Cause


class Remedy(NamedTuple):
    cause: Cause | None
    action: str


NOTHING = Remedy(None, "Nothing needs doing.")
LOOK_UP = Remedy(None, "If jobs fail at the same time, look this code up in NVIDIA's Xid catalogue.")
FIX_APPLICATION = Remedy(
    Cause.DEVICE_KERNEL_FAULT,
    "Restart the application, and look for the bug with compute-sanitizer. "
    "Suspect the GPU only if different programs fail on it alone.",
)
RESTART = Remedy(Cause.DEVICE_HARDWARE_FAULT, "Restart the application, and reset the GPU when it is idle.")
RESET = Remedy(Cause.DEVICE_HARDWARE_FAULT, "Drain the GPU and reset it (nvidia-smi -r), or reboot the node.")
REBOOT = Remedy(Cause.DEVICE_HARDWARE_FAULT, "Drain the node and reboot it. If it recurs, have it serviced.")
CHECK_LINKS = Remedy(
    Cause.DEVICE_HARDWARE_FAULT, "Drain the node and reset its GPUs. If it recurs, have the links checked."
)

#: What the driver asks for, by the number that it gives both to NVML and in Xid 154.
RECOVERY_ACTIONS = {
    0: ("no recovery", NOTHING),
    1: ("a reset", RESET),
    2: ("a reboot of the node", REBOOT),
    3: (
        "its peer-to-peer traffic stopped",
        Remedy(None, "End the jobs that share memory with this GPU, and ask nvidia-smi -q again."),
    ),
    4: ("a drain and a reset", RESET),
    5: ("its IMEX domain recovered", Remedy(None, "Check the nvidia-imex service on the domain's nodes.")),
    6: ("a reset of its bus", REBOOT),
    7: ("a reboot of the whole system", REBOOT),
}

_ENGINE_ERRORS = (39, 40, 41, 60, 68, 70, 71, 72, 75, 76, 77, *range(82, 87), 88, 89, *range(96, 106))
XIDS: dict[int, tuple[str, Remedy]] = {
    **dict.fromkeys((*_ENGINE_ERRORS, *range(126, 136), 139), ("a copy or media error", FIX_APPLICATION)),
    **dict.fromkeys((11, 25, 32, 80), ("a corrupt command stream", FIX_APPLICATION)),
    **dict.fromkeys((13, 69), ("an exception in a kernel", FIX_APPLICATION)),
    **dict.fromkeys(
        (37, 38, 44, 66, 67, 93, 106, 107, 121, 137, 141, 152, 153, 157, 160, 161), ("a notice", NOTHING)
    ),
    **dict.fromkeys((74, 136, *range(144, 151), 155), ("an NVLink error", CHECK_LINKS)),
    **dict.fromkeys((46, 109, 158), ("a timeout inside the GPU", RESET)),
    **dict.fromkeys((62, 119, 120), ("a failure of the GPU's firmware", RESET)),
    **dict.fromkeys((48, 95, 140), ("an uncorrectable memory error", RESET)),
    # The catalogue gives no action for these. Xid 48 or 154 comes beside them if one is needed.
    **dict.fromkeys((169, 175), ("a halt of one of its controllers", LOOK_UP)),
    **dict.fromkeys((171, 172), ("the details of an uncorrectable memory error", LOOK_UP)),
    167: ("a fatal PCIe timeout", LOOK_UP),
    173: ("a failure of its link to the CPU", LOOK_UP),
    8: ("a kernel that stopped making progress", FIX_APPLICATION),
    31: ("an illegal memory access", FIX_APPLICATION),
    43: ("a program stopped after its own fault", NOTHING),
    45: ("clean-up after a program was ended", NOTHING),
    54: ("no auxiliary power", Remedy(Cause.DEVICE_HARDWARE_FAULT, "Have the GPU's power cables checked.")),
    63: ("a bad row of memory marked for remapping", NOTHING),
    64: ("a failure to remap bad memory", RESET),
    79: ("it has fallen off the bus", REBOOT),
    92: ("many corrected memory errors", NOTHING),
    94: ("an uncorrectable memory error, contained to one program", RESTART),
    110: ("a security fault", RESET),
    143: ("a failure to initialise", RESET),
    151: ("a key rotation error", REBOOT),
    156: ("a part of the GPU was retired", RESET),
}


def explain_xid(code: int, text: str) -> tuple[str, Remedy]:
    if code == 154 and (needed := re.search(r" to (0x[0-9a-f]+) \(([^)]*)\)", text)):
        _, remedy = RECOVERY_ACTIONS.get(int(needed[1], 16), ("", LOOK_UP))
        return f"the driver's recovery action is now '{needed[2]}'", remedy
    if 144 <= code <= 150 and re.search(r"\bNon-?fatal\b", text, re.IGNORECASE):
        return "a non-fatal NVLink error", LOOK_UP
    return XIDS.get(code, ("an error of a kind that is not known here", LOOK_UP))
