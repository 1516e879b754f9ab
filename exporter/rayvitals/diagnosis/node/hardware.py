"""Faults that a device reports, and the workers that they hit."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

from rayvitals.causes import Cause, DeviceState, Family, Role
from rayvitals.diagnosis.node.incident_log import IncidentLog, tidy
from rayvitals.diagnosis.node.state import Draft, ProcessRecord, State
from rayvitals.events import DeviceErrorCounted, DevicesCounted
from rayvitals.facts import DeviceFault, DeviceInventory
from rayvitals.incident import Evidence, Incident

REMEMBERED = 64
#: The code of the kernel's record that a device has been reset and works again.
ALL_CLEAR = "recovered"
#: A worker may only notice at its next synchronisation.
FAULT_SECONDS = 120.0
#: And a device may only be found faulty by the poll that a worker's failure sets off.
LATE_SECONDS = 30.0

Blamed = TypeVar("Blamed", Draft, Incident)


def on_fault(log: IncidentLog, fault: DeviceFault) -> None:
    if fault.code == ALL_CLEAR:
        for earlier, incident_id in log.state.device_faults:
            if (earlier.vendor, earlier.device) == (fault.vendor, fault.device):
                log.recover(incident_id, fault.time)
        return
    counted = DeviceErrorCounted(time=fault.time, vendor=fault.vendor, device=fault.device, code=fault.code)
    log.events.append(counted)
    if fault.cause is None:
        return
    incident_id = None
    if fault.cause is not Cause.DEVICE_KERNEL_FAULT:
        draft = Draft(
            cause=fault.cause,
            dedup_key=f"{fault.vendor} {fault.device}",
            fold_at_once=True,
            device=fault.device,
            summary=fault.summary,
            advice=fault.action,
            evidence=(Evidence(fault.source, fault.text),),
        )
        incident_id = log.report(None, draft, fault.time)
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
            log.recover(incident_id, inventory.time)


def blame(state: State, process: ProcessRecord, draft: Draft, time: float) -> Draft:
    """Rewrites the draft if the device was at fault, not the process."""
    recent = [pair for pair in state.device_faults if -1 <= time - pair[0].time <= FAULT_SECONDS]
    told: tuple[Evidence, ...] = ()
    for fault, incident_id in sorted(recent, key=lambda pair: -pair[0].time):
        named = fault.victim_pid == process.pid and fault.time >= process.started
        incident = state.incident(incident_id)
        devices = () if incident is not None and incident.recovered else process.devices
        if not _fits(fault, draft.cause, named, devices):
            continue
        if fault.cause is Cause.DEVICE_HARDWARE_FAULT:
            return _blamed(draft, fault, incident_id)
        if named and not told:
            told = (Evidence(fault.source, fault.text),)
    return replace(draft, evidence=(*told, *draft.evidence))


def _blame_earlier_failures(log: IncidentLog, fault: DeviceFault, fault_id: str | None) -> None:
    for incident in list(log.state.incidents.values()):
        # An incident that counts several processes cannot be blamed on one device.
        of_one_process = incident.pid is not None and len(incident.pids) <= 1
        recent = -FAULT_SECONDS <= fault.time - (incident.last_time or 0) <= LATE_SECONDS
        if not of_one_process or not recent or incident.caused_by is not None:
            continue
        devices = [incident.device] if incident.device else []
        if _fits(fault, incident.cause, fault.victim_pid == incident.pid, devices):
            blamed = _blamed(incident, fault, fault_id)
            time = max(fault.time, incident.last_time or 0)
            log.amend(replace(blamed, role=Role.CASCADE, evidence=tidy(blamed.evidence)), time)


def _fits(fault: DeviceFault, cause: Cause, named: bool, devices: Collection[str]) -> bool:
    on_device = not {fault.device, *fault.aliases}.isdisjoint(devices)
    # A plain crash or exception is put down to the device only if the kernel named this very process.
    return cause.after_device and (named or (on_device and cause.family is not Family.PROCESS))


def _blamed(failure: Blamed, fault: DeviceFault, fault_id: str | None) -> Blamed:
    return replace(
        failure,
        cause=Cause.DEVICE_HARDWARE_FAULT,
        caused_by=fault_id,
        device=fault.device,
        summary=f"{failure.summary} The hardware was at fault: {fault.summary}",
        advice=fault.action,
        evidence=(Evidence(fault.source, fault.text), *failure.evidence),
    )


def _remember(state: State, fault: DeviceFault, incident_id: str | None) -> None:
    """A flood of one code, or of the application's faults, must not push out an open incident."""
    others = [pair for pair in state.device_faults if _dedup_key(pair[0]) != _dedup_key(fault)]
    state.device_faults = [*others, (fault, incident_id)]
    if len(state.device_faults) > REMEMBERED:
        state.device_faults.remove(min(state.device_faults, key=lambda pair: pair[1] is not None))


def _dedup_key(fault: DeviceFault) -> tuple[object, ...]:
    return fault.vendor, fault.device, fault.code, fault.victim_pid
