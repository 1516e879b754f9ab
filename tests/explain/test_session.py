"""Session folders and archives of clusters that ran without us."""

import shutil
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rayvitals.causes import Cause, Component, Role, Routine
from rayvitals.explain.reading import read_report
from rayvitals.explain.session import SessionReplay
from rayvitals.settings import Settings
from tests.sources.ray_logs.ray_lines import (
    IDENTITY,
    MEMORY_KILLS,
    NODE_ID,
    RAYLET_PID,
    SIGTERM,
    banner,
    disconnect,
    failure_event,
    goodbye,
    line,
    rulebook,
    worker_id,
)

NAME, DRIVER = "session_2026-12-25_07-02-04_349483_20", 20
DRIVER_LOG = f"python-core-driver-01000000{'f' * 48}_{DRIVER}.log"
STACK = "Fatal Python error: Segmentation fault\n\n"
STACK += 'Stack (most recent call first):\n  File "/job/a.py", line 7 in step\n'
STOP = "received SIGTERM. Existing local drain request = None"
CONNECTED = "Initializing worker at address: 192.0.2.1:1"


class Session:
    def __init__(self, as_json=False, raylet="raylet.out"):
        self.files, self.as_json, self.raylet_file = defaultdict(str), as_json, raylet
        self.raylet(IDENTITY, 0)
        self.files[DRIVER_LOG] = line(CONNECTED, 1, DRIVER, as_json=as_json)

    def raylet(self, message, second, level="I", **ids):
        self.files[self.raylet_file] += line(message, second, level=level, as_json=self.as_json, **ids)

    def worker(self, pid, said=None, raylet_saw=None, stderr="", failure=False, crash=False):
        own = worker_id(pid)
        self.raylet(f"Started worker process with pid {pid}", 1, worker_id=own)
        core = line(CONNECTED, 2, pid, as_json=self.as_json)
        core += line(goodbye(*said), 10, pid, as_json=self.as_json) if said else ""
        fall = banner("SIGSEGV", pid, 10, self.as_json) * crash
        self.files[f"python-core-worker-{own}_{pid}.log"] = core + fall
        self.files[f"worker-{own}-01000000-{pid}.err"] = f":job_id:01000000\n:actor_name:A\n{fall}{stderr}"
        if raylet_saw:
            self.raylet(disconnect(*raylet_saw), 10.01, worker_id=own, job_id="01000000")
        if failure:
            self.files["events/event_RAYLET.log"] += failure_event(pid, second=10)
        return self

    def healthy(self):
        self.worker(200, ("INTENDED_SYSTEM_EXIT", "it was idle"), ("true", 1))
        self.worker(
            201, ("INTENDED_SYSTEM_EXIT", "it was killed by `ray.kill`."), ("true", 1), "CUDA out of memory\n"
        )
        self.worker(202, ("SYSTEM_ERROR", SIGTERM), ("false", 1))
        # It ran a program that crashed, and lived until the node stopped.
        self.worker(203, stderr=STACK)
        self.files[DRIVER_LOG] += banner("SIGTERM", DRIVER + 1, 5, self.as_json)
        self.files[DRIVER_LOG] += line(
            goodbye("INTENDED_USER_EXIT", "ray.shutdown()"), 20, DRIVER, as_json=self.as_json
        )
        self.raylet(STOP, 21)
        return self

    def crashed(self, pid=100):
        return self.worker(pid, None, ("false", 0), STACK, failure=True, crash=True)

    def write(self, parent):
        for name, text in self.files.items():
            file = parent / NAME / "logs" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        return parent / NAME


def explain(*paths):
    report = read_report([str(path) for path in paths], Settings())
    assert (report.readable, report.problems) == (True, ())
    return report


def causes(report):
    return [(incident.cause, incident.pid) for incident in report.incidents]


@pytest.mark.parametrize("as_json", [False, True], ids=["plain", "json"])
def test_a_healthy_session_raises_nothing(tmp_path, as_json):
    report = explain(Session(as_json).healthy().write(tmp_path))
    assert (report.cause, report.incidents) == ("none", ())
    assert {Routine.IDLE, Routine.RAY_KILL, Routine.PLACEMENT_GROUP_REMOVED} <= {
        life.outcome for life in report.lives
    }


@pytest.mark.parametrize("lost", ["raylet.out", "python-core-worker", "worker-"])
def test_a_healthy_session_raises_nothing_when_some_of_its_files_are_missing(tmp_path, lost):
    session = Session().healthy()
    session.files = {name: text for name, text in session.files.items() if not name.startswith(lost)}
    assert explain(session.write(tmp_path)).incidents == ()


@pytest.mark.parametrize("as_json", [False, True], ids=["plain", "json"])
@pytest.mark.parametrize("packed", [None, "zip", "gztar"])
def test_a_crash_among_routine_endings_is_found_in_a_folder_or_an_archive(tmp_path, packed, as_json):
    folder = Session(as_json).crashed().healthy().write(tmp_path / "ray")
    report = explain(shutil.make_archive(tmp_path / "logs", packed, folder.parent) if packed else folder)
    (incident,) = report.incidents
    assert (incident.cause, incident.pid, incident.signal) == (Cause.NATIVE_CRASH, 100, "SIGSEGV")
    assert (incident.session, incident.node_id, incident.host) == (NAME, NODE_ID, "node-a")
    assert "a.py:7" in incident.summary


def test_each_way_to_fail_gets_the_cause_that_rays_logs_can_show(tmp_path):
    session = Session().worker(100, raylet_saw=("false", 4))
    session.raylet(MEMORY_KILLS["2.61"], 9.9)
    session.worker(101, ("SYSTEM_ERROR", SIGTERM), ("true", 0), failure=True)
    session.worker(102, ("SYSTEM_ERROR", "Worker exits with an exit code 3."), ("true", 0), failure=True)
    session.worker(103, None, ("false", 0), failure=True)
    found = {pid: cause for cause, pid in causes(explain(session.healthy().write(tmp_path)))}
    assert found == {100: Cause.RAY_OOM_KILL, 101: Cause.TERMINATED, 102: Cause.EXITED, 103: Cause.UNKNOWN}


def test_one_workers_output_alone_shows_its_crash_and_what_is_not_known_is_null(tmp_path):
    (tmp_path / f"worker-{worker_id(100)}-01000000-100.err").write_text(banner("SIGSEGV", 100) + STACK)
    (incident,) = explain(tmp_path).incidents
    assert (incident.cause, incident.pid) == (Cause.NATIVE_CRASH, 100)
    assert (incident.session, incident.node, incident.time) == (None, None, None)


def test_a_drivers_crash_is_found(tmp_path):
    session = Session()
    session.files[DRIVER_LOG] += banner("SIGSEGV", DRIVER, 5)
    assert causes(explain(session.write(tmp_path))) == [(Cause.NATIVE_CRASH, DRIVER)]


@pytest.mark.parametrize("rotation", ["none", "kept", "lost"])
def test_a_raylets_failed_check_is_the_root_wherever_its_start_has_gone(tmp_path, rotation):
    session = Session()
    start = session.files.pop("raylet.out") if rotation != "none" else None
    if rotation == "kept":
        session.files["raylet.out.1"] = start
    session.raylet(" Check failed: worker != nullptr ", 9, level="C")
    (root,) = (each for each in explain(session.write(tmp_path)).incidents if each.role is Role.ROOT)
    assert (root.cause, root.component, root.pid) == (Cause.RAY_CHECK_FAILED, Component.RAYLET, RAYLET_PID)


def test_with_json_logs_the_raylets_pid_is_not_known(tmp_path):
    session = Session(as_json=True)
    session.raylet(" Check failed: worker != nullptr ", 9, level="C")
    (incident,) = explain(session.write(tmp_path)).incidents
    assert (incident.cause, incident.pid, "pid 0" in incident.summary) == (
        Cause.RAY_CHECK_FAILED,
        None,
        False,
    )


def test_one_raylet_stopping_does_not_excuse_a_crash_under_the_other(tmp_path):
    first, second = Session(), Session(raylet="raylet.1.out").crashed()
    first.raylet(STOP, 5)
    second.files["raylet.1.out"] = second.files["raylet.1.out"].replace(NODE_ID, "0c" * 28)
    first.write(tmp_path)
    (incident,) = explain(second.write(tmp_path)).incidents
    assert (incident.cause, incident.node_id) == (Cause.NATIVE_CRASH, "0c" * 28)


def test_a_session_that_is_given_twice_counts_once(tmp_path):
    folder = Session().crashed().write(tmp_path / "ray")
    (incident,) = explain(folder, shutil.make_archive(tmp_path / "logs", "zip", folder.parent)).incidents
    assert incident.count == 1


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.booleans(), st.integers(20, 900), st.randoms(use_true_random=False))
def test_the_verdicts_depend_neither_on_the_order_of_the_files_nor_on_the_size_of_the_reads(
    as_json, size, random
):
    session = Session(as_json).crashed(101).worker(100)
    session.raylet(MEMORY_KILLS["2.61"], 9.9)

    def verdicts(files, size):
        replay = SessionReplay(rulebook(), NAME)
        for name, text in files:
            chunks = [text[start : start + size].encode() for start in range(0, len(text), size)]
            assert replay.read(f"logs/{name}", chunks)
        return {record.incident for record in replay.finish() if hasattr(record, "incident")}

    files = list(session.healthy().files.items())
    whole = verdicts(files, 1 << 20)
    assert {incident.cause for incident in whole} == {Cause.NATIVE_CRASH, Cause.RAY_OOM_KILL}
    assert verdicts(random.sample(files, len(files)), size) == whole


TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    fit()\n'
NO_DEVICE = f"{TRACEBACK}RuntimeError: CUDA error: invalid device ordinal\n"


@pytest.mark.parametrize(
    ("stderr", "driver", "expected"),
    [
        (NO_DEVICE, "", [(Cause.DEVICE_NOT_VISIBLE, 100)]),
        (
            f"Exception raised in creation task: {TRACEBACK}KeyError: 1\n",
            "",
            [(Cause.APPLICATION_ERROR, 100)],
        ),
        (NO_DEVICE + "step\n" * 9, "", []),
        (NO_DEVICE, "Job 'fit' succeeded\n", []),
        (f"{TRACEBACK}RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB\n", "", []),
    ],
    ids=[
        "its last words",
        "its constructor",
        "it went on",
        "the driver knows better",
        "it may have tried a smaller batch",
    ],
)
def test_a_worker_that_could_not_start_its_work_failed(tmp_path, stderr, driver, expected):
    session = Session().worker(100, stderr=stderr).healthy()
    session.files["job-driver-fit.log"] = driver
    assert causes(explain(session.write(tmp_path))) == expected


def test_a_session_whose_workers_ran_outlived_its_dashboard(tmp_path):
    for name, session, recovered in (("ran", Session().healthy(), True), ("idle", Session(), False)):
        session.files["dashboard_ServeHead.err"] = f"{TRACEBACK}KeyError: 'port'\n"
        (incident,) = explain(session.write(tmp_path / name)).incidents
        assert incident.recovered is recovered


@pytest.mark.parametrize(("stopped", "cause"), [(True, "none"), (False, "node_lost")])
def test_an_agents_report_of_its_raylets_death_counts_unless_ray_was_stopping(tmp_path, stopped, cause):
    session = Session().healthy() if stopped else Session()
    session.files["runtime_env_agent.err"] = "Raylet is terminated. Termination is unexpected.\n"
    assert explain(session.write(tmp_path)).cause == cause
