"""One root cause is one page, in a real Alertmanager."""

import pytest

from tests.harness.alertmanager import Alertmanager
from tests.harness.boards import ALERTS
from tests.harness.waiting import wait_for


def alert(name, cause=None, node="a", **job):
    labels = {"alertname": name, **ALERTS[name]["labels"], "host": node, **job}
    if name != "RayBadNode":
        labels |= {"SessionName": "s", "ip": node}
    return labels | ({"cause": cause} if cause else {})


#: What is delivered, and what it holds back.
STORIES = {
    "a lost GPU": (
        [alert("RayDeviceHardwareFault")],
        [
            alert("RayBadNode"),
            alert("RayDeviceInitFailed", "device_init_failed"),
            alert("RayCollectiveStalled"),
        ],
    ),
    "a bad node": (
        [alert("RayBadNode"), alert("RayDeviceInitFailed", "device_busy", node="b")],
        [alert("RayDeviceInitFailed", "device_busy"), alert("RayWorkerCrashLoop", "device_busy")],
    ),
    "a rank that crashes at every retry": (
        [alert("RayCollectiveCrashed", "collective_crash")],
        [
            alert("RayWorkerCrashLoop", "collective_crash"),
            alert("RayCollectiveStalled"),
            alert("RayCollectiveSetupFailed", "collective_rendezvous_failed", node="b"),
        ],
    ),
    "a crash loop beside an unrelated failure": (
        [alert("RayWorkerCrashLoop", "native_crash"), alert("RayWorkerOutOfMemory", "device_oom")],
        [alert("RayWorkerCrashed", "native_crash")],
    ),
    "one job's crash loop beside another's crash": (
        [
            alert("RayWorkerCrashLoop", "native_crash", ray_job="1"),
            alert("RayWorkerCrashed", "native_crash", ray_job="2"),
        ],
        [alert("RayWorkerCrashed", "native_crash", ray_job="1")],
    ),
    "one job's crashed rank beside another's failed setup and stall": (
        [
            alert("RayCollectiveCrashed", "collective_crash", ray_job="1"),
            alert("RayCollectiveSetupFailed", "collective_timeout", ray_job="2"),
            alert("RayCollectiveStalled", ray_job="3"),
        ],
        [
            alert("RayWorkerCrashLoop", "collective_crash", ray_job="1"),
            alert("RayCollectiveStalled", ray_job="1"),
            alert("RayCollectiveSetupFailed", "collective_timeout", node="b", ray_job="1"),
            alert("RayCollectiveSetupSlow"),
        ],
    ),
    "a hang whose ranks then time out": (
        [alert("RayCollectiveHung", ray_job="1")],
        [alert("RayCollectiveSetupFailed", "collective_timeout", node="b", ray_job="1")],
    ),
    "a hang on a node that is lost": ([alert("RayNodeLost")], [alert("RayCollectiveHung", ray_job="1")]),
    "a lost GPU under several jobs": (
        [alert("RayDeviceHardwareFault")],
        [alert("RayWorkerCrashed", "native_crash", ray_job="1"), alert("RayCollectiveStalled", ray_job="2")],
    ),
    "a node lost to a signal": (
        [alert("RayNodeLost"), alert("RayUnexpectedSignal", "interrupted"), alert("RayvitalsDown", node="b")],
        [alert("RayDaemonDied", "agent_died"), alert("RayvitalsDown")],
    ),
    "a container killed whole": ([alert("RayContainerOOMKilled")], [alert("RayUnexpectedSignal", "killed")]),
}


@pytest.mark.parametrize("story", STORIES)
def test_consequences_are_held_back(story, tmp_path):
    roots, consequences = STORIES[story]
    with Alertmanager(tmp_path) as manager:
        manager.send(roots + consequences)
        wait_for(lambda: len(manager.delivered) >= len(roots), "the root alerts")
        held = [found["labels"] for found in manager.alerts() if found["status"]["inhibitedBy"]]
        assert unordered(held) == unordered(consequences)
        assert unordered(found["labels"] for found in manager.delivered) == unordered(roots)


def unordered(label_sets):
    return {frozenset(labels.items()) for labels in label_sets}
