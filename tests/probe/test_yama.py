"""The grant against the real Yama. It needs `kernel.yama.ptrace_scope=1` and an ordinary user."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from rayvitals.probe.ptrace_grant import yama_scope
from rayvitals.sources.stacks.py_spy import read_stack
from rayvitals.sources.stacks.stack import Obstacle

pytestmark = pytest.mark.skipif(yama_scope() != 1 or os.geteuid() == 0, reason="needs Yama, without root")

#: Each request is answered by a new child, as by a restarted agent.
DASHBOARD_AGENT = """
ptrace_grant.announce(session, "node")
print(flush=True)
read = "import sys; from rayvitals.sources.stacks.py_spy import read_stack as r; s = r(int(sys.argv[1]))"
for pid in sys.stdin:
    subprocess.run([sys.executable, "-c", f"{read}; print(s.obstacle.value if s.obstacle else 'read')", pid])
"""
WORKER = "ptrace_grant.give(session, 'node')"
DRIVER = "ptrace_grant.give(session, 'node', job_has_run=True)"
ADMIT_ALL = "ptrace_grant.set_ptracer(-1)"
SWITCH_OFF = "os.environ['RAYVITALS_DISABLE'] = 'stacks'"


@contextmanager
def python(session, *lines):
    start = (
        f"import os, subprocess, sys; from rayvitals.probe import ptrace_grant; session = {str(session)!r}"
    )
    command = [sys.executable, "-c", "\n".join((start, *lines, "print(flush=True); sys.stdin.read()"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "\n"
        yield process
        process.kill()


@pytest.mark.parametrize(
    ("lines", "by_agent", "by_stranger"),
    [
        pytest.param([WORKER], "read", Obstacle.REFUSED, id="worker"),
        pytest.param([DRIVER], "read", Obstacle.REFUSED, id="driver"),
        pytest.param([SWITCH_OFF, WORKER], "refused", Obstacle.REFUSED, id="switched off"),
        pytest.param([WORKER, ADMIT_ALL, WORKER], "read", None, id="a worker's own grant stays"),
        pytest.param([ADMIT_ALL, DRIVER], "read", None, id="a driver's own grant stays"),
    ],
)
def test_who_may_read(tmp_path, lines, by_agent, by_stranger):
    with ExitStack() as held:
        agent = held.enter_context(python(tmp_path, DASHBOARD_AGENT))
        process = held.enter_context(python(tmp_path, *lines))
        for _ in range(2):
            print(process.pid, file=agent.stdin, flush=True)
            assert agent.stdout.readline().strip() == by_agent
        assert read_stack(process.pid).obstacle is by_stranger


def test_a_refused_program_that_is_not_python_is_not_worth_a_remedy():
    with subprocess.Popen(["sleep", "600"]) as process:
        obstacle = read_stack(process.pid).obstacle
        process.kill()
    assert obstacle is Obstacle.NOT_PYTHON
