"""Faults that a device reports, and the workers that they hit."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from rayvitals.causes import Cause, DeviceState, Role
from rayvitals.diagnosis.node.incident_log import IncidentLog, tidy
from rayvitals.diagnosis.node.state import ProcessRecord, State
from rayvitals.events import DeviceErrorCounted, DevicesCounted
from rayvitals.facts import DeviceFault, DeviceInventory
from rayvitals.incident import Evidence

REMEMBERED = 64
#: The code of the kernel's word that a device has been reset and works again.
ALL_CLEAR = "recovered"
#: A worker may only notice at its next synchronisation.
FAULT_SECONDS = 120.0
#: And a device may only be found faulty by the poll that a worker's failure sets off.
LATE_SECONDS = 30.0
#: How a broken device looks from inside the process that uses it.
LOOKALIKES = frozenset(
    {
        Cause.DEVICE_KERNEL_FAULT,
        Cause.DEVICE_HARDWARE_FAULT,
        Cause.DEVICE_INIT_FAILED,
        Cause.DEVICE_NOT_VISIBLE,
        Cause.DEVICE_BUSY,
        Cause.COLLECTIVE_TIMEOUT,
        Cause.COLLECTIVE_CRASH,
    }
)
#: And how it may look where the kernel named the very process.
IF_NAMED = frozenset({Cause.APPLICATION_ERROR, Cause.NATIVE_CRASH, Cause.EXITED, Cause.UNKNOWN})


def on_fault(log: IncidentLog, fault: DeviceFault) -> None:
    if fault.code == ALL_CLEAR:
        for earlier, incident_id in log.state.device_faults:
            if (earlier.vendor, earlier.device) == (fault.vendor, fault.device):
                log.amend(incident_id, fault.time, recovered=True)
        return
    log.events.append(
        DeviceErrorCounted(time=fault.time, vendor=fault.vendor, device=fault.device, code=fault.code)
    )
    if fault.cause is None:
        return
    incident_id = None
    if fault.cause is not Cause.DEVICE_KERNEL_FAULT:
        incident_id = log.report(
            None,
            time=fault.time,
            cause=fault.cause,
            dedup_key=f"{fault.vendor} {fault.device}",
            fold_at_once=True,
            device=fault.device,
            summary=fault.summary,
            advice=fault.action,
            evidence=(Evidence(fault.source, fault.text),),
        )
    _remember(log.state, fault, incident_id)
    if fault.cause is Cause.DEVICE_HARDWARE_FAULT:
        _blame_earlier_failures(log, fault, incident_id)


def on_inventory(log: IncidentLog, inventory: DeviceInventory) -> None:
    log.state.vendors_without_devices.discard(inventory.vendor)
    counts = Counter(inventory.states.values())
    by_state = {state: counts[state] for state in DeviceState}
    log.events.append(DevicesCounted(time=inventory.time, vendor=inventory.vendor, counts=by_state))
    all_healthy = set(inventory.states.values()) == {DeviceState.HEALTHY}
    for fault, incident_id in log.state.device_faults:
        healthy = all_healthy or inventory.states.get(fault.device) is DeviceState.HEALTHY
        if fault.vendor is inventory.vendor and healthy and inventory.time > fault.time:
            log.amend(incident_id, inventory.time, recovered=True)


def blame(state: State, process: ProcessRecord, time: float, fields: dict[str, Any]) -> dict[str, Any]:
    """Rewrites an incident's fields if the device was at fault, not the process."""
    recent = [pair for pair in state.device_faults if -1 <= time - pair[0].time <= FAULT_SECONDS]
    told: tuple[Evidence, ...] = ()
    for fault, incident_id in sorted(recent, key=lambda pair: -pair[0].time):
        named = fault.victim_pid == process.pid and fault.time >= process.started
        incident = state.incidents.get(incident_id or "")
        devices = () if incident is not None and incident.recovered else process.devices
        if not _fits(fault, fields["cause"], named, devices):
            continue
        if fault.cause is Cause.DEVICE_HARDWARE_FAULT:
            return fields | _blamed(fault, incident_id, fields["summary"], fields["evidence"])
        if named and not told:
            told = (Evidence(fault.source, fault.text),)
    return fields | {"evidence": (*told, *fields["evidence"])}


def _blame_earlier_failures(log: IncidentLog, fault: DeviceFault, fault_id: str | None) -> None:
    for incident in list(log.state.incidents.values()):
        # One that stands for several processes is not this device's alone.
        of_one_process = incident.pid is not None and len(incident.pids) <= 1
        recent = -FAULT_SECONDS <= fault.time - (incident.last_time or 0) <= LATE_SECONDS
        if not of_one_process or not recent or incident.caused_by is not None:
            continue
        devices = [incident.device] if incident.device else []
        if _fits(fault, incident.cause, fault.victim_pid == incident.pid, devices):
            changes = _blamed(fault, fault_id, incident.summary, incident.evidence)
            changes |= {"role": Role.CASCADE, "evidence": tidy(changes["evidence"])}
            log.amend(incident.id, max(fault.time, incident.last_time or 0), **changes)


def _fits(fault: DeviceFault, cause: Cause, named: bool, devices: Collection[str]) -> bool:
    on_device = not {fault.device, *fault.aliases}.isdisjoint(devices)
    return (named and cause in IF_NAMED) or ((named or on_device) and cause in LOOKALIKES)


def _blamed(
    fault: DeviceFault, fault_id: str | None, summary: str, evidence: tuple[Evidence, ...]
) -> dict[str, Any]:
    return {
        "cause": Cause.DEVICE_HARDWARE_FAULT,
        "caused_by": fault_id,
        "device": fault.device,
        "summary": f"{summary} The hardware was at fault: {fault.summary}",
        "advice": fault.action,
        "evidence": (Evidence(fault.source, fault.text), *evidence),
    }


def _remember(state: State, fault: DeviceFault, incident_id: str | None) -> None:
    """A flood of one code, or of the application's faults, must not push out an open incident."""
    others = [pair for pair in state.device_faults if _dedup_key(pair[0]) != _dedup_key(fault)]
    state.device_faults = [*others, (fault, incident_id)]
    if len(state.device_faults) > REMEMBERED:
        state.device_faults.remove(min(state.device_faults, key=lambda pair: pair[1] is not None))


def _dedup_key(fault: DeviceFault) -> tuple[object, ...]:
    return fault.vendor, fault.device, fault.code, fault.victim_pid
