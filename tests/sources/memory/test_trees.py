"""Real processes."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from rayvitals.sources.memory.trees import Trees
from rayvitals.sources.processes.tree import ProcessTree
from tests.harness.waiting import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
MB = 10**6
PRELUDE = "import mmap, os, subprocess, sys\nMB = 10**6\n"


@contextmanager
def running(code):
    """It and its children wait for the end of their standard input."""
    command = [sys.executable, "-c", f"{PRELUDE}{code}\nprint(flush=True)\nsys.stdin.read()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def near(megabytes):
    return pytest.approx(megabytes * MB, abs=30 * MB)


def test_private_and_shared_memory_and_what_was_read_are_kept_apart():
    code = "own = open('/dev/zero', 'rb').read(100 * MB)\n"
    code += "shared = mmap.mmap(-1, 60 * MB)\nshared[:] = own[:60 * MB]"
    with running(code) as process:
        [tree], private = Trees(ProcessTree()).scan({process.pid})
    assert (tree.private, tree.shared, tree.children, private) == (near(100), near(60), 0, tree.private)
    assert tree.read >= 100 * MB


def test_a_grandchild_counts_unless_it_is_one_of_rays_processes():
    child = "held = b'x' * 10**8; import os, sys; print(os.getpid(), flush=True); sys.stdin.read()"
    command = ["sh", "-c", '"$0" -c "$1"; true', sys.executable, child]
    code = f"shell = subprocess.Popen({command!r}, stdout=subprocess.PIPE)\n"
    code += "print(flush=True); print(int(shell.stdout.readline()), flush=True)"
    with running(code) as process:
        grandchild, trees = int(process.stdout.readline()), Trees(ProcessTree())
        [whole], _ = trees.scan({process.pid})
        apart, _ = trees.scan({process.pid, grandchild})
    assert (whole.private, whole.children) == (near(110), 2)
    assert [(tree.pid, tree.private) for tree in apart] == [(grandchild, near(100)), (process.pid, near(5))]


def test_a_forked_child_counts_only_for_the_pages_that_it_has_copied():
    code = """
held = bytearray(b'x') * (100 * MB)
if os.fork() == 0:
    print(flush=True)
    os.read(0, 1)
    held[::4096] = bytes(len(held[::4096]))
    sys.stdin.read()
    os._exit(0)
os.wait()
"""
    with running(code) as process:
        trees = Trees(ProcessTree())
        assert trees.scan({process.pid})[1] == near(105)
        process.stdin.write(b"x")
        process.stdin.flush()
        wait_for(lambda: trees.scan({process.pid})[1] == near(205), "the copies to count")


def test_a_process_that_is_gone_is_left_out():
    with running("") as process:
        pass
    assert Trees(ProcessTree()).scan({process.pid}) == ((), 0)
