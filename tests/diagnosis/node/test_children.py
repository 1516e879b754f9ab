from dataclasses import replace

import msgspec
import pytest

from rayvitals import events, facts
from rayvitals.causes import Cause, Certainty, Component, Role, Vendor
from rayvitals.diagnosis.cluster.root import best_first
from rayvitals.diagnosis.node.state import State
from rayvitals.facts import ExitType, Waiting
from rayvitals.incident import Child
from tests.diagnosis.node import story
from tests.diagnosis.node.story import PID, Story, T, ended, probe

CORE, ENGINE = 200, 201


def born(pid=ENGINE, time=T - 50, name="EngineCore", worker=PID, python=True):
    return facts.ChildStarted(
        source="children", time=time, pid=pid, worker_pid=worker, name=name, parent_is_python=python
    )


def dies(signal="SIGKILL", pid=ENGINE, time=T):
    return [born(pid), ended(pid, time, signal=signal)]


def reaped(signal="SIGKILL", pid=ENGINE, time=T, by=PID, **fields):
    about = {"child_pid": pid, "by_pid": by, "by_main_thread": True, "name": "EngineCore"}
    return probe(facts.ChildFoundDead, PID, time, signal=signal, **about | fields)


def told_to_end(pid=ENGINE, time=T - 0.01, signal="SIGKILL", by=PID):
    return probe(facts.SignalSentInFamily, PID, time, by_pid=by, to_pid=pid, signal=signal)


def raises(said="EngineDeadError: no reply", time=T + 0.1, pid=PID, cause=None):
    kind, _, message = said.partition(": ")
    return probe(facts.ErrorRaised, pid, time, error=story.error(cause, type=kind, message=message))


def observed(seconds=16, since=T + 1, **fields):
    usual = {"call": "Engine.generate", "waiting": Waiting.OTHER, "seconds": 2.0}
    return [
        facts.WorkerObserved(source="children", pid=PID, time=since + at, **usual | fields)
        for at in range(2, seconds + 1, 2)
    ]


def chain(told):
    by_id = {each.id: each for each in told.incidents}
    return [
        (each.cause, each.child and each.child.pid, each.caused_by and by_id[each.caused_by].cause)
        for each in told.incidents
    ]


KILLED_THEN_ERROR = [(Cause.KILLED, ENGINE, None), (Cause.APPLICATION_ERROR, None, Cause.KILLED)]
OWN_ERROR = [(Cause.APPLICATION_ERROR, None, None)]


def test_a_childs_death_is_the_root_under_its_worker():
    told = Story(PID).tell(*dies(), raises())
    assert chain(told) == KILLED_THEN_ERROR
    root = told.incidents[0]
    assert (root.pid, root.worker_id, root.job_id) == (PID, f"w{PID}", "01000000")
    assert (root.child, root.signal, root.alerts) == (Child(ENGINE, "EngineCore"), "SIGKILL", True)
    assert root.summary == "Child 201 (EngineCore) of worker 100 was ended by SIGKILL."
    assert (told.outcomes, told.signals) == ([], [])


def test_the_parents_note_stands_in_for_the_kernel_and_for_a_child_never_seen():
    assert chain(Story(PID, mode="old_kernel").tell(*dies(), reaped(), raises())) == KILLED_THEN_ERROR
    assert chain(Story(PID).tell(reaped(), raises())) == KILLED_THEN_ERROR


def test_an_error_that_comes_just_before_the_death_is_seen_still_follows():
    assert chain(Story(PID).tell(raises("EOFError: ", T - 0.1), *dies())) == KILLED_THEN_ERROR


def test_the_first_death_of_a_chain_is_the_root():
    core = [born(CORE), raises("RuntimeError: worker died", T + 0.05, CORE), ended(CORE, T + 0.1, code=1)]
    told = Story(PID).tell(*dies(), reaped(by=CORE), *core, raises(time=T + 0.2))
    follows = [(Cause.APPLICATION_ERROR, pid, Cause.KILLED) for pid in (CORE, None)]
    assert chain(told) == [(Cause.KILLED, ENGINE, None), *follows]


@pytest.mark.parametrize(
    "before",
    [
        [told_to_end(), *dies()],
        [told_to_end(), reaped()],
        [told_to_end(by=CORE), *dies()],
        [told_to_end(pid=None), *dies()],
        [told_to_end(signal="SIGTERM"), *dies("SIGSEGV")],
        [born(), ended(ENGINE, T, code=3)],
        [*dies("SIGPIPE")],
        [born(python=False), ended(ENGINE, T, signal="SIGTERM")],
        [reaped(name="timeout")],
        [reaped(None, exit_code=139, name="tool")],
    ],
)
def test_a_child_that_its_family_ended_or_that_exited_explains_nothing(before):
    assert chain(Story(PID).tell(*before, raises())) == OWN_ERROR


def test_a_child_that_kills_itself_was_not_ended_by_its_parent():
    assert chain(Story(PID).tell(told_to_end(by=ENGINE), *dies(), raises())) == KILLED_THEN_ERROR


def test_a_shells_exit_code_stands_for_its_commands_signal():
    said = "CalledProcessError: Command 'x' returned non-zero exit status 139."
    root = Story(PID).tell(reaped(None, exit_code=139, name="sh"), raises(said)).incidents[0]
    assert (root.cause, root.signal, root.certainty) == (Cause.NATIVE_CRASH, "SIGSEGV", Certainty.INFERRED)
    assert root.summary.startswith("A command of child 201 (sh) of worker 100 crashed")


@pytest.mark.parametrize(
    ("said", "after"),
    [
        ("KeyError: 'learning_rate'", 0.1),
        ("RuntimeError: bad shape", 5),
        ("TimeoutExpired: Command timed out", 0.1),
        ("CalledProcessError: Command 'y' returned non-zero exit status 1.", 0.1),
        ("EOFError: ", 30),
    ],
)
def test_a_later_error_of_the_workers_own_is_not_put_down_to_a_crash_that_it_handled(said, after):
    went_on = observed(4, call=None) if after > 4 else []
    told = Story(PID).tell(reaped("SIGSEGV"), *went_on, raises(said, T + after))
    assert chain(told) == OWN_ERROR


def test_an_idle_workers_next_call_follows_from_a_death_long_before():
    told = Story(PID).tell(*dies(), *observed(200, call=None))
    assert told.incidents == []
    assert chain(told.tell(raises(time=T + 300))) == KILLED_THEN_ERROR


@pytest.mark.parametrize("replaced", [False, True])
def test_a_dead_engine_that_a_thread_has_reaped_explains_the_next_call_unless_it_was_replaced(replaced):
    idle = observed(60, call=None, waiting=Waiting.EVENTS)
    told = Story(PID).tell(*dies(), reaped(by_main_thread=False), *idle, *[born(CORE, T + 5)] * replaced)
    assert chain(told.tell(raises(time=T + 3000))) == (OWN_ERROR if replaced else KILLED_THEN_ERROR)


def test_an_error_of_another_kind_is_a_root_of_its_own():
    told = Story(PID).tell(*dies(), raises("OSError: the engine's disk is full", cause=Cause.DISK_FULL))
    assert told.causes == [Cause.DISK_FULL]


def test_a_data_loaders_bus_error_is_a_lack_of_shared_memory():
    said = f"RuntimeError: DataLoader worker (pid {ENGINE}) is killed by signal: Bus error."
    told = Story(PID).tell(*dies("SIGBUS"), raises(said, cause=Cause.SHM_EXHAUSTED))
    assert chain(told) == [
        (Cause.SHM_EXHAUSTED, ENGINE, None),
        (*[Cause.SHM_EXHAUSTED, None], Cause.SHM_EXHAUSTED),
    ]


@pytest.mark.parametrize("named", [True, False])
def test_a_child_killed_for_memory(named):
    kill = replace(story.oom_count(), victim_pid=ENGINE if named else None)
    root = Story(PID).tell(*dies(), kill, raises()).incidents[0]
    assert (root.cause, root.child.pid) == (Cause.KERNEL_OOM_KILL, ENGINE)
    assert root.certainty is (Certainty.OBSERVED if named else Certainty.INFERRED)


def test_the_kernel_may_name_a_child_that_is_not_known_yet():
    kill = replace(story.oom_count(T - 0.05), victim_pid=ENGINE)
    root = Story(PID).tell(kill, story.oom_count(), reaped(), raises()).incidents[0]
    assert (root.cause, root.certainty) == (Cause.KERNEL_OOM_KILL, Certainty.OBSERVED)


def test_an_outsiders_sigterm_counts_even_if_a_handler_turns_it_into_an_exit():
    told = Story(PID).tell(born(), story.sent("SIGTERM", ENGINE), ended(ENGINE, T, code=1), raises())
    root = told.incidents[0]
    assert (root.cause, root.child.pid, root.sender.name) == (Cause.TERMINATED, ENGINE, "bash")


def test_the_workers_exit_follows():
    exits = [*story.exits(1, time=T + 1, call="os._exit"), *story.missed(time=T + 1.01)]
    told = Story(PID).tell(*dies(), *exits)
    assert chain(told) == [(Cause.KILLED, ENGINE, None), (Cause.EXITED, None, Cause.KILLED)]
    assert told.diagnosis.state.kin == {}


def test_a_worker_that_its_family_kills_after_a_crash_follows():
    told = Story(PID).tell(*dies("SIGSEGV"), told_to_end(PID, T + 0.9), *story.killed(time=T + 1))
    assert chain(told) == [(Cause.NATIVE_CRASH, ENGINE, None), (Cause.KILLED, None, Cause.NATIVE_CRASH)]


def test_children_that_go_down_with_their_worker_are_not_its_cause():
    told = Story(PID).tell(*story.exits(1, time=T, call="os._exit"), *story.missed(), *dies(time=T + 0.02))
    assert chain(told) == [(Cause.EXITED, None, None)]
    goodbye = story.goodbye(ExitType.INTENDED_SYSTEM_EXIT, "ray.kill", time=T + 0.01)
    assert Story(PID).tell(*dies(), goodbye, ended(time=T + 0.1, code=1)).incidents == []


@pytest.mark.parametrize(
    ("reaping", "state"),
    [
        ([], {}),
        ([], {"woke": True}),
        ([], {"waiting": Waiting.SLEEP}),
        ([], {"waiting": Waiting.EVENTS, "woke": True}),
        ([reaped(by_main_thread=False)], {}),
        ([reaped(by=CORE)], {"woke": True}),
        ([reaped()], {}),
    ],
)
def test_a_worker_that_only_hangs(reaping, state):
    told = Story(PID).tell(*dies(), *reaping, *observed(8, **state))
    assert told.incidents == []
    told.tell(*observed(20, T + 9, **state))
    assert chain(told) == [(Cause.KILLED, ENGINE, None)]
    assert told.incidents[0].summary.endswith("The worker has been waiting in Engine.generate ever since.")
    assert not told.incidents[0].recovered
    assert told.tell(*observed(2, T + 30, call=None)).incidents[0].recovered


@pytest.mark.parametrize(
    ("reaping", "state"),
    [
        ([], {"call": None}),
        ([], {"cpu_share": 0.9}),
        ([], {"children_cpu_share": 0.9}),
        ([], {"waiting": Waiting.SLEEP, "woke": True}),
        ([reaped()], {"woke": True}),
        ([reaped()], {"waiting": Waiting.SLEEP}),
        ([reaped(by_main_thread=False)], {"waiting": Waiting.EVENTS}),
        ([reaped(), born(CORE, T + 0.1)], {}),
    ],
)
def test_a_death_that_the_worker_outlives_is_no_incident(reaping, state):
    assert Story(PID).tell(*dies(), *reaping, *observed(60, **state)).incidents == []


def test_a_crash_with_no_banner_has_the_library_that_faulted():
    saved = probe(facts.LibrariesMapped, ENGINE, T - 0.01, ranges=((16, 32, "libc.so.6"),), fault=20)
    root = Story(PID).tell(*dies("SIGSEGV"), saved, raises()).incidents[0]
    assert root.summary.endswith("crashed with SIGSEGV in libc.so.6.")


def test_a_death_is_one_incident_however_late_it_is_reaped():
    told = Story(PID).tell(*dies(), *observed(), reaped(time=T + 200), raises(time=T + 200.1))
    assert chain(told) == KILLED_THEN_ERROR
    assert told.incidents[0].count == 1


def test_a_wait_long_after_the_worker_went_on_is_not_put_down_to_the_death():
    told = Story(PID).tell(*dies(), *observed(40, cpu_share=0.9), *observed(60, T + 41))
    assert told.incidents == []


def failed_init(pid=ENGINE, time=T, cause=Cause.DEVICE_INIT_FAILED):
    return probe(facts.DeviceInitEnded, pid, time, vendor=Vendor.NVIDIA, seconds=1, error=story.error(cause))


@pytest.mark.parametrize("cause", [None, Cause.DEVICE_INIT_FAILED])
def test_a_childs_failed_device_init_counts_once_and_as_its_workers(cause):
    uncaught = story.raised(Cause.DEVICE_INIT_FAILED, ENGINE, T + 0.01, during="device_init")
    told = Story(PID).tell(born(), failed_init(), uncaught, ended(ENGINE, T + 0.05, 1), raises(cause=cause))
    follows = (cause or Cause.APPLICATION_ERROR, None, Cause.DEVICE_INIT_FAILED)
    assert chain(told) == [(Cause.DEVICE_INIT_FAILED, ENGINE, None), follows]
    assert [(each.process.pid, each.count) for each in told.of(events.DeviceInitFailed)] == [(PID, 1)]


def test_a_childs_error_is_recovered_once_its_worker_goes_on():
    told = Story(PID).tell(born(), raises("KeyError: 'x'", T, ENGINE), ended(ENGINE, T + 0.1, 1))
    assert (told.incidents[0].child.pid, told.incidents[0].alerts) == (ENGINE, False)
    assert told.tell(*observed(4, call=None)).incidents[0].recovered


@pytest.mark.parametrize(("before", "said"), [([], "EOFError: "), ([told_to_end()], "RuntimeError: stop")])
def test_a_childs_error_as_it_is_shut_down_is_no_incident(before, said):
    assert (
        Story(PID).tell(born(), *before, raises(said, T, ENGINE), ended(ENGINE, T + 0.1, 1)).incidents == []
    )


def test_two_children_are_two_ranks_and_the_dead_one_explains_the_others_error():
    begin = [story.began(rank, T - 5, pid=pid) for rank, pid in enumerate((CORE, ENGINE))]
    lost = story.finished(0, T + 0.1, pid=CORE, cause=Cause.COLLECTIVE_PEER_LOST)
    root, cascade = Story(PID).tell(born(CORE), *begin, *dies(), lost).incidents
    assert (root.pid, root.rank, root.child.pid, root.role) == (PID, 1, ENGINE, Role.ROOT)
    assert (cascade.pid, cascade.rank, cascade.child.pid, cascade.caused_by) == (PID, 0, CORE, root.id)


def test_a_child_that_connects_to_ray_is_a_driver():
    told = Story(PID).tell(born(), *story.started(ENGINE, T, Component.DRIVER))
    assert told.diagnosis.state.processes[ENGINE].child is None
    assert told.diagnosis.state.kin[PID].living == set()


def driver_child():
    told = story.started(ENGINE, T - 20, Component.DRIVER)
    return [replace(each, child_of=PID) if isinstance(each, facts.ProcessStarted) else each for each in told]


def test_the_workers_error_follows_from_the_death_of_a_child_that_is_a_driver():
    told = Story(PID).tell(*driver_child(), ended(ENGINE, T, signal="SIGKILL"), raises())
    root, cascade = told.incidents
    assert (root.cause, root.pid, cascade.pid, cascade.caused_by) == (Cause.KILLED, ENGINE, PID, root.id)


@pytest.mark.parametrize("signal", ["SIGTERM", "SIGKILL"])
def test_a_driver_that_its_worker_ends_is_no_incident(signal):
    received = [story.sent(signal, ENGINE, T - 0.005, by=PID, name="ray::Server")] * (signal == "SIGTERM")
    told = Story(PID).tell(*driver_child(), told_to_end(), *received, ended(ENGINE, T, signal=signal))
    assert told.incidents == []


def orphan_seen(time, *files):
    return facts.OrphanSeen(source="children", time=time, child_pid=ENGINE, device_files=files)


@pytest.mark.parametrize("cause", [Cause.DEVICE_BUSY, Cause.DEVICE_OOM])
def test_an_orphan_that_holds_a_device_is_reported_and_named_until_it_ends(cause):
    goodbye = story.goodbye(ExitType.INTENDED_SYSTEM_EXIT, "ray.kill")
    told = Story(PID, 101, 102).tell(born(), goodbye, ended(code=1), orphan_seen(T + 9, "/dev/nvidia3"))
    (held,) = told.incidents
    assert (held.cause, held.pid, held.child.pid, held.job_id) == (Cause.DEVICE_HELD, PID, ENGINE, None)
    busy = told.tell(story.raised(cause, 101, T + 20)).incidents[1]
    assert (
        "Child 201 (EngineCore) of worker 100 has outlived that worker and still holds /dev/nvidia3"
        in busy.summary
    )
    told.tell(orphan_seen(T + 30), story.raised(cause, 102, T + 40, where="other.py:1 in f"))
    assert told.incidents[0].recovered
    assert "outlived" not in told.incidents[2].summary


def test_the_state_is_bounded_and_survives_a_checkpoint():
    told = Story(PID)
    for number in range(1000):
        pid, time = 1000 + number, T + number
        told.tell(
            told_to_end(pid + 5000, time), born(pid, time), reaped("SIGSEGV", pid, time + 0.1), wait=0.5
        )
    state = told.diagnosis.state
    kin = state.kin[PID]
    assert max(map(len, (kin.ended, kin.signalled, kin.reaped, kin.losses, state.judged))) == 256
    assert (kin.living, told.incidents) == (set(), [])
    assert msgspec.json.decode(msgspec.json.encode(state), type=State) == state


def test_an_orphan_is_never_why_a_job_failed():
    told = Story(PID).tell(born(), story.raised(), *story.exits(0), orphan_seen(T + 9, "/dev/nvidia0"))
    assert best_first(told.incidents)[-1].cause is Cause.DEVICE_HELD
