import signal
import subprocess
import time

import pytest

from rayvitals import facts
from rayvitals.causes import Component
from rayvitals.sources.processes.exits import ExitWatcher
from tests.harness.waiting import wait_for


@pytest.fixture(params=[True, False], ids=["pidfd", "psutil"])
def source(request):
    processes = ExitWatcher({}, read_status=True, use_pidfd=request.param)
    yield processes
    processes.close()


@pytest.fixture
def child():
    def block_interrupts():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])

    with subprocess.Popen(["sleep", "600"], preexec_fn=block_interrupts) as process:
        yield process
        process.kill()


def started(pid, ago=0, worker_id="ab"):
    when = time.time() - ago
    return facts.ProcessStarted(
        time=when, source="test", pid=pid, worker_id=worker_id, component=Component.WORKER
    )


def told(source, kind=facts.ProcessEnded):
    return [fact for fact in source.poll(time.time()) if isinstance(fact, kind)]


def test_an_end_is_told_once_however_often_the_start_was(source, child):
    source.notice(started(child.pid))
    source.notice(started(child.pid, worker_id=None))
    assert told(source) == []
    child.terminate()
    (end,) = wait_for(lambda: told(source), "the end")
    assert (end.pid, end.worker_id, end.seen) == (child.pid, "ab", True)
    assert end.signal == ("SIGTERM" if source.fileno() else None)
    assert told(source) == []


def test_a_process_that_was_gone_before_we_looked_ends_unseen(source, child):
    child.kill()
    child.wait()
    source.notice(started(child.pid))
    assert [(end.pid, end.seen) for end in told(source)] == [(child.pid, False)]


def test_the_end_of_a_pids_earlier_owner_is_not_that_of_the_present_one(source, child):
    source.notice(started(child.pid, ago=60, worker_id="earlier"))
    source.notice(started(child.pid, worker_id="present"))
    assert [end.worker_id for end in told(source)] == ["earlier"]
    child.kill()
    assert [end.worker_id for end in wait_for(lambda: told(source), "the end")] == ["present"]


def test_after_a_clock_step_an_old_worker_is_not_taken_for_a_reused_pid(child):
    an_hour_behind = int(time.time() - time.monotonic()) - 3600
    source = ExitWatcher({"earliest boot": an_hour_behind, "latest boot": an_hour_behind}, read_status=False)
    source.notice(started(child.pid, ago=3600))
    assert told(source) == []
    source.close()


def test_an_interrupt_that_a_worker_blocks_is_still_seen(source, child):
    source.notice(started(child.pid))
    child.send_signal(signal.SIGINT)
    (seen,) = wait_for(lambda: told(source, facts.SignalReceived), "the pending signal")
    assert (seen.pid, seen.signal) == (child.pid, "SIGINT")
