from dataclasses import replace

import pytest

from rayvitals import events, facts
from rayvitals.causes import Cause, Certainty, Role, Routine, SenderKind
from rayvitals.facts import ExitType
from rayvitals.incident import Sender
from tests.diagnosis.node.endings import FAILED, OUT_OF_MEMORY, ROUTINE
from tests.diagnosis.node.story import (
    DRIVER,
    MODES,
    NODE,
    PID,
    RAYLET,
    Story,
    T,
    crashed,
    disconnected,
    ended,
    exits,
    goodbye,
    killed,
    log,
    oom_count,
    printed,
    sent,
    started,
)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ROUTINE)
def test_a_routine_ending_gets_its_reason_and_no_incident(name, mode):
    reason, told = ROUTINE[name]
    story = Story(PID, mode=mode).tell(*told)
    assert (story.outcomes, story.incidents) == ([reason], [])


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("name", FAILED)
def test_a_failure_is_one_incident_with_its_cause_and_evidence_within_a_second(name, mode):
    cause, told = FAILED[name]
    story = Story(PID, mode=mode).tell(*told)
    (incident,) = story.incidents
    assert (incident.cause, incident.role, incident.count, incident.pid) == (cause, Role.ROOT, 1, PID)
    assert incident.evidence
    assert story.outcomes == [cause]
    assert story.now < T + 1


@pytest.mark.parametrize("name", FAILED)
def test_without_the_probe_a_cause_may_be_unknown_but_never_wrong(name):
    cause, told = FAILED[name]
    assert Story(PID, mode=MODES[2]).tell(*told).causes in ([cause], [Cause.UNKNOWN])


@pytest.mark.parametrize("name", [*ROUTINE, *FAILED])
def test_a_sidecar_that_sees_no_processes_is_never_wrong_either(name):
    outcome, told = (ROUTINE | FAILED)[name]
    in_sight = [fact for fact in told if not isinstance(fact, facts.ProcessEnded)]
    story = Story(PID, node=replace(NODE, raylet_pid=None)).tell(*in_sight)
    assert story.causes in ([[]] if name in ROUTINE else [[outcome], [Cause.UNKNOWN]] + [[]] * (not in_sight))


@pytest.mark.parametrize("name", ["sigkill", "kernel_oom"])
def test_what_an_old_kernel_cannot_show_is_marked_inferred(name):
    certainties = [Story(PID, mode=mode).tell(*FAILED[name][1]).incidents[0].certainty for mode in MODES[:2]]
    assert certainties == [Certainty.OBSERVED, Certainty.INFERRED]


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("name", ["os_exit", "c_exit", "sys_exit"])
def test_an_exit_has_its_code(name, mode):
    story = Story(PID, mode=mode).tell(*FAILED[name][1])
    assert story.incidents[0].exit_code == story.of(events.WorkerExited)[0].exit_code == 3


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("name", ["sigterm", "sighup"])
def test_a_signal_is_counted_once_and_its_sender_named(name, mode):
    story = Story(PID, mode=mode).tell(*FAILED[name][1])
    assert story.signals == [(name.upper(), SenderKind.EXTERNAL)]
    assert (story.incidents[0].signal, story.incidents[0].sender) == (name.upper(), Sender(412, "bash"))


def test_a_crash_names_the_frame_its_library_and_the_users_line():
    (incident,) = Story(PID).tell(*crashed()).incidents
    assert all(part in incident.summary for part in ("SIGSEGV", "decode", "libcodec.so", "job.py:7"))


@pytest.mark.parametrize(
    ("sender", "kind"),
    [
        ({"by": 412}, SenderKind.EXTERNAL),
        ({"by": 0, "name": None}, SenderKind.EXTERNAL),
        ({"by": RAYLET, "name": None}, SenderKind.RAY),
        ({"by": PID}, SenderKind.SELF),
        ({"by": None, "by_kernel": True}, SenderKind.TERMINAL),
        ({"by": None}, SenderKind.UNKNOWN),
    ],
)
def test_a_signal_that_a_worker_survives_is_counted_by_sender_and_no_incident(sender, kind):
    story = Story(PID).tell(sent("SIGHUP", **sender), wait=600)
    assert (story.signals, story.incidents, story.outcomes) == ([("SIGHUP", kind)], [], [])


def test_one_signal_seen_by_the_probe_and_tracefs_is_one_and_two_signals_are_two():
    both = [sent("SIGUSR1", time=time) for time in (T, T + 0.05)]
    story = Story(PID).tell(*both, *(replace(each, source="tracefs") for each in both))
    assert len(story.signals) == 2


@pytest.mark.parametrize("name", ["idle", "ray_kill", "sigkill", "os_exit", "segfault", "abort", "c_exit"])
def test_a_scary_line_or_a_survived_signal_never_overrides_how_it_really_ended(name):
    outcome, told = (ROUTINE | FAILED)[name]
    earlier = [printed(Cause.DEVICE_OOM, time=T - 60, fatal=True), sent("SIGTERM", time=T - 60)]
    story = Story(PID).tell(*earlier, *told)
    assert (story.outcomes, story.causes) == ([outcome], [outcome] * (name in FAILED))


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_childs_crash_banner_does_not_explain_its_parents_death(mode):
    assert Story(PID, mode=mode).tell(crashed(time=T - 1)[0], *killed()).causes == [Cause.KILLED]


def test_the_raylets_sweep_after_a_death_is_not_its_cause():
    sweep = replace(sent("SIGKILL", time=T + 0.015, by=RAYLET, name="raylet"), source="tracefs")
    assert Story(PID).tell(*crashed(), sweep).causes == [Cause.NATIVE_CRASH]


def test_one_rise_of_the_oom_counter_explains_one_death():
    story = Story(PID, PID + 1, mode="old_kernel").tell(oom_count(), *killed(), *killed(PID + 1, T + 0.5))
    assert story.causes == [Cause.KERNEL_OOM_KILL, Cause.KILLED]


@pytest.mark.parametrize(
    "besides",
    [
        [oom_count(T - 30)],
        [oom_count(), facts.OomKill(source="kernel", time=T, victim_pid=999, text="Killed process 999")],
        [oom_count(), replace(sent("SIGKILL"), source="tracefs")],
    ],
    ids=["long_before", "another_victim", "known_sender"],
)
def test_a_sigkill_is_no_oom_kill_where_the_counter_rose_for_something_else(besides):
    assert Story(PID).tell(*besides, *killed()).causes == [Cause.KILLED]


def test_the_raylets_disconnect_alone_names_its_memory_monitor():
    assert Story(PID).tell(OUT_OF_MEMORY, ended(signal="SIGKILL")).causes == [Cause.RAY_OOM_KILL]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "told",
    [
        exits(1),
        [crashed()[1], ended(signal="SIGSEGV")],
        [log(facts.Dismissed, cause=Cause.WORKER_START_FAILED, text="still alive"), ended(signal="SIGKILL")],
    ],
    ids=["exits", "crashes", "hangs"],
)
def test_a_worker_that_never_registers_failed_to_start(told, mode):
    story = Story(mode=mode).tell(*started(registers=False), *told)
    assert story.causes == story.outcomes == [Cause.WORKER_START_FAILED]


def test_a_worker_that_is_still_starting_as_the_node_stops_is_no_failure():
    story = Story().tell(*started(time=T - 0.2, registers=False), *ROUTINE["node_shutdown"][1])
    assert (story.outcomes, story.incidents) == ([Routine.NODE_SHUTDOWN], [])


def test_a_crash_just_before_the_driver_shuts_the_node_down_is_still_a_crash():
    stop = facts.NodeStopping(source="probe", time=T + 0.03, on_purpose=True, by_pid=DRIVER, text="")
    assert Story(PID).tell(*crashed(), stop).causes == [Cause.NATIVE_CRASH]


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize(("signal", "cause"), [("SIGINT", Cause.INTERRUPTED), ("SIGTERM", Cause.TERMINATED)])
@pytest.mark.parametrize("code", [0, 15], ids=["swallows_it_as_tune_does", "leaves_at_once"])
def test_a_signalled_driver_is_one_incident(signal, cause, code, mode):
    leaving = [goodbye(ExitType.INTENDED_USER_EXIT, "", DRIVER, T + 0.1), *exits(code, DRIVER, T + 0.2)]
    (incident,) = Story(mode=mode).tell(sent(signal, DRIVER), sent(signal, DRIVER, T), *leaving).incidents
    assert (incident.cause, incident.count, incident.sender) == (cause, 1, Sender(412, "bash"))


@pytest.mark.parametrize("mode", MODES)
def test_a_driver_that_ray_stops_is_no_incident_whatever_its_code(mode):
    told = sent("SIGTERM", DRIVER, name="ray::JobSupervi"), *exits(2, DRIVER)
    assert Story(mode=mode).tell(*told).incidents == []


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("shuts_down", [True, False])
def test_a_drivers_own_exit_code_is_an_incident_that_does_not_alert(shuts_down, mode):
    told = [goodbye(ExitType.INTENDED_USER_EXIT, "Shutdown by ray.shutdown().", DRIVER)] if shuts_down else []
    assert Story(mode=mode).tell(*told, *exits(0, DRIVER)).incidents == []
    (incident,) = Story(mode=mode).tell(*told, *exits(2, DRIVER)).incidents
    assert (incident.cause, incident.exit_code, incident.alerts) == (Cause.EXITED, 2, False)


def test_the_sigkill_that_ends_a_worker_which_ray_dismissed_is_rays():
    dismissed = disconnected(ExitType.INTENDED_SYSTEM_EXIT, graceful=False, time=T)
    assert Story(PID).tell(dismissed, ended(signal="SIGKILL")).signals == [("SIGKILL", "ray")]
    assert Story(PID).tell(*killed()).signals == [("SIGKILL", "unknown")]


@pytest.mark.parametrize("ours", [True, False])
def test_in_a_container_the_kernels_record_of_a_kill_counts_only_beside_our_own_counter(ours):
    logged = facts.OomKill(source="kernel", time=T + 0.01, count=0, text="Killed process 999")
    story = Story(PID).tell(*[oom_count()] * ours, logged, *killed())
    assert story.causes == [Cause.KERNEL_OOM_KILL if ours else Cause.KILLED]
