"""`rayvitals stacks` and the real agent, on a stand-in node whose workers are real Pythons."""

import json
import os
import signal
from contextlib import ExitStack

import pytest

from rayvitals import cli
from tests.harness.privileges import is_real_root
from tests.harness.waiting import wait_for
from tests.sources.stacks.programs import SLEEPS, SPINS, running

NOBODY = 65534


@pytest.fixture
def stacks(node, capsys):
    """Two workers sleep, and one spins."""
    folder = node.session_dir.parent
    (folder / "session_latest").symlink_to(node.session_dir)

    def command(*arguments):
        status = cli.main(["stacks", "--temp-dir", str(folder), *arguments])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "--json" in arguments else printed.out

    with ExitStack() as held:
        for text, name in ((SLEEPS, "rollout.py"), (SLEEPS, "rollout.py"), (SPINS, "\x1b[2Jspin\n.py")):
            node.announce(held.enter_context(running(folder, text, name)).pid)
        yield command


def test_the_rarest_comes_first_with_its_state_and_cpu_use(node, stacks):
    node.start_agent()
    spinning, sleeping = (group["processes"] for group in stacks("--json")["groups"])
    assert [(each["state"], each["cpu_percent"] > 0) for each in spinning] == [("running", True)]
    assert [(each["state"], each["cpu_percent"]) for each in sleeping] == [("sleeping", 0)] * 2
    text = stacks()
    assert "\x1b" not in text and "\n.py" not in text and "rollout.py:5 in <module>" in text
    assert os.listdir(node.session_dir / "rayvitals/pipes") == [node.id]


def test_with_stacks_off_the_processes_are_shown_with_how_to_allow_it(node, stacks):
    node.env["RAYVITALS_DISABLE"] += ",stacks"
    node.start_agent()
    answer = stacks("--json")
    assert [(group["stack"], group["unreadable"]) for group in answer["groups"]] == [([], "switched_off")] * 2
    assert [len(group["processes"]) for group in answer["groups"]] == [1, 2]
    assert "Take `stacks` out of RAYVITALS_DISABLE" in answer["problems"][0]
    assert node.metric("source_state", source="stacks", state="unavailable")


@pytest.mark.skipif(not is_real_root(), reason="needs a second user")
def test_a_root_agent_reads_only_the_processes_of_rays_user(node, stacks, monkeypatch):
    os.chown(node.session_dir, NOBODY, NOBODY)
    node.start_agent()
    assert all(group["stack"] for group in stacks("--json")["groups"])
    # Root reads them by itself. Any other asker has only the agent's answer.
    monkeypatch.setattr("rayvitals.stacks.node._try_ourselves", lambda sample: sample)
    answer = stacks("--json")
    assert {group["unreadable"] for group in answer["groups"]} == {"refused"}
    assert "sudo rayvitals stacks" in answer["problems"][0]


@pytest.mark.skipif(not is_real_root(), reason="needs a second user")
def test_not_even_a_member_of_rays_group_may_ask(node, stacks, monkeypatch):
    node.start_agent()
    node.session_dir.parent.chmod(0o755)
    monkeypatch.chdir(node.session_dir.parent)
    assert stacks("--json", "--temp-dir", ".")["groups"]
    os.seteuid(NOBODY)
    try:
        assert os.listdir(f"{node.session_dir.name}/rayvitals")
        refusal = stacks("--temp-dir", ".")
    finally:
        os.seteuid(0)
    assert "is another user's" in refusal


def test_a_dead_or_frozen_agent_does_not_hang_the_command(node, stacks, monkeypatch):
    node.start_agent()
    node.agent.suspend()
    with monkeypatch.context() as patch:
        patch.setattr("rayvitals.cli.stacks.ANSWER_SECONDS", 0.1)
        assert "no agent answers" in stacks()
    node.agent.resume()
    wait_for(lambda: "2 processes at" in stacks(), "an answer")
    node.stop_agent(signal.SIGKILL)
    assert "no agent answers" in stacks()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--temp-dir", "/nowhere"], "no Ray session in /nowhere"),
        (["--address", "auto"], "needs --cluster"),
        (["--cluster", "--address", "local"], "would start a new Ray"),
        (["--cluster", "--address", "http://127.0.0.1:1"], "ray job submit"),
    ],
)
def test_what_cannot_be_looked_at_is_refused_with_the_reason(capsys, arguments, said):
    assert cli.main(["stacks", *arguments]) == 2
    assert said in capsys.readouterr().err
