import re
import socket
from pathlib import Path

import pytest

from rayvitals.plugin.boot import component_of, flags
from rayvitals.plugin.preflight import launch_problems
from rayvitals.settings import SOURCES, Settings, read_settings


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("RAYVITALS_PORT", value) for value in ("http", "0", "65536", "1.5")),
        *(("RAYVITALS_STALL_SECONDS", value) for value in ("0", "-1", "nan", "inf", "1m")),
        ("RAYVITALS_CONSOLE", "maybe"),
        ("RAYVITALS_DISABLE", "prob"),
    ],
)
def test_a_bad_value_gives_one_message_and_the_default(name, value):
    settings = read_settings({name: value})
    (problem,) = settings.problems
    assert name in problem
    assert repr(value) in problem
    assert settings == Settings(problems=(problem,))


def test_the_host_is_the_given_name_else_slurms_else_its_own():
    assert read_settings({"RAYVITALS_NODE_NAME": "a", "SLURMD_NODENAME": "b"}).host == "a"
    assert read_settings({"SLURMD_NODENAME": "b"}).host == "b"
    assert read_settings({}).host == socket.gethostname()


def test_the_reference_has_a_row_for_exactly_the_settings_that_the_source_reads():
    root, name = Path(__file__).parents[1], r"RAYVITALS(?:_[A-Z_]+)?"
    source = "".join(path.read_text(encoding="utf-8") for path in root.glob("exporter/**/*.py"))
    # How our own processes tell each other where they are.
    internal = {
        f"RAYVITALS_{each}"
        for each in ("SESSION_DIR", "NODE_ID", "NODE_IP", "RUN_NOTES", "WORKING_DIR", "FAMILY")
    }
    page = (root / "docs/settings.md").read_text(encoding="utf-8")
    rows = dict(re.findall(rf"^\| `({name})` \|(.*)", page, re.MULTILINE))
    assert set(rows) == set(re.findall(rf'"({name})"', source)) - internal
    assert tuple(re.findall(r"`(\w+)`", rows["RAYVITALS_DISABLE"])) == SOURCES


def test_a_taken_port_gives_one_message():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        (problem,) = launch_problems({"RAYVITALS_PORT": str(port)})
    assert f"port {port}" in problem


def test_only_rays_own_scripts_are_taken_for_its_processes():
    assert component_of("C:\\env\\ray\\_private\\workers\\default_worker.py") == "worker"
    assert component_of("/env/ray/dashboard/agent.py") == "dashboard_agent"
    assert component_of("/home/project/dashboard/agent.py") is None
    assert flags(["x", "--node-id=a=b", "--log_dir=c"]) == {"node_id": "a=b", "log_dir": "c"}
