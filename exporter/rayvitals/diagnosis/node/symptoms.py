"""Failures that a process may outlive: errors, failed device initialisations and lines that rules match."""

from dataclasses import replace

from rayvitals.causes import DEVICE_INIT_CAUSES, Cause, Certainty, Component, Family, Phase, Vendor
from rayvitals.diagnosis.node import collectives, hardware, lost_children, orphans, relays
from rayvitals.diagnosis.node.incident_log import IncidentLog, subject
from rayvitals.diagnosis.node.state import Draft, ProcessRecord, State, Symptom, Tally, remember
from rayvitals.events import DeviceInitFailed, DeviceInitTimed
from rayvitals.facts import DeviceFact, DeviceInitEnded, Error, ErrorRaised, SetupEnded
from rayvitals.finding import Finding
from rayvitals.incident import Evidence
from rayvitals.rules.precedence import ORDINARY, weight
from rayvitals.settings.sources import SourceName

PROBE = SourceName.PROBE
TALLIES = 256
#: The method in which a Serve replica runs its deployment's constructor.
REPLICA_CONSTRUCTOR = "initialize_and_get_metadata"
READ_THE_OUTPUT = "Read the end of the job's output, and look for sys.exit or exit in its code and scripts."


def from_error(time: float, error: Error, channel: str, default: Cause) -> Symptom:
    finding = error.finding
    message = error.message.strip().partition("\n")[0][:200]
    said = f"{error.type}: {message}" if message else error.type
    at = f" at {error.where}" if error.where else ""
    cause = finding.cause if finding else default
    return Symptom(
        time=time,
        channel=channel,
        cause=cause,
        where=error.where,
        may_be_handled=True,
        said=f"{error.type}: {error.message}",
        certainty=Certainty.INFERRED if finding and finding.quoted else Certainty.OBSERVED,
        finding=finding,
        summary=f"failed{at}: {finding.summary}" if finding else f"raised {said}{at}.",
        evidence=(Evidence(PROBE, finding.text if finding else said), Evidence(PROBE, at.strip())),
        dedup_key=f"{error.type}{at}" if cause in ORDINARY else "",
    )


def on_error(state: State, process: ProcessRecord, fact: ErrorRaised) -> None:
    default = Cause.DEVICE_INIT_FAILED if fact.during == "device_init" else Cause.APPLICATION_ERROR
    symptom = from_error(fact.time, fact.error, "error", default)
    symptom = replace(symptom, workload=fact.workload)
    if process.component is Component.DRIVER:
        if not state.is_being_stopped(process, fact.time):
            process.symptoms.append(_on_device(process, _uncaught(symptom, fact.error), fact))
        return
    process.constructor_raised |= (fact.name or "").endswith("__init__")
    # Serve kills such a replica, and there may be no driver to tell.
    if (fact.name or "").endswith(REPLICA_CONSTRUCTOR):
        symptom = replace(symptom, may_be_handled=False)
    # Ray's libraries raise among themselves in the course of healthy work.
    if symptom.cause is not Cause.APPLICATION_ERROR or fact.error.where is not None:
        process.symptoms.append(_on_device(process, replace(symptom, count=fact.count, name=fact.name), fact))


def _uncaught(symptom: Symptom, error: Error) -> Symptom:
    symptom = replace(symptom, channel="uncaught", may_be_handled=False, origin=error.origin)
    return replace(symptom, cause=Cause.UNKNOWN) if error.is_a_death and not error.finding else symptom


def on_setup_error(log: IncidentLog, process: ProcessRecord, fact: SetupEnded, error: Error) -> None:
    # An error in a checkpoint of version 1 has no finding for this, and must give the same incident again.
    never_met = fact.phase is Phase.RENDEZVOUS and error.type.startswith(("Dist", "Timeout"))
    default = Cause.COLLECTIVE_RENDEZVOUS_FAILED if never_met else Cause.APPLICATION_ERROR
    symptom = from_error(fact.time, error, "setup", default)
    member = collectives.on_ended(log, process, fact, symptom.cause)
    process.symptoms.append(replace(symptom, group=member.group, phase=fact.phase))


def on_device_init(log: IncidentLog, process: ProcessRecord, fact: DeviceInitEnded) -> None:
    if fact.error is not None:
        symptom = from_error(fact.time, fact.error, "init", Cause.DEVICE_INIT_FAILED)
    elif fact.fell_back:
        at = f" at {fact.where}" if fact.where else ""
        symptom = Symptom(
            time=fact.time,
            channel="init",
            cause=Cause.DEVICE_NOT_VISIBLE,
            where=fact.where,
            summary=f"was given a device by Ray, but torch found none{at}.",
            evidence=(Evidence(PROBE, f"is_available() returned False{at}"),),
        )
    else:
        process.devices = _devices(fact)
        device = process.devices[0] if len(process.devices) == 1 else None
        log.events.append(_timed(process, fact.time, fact.vendor, fact.seconds, device))
        return
    # Trying CUDA and carrying on without it is what healthy CPU jobs do.
    harmless = symptom.cause is Cause.DEVICE_NOT_VISIBLE and not fact.assigned
    symptom = replace(symptom, seconds=fact.seconds, vendor=fact.vendor, harmless=harmless)
    process.symptoms.append(_on_device(process, symptom, fact))


def settle(log: IncidentLog, process: ProcessRecord) -> None:
    pending, process.symptoms = process.symptoms, []
    for symptom in pending:
        if symptom.finding and symptom.channel == "init" and symptom.cause in DEVICE_INIT_CAUSES:
            keep_device_finding(process, symptom.finding, replacing=False)
    alike: dict[str, list[Symptom]] = {}
    for symptom in sorted(pending, key=lambda s: (s.channel == "output", s.time)):
        if lost_children.is_part_of_a_shutdown(log.state, process, symptom):
            continue
        symptom = lost_children.explain_error(log, process, _traced_back(process, symptom))
        key = f"{process.job_id} {symptom.cause} {symptom.dedup_key} {symptom.group}{symptom.caused_by or ''}"
        alike.setdefault(key, []).append(symptom)
    for key, observations in alike.items():
        tally = process.tallies.get(key) or Tally()
        remember(process.tallies, key, tally, TALLIES)
        _count(log, process, tally, observations)


def keep_device_finding(process: ProcessRecord, finding: Finding, replacing: bool = True) -> None:
    known = process.device_finding
    if known is None or (weight(finding) > weight(known) and (replacing or not finding.vague)):
        process.device_finding = finding


def _traced_back(process: ProcessRecord, symptom: Symptom) -> Symptom:
    """Replaces a vague device error with the reason that the process printed earlier, such as its driver."""
    root, own = process.device_finding, symptom.finding
    if root is None or root.cause is symptom.cause or symptom.cause not in DEVICE_INIT_CAUSES:
        return symptom
    consequence = symptom.cause in (Cause.DEVICE_NOT_VISIBLE, Cause.DEVICE_INIT_FAILED)
    if not consequence or (own is not None and weight(root) <= weight(own)):
        return symptom
    return replace(
        symptom,
        cause=root.cause,
        finding=root,
        harmless=symptom.harmless and not root.stands_alone,
        summary=f"failed: {root.summary}",
        evidence=(Evidence(SourceName.WORKER_OUTPUT, root.text), *symptom.evidence),
    )


def _count(log: IncidentLog, process: ProcessRecord, tally: Tally, observations: list[Symptom]) -> None:
    for symptom in observations:
        channel = "caught" if symptom.harmless else symptom.channel
        seen = tally.by_channel.get(channel, 0) + symptom.count
        # A warning that is printed again is no new failure.
        tally.by_channel[channel] = min(seen, 1) if channel == "output" else seen
    lead = next((symptom for symptom in observations if not symptom.harmless), observations[0])
    vendor = next((symptom.vendor for symptom in observations if symptom.vendor), Vendor.UNKNOWN)
    for symptom in observations:
        if symptom.seconds is not None:
            timed = _timed(process, symptom.time, vendor, symptom.seconds, lead.device)
            log.events.append(replace(timed, cause=lead.cause))
    total = max(tally.by_channel.values())
    failed_init = lead.cause in DEVICE_INIT_CAUSES or any(s.channel == "init" for s in observations)
    if failed_init and lead.caused_by is None and total > tally.counted:
        who, count = process.identity(), total - tally.counted
        failed = DeviceInitFailed(
            time=lead.time, process=who, vendor=vendor, device=lead.device, cause=lead.cause, count=count
        )
        log.events.append(failed)
    tally.counted = total
    mattered = max((count for channel, count in tally.by_channel.items() if channel != "caught"), default=0)
    if mattered > tally.reported:
        _report(log, process, tally, lead, observations, mattered - tally.reported)
        tally.reported = mattered
    uncaught = any(symptom.channel == "uncaught" for symptom in observations)
    if uncaught and (incident := log.state.incident(tally.incident_id)):
        process.uncaught_id = incident.id
        log.amend(replace(incident, may_be_handled=False), lead.time)


def _report(
    log: IncidentLog, process: ProcessRecord, tally: Tally, lead: Symptom, seen: list[Symptom], count: int
) -> None:
    time = max(symptom.time for symptom in seen)
    if tally.incident_id is not None and tally.incident_id in log.state.incidents:
        log.repeat(tally.incident_id, process, time, count, lead.group)
    else:
        name = next((symptom.name for symptom in seen if symptom.name and not process.is_actor), process.name)
        summary = f"{subject(process, name)} {lead.summary}"
        advice = lead.advice or (lead.finding.advice if lead.finding else None)
        evidence = tuple(line for symptom in seen[:8] for line in symptom.evidence)
        named = replace(lead, name=name, summary=summary, advice=advice, evidence=evidence)
        draft = with_context(log.state, process, named, time)
        if lead.channel == "uncaught":
            draft = relays.linked(log.state, log.node.ip, process, draft, time)
        tally.incident_id = log.report(process, draft, lead.time, count)
    process.incident_id, process.incident_time = tally.incident_id, time
    if process.child is not None:
        lost_children.on_childs_error(log.state, process, lead, tally.incident_id, time)


def with_context(state: State, process: ProcessRecord, draft: Draft, time: float) -> Draft:
    """Adds what is known of the process's device and of its collective group."""
    draft = orphans.name_holders(state, hardware.blame(state, process, draft, time))
    return collectives.with_setup_evidence(process, draft)


def _timed(
    process: ProcessRecord, time: float, vendor: Vendor, took: float, device: str | None
) -> DeviceInitTimed:
    return DeviceInitTimed(time=time, process=process.identity(), vendor=vendor, seconds=took, device=device)


def _devices(fact: DeviceFact) -> list[str]:
    visible = next((value for value in fact.visible.values() if value), "")
    return [device.strip() for device in visible.split(",") if device.strip()] or list(fact.assigned)


def _on_device(process: ProcessRecord, symptom: Symptom, fact: DeviceFact) -> Symptom:
    process.devices = _devices(fact)
    if symptom.cause.family not in (Family.DEVICE, Family.DEVICE_INIT) or symptom.origin is not None:
        return symptom
    ordinal = symptom.finding.device if symptom.finding else None
    # A framework numbers the visible devices from 0, whatever the node calls them.
    by_ordinal = {str(index): device for index, device in enumerate(process.devices)}
    own = list(fact.assigned) or process.devices
    device = by_ordinal.get(ordinal or "", own[0] if len(own) == 1 else ordinal)
    setting = ", ".join(f"{name}={value}" for name, value in fact.visible.items())
    text = f"{setting or 'all devices are visible'}; Ray assigned {', '.join(fact.assigned) or 'none'}"
    vendor = symptom.vendor or (symptom.finding.vendor if symptom.finding else None)
    return replace(symptom, device=device, vendor=vendor, evidence=(*symptom.evidence, Evidence(PROBE, text)))
