import json
import os
import subprocess
import sys

import pytest


def doctor(*arguments, **env):
    command = [sys.executable, "-m", "rayvitals", "doctor", *arguments]
    return subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True)


def test_warnings_are_shown_and_leave_the_node_fit(tmp_path):
    done = doctor("--json", RAYVITALS_PORT="x", RAYVITALS_RULES=str(tmp_path / "absent.yaml"))
    report = json.loads(done.stdout)
    warned = {check["name"] for check in report["nodes"][0]["checks"] if check["status"] == "warning"}
    assert (done.returncode, report["fit"]) == (0, True) and {"settings", "rules"} <= warned


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--runtime-env", "[]"], "not a JSON object"),
        (["--runtime-env", "{}"], "need --cluster"),
        (["--timeout", "nan"], "not a number of seconds"),
        (["--cluster", "--address", "local"], "would start a new Ray"),
        (["--address", "local"], "need --cluster"),
    ],
)
def test_bad_arguments_are_refused(arguments, said):
    done = doctor(*arguments)
    assert done.returncode == 2 and said in done.stderr
