"""What a signal handler raises at any point of our hooks reaches the job, and leaves nothing behind."""

import pytest

from tests.probe.test_hooks import CUDA, RAY_ERRORS

C10D = """
    def init_process_group(backend=None, init_method=None, timeout=None, world_size=-1, rank=-1, store=None):
        if backend == "broken":
            raise RuntimeError("theirs")
    def new_group(ranks=None, timeout=None, backend=None): ...
    def barrier(group=None): ...
    class _world: pg_names = {}
    def destroy_process_group(group=None): ...
"""
ACTIONS = {
    "setup": "c10d.init_process_group('gloo', 'tcp://192.0.2.1:1', world_size=1, rank=0)",
    "failing_setup": "c10d.init_process_group('broken', 'tcp://192.0.2.1:1', world_size=1, rank=0)",
    "device_init": "torch.cuda._lazy_init()",
    "task_error": "RayTaskError('task', '', raised)",
    "variable": "os.environ['RANK'] = '0'",
    "import": "del sys.modules['torch.cuda']; __import__('torch.cuda')",
}
#: A trace function that raises stands in for a signal handler, at one line of the probe after another.
STRIKE_EVERY_LINE = """
import itertools, torch.cuda, torch.distributed.distributed_c10d as c10d
from ray.exceptions import RayTaskError
try:
    1 / 0
except ZeroDivisionError as error:
    raised = error

def act():
    sys.modules["torch.cuda"] = torch.cuda
    {action}

for target in itertools.count():
    lines, struck, caught = itertools.count(), [], None
    def trace(frame, event, argument):
        if "/probe/" in frame.f_code.co_filename and event == "line" and next(lines) == target:
            struck.append({error}("from the handler"))
            raise struck[0]
        return trace
    sys.settrace(trace)
    try:
        act()
    except BaseException as error:
        caught = error
    sys.settrace(None)
    if not struck:
        break
    assert caught is struck[0], (target, caught)
print(target)
"""


@pytest.fixture
def job(probed):
    probed.module("ray/__init__.py")
    probed.module("ray/exceptions.py", RAY_ERRORS)
    probed.module("torch/__init__.py")
    probed.module("torch/cuda.py", CUDA)
    probed.module("torch/distributed/distributed_c10d.py", C10D)
    return probed


@pytest.mark.parametrize("error", ["TimeoutError", "KeyboardInterrupt"])
@pytest.mark.parametrize("action", ACTIONS)
def test_an_error_at_any_line_reaches_the_job_and_every_setup_still_ends(job, action, error):
    outcome = job.run(STRIKE_EVERY_LINE.format(action=ACTIONS[action], error=error))
    assert (outcome.status, outcome.stderr) == (0, "")
    assert int(outcome.stdout) > 10
    setups = [note["kind"] for note in job.records() if note["kind"].startswith("setup_")]
    assert setups == ["setup_began", "setup_ended"] * (len(setups) // 2)
    assert bool(setups) == action.endswith("setup")
    assert not job.records("hook_failed")


@pytest.mark.parametrize("error", ["TimeoutError", "RuntimeError", "KeyboardInterrupt", "SystemExit"])
def test_a_real_signal_in_the_middle_of_a_record_reaches_the_job_and_the_record_is_whole(job, error):
    code = f"""
        import threading
        from ray.exceptions import RayTaskError
        handled = threading.Event()
        def handler(*_):
            handled.set()
            raise {error}("from the handler")
        class Slow(Exception):
            def __str__(self):
                if not handled.is_set():
                    os.kill(os.getpid(), signal.SIGALRM)
                    handled.wait()
                return "slow"
        signal.signal(signal.SIGALRM, handler)
        try:
            try:
                raise Slow()
            except Slow as slow:
                RayTaskError("task", "", slow)
        except {error} as error:
            print(error)
    """
    assert job.run(code).stdout == "from the handler\n"
    assert job.records("error")[0]["error"]["message"] == "slow"


def test_the_job_goes_on_while_the_probe_is_stuck_and_its_records_follow(job):
    code = """
        import threading
        from ray.exceptions import RayTaskError
        sys.modules["rayvitals.probe.background"].WAIT_SECONDS = 0.05
        lock = threading.RLock()
        class NeedsLock(Exception):
            def __str__(self):
                with lock:
                    return "at last"
        with lock:
            for _ in range(3):
                try:
                    raise NeedsLock()
                except NeedsLock as error:
                    RayTaskError("task", "", error)
            print("went on")
        while sys.modules["rayvitals.probe.background"]._queue().stuck:
            time.sleep(0.01)
        sys.modules["rayvitals.probe.background"].WAIT_SECONDS = 60
    """
    assert job.run(code).stdout == "went on\n"
    assert [note["error"]["message"] for note in job.records("error")] == ["at last"] * 3


def test_a_child_forked_while_the_probe_is_busy_neither_waits_nor_writes(job):
    code = """
        import threading, warnings, torch.distributed.distributed_c10d as c10d
        from ray.exceptions import RayTaskError
        warnings.simplefilter("ignore")
        inside, forked = threading.Event(), threading.Event()
        class Slow(Exception):
            def __str__(self):
                inside.set()
                return str(forked.wait())
        def fail():
            try:
                raise Slow()
            except Slow as error:
                RayTaskError("task", "", error)
        threading.Thread(target=fail).start()
        inside.wait()
        if (child := os.fork()) == 0:
            import torch.cuda
            c10d.init_process_group("gloo", "tcp://192.0.2.1:1", world_size=1, rank=0)
            os._exit(5 + sys.modules["rayvitals.probe.background"]._queue().stuck)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        forked.set()
    """
    assert job.run(code).stdout == "5\n"
    assert [note["kind"] for note in job.records()] == ["hello", "error", "exit"]


def test_an_error_is_noted_even_when_no_thread_can_be_started(job):
    code = """
        import threading
        from ray.exceptions import RayTaskError
        threading.stack_size(1 << 47)
        try:
            threading.Thread().start()
        except RuntimeError as error:
            RayTaskError("task", "", error)
    """
    job.run_as_without_us(code)
    assert job.records("error")[0]["error"]["message"] == "can't start new thread"


def test_a_hooked_function_that_is_called_as_python_shuts_down_returns(job):
    code = """
        import torch.distributed.distributed_c10d as c10d
        class Group:
            def __del__(self, destroy=c10d.destroy_process_group, write=os.write):
                destroy()
                write(1, b"destroyed")
        group = Group()
    """
    assert job.run_as_without_us(code).stdout == "destroyed"


def test_a_signal_that_the_job_blocks_and_waits_for_is_not_taken_by_our_thread(job):
    code = """
        import ray.exceptions, torch.cuda
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.kill(os.getpid(), signal.SIGUSR2)
        print(signal.sigwait([signal.SIGUSR2]) == signal.SIGUSR2)
    """
    assert job.run_as_without_us(code).stdout == "True\n"
