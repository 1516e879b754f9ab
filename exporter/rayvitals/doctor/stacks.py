"""Whether stacks can be read here, tried on a Python that grants what a worker's probe would."""

import subprocess
import sys

from rayvitals.doctor.check import Check, Status
from rayvitals.probe.ptrace_grant import yama_scope
from rayvitals.settings.sources import SourceName
from rayvitals.sources.stacks.obstacles import remedy
from rayvitals.sources.stacks.py_spy import read_stack

WAITS = """
import os, sys
from rayvitals.probe import ptrace_grant
if sys.argv[1] == "grant" and ptrace_grant.yama_scope() == 1:
    ptrace_grant.set_ptracer(os.getppid())
print(flush=True)
sys.stdin.read()
"""


def check_stacks(has_probe: bool) -> Check:
    command = [sys.executable, "-c", WAITS, "grant" if has_probe else ""]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as python:
        assert python.stdout is not None
        python.stdout.readline()
        stack = read_stack(python.pid)
    if stack.threads:
        return Check(SourceName.STACKS.value, Status.OK, "Python stacks can be seen.")
    fix = (
        remedy(stack.obstacle, yama_scope())
        or f"Upgrade py-spy, which cannot read this Python. {stack.detail}"
    )
    return Check(SourceName.STACKS.value, Status.INFO, "Python stacks cannot be seen.", fix.strip())
