"""What has been released may only grow. `tests/harness/interface.py` wrote the fixture from the release."""

import json
import subprocess
import sys

import pytest

from rayvitals import cli, journal
from tests.harness.interface import FIXTURES, promises

RELEASED = set((FIXTURES / "released-interface.txt").read_text().splitlines())


@pytest.fixture(scope="module")
def current():
    return set(promises())


def test_everything_released_is_still_there(current):
    assert sorted(line for line in RELEASED - current if " requires " not in line) == []


def test_no_released_function_or_class_requires_a_new_argument(current):
    added = [line.partition(" requires ") for line in current - RELEASED]
    assert [(name, argument) for name, _, argument in added if argument and name in RELEASED] == []


def holds(new, old):
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("line", (FIXTURES / "journal-v1.jsonl").read_bytes().splitlines(), ids=lambda _: "")
def test_a_version_1_record_is_read_whole_and_still_written_so(line):
    assert holds(json.loads(journal.encode(journal.decode(line))), json.loads(line))


def test_a_version_1_rule_file_with_every_key_still_applies(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("RAYVITALS_RULES", str(FIXTURES / "rules-v1.yaml"))
    (tmp_path / "job.log").write_text("scratchfs: over quota\n")
    assert cli.main(["explain", "--json", str(tmp_path / "job.log")]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["cause"], report["problems"]) == ("disk_full", [])
    assert report["incidents"][0]["advice"] == "Ask for a larger quota."


def test_what_the_released_pth_line_and_scripts_import_is_there():
    code = """
assert callable(__import__("rayvitals.boot").boot.start)
from rayvitals.causes import Cause
from rayvitals.diagnosis.advice import advice, meaning
from rayvitals.diagnosis.rule import Rule
from rayvitals.sources.rule_files import load_rulebook
rulebook, refusals = load_rulebook()
assert rulebook.rules and not refusals
assert all(isinstance(rule, Rule) and rule.id and rule.examples and rule.advice for rule in rulebook.rules)
assert all(isinstance(advice(cause), str) and meaning(cause) for cause in Cause)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
