"""The real agent and the real probe, with a worker that is a plain Python and no Ray."""

import os
import shutil
import signal
import subprocess
import textwrap
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from rayvitals.causes import Cause
from rayvitals.probe import family
from tests.harness.stand_in import StandInNode
from tests.harness.waiting import wait_for
from tests.harness.worker_script import worker_command, worker_script

PRELUDE = """
import os, signal, subprocess, sys, time
from rayvitals.probe import records, spool
spool.note(records.Connected())
"""
#: The holder gets a /dev of its own, in which a plain file stands for the device.
HOLD = "mount -t tmpfs none /dev && exec sleep 600 3>/dev/nvidia3"
HOLDER = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", HOLD]
NO_PIDFD = "import os; del os.pidfd_open"
BRIEF = """
from rayvitals.sources.children import orphans, source
orphans.GRACE_SECONDS = source.ANNOUNCE_SECONDS = 1
"""


class Node(StandInNode):
    def run_worker(self, code):
        script = worker_script(self.session_dir.parent, PRELUDE + textwrap.dedent(code))
        worker = subprocess.Popen(
            worker_command(script, self.session_dir, self.id),
            env=os.environ | {"RAYVITALS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self.workers.append(worker)
        return worker

    def of(self, cause):
        return [each for each in self.incidents() if each.cause is cause]


@pytest.fixture
def node(tmp_path):
    with Node(tmp_path, {"RAYVITALS_DISABLE": "exit_status,kernel,devices"}, BRIEF) as node:
        node.workers = []
        yield node
        for worker in node.workers:
            with worker, suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)


@pytest.mark.parametrize("seen_before", [True, False])
def test_an_orphan_that_holds_a_device_is_reported_and_named_and_lives_on(node, seen_before):
    if not shutil.which("unshare") or subprocess.run([*HOLDER[:4], "true"]).returncode:
        pytest.skip("needs user namespaces")
    node.start_agent()
    worker = node.run_worker(f"""
        print(subprocess.Popen({HOLDER}).pid, subprocess.Popen(["sleep", "600"]).pid)
        sys.stdin.read({int(seen_before)})
    """)
    holder = psutil.Process(int(worker.stdout.readline().split()[0]))
    if seen_before:
        wait_for(lambda: f'"pid":{holder.pid},' in node.checkpoint.read_text(), "the child to be seen")
    worker.stdin.close()
    (held,) = wait_for(lambda: node.of(Cause.DEVICE_HELD), "the orphan")
    assert (held.pid, held.child.pid) == (worker.pid, holder.pid)
    assert "/dev/nvidia3" in held.summary

    node.stop_agent(signal.SIGKILL)
    node.start_agent()
    said = "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable"
    error = {"type": "RuntimeError", "message": said, "text": said, "where": "job.py:1 in f"}
    node.note(node.spawn(), "error", error=error)
    (busy,) = wait_for(lambda: node.of(Cause.DEVICE_BUSY), "the next job's error")
    assert f"Child {holder.pid} " in busy.summary
    assert holder.status() == psutil.STATUS_SLEEPING

    holder.kill()
    wait_for(lambda: [each.recovered for each in node.of(Cause.DEVICE_HELD)] == [True], "its end")


@pytest.mark.parametrize("prelude", ["", NO_PIDFD])
def test_a_child_that_dies_while_the_agent_is_away_is_still_the_root(node, prelude):
    node.prelude += f"\n{prelude}"
    node.start_agent()
    worker = node.run_worker("""
        print(child := os.posix_spawnp("sleep", ["sleep", "600"], {}))
        sys.stdin.read()
    """)
    child = int(worker.stdout.readline())
    wait_for(lambda: f'"pid":{child},' in node.checkpoint.read_text(), "the child to be seen")
    node.stop_agent(signal.SIGKILL)
    os.kill(child, signal.SIGKILL)
    node.start_agent()
    error = {"type": "EngineDeadError", "message": "", "text": "", "where": "job.py:1 in f"}
    noted = type("Worker", (), {"spool": next(node.spools.glob(f"*_{worker.pid}_*.jsonl"))})
    node.note(noted, "error", error=error)
    (cascade,) = wait_for(lambda: node.of(Cause.APPLICATION_ERROR), "the worker's error")
    (root,) = node.of(Cause.KILLED)
    assert (root.pid, root.child.pid, root.child.name, cascade.caused_by) == (
        worker.pid,
        child,
        "sleep",
        root.id,
    )


def test_a_young_child_that_is_killed_and_never_reaped_is_seen_from_outside(node):
    node.prelude = ""
    node.start_agent()
    worker = node.run_worker("""
        print(child := os.posix_spawnp("sleep", ["sleep", "600"], {}))
        sys.stdin.read()
    """)
    child = int(worker.stdout.readline())
    described = f"/proc/{node.agent.pid}/fdinfo"

    def is_followed():
        with suppress(OSError):
            return any(f"Pid:\t{child}\n" in file.read_text() for file in Path(described).iterdir())

    wait_for(is_followed, "the agent to hold the child's pidfd")
    assert f'"pid":{child},' not in node.checkpoint.read_text()
    os.kill(child, signal.SIGKILL)
    wait_for(lambda: f'"pid":{child},' in node.checkpoint.read_text(), "the death to be seen")
    wait_for(lambda: "WorkerObserved" in node.checkpoint.read_text(), "the worker to be observed")


def test_a_crash_that_a_child_prints_into_its_workers_file_gives_its_frames(node):
    node.start_agent()
    worker = node.run_worker("""
        os.dup2(os.open(input(), os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
        subprocess.run([sys.executable, input()], env=os.environ | {"PYTHONFAULTHANDLER": "1"})
        os._exit(1)
    """)
    engine = node.session_dir.parent / "engine.py"
    engine.write_text("import ctypes\ndef step():\n    ctypes.string_at(0)\nstep()")
    worker.stdin.write(f"{node.logs}/worker-{'ab' * 28}-01000000-{worker.pid}.err\n{engine}\n".encode())
    worker.stdin.close()
    (root,) = wait_for(lambda: node.of(Cause.NATIVE_CRASH), "the crash")
    assert (root.pid, root.where) == (worker.pid, "engine.py:3 in step")
    assert root.child.name.startswith("python")


def test_notes_are_deleted_when_full_or_left_over_and_damaged_ones_are_counted(node):
    node.start_agent()
    worker = node.run_worker("""
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        for _ in range(4000):
            os.kill(os.getpid(), signal.SIGHUP)
        print(flush=True)
        sys.stdin.read()
    """)
    worker.stdout.readline()
    full, rest = sorted(node.spools.glob("family-*"))
    assert full.stat().st_size >= family.SEGMENT_BYTES
    with open(rest, "ab") as notes:
        notes.write(b'\xff{\n{"kind":"child_ended","time":1,"child":-1}\n')
    node.wait_for_metric("dropped_total", 2, kind="spool_record")
    wait_for(lambda: not full.exists(), "the full segment to go")
    assert rest.exists()
    worker.stdin.close()
    wait_for(lambda: not rest.exists(), "the ended worker's notes to go")
    assert node.metric("source_state", state="broken") == 0
