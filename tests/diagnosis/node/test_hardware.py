from dataclasses import replace

import pytest

from rayvitals import events, facts
from rayvitals.causes import Cause, DeviceState, Role, Vendor
from rayvitals.diagnosis.node.hardware import ALL_CLEAR
from tests.diagnosis.node.story import PID, Story, T, crashed, finding, raised

HARDWARE, KERNEL = Cause.DEVICE_HARDWARE_FAULT, Cause.DEVICE_KERNEL_FAULT


def xid(code=79, cause=HARDWARE, time=T - 0.1, **fields):
    words = {"summary": "GPU 2 failed.", "action": "Drain the node.", "text": f"Xid {code}"}
    about = {"vendor": Vendor.NVIDIA, "device": "2", "aliases": ("GPU-2b",), "code": f"xid_{code}"}
    return facts.DeviceFault(source="kernel", time=time, cause=cause, **about | words | fields)


def inventory(state, time):
    states = {"1": DeviceState.HEALTHY, "2": state}
    return facts.DeviceInventory(source="devices", time=time, vendor=Vendor.NVIDIA, states=states)


def raised_on(device, cause=KERNEL):
    return raised(cause, visible={"CUDA_VISIBLE_DEVICES": device})


def workers_incident(*told):
    story = Story(PID).tell(*told)
    (incident,) = (incident for incident in story.incidents if incident.pid == PID)
    return incident, story


@pytest.mark.parametrize("cause", [None, KERNEL], ids=["harmless", "the_applications"])
def test_a_code_that_does_not_blame_the_device_is_counted_and_raises_nothing(cause):
    story = Story().tell(xid(13, cause))
    assert (story.incidents, [event.code for event in story.of(events.DeviceErrorCounted)]) == (
        [],
        ["xid_13"],
    )


@pytest.mark.parametrize("lag", [-60.0, -0.1, 0.5, 10.0])
@pytest.mark.parametrize(
    ("victim", "failure"),
    [(None, [raised_on("2")]), (None, [raised_on("GPU-2b")]), (PID, [raised()]), (PID, crashed())],
    ids=["by_index", "by_uuid", "named_error", "named_crash"],
)
def test_the_worker_that_a_fault_hit_says_hardware_whichever_is_seen_first(victim, failure, lag):
    incident, story = workers_incident(xid(time=T + lag, victim_pid=victim), *failure)
    (root,) = (each for each in story.incidents if each.role is Role.ROOT)
    assert (incident.cause, incident.caused_by, incident.advice) == (HARDWARE, root.id, "Drain the node.")
    assert incident.evidence[0].text == "Xid 79"


@pytest.mark.parametrize(
    ("told", "cause"),
    [
        ([xid(), raised_on("1")], KERNEL),
        ([xid(), raised_on("2", None)], Cause.APPLICATION_ERROR),
        ([xid(time=T + 1), raised_on("2", Cause.DEVICE_OOM)], Cause.DEVICE_OOM),
        ([xid(time=T + 600), raised_on("2")], KERNEL),
        ([xid(time=T - 60), inventory(DeviceState.HEALTHY, T - 30), raised_on("2")], KERNEL),
    ],
    ids=["another_device", "an_ordinary_error", "out_of_memory", "much_later", "recovered_since"],
)
def test_a_fault_is_not_blamed_for_what_it_did_not_do(told, cause):
    incident, _ = workers_incident(*told)
    assert (incident.cause, incident.role) == (cause, Role.ROOT)


def test_the_applications_own_xid_is_evidence_in_its_incident():
    incident, _ = workers_incident(xid(31, KERNEL, T - 0.2, victim_pid=PID), xid(13, KERNEL), raised_on("2"))
    assert (incident.cause, incident.evidence[0].text) == (KERNEL, "Xid 31")


def test_an_error_and_the_abort_after_it_are_one_incident():
    abort = crashed(time=T + 1, signal="SIGABRT", finding=finding(KERNEL))
    incident, story = workers_incident(xid(), raised_on("2"), *abort)
    assert (incident.count, story.outcomes) == (1, [HARDWARE])


@pytest.mark.parametrize(
    "all_clear",
    [inventory(DeviceState.HEALTHY, T + 20), replace(xid(time=T + 20), code=ALL_CLEAR, cause=None)],
)
def test_a_device_is_one_incident_that_recovers_with_it_even_after_a_flood_of_other_codes(all_clear):
    flood = [xid(13, KERNEL, T + 1, victim_pid=pid) for pid in range(500, 700)]
    story = Story().tell(xid(), xid(48, time=T), *flood, inventory(DeviceState.UNHEALTHY, T + 10))
    assert [(incident.count, incident.recovered) for incident in story.incidents] == [(2, False)]
    assert story.tell(all_clear).incidents[0].recovered
