import os
import signal
import subprocess
import threading

import psutil
import pytest

from rayvitals.sources.processes.tree import ProcessTree, read_stat
from tests.harness.waiting import wait_for


@pytest.fixture
def family():
    """A shell, the shell that it started, and that one's `sleep`."""
    script = "sh -c 'sleep 600 & echo $$ $!; wait' & wait; exec sleep 600"
    with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, start_new_session=True) as top:
        yield top.pid, *map(int, top.stdout.readline().split())
        os.killpg(top.pid, signal.SIGKILL)


def test_descendants_are_found_at_any_depth_and_not_past_a_stop(family):
    top, middle, last = family
    assert ProcessTree().descendants(top) == [middle, last]
    assert ProcessTree().descendants(top, stop_at={middle}) == []


def test_a_child_stays_in_its_family_when_its_parent_dies(family):
    top, middle, last = family
    tree = ProcessTree()
    tree.refresh()
    os.kill(middle, signal.SIGKILL)
    wait_for(lambda: read_stat(middle) is None, "the parent to be reaped")
    subprocess.run(["true"])
    assert tree.descendants(top) == [last]


def test_a_new_child_is_found_without_a_listing_and_a_new_thread_is_none(monkeypatch):
    tree, done = ProcessTree(), threading.Event()
    monkeypatch.setattr("rayvitals.sources.processes.tree.FEW_PIDS", 2**22)
    tree.refresh()
    monkeypatch.delattr(psutil, "pids")
    thread = threading.Thread(target=done.wait)
    thread.start()
    with subprocess.Popen(["sleep", "600"]) as child:
        found = tree.descendants(os.getpid()), tree.descendants(os.getppid())
        child.kill()
    done.set()
    assert child.pid in found[0]
    assert thread.native_id not in found[1]
    tree.refresh()
    assert child.pid not in tree.below(os.getpid())


def test_a_zombie_shows_its_status_and_is_no_descendant():
    with subprocess.Popen(["sleep", "600"]) as child:
        assert child.pid in ProcessTree().descendants(os.getpid())
        assert read_stat(child.pid).status == 0
        os.kill(child.pid, signal.SIGKILL)
        wait_for(lambda: read_stat(child.pid).is_zombie, "the child to die")
        assert (read_stat(child.pid).name, read_stat(child.pid).status) == ("sleep", signal.SIGKILL)
        assert child.pid not in ProcessTree().descendants(os.getpid())
