import pytest

from rayvitals.causes import Cause, Component, Role
from rayvitals.events import IncidentReported
from rayvitals.incident import Incident
from rayvitals.sinks.console import Console
from rayvitals.system.private_files import Folder


@pytest.fixture
def say(tmp_path):
    def say(first=True, **fields):
        given = {"cause": Cause.KILLED, "component": Component.WORKER, "pid": 100, "summary": "It died."}
        incident = Incident(id="a", advice="", **given | fields)
        with Folder.open(tmp_path) as logs:
            event = IncidentReported(time=1, incident=incident, added=1, first=first)
            console = Console(logs, {100: "worker.err", 101: "link.err"}.get)
            console.handle([event])
            console.close(30)
        return {file.name: file.read_text().strip() for file in tmp_path.iterdir() if file.read_text()}

    (tmp_path / "worker.err").touch()
    (tmp_path / "raylet.err").touch()
    return say


def test_a_failure_is_one_line_in_its_workers_file_or_else_the_nodes(say):
    assert say() == {"worker.err": "rayvitals: killed: It died."}
    assert say(pid=None)["raylet.err"] == "rayvitals: killed: It died."


@pytest.mark.parametrize(
    "fields",
    [
        {"first": False},
        {"role": Role.CASCADE},
        {"cause": Cause.APPLICATION_ERROR},
        {"component": Component.DRIVER},
        {"cause": Cause.DEVICE_OOM, "may_be_handled": True},
    ],
)
def test_repeats_cascades_and_what_ray_shows_itself_add_no_line(say, fields):
    assert say(**fields) == {}


def test_text_from_a_log_stays_one_short_harmless_line(say):
    said = say(summary="a\n:job_id:02\x1b[2J" + "x" * 5000)["worker.err"]
    assert len(said) < 500
    assert said.isprintable()


def test_a_link_in_the_log_folder_is_not_followed(say, tmp_path):
    (tmp_path / "link.err").symlink_to(tmp_path / "worker.err")
    assert say(pid=101) == {}


def test_a_submitted_drivers_crash_is_told_in_its_own_jobs_log(say, tmp_path):
    (tmp_path / "job-driver-a.log").touch()
    said = say(component=Component.DRIVER, submission_id="a")
    assert said == {"job-driver-a.log": "rayvitals: killed: It died."}


def test_pending_work_is_told_in_its_jobs_log_or_else_to_every_driver(say, tmp_path):
    pending = {"cause": Cause.UNSCHEDULABLE, "component": Component.NODE, "pid": None}
    (tmp_path / "job-driver-a.log").touch()
    assert say(**pending, submission_id="a").keys() == {"job-driver-a.log"}
    assert say(**pending, submission_id="on-another-node").keys() == {"job-driver-a.log", "raylet.err"}
