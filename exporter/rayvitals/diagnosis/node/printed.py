"""What a line that a process printed counts for."""

from rayvitals.causes import DEVICE_INIT_CAUSES, Family
from rayvitals.diagnosis.node.incident_log import IncidentLog
from rayvitals.diagnosis.node.state import ProcessRecord, Symptom
from rayvitals.diagnosis.node.symptoms import keep_device_finding
from rayvitals.facts import OutputMatched
from rayvitals.incident import Evidence
from rayvitals.rules.precedence import weight


def on_output(log: IncidentLog, process: ProcessRecord, fact: OutputMatched) -> None:
    finding = fact.finding
    # On a CPU node with a GPU image, every framework that looks for a device warns that the driver failed.
    expected = finding.cause in DEVICE_INIT_CAUSES and finding.vendor in log.state.vendors_without_devices
    if expected and not finding.fatal:
        return
    # A line that only says how a process ended is usually about some other process.
    if finding.fatal and finding.cause.family is not Family.PROCESS:
        earlier = process.fatal_line
        close_by = earlier is not None and abs(fact.time - earlier.time) < 1
        if earlier is None or not close_by or weight(finding) > weight(earlier.finding):
            process.fatal_line = fact
    if finding.cause in DEVICE_INIT_CAUSES and (finding.stands_alone or finding.only_with):
        keep_device_finding(process, finding)
    if finding.stands_alone:
        symptom = Symptom(
            time=fact.time,
            channel="output",
            cause=finding.cause,
            finding=finding,
            summary=f"reported: {finding.summary}",
            evidence=(Evidence(fact.source, finding.text),),
            vendor=finding.vendor,
            device=finding.device,
        )
        process.symptoms.append(symptom)
