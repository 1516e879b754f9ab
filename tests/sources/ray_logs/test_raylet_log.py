import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rayvitals import facts
from rayvitals.causes import Cause, Component, Routine
from rayvitals.facts import ExitType
from rayvitals.sources.files.tail import Chunk, Tail
from rayvitals.sources.ray_logs.entries import entries
from rayvitals.sources.ray_logs.raylet_log import identity, raylet_facts
from rayvitals.system.private_files import Folder
from tests.sources.ray_logs.ray_lines import (
    IDENTITY,
    MEMORY_KILLS,
    NODE_ID,
    RAYLET_PID,
    T,
    disconnect,
    line,
    parsed,
)

UNREGISTERED = (
    "Some workers of the worker process(100) have not registered within the timeout. The process is "
)
JOB_FINISHED = {"routine": Routine.JOB_FINISHED, "worker_id": "aa"}
SAID = [
    (
        "Started worker process with pid 100",
        {"worker_id": "aa"},
        facts.ProcessStarted,
        {"pid": 100, "worker_id": "aa"},
    ),
    (
        "Started worker process with pid 100, the token is 3",
        {},
        facts.ProcessStarted,
        {"pid": 100, "worker_id": None},
    ),
    (
        disconnect("false", 4),
        {"worker_id": "aa", "job_id": "ffffffff"},
        facts.Disconnected,
        {"exit_type": ExitType.NODE_OUT_OF_MEMORY, "graceful": False, "worker_id": "aa", "job_id": None},
    ),
    (
        "Disconnecting client, graceful=true, disconnect_type=1, has_creation_task_exception=false",
        {"worker_id": "aa"},
        facts.Disconnected,
        {"exit_type": ExitType.INTENDED_SYSTEM_EXIT, "graceful": True, "worker_id": "aa"},
    ),
    (
        "Killing leased worker because its owner died.",
        {"worker_id": "aa", "owner_worker_id": "bb"},
        facts.Dismissed,
        JOB_FINISHED,
    ),
    ("The leased worker aa is killed because the owner process bb died.", {}, facts.Dismissed, JOB_FINISHED),
    (
        "The leased worker  is killed because the job 01 finished.",
        {"worker_id": "aa"},
        facts.Dismissed,
        JOB_FINISHED,
    ),
    (
        UNREGISTERED + "still alive, probably it's hanging",
        {},
        facts.Dismissed,
        {"pid": 100, "cause": Cause.WORKER_START_FAILED},
    ),
    (
        "Failed to create runtime env for job 01, error message: a\nb",
        {},
        facts.RuntimeEnvFailed,
        {"job_id": "01", "text": "a\nb"},
    ),
    (
        "The raylet exited immediately because an agent failed, agent_name = runtime_env_agent.\nSee",
        {},
        facts.RayletGaveUp,
        {"agent": Component.RUNTIME_ENV_AGENT},
    ),
]


def told(*lines):
    return list(raylet_facts(parsed(*lines), RAYLET_PID))


@pytest.mark.parametrize("as_json", [False, True], ids=["plain", "json"])
@pytest.mark.parametrize(("message", "ids", "kind", "fields"), SAID)
def test_each_line_of_old_and_new_ray_is_one_fact(message, ids, kind, fields, as_json):
    (fact,) = told(line(message, 1.25, as_json=as_json, **ids))
    assert (type(fact), fact.time) == (kind, T + 1.25)
    assert {name: getattr(fact, name) for name in fields} == fields


@pytest.mark.parametrize(
    "message",
    [
        "NodeManager::DisconnectClient, disconnect_type=0, has creation task exception = false",
        "DisconnectClient: sending SIGTERM to pgid=100",
        "Disconnecting client due to connection error with code 2: End of file",
        "Disconnecting driver, graceful=true, disconnect_type=3",
        "Worker with pid=100 did not exit after 200ms. Killing it using SIGKILL instead",
        "Event stats:\nStarted worker process with pid 100",
    ],
)
def test_clean_up_and_lines_that_name_no_worker_say_nothing(message):
    assert told(line(message)) == []


def test_a_driver_that_ray_calls_a_client_is_no_worker():
    message = "Disconnecting client, graceful=false, disconnect_type=0, has_creation_task_exception=false"
    assert told(line(message, worker_id="01000000".ljust(56, "f"))) == []


@pytest.mark.parametrize("as_json", [False, True], ids=["plain", "json"])
@pytest.mark.parametrize("version", MEMORY_KILLS)
def test_the_memory_monitor_names_only_its_victim_with_usage_and_the_biggest_processes(version, as_json):
    (fact,) = told(line(MEMORY_KILLS[version], as_json=as_json))
    assert (fact.pid, fact.cause) == (100, Cause.RAY_OOM_KILL)
    assert all(part in fact.text for part in ("7.70GB / 8.00GB", "ray::f"))
    assert fact.memory == int(5.04 * 2**30)


@pytest.mark.parametrize(
    ("name", "share"), [("ThresholdMemoryMonitor", "95.000000% of"), ("MemoryMonitor", "0.95")]
)
def test_the_memory_monitors_threshold_is_read_from_its_first_line(name, share):
    said = f"{name} initialized with usage threshold at 950 bytes ({share} system memory), "
    (fact,) = told(line(said + "total system memory bytes: 1000"))
    assert (fact.threshold, fact.total) == (950, 1000)


@pytest.mark.parametrize(("request_", "on_purpose"), [("None", False), ("reason: PREEMPTION", True)])
def test_a_sigterm_is_on_purpose_only_after_a_drain_request(request_, on_purpose):
    stopping, signal = told(line(f"received SIGTERM. Existing local drain request = {request_}"))
    assert (stopping.on_purpose, signal.pid) == (on_purpose, RAYLET_PID)


def test_the_raylet_names_its_node():
    assert identity(parsed(line(IDENTITY))) == (NODE_ID, "192.0.2.1", "node-a", RAYLET_PID)


def test_a_log_written_in_another_time_zone_is_dated_by_its_file():
    (entry,) = entries(Chunk(line("hello").encode(), mtime=T + 5.5 * 3600 + 0.3))
    assert entry.time == T + 5.5 * 3600


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.booleans(), st.data())
def test_the_facts_do_not_depend_on_how_the_log_is_split_or_rotated(tmp_path_factory, as_json, data):
    # A plain entry of several lines may be read half written, and then other evidence stands in for it.
    lines = [
        line(message, as_json=as_json, **ids) for message, ids, _, _ in SAID if as_json or "\n" not in message
    ]
    whole, folder = "".join(lines).encode(), tmp_path_factory.mktemp("logs")
    cuts = sorted(data.draw(st.sets(st.integers(1, len(whole) - 1), max_size=12)))
    rotation = len("".join(lines[: data.draw(st.integers(1, len(lines) - 1))]))
    cuts, found, log = sorted({0, *cuts, rotation, len(whole)}), [], folder / "raylet.out"
    with Folder.open(folder) as opened:
        tail = Tail(opened, {})
        for start, end in itertools.pairwise(cuts):
            with log.open("ab") as file:
                file.write(whole[start:end])
            if end == rotation:
                log.rename(folder / "raylet.out.1")
            for chunk in tail.read("raylet.out"):
                found += raylet_facts(entries(chunk, live=False), RAYLET_PID)
    assert found == told(*lines)
