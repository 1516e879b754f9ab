"""Runs old_kernel_scenes.py on a real old kernel. Without KVM's help that takes 15 to 20 minutes."""

import sys
from xml.etree import ElementTree

import pytest

from checks.guest import run_in_guest

HOURS = 3


@pytest.mark.timeout(HOURS * 3600 + 600)
def test_the_scenes_pass_on_debians_kernel_without_root(tmp_path):
    command = ["env", "RAYVITALS_TEST_KEEP=/results", sys.executable]
    command += ["-m", "pytest", "-v", "-p", "no:cacheprovider", "--timeout=3000"]
    command += ["--junit-xml=/results/report.xml", "tests/probe/test_yama.py", "checks/old_kernel_scenes.py"]
    results = run_in_guest(command, tmp_path, HOURS * 3600)
    output = (results / "output.txt").read_text(errors="replace")
    print(output)
    counts = ElementTree.parse(results / "report.xml").find("testsuite").attrib
    assert int(counts["tests"]) > 0
    assert [counts[name] for name in ("failures", "errors", "skipped")] == ["0", "0", "0"], output
