"""Every fault and routine ending of the catalogue, on both Rays and with less and less evidence."""

import pytest

from rayvitals.causes import Cause, Certainty
from rayvitals.events import WorkerExited, WorkerSpawned
from rayvitals.faults.catalogue import FAULTS, ROUTINE_ENDINGS, SCENARIOS
from tests.harness.cluster import NEWEST, OLD_KERNEL, OLDEST, Cluster, exhaustive
from tests.harness.waiting import wait_for

NO_PROBE = {"RAYVITALS_DISABLE": "exit_status,kernel,probe"}
JSON_AND_ROTATION = {"RAY_BACKEND_LOG_JSON": "1", "RAY_ROTATION_MAX_BYTES": "30000"}
MODES = {
    "newest": (NEWEST, {}),
    "newest-old_kernel-json_logs": (NEWEST, OLD_KERNEL | JSON_AND_ROTATION),
    "newest-no_probe": (NEWEST, NO_PROBE),
    "newest-logs_to_stderr": (NEWEST, {"RAY_LOG_TO_STDERR": "1"}),
    "oldest": (OLDEST, {}),
    "oldest-old_kernel-sighup": (OLDEST, OLD_KERNEL | {"RAYVITALS_WATCH_SIGNALS": "HUP"}),
}
FURTHER_MODES = ("newest-old_kernel-json_logs", "newest-no_probe", "newest-logs_to_stderr", "oldest")


@pytest.fixture(
    scope="module", params=[exhaustive(mode) if mode in FURTHER_MODES else mode for mode in MODES]
)
def played(request):
    bin_dir, env = MODES[request.param]
    with Cluster(bin_dir, env) as cluster:
        cluster.start()
        cluster.pids = {name: told["pid"] for name, told in cluster.play(SCENARIOS).items()}
        cluster.mode = request.param
        yield cluster


@pytest.mark.parametrize("scenario", FAULTS, ids=lambda scenario: scenario.name)
def test_a_fault_is_exactly_one_incident_with_its_cause(played, scenario):
    pid = played.pids[scenario.name]
    incidents = [each for each in played.incidents() if pid in (each.pid, *each.pids)]
    causes = [incident.cause for incident in incidents]
    if "no_probe" in played.mode:
        # Less exact, never wrong. Errors reach no log at all.
        assert causes in ([[]] if scenario.survives else [[scenario.expected], [Cause.UNKNOWN]])
        return
    unwatched = scenario.signal == "SIGHUP" and "sighup" not in played.mode
    if unwatched and "old_kernel" in played.mode:
        # It leaves as little trace as a SIGKILL, and the incident says so.
        assert [(each.cause, each.certainty) for each in incidents] == [(Cause.KILLED, Certainty.INFERRED)]
        assert any("SIGHUP" in line.text for line in incidents[0].evidence)
        return
    assert causes == [scenario.expected]
    (incident,) = incidents
    assert (incident.role, incident.signal) == ("root", scenario.signal)
    # An unwatched SIGHUP cannot be told from the SIGKILL before it, and so repeats that incident.
    alike = scenario.signal == "SIGKILL" and "old_kernel" in played.mode and "sighup" not in played.mode
    # Only their names tell the busy worker from the idle one, and Ray puts names in the log files.
    nameless = "logs_to_stderr" in played.mode and scenario.name.endswith(("_busy", "_idle"))
    assert incident.count == (2 if alike or nameless else 1)
    assert nameless or incident.pid == pid
    assert incident.evidence
    if scenario.exit_code is not None:
        assert incident.exit_code == scenario.exit_code
    if scenario.signal in ("SIGTERM", "SIGHUP") and not unwatched:
        assert (incident.sender.pid, incident.sender.name) == (played.runner.pid, "python")
    if scenario.signal == "SIGKILL":
        assert incident.certainty is (
            Certainty.INFERRED if "old_kernel" in played.mode else Certainty.OBSERVED
        )
    if scenario.expected is Cause.NATIVE_CRASH:
        assert "injections.py" in incident.summary
    assert played.exit_of(pid).cause is (None if scenario.survives else scenario.expected)


@pytest.mark.parametrize("scenario", ROUTINE_ENDINGS, ids=lambda scenario: scenario.name)
def test_a_routine_ending_has_its_reason_and_no_incident(played, scenario):
    pid = played.pids[scenario.name]
    assert played.incidents(pid=pid) == []
    reason = played.exit_of(pid).routine
    if scenario.name == "crash_at_shutdown":
        assert reason == scenario.expected
    else:
        assert reason == ("ray_stopped" if "logs_to_stderr" in played.mode else scenario.expected)


def test_nothing_else_is_an_incident(played):
    faulty = {played.pids[scenario.name] for scenario in FAULTS}
    assert [incident for incident in played.incidents() if incident.pid not in faulty] == []


def test_the_metrics_agree_with_the_journal(played):
    def agree():
        spawned, exited = len(played.records(WorkerSpawned)), len(played.records(WorkerExited))
        names = ("worker_spawns_total", "worker_exits_total", "workers", "incidents_total")
        scraped = [played.metric(f"rayvitals_{name}") for name in names]
        return scraped == [spawned, exited, spawned - exited, sum(each.count for each in played.incidents())]

    wait_for(agree, "the scrape to match the journal")
    assert played.metric("rayvitals_source_state", state="broken") in (None, 0)
