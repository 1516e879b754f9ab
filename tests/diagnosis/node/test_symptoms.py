import pytest

from rayvitals import events, facts
from rayvitals.causes import Cause, DeviceState, Routine, Vendor
from rayvitals.diagnosis.node.incident_log import REMEMBERED
from tests.diagnosis.node.endings import ROUTINE
from tests.diagnosis.node.story import PID, Story, T, error, printed, probe, raised

ON_GPU_2 = {"visible": {"CUDA_VISIBLE_DEVICES": "2"}, "assigned": ("2",)}


def init(cause=None, time=T, **fields):
    return probe(
        facts.DeviceInitEnded,
        time=time,
        vendor=Vendor.NVIDIA,
        seconds=0.1,
        error=cause and error(cause),
        **fields,
    )


def test_a_million_failing_tasks_are_a_few_incidents_with_an_exact_count():
    pids = range(PID, PID + 50)
    batches = [
        raised(pid=pid, time=T + turn, count=500, message=f"row {turn}") for turn in range(40) for pid in pids
    ]
    story = Story(*pids).tell(*batches)
    assert len(story.incidents) <= 5
    assert sum(incident.count for incident in story.incidents) == 1_000_000
    assert sum(event.added for event in story.of(events.IncidentReported)) == 1_000_000


def test_errors_from_ever_new_places_take_bounded_memory():
    story = Story(PID).tell(*(raised(time=T + line / 100, where=f"job.py:{line}") for line in range(1500)))
    state = story.diagnosis.state
    assert len(story.incidents) == 1500
    assert max(len(state.incidents), len(state.alike), len(state.processes[PID].tallies)) <= REMEMBERED


def test_a_worker_whose_task_failed_still_ends_routinely():
    story = Story(PID).tell(raised(Cause.DISK_FULL, time=T - 1), *ROUTINE["idle"][1])
    assert (story.causes, story.outcomes) == ([Cause.DISK_FULL], [Routine.IDLE])


def test_what_rays_libraries_raise_among_themselves_is_no_incident():
    assert Story(PID).tell(raised(where=None)).incidents == []


def test_an_error_takes_the_cause_that_the_rules_found_in_its_traceback():
    assert Story(PID).tell(raised(Cause.KILLED)).causes == [Cause.KILLED]


def test_a_line_is_an_incident_only_if_it_stands_alone():
    story = Story(PID).tell(printed(Cause.DEVICE_OOM), printed(Cause.DEVICE_BUSY, stands_alone=True))
    assert story.causes == [Cause.DEVICE_BUSY]


@pytest.mark.parametrize("gap", [0.0, 5.0])
def test_a_failed_init_that_is_printed_timed_and_raised_is_one_failure(gap):
    cause = Cause.DEVICE_INIT_FAILED
    told = [init(cause, **ON_GPU_2), printed(cause, time=T + gap, stands_alone=True)]
    story = Story(PID).tell(*told, raised(cause, time=T + 2 * gap, during="device_init", **ON_GPU_2))
    (incident,) = story.incidents
    assert (incident.cause, incident.count, incident.device) == (cause, 1, "2")
    assert any("CUDA_VISIBLE_DEVICES=2; Ray assigned 2" in line.text for line in incident.evidence)
    assert [event.count for event in story.of(events.DeviceInitFailed)] == [1]
    assert [event.cause for event in story.of(events.DeviceInitTimed)] == [cause]


def test_trying_cuda_on_a_cpu_worker_is_counted_and_an_incident_only_if_it_ends_the_task():
    story = Story(PID).tell(init(Cause.DEVICE_NOT_VISIBLE))
    assert (story.incidents, len(story.of(events.DeviceInitFailed))) == ([], 1)
    story.tell(raised(Cause.DEVICE_NOT_VISIBLE, time=T + 2, during="device_init"))
    assert (story.causes, len(story.of(events.DeviceInitFailed))) == ([Cause.DEVICE_NOT_VISIBLE], 1)


def test_a_driver_warning_is_no_incident_on_a_node_that_is_meant_to_have_no_device():
    about = {"source": "devices", "vendor": Vendor.NVIDIA}
    warning = {"cause": Cause.DEVICE_INIT_FAILED, "vendor": Vendor.NVIDIA, "stands_alone": True}
    story = Story(PID).tell(facts.LibraryWithoutDevices(time=T - 1, **about), printed(**warning))
    assert (story.incidents, story.of(events.DeviceInitFailed)) == ([], [])
    arrived = facts.DeviceInventory(time=T + 5, states={"0": DeviceState.HEALTHY}, **about)
    assert story.tell(arrived, printed(time=T + 6, **warning)).causes == [Cause.DEVICE_INIT_FAILED]


def test_falling_back_to_the_cpu_with_a_device_assigned_is_an_incident():
    assert Story(PID).tell(init(fell_back=True, **ON_GPU_2)).causes == [Cause.DEVICE_NOT_VISIBLE]


def test_an_invalid_device_is_traced_back_to_the_driver_that_would_not_start():
    told = [
        printed(Cause.DEVICE_DRIVER_MISMATCH, stands_alone=True),
        raised(Cause.DEVICE_NOT_VISIBLE, time=T + 3),
    ]
    assert Story(PID).tell(*told).causes == [Cause.DEVICE_DRIVER_MISMATCH]


def test_a_runtime_env_that_fails_for_every_task_is_one_incident():
    told = [
        facts.RuntimeEnvFailed(
            source="ray_logs", time=T + turn, job_id="01", text=f"ERROR: no wheel in /tmp/{turn}"
        )
        for turn in range(30)
    ]
    (incident,) = Story().tell(*told).incidents
    assert (incident.cause, incident.count) == (Cause.RUNTIME_ENV_FAILED, 30)


def test_a_secret_in_an_error_stays_out_of_the_incident():
    (incident,) = Story(PID).tell(raised(message="login failed, password=hunter2hunter2")).incidents
    assert "hunter2" not in repr(incident)
