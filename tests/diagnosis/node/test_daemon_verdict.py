import pytest

from rayvitals import events, facts
from rayvitals.causes import Cause, Component, Role, Routine
from tests.diagnosis.node.story import (
    AGENT,
    DAEMONS,
    DRIVER,
    GCS,
    MODES,
    MONITOR,
    PID,
    RAYLET,
    START,
    Story,
    T,
    crashed,
    ended,
    exits,
    log,
    missed,
    oom_count,
    printed,
    probe,
    sent,
)

WORKERS = range(PID, PID + 20)
SIGNALLED = [
    facts.NodeStopping(source="ray_logs", time=T, on_purpose=False, text="received SIGTERM"),
    log(facts.SignalReceived, RAYLET, signal="SIGTERM", hearsay=True),
    ended(RAYLET, T + 0.1, code=0),
]


def swept(pids, time):
    return [ended(pid, time, signal="SIGKILL") for pid in pids]


def only_root(story):
    (root,) = (incident for incident in story.incidents if incident.role is Role.ROOT)
    assert {incident.caused_by for incident in story.incidents if incident is not root} <= {root.id}
    return root


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("pid", "cause"),
    [
        (RAYLET, Cause.NODE_LOST),
        (GCS, Cause.GCS_UNREACHABLE),
        (AGENT, Cause.AGENT_DIED),
        (MONITOR, Cause.LOG_MONITOR_FAILED),
    ],
)
def test_a_killed_daemon_takes_the_cause_of_what_that_means(pid, cause, mode):
    (incident,) = Story(mode=mode).tell(ended(pid, signal="SIGKILL")).incidents
    assert (incident.cause, incident.component) == (cause, DAEMONS[pid])
    assert incident.signal == ("SIGKILL" if mode == "full" else None)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("lag", [0.05, -0.05], ids=["seen_later", "seen_sooner"])
def test_what_a_raylet_takes_down_is_a_few_cascades_that_point_to_it(mode, lag):
    story = Story(*WORKERS, mode=mode).tell(
        ended(RAYLET, T, signal="SIGKILL"), *swept([AGENT, *WORKERS], T + lag)
    )
    assert (only_root(story).pid, only_root(story).cause) == (RAYLET, Cause.NODE_LOST)
    assert [incident.count for incident in story.incidents if incident.component is Component.WORKER] == [20]


@pytest.mark.parametrize("mode", MODES)
def test_an_agents_death_is_the_root_of_the_raylets(mode):
    gave_up = facts.RayletGaveUp(
        source="ray_logs", time=T - 0.001, agent=Component.DASHBOARD_AGENT, text="exits"
    )
    told = [
        gave_up,
        ended(AGENT, T, signal="SIGKILL"),
        ended(RAYLET, T + 0.02, code=0),
        *swept([PID], T + 0.03),
    ]
    story = Story(PID, mode=mode).tell(*told)
    assert (only_root(story).cause, len(story.incidents)) == (Cause.AGENT_DIED, 3)


def test_a_killed_driver_is_the_root_of_the_node_that_it_started():
    story = Story(PID, launcher=DRIVER).tell(*swept([DRIVER], T), *swept([*DAEMONS, PID], T + 0.05))
    assert (only_root(story).cause, only_root(story).pid) == (Cause.KILLED, DRIVER)


@pytest.mark.parametrize("mode", MODES)
def test_a_node_that_is_stopped_as_a_whole_raises_nothing(mode):
    rest = [*swept([PID, AGENT], T + 0.05), *(ended(pid, T + 1, signal="SIGTERM") for pid in (MONITOR, GCS))]
    story = Story(PID, mode=mode).tell(*SIGNALLED, *rest, wait=5)
    assert (story.incidents, story.outcomes) == ([], [Routine.NODE_SHUTDOWN])


def launcher_stops(time):
    return facts.NodeStopping(source="probe", time=time, on_purpose=True, by_pid=9, text="stopping")


def hit(pid, time):
    return [sent("SIGTERM", pid, time), *exits(15, pid, time + 0.001, call="os._exit")]


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("launcher", [None, T - 0.01, T + 0.01])
def test_a_sweep_that_reaches_the_raylet_last_raises_nothing(mode, launcher):
    told = [*hit(PID, T - 0.05), *hit(AGENT, T - 0.04), *hit(MONITOR, T - 0.03), *SIGNALLED]
    story = Story(PID, mode=mode).tell(*told, *[launcher_stops(launcher)] * bool(launcher), wait=5)
    assert (story.incidents, story.outcomes) == ([], [Routine.NODE_SHUTDOWN])


def test_a_daemon_whose_death_makes_the_launcher_stop_the_node_is_an_incident():
    story = Story().tell(*hit(MONITOR, T - 0.05), launcher_stops(T - 0.01), *SIGNALLED, wait=5)
    assert (only_root(story).cause, only_root(story).pid) == (Cause.TERMINATED, MONITOR)


def test_a_sigterm_to_the_raylet_alone_is_an_incident():
    story = Story(PID).tell(*SIGNALLED, *swept([PID, AGENT], T + 0.05), wait=5)
    assert (only_root(story).cause, len(story.incidents)) == (Cause.TERMINATED, 3)


def test_a_drained_node_raises_nothing():
    drain = facts.NodeStopping(source="ray_logs", time=T, on_purpose=True, text="AUTOSCALER_DRAIN")
    assert Story(PID).tell(drain, *SIGNALLED, *swept([PID, AGENT], T + 0.05), wait=5).incidents == []


@pytest.mark.parametrize(
    ("told", "cause"),
    [
        ([oom_count(), *swept([RAYLET], T)], Cause.KERNEL_OOM_KILL),
        (
            [printed(Cause.RAY_CHECK_FAILED, RAYLET, fatal=True), ended(RAYLET, code=1)],
            Cause.RAY_CHECK_FAILED,
        ),
        ([ended(RAYLET, signal="SIGINT")], Cause.INTERRUPTED),
        ([ended(RAYLET, signal="SIGSEGV")], Cause.NODE_LOST),
    ],
)
def test_the_most_specific_cause_of_a_raylets_death_wins(told, cause):
    assert Story().tell(*told).causes == [cause]


def test_a_worker_that_crashes_while_the_gcs_is_gone_is_its_own_root():
    story = Story(PID).tell(*swept([GCS], T - 10), *crashed())
    assert [(each.cause, each.role) for each in story.incidents] == [
        (Cause.GCS_UNREACHABLE, Role.ROOT),
        (Cause.NATIVE_CRASH, Role.ROOT),
    ]


@pytest.mark.parametrize(
    ("ending", "role"), [({"code": 1}, Role.CASCADE), ({"signal": "SIGKILL"}, Role.ROOT)], ids=str
)
def test_a_daemon_that_gives_up_on_a_dead_gcs_is_its_cascade(ending, role):
    story = Story().tell(*swept([GCS], T - 60), ended(MONITOR, **ending))
    assert [each.role for each in story.incidents] == [Role.ROOT, role]


def gives_up_on_the_gcs(mode, pid, *before):
    """Ray says so and calls C's _Exit, which leaves the probe no time for a note."""
    story = Story(PID, mode=mode).tell(probe(facts.ProbeArmed, MONITOR, START, last_words=True))
    said = printed(Cause.GCS_UNREACHABLE, pid, fatal=True)
    return story.tell(*before, said, *missed() * (pid == PID), ended(pid, code=1))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("pid", [PID, DRIVER, MONITOR], ids=["worker", "driver", "daemon"])
def test_what_gives_up_on_this_nodes_gcs_before_the_raylet_does_is_its_cascade(mode, pid):
    story = gives_up_on_the_gcs(mode, pid, *swept([GCS], T - 60))
    assert only_root(story).pid == GCS
    assert [(each.pid, each.signal) for each in story.incidents if each.caused_by] == [(pid, None)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("pid", [PID, DRIVER, MONITOR], ids=["worker", "driver", "daemon"])
def test_what_gives_up_on_another_nodes_gcs_was_not_killed(mode, pid):
    (incident,) = gives_up_on_the_gcs(mode, pid).incidents
    assert (incident.cause, incident.signal) == (Cause.GCS_UNREACHABLE, None)


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_fatal_line_long_before_does_not_hide_a_kill(mode):
    said = printed(Cause.GCS_UNREACHABLE, time=T - 30, fatal=True)
    story = Story(PID, mode=mode).tell(said, *missed(), ended(signal="SIGKILL"))
    assert story.causes == [Cause.KILLED]


def test_the_head_reports_another_node_as_lost_under_that_nodes_name():
    marked = facts.NodeMarkedDead(
        source="ray_logs", time=T, node_id="other", ip="192.0.2.2", text="missed heartbeats"
    )
    story = Story().tell(marked)
    (incident,) = story.incidents
    assert (incident.cause, incident.node, incident.host) == (Cause.NODE_LOST, "192.0.2.2", None)
    assert [event.lost_ip for event in story.of(events.NodeLost)] == ["192.0.2.2"]


@pytest.mark.parametrize("mode", MODES)
def test_an_agent_that_goes_in_the_same_sweep_as_its_raylet_is_no_incident(mode):
    gave_up = facts.RayletGaveUp(
        source="ray_logs", time=T + 0.03, agent=Component.DASHBOARD_AGENT, text="exits"
    )
    rest = [ended(pid, T + 0.02, signal="SIGTERM") for pid in (AGENT, MONITOR, GCS)]
    assert Story(mode=mode).tell(*SIGNALLED, gave_up, *rest, wait=5).incidents == []
