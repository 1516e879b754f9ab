import pytest

from rayvitals import facts
from rayvitals.causes import Cause, Component, Routine
from rayvitals.facts import ExitType
from rayvitals.sources.files.log_folder import own_file
from rayvitals.sources.ray_logs.core_log import core_facts
from tests.sources.ray_logs.ray_lines import SIGTERM, banner, goodbye, line, parsed, rulebook

WORKER, DRIVER = own_file("python-core-worker-aa_100.log"), own_file("python-core-driver-01000000ff_100.log")


def told(text, file=WORKER):
    return list(core_facts(parsed(text), file, rulebook()))


def test_a_driver_starts_and_gets_its_job_as_it_connects():
    start, registered = told(line("Initializing worker at address: 192.0.2.1:1", pid=100), DRIVER)
    assert (start.component, start.job_id, type(registered)) == (
        Component.DRIVER,
        "01000000",
        facts.Registered,
    )


@pytest.mark.parametrize("as_json", [False, True], ids=["plain", "json"])
@pytest.mark.parametrize("client", ["RayletClient", "RayletIpcClient"])
def test_a_goodbye_has_its_type_and_reason(client, as_json):
    (said,) = told(line(goodbye("INTENDED_SYSTEM_EXIT", "it was idle", client), pid=100, as_json=as_json))
    assert (said.exit_type, said.detail, said.pid) == (ExitType.INTENDED_SYSTEM_EXIT, "it was idle", 100)


@pytest.mark.parametrize("as_json", [False, True], ids=["plain", "json"])
@pytest.mark.parametrize(
    ("reason", "routine"),
    [
        ("it was killed by `ray.kill`", Routine.RAY_KILL),
        ("its owner has died", Routine.JOB_FINISHED),
        ("all references to the actor were removed", Routine.OUT_OF_SCOPE),
    ],
)
def test_an_actor_that_hears_why_ray_kills_it_needs_no_goodbye(as_json, reason, routine):
    heard = f"Force kill actor request has received. exiting immediately... It is dead because {reason}."
    (told_to_go,) = told(line(heard, pid=100, as_json=as_json))
    assert (type(told_to_go), told_to_go.routine, told_to_go.pid) == (facts.Dismissed, routine, 100)


def test_a_goodbye_for_a_sigterm_is_a_observation_of_that_signal():
    _, signal = told(line(goodbye("SYSTEM_ERROR", SIGTERM), pid=100))
    assert (signal.signal, signal.hearsay) == ("SIGTERM", True)


def test_a_constructors_long_traceback_is_shortened_and_still_read_by_the_rules():
    detail = (
        "exception in the initialization\n" + "  a frame\n" * 500 + "OSError: [Errno 24] Too many open files"
    )
    (said,) = told(line(goodbye("USER_ERROR", detail), pid=100))
    assert (said.finding.cause, len(said.detail) < 1000) == (Cause.RESOURCE_LIMIT, True)


@pytest.mark.parametrize("as_json", [False, True], ids=["plain", "json"])
def test_a_crash_banner_gives_the_signal_and_the_frame(as_json):
    (crash,) = (
        fact for fact in told(banner("SIGSEGV", 100, as_json=as_json)) if isinstance(fact, facts.Crashed)
    )
    assert (crash.report.signal, crash.report.frames[0].symbol) == ("SIGSEGV", "decode")


@pytest.mark.parametrize(("signal", "as_json"), [("SIGTERM", False), ("SIGSEGV", False), ("SIGTERM", True)])
def test_a_forked_childs_banner_is_not_its_parents(signal, as_json):
    found = told(banner(signal, 101, as_json=as_json), DRIVER)
    assert not [fact for fact in found if isinstance(fact, facts.SignalReceived | facts.Crashed)]


def test_a_failed_check_is_the_last_words_of_its_process():
    (said,) = told(line(" Check failed: task_spec.IsActorTask() ", pid=100, level="C"))
    assert (said.finding.cause, said.finding.fatal) == (Cause.RAY_CHECK_FAILED, True)
