import signal
import subprocess
from pathlib import Path

import psutil

from rayvitals.sources.stacks.py_spy import read_stack, stays_at
from rayvitals.sources.stacks.reader import StackReader
from rayvitals.sources.stacks.stack import Obstacle, Stack, Thread, by_interest
from tests.harness.waiting import wait_for
from tests.sources.stacks.programs import HOLDS_THE_GIL, LOOPS, SLEEPS, SPINS, reaches, running

THREAD = ("/usr/lib/python3.11/threading.py", 1002, "_bootstrap")
RAY = ("/env/site-packages/ray/_private/worker.py", 1000, "main_loop")


def test_a_stack_has_the_line_and_no_locals(tmp_path):
    with running(tmp_path, SLEEPS) as process:
        stack = read_stack(process.pid)
    assert stack.where == f"{tmp_path}/rollout.py:4 in rollout"
    assert stack.text.splitlines() == [stack.where, f"{tmp_path}/rollout.py:5 in <module>"]
    assert "hunter2" not in repr(stack)


def test_the_process_is_never_woken(tmp_path):
    def switches():
        return Path(f"/proc/{process.pid}/status").read_text().partition("voluntary_ctxt")[2]

    with running(tmp_path, SLEEPS) as process:
        reaches(process, psutil.STATUS_SLEEPING)
        before = switches()
        assert stays_at(process.pid, read_stack(process.pid).where, 1)
        assert switches() == before


def test_a_loop_does_not_stay_at_its_slowest_line(tmp_path):
    with running(tmp_path, LOOPS) as process:
        assert not stays_at(process.pid, f"{tmp_path}/rollout.py:5 in <module>", 2)


def test_a_process_that_holds_the_gil_is_read(tmp_path):
    with running(tmp_path, HOLDS_THE_GIL) as process:
        reaches(process, psutil.STATUS_SLEEPING)
        stack = read_stack(process.pid)
    assert stack.where.endswith("rollout.py:5 in rollout") and stack.threads[0].holds_gil


def test_a_stopped_process_is_read_and_stays_stopped(tmp_path):
    with running(tmp_path, SLEEPS) as process:
        process.send_signal(signal.SIGSTOP)
        reaches(process, psutil.STATUS_STOPPED)
        assert read_stack(process.pid).where.endswith("rollout.py:4 in rollout")
        assert psutil.Process(process.pid).status() == psutil.STATUS_STOPPED


def test_a_busy_process_is_read_every_time(tmp_path):
    with running(tmp_path, SPINS) as process:
        assert all("rollout.py" in read_stack(process.pid).where for _ in range(10))


def test_another_program_and_a_dead_one_are_told_apart():
    with subprocess.Popen(["sleep", "600"]) as process:
        other = read_stack(process.pid)
        process.kill()
    assert (other.obstacle, read_stack(process.pid).obstacle) == (Obstacle.NOT_PYTHON, Obstacle.GONE)


def test_the_reader_answers_once_for_each_process(tmp_path):
    reader, off = StackReader(), StackReader(enabled=False)
    with running(tmp_path, SLEEPS) as process:
        for each in (reader, reader, off):
            each.ask(process.pid)
        (stack,), (withheld,) = wait_for(reader.collect, "a stack"), wait_for(off.collect, "an answer")
    assert stack.where and reader.wait_seconds() is None
    assert withheld == Stack(process.pid, obstacle=Obstacle.SWITCHED_OFF)


def test_a_training_thread_comes_before_the_main_thread_and_background_threads():
    idle = Thread("MainThread", (RAY,))
    monitor = Thread("Thread-1", (("/env/site-packages/tqdm/_monitor.py", 60, "run"), THREAD))
    heartbeat = Thread("Thread-2", (("/job/a.py", 3, "beat"), THREAD))
    training = Thread("TrainingThread", (("/job/train.py", 88, "step"), RAY, THREAD))
    stack = Stack(1, tuple(sorted([idle, monitor, heartbeat, training], key=by_interest)))
    assert stack.job_threads == (training, heartbeat)
    assert Stack(1, (idle, monitor)).where is None
