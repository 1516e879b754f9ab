"""What the probe notes of a worker's descendants, and that they end exactly as they do without it."""

import ctypes
import json
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from rayvitals.probe import family

METHODS = ("fork", "spawn", "forkserver")
CRASH = "ctypes.string_at(0)"
needs_stack_dumps = pytest.mark.skipif(
    not hasattr(ctypes.pythonapi, "_Py_DumpTraceback"), reason="this Python does not export its stack dump"
)


def notes(probed, kind=None):
    lines = [line for file in sorted(probed.spool.glob("family-*")) for line in file.read_text().splitlines()]
    return [note for note in map(json.loads, filter(None, lines)) if kind in (None, note["kind"])]


def in_a_child(method, statement, before=""):
    return f"""
        import multiprocessing
        def engine():
            {statement}
        if __name__ == "__main__":
            {before}
            process = multiprocessing.get_context({method!r}).Process(target=engine)
            process.start()
            process.join()
            print(process.exitcode)
    """


@pytest.mark.parametrize("method", METHODS)
def test_a_childs_fatal_signal_is_noted_by_whoever_reaps_it(probed, method):
    assert probed.run_as_without_us(in_a_child(method, CRASH)).stdout == "-11\n"
    (ended,) = notes(probed, "child_ended")
    assert (ended["number"], ended["reaped"]) == (signal.SIGSEGV, True)
    assert ended["child_name"].startswith("python")
    assert ("pid" in ended) == (method == "forkserver")
    assert [note["kind"] for note in probed.records()] == ["hello", "exit"]


@needs_stack_dumps
def test_a_forked_child_saves_its_stack_and_the_faulting_instruction(probed):
    probed.run(in_a_child("fork", CRASH))
    (saved,) = notes(probed, "libraries")
    assert "in engine" in saved["stack"]
    assert saved["pid"] == notes(probed, "child_ended")[0]["child"]
    assert saved["fault"]


def test_a_child_that_takes_the_signals_as_torch_does_still_saves_its_stack(probed):
    probed.module("torch/__init__.py")
    probed.module(
        "torch/utils/data/_utils/signal_handling.py", "from taker import _set_worker_signal_handlers"
    )
    built, headers = probed.script.with_name("taker.so"), sysconfig.get_path("include")
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-I{headers}", Path(__file__).with_name("taker.c"), "-o", built],
        check=True,
    )
    take = "import torch.utils.data._utils.signal_handling as torch; torch._set_worker_signal_handlers()"
    # glibc takes signals 32 and 33 with the first thread.
    caught = "print(int(open('/proc/self/status').read().split('SigCgt:')[1].split()[0], 16) & ~(3 << 31))"
    outcome = probed.run_as_without_us(in_a_child("spawn", f"{take}; {caught}; sys.stdout.flush(); {CRASH}"))
    assert (outcome.stdout.split()[-1], outcome.stderr) == ("-11", "taken\n")
    assert "in engine" in notes(probed, "libraries")[0]["stack"]


@needs_stack_dumps
def test_a_spawned_child_keeps_its_default_actions_unless_asked(probed):
    handled = "print(*(line for line in open('/proc/self/status') if line.startswith(('SigCgt', 'SigIgn'))))"
    code = f"import subprocess; subprocess.run([sys.executable, '-c', {handled!r}])"
    assert "SigCgt" in probed.run_as_without_us(code).stdout
    probed.run(in_a_child("spawn", CRASH))
    assert not notes(probed, "libraries")
    assert probed.run(in_a_child("spawn", CRASH), RAYVITALS_WATCH_SIGNALS="SEGV").stdout == "-11\n"
    assert "in engine" in notes(probed, "libraries")[0]["stack"]


@pytest.mark.parametrize("method", METHODS)
def test_a_childs_uncaught_error_is_noted_and_printed_as_ever(probed, method):
    outcome = probed.run_as_without_us(in_a_child(method, "raise KeyError('weights')"))
    assert "KeyError: 'weights'" in outcome.stderr
    (note,) = notes(probed)
    assert (note["kind"], note["error"]["type"]) == ("error", "KeyError")
    assert note["pid"]


def test_a_scripts_uncaught_error_is_noted(probed):
    probed.module("engine.py", "def load():\n    raise KeyError('weights')\nload()")
    probed.run_as_without_us("import subprocess; subprocess.run([sys.executable, 'engine.py'])")
    (note,) = notes(probed)
    assert note["error"]["where"].endswith("engine.py:2 in load")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("statement", ["pass", "sys.exit(3)", "os._exit(4)"])
def test_a_plain_exit_leaves_no_note_and_no_file(probed, method, statement):
    probed.run_as_without_us(in_a_child(method, statement))
    assert not list(probed.spool.glob("family-*"))


def test_no_code_of_ours_runs_at_a_fork_or_in_a_healthy_child(probed):
    before = "sys.setprofile(lambda f, *_: 'rayvitals/' in f.f_code.co_filename and print(f.f_code.co_name))"
    before = "import multiprocessing.popen_fork; " + before
    code = in_a_child("fork", "print(len(os.listdir('/proc/self/task')))", before) + "        os._exit(0)"
    said = probed.run(code).stdout.split()
    assert [word for word in said if word != "find_spec"] == ["1", "0"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.skipif(sys.version_info < (3, 11), reason="a traceback shows the wrapper")
def test_a_childs_device_init_and_setup_are_noted_without_asking_ray(probed, method):
    probed.module("torch/__init__.py")
    probed.module(
        "torch/cuda.py", "def _lazy_init(): raise RuntimeError('no driver')\ndef is_available(): ..."
    )
    probed.module("torch/distributed/__init__.py")
    probed.module(
        "torch/distributed/distributed_c10d.py",
        "def init_process_group(backend, init_method, world_size, rank, store=None): ...",
    )
    probed.module("ray/__init__.py")
    probed.module(
        "ray/_private/worker.py",
        """
        import os
        class Worker:
            def __getattr__(self, name):
                os._exit(99)
        global_worker = Worker()
        """,
    )
    statement = (
        "import ray._private.worker, torch.cuda, torch.distributed.distributed_c10d as c10d; "
        "c10d.init_process_group('gloo', 'tcp://127.0.0.1:1', 2, 1); torch.cuda._lazy_init()"
    )
    assert probed.run_as_without_us(in_a_child(method, statement)).stdout == "1\n"
    assert [note["kind"] for note in notes(probed)] == ["setup_began", "setup_ended", "device_init", "error"]
    assert notes(probed, "error")[0]["during"] == "device_init"


def test_signals_that_end_a_child_are_noted_but_not_once_it_is_dead(probed):
    code = """
        import subprocess
        living, group = (subprocess.Popen(["sleep", "60"], start_new_session=True) for _ in range(2))
        dead = subprocess.Popen(["sh", "-c", "kill -KILL $$"])
        os.waitid(os.P_PID, dead.pid, os.WEXITED | os.WNOWAIT)
        os.kill(dead.pid, signal.SIGTERM)
        os.kill(living.pid, 0)
        living.terminate()
        os.killpg(group.pid, signal.SIGKILL)
        print(living.wait(), group.wait(), dead.wait())
    """
    assert probed.run_as_without_us(code).stdout == "-15 -9 -9\n"
    living, group, dead = notes(probed, "child_ended")
    sent = [(note["number"], note.get("to")) for note in notes(probed, "signal_sent")]
    assert sent == [(signal.SIGTERM, living["child"]), (signal.SIGKILL, None)]
    assert (group["child_name"], dead["child_name"], dead["by_main_thread"]) == ("sleep", "sh", True)


@pytest.mark.parametrize("leave", ["os._exit", "sys.exit"])
def test_a_worker_that_exits_without_reaping_still_notes_its_dead_child(probed, leave):
    code = f"""
        child = os.posix_spawnp("sh", ["sh", "-c", "kill -KILL $$"], {{}})
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        {leave}(1)
    """
    probed.run_as_without_us(code)
    assert [(note["number"], note.get("reaped")) for note in notes(probed)] == [(signal.SIGKILL, None)]


def test_the_stand_ins_are_built_ins_that_refuse_what_they_refused(probed):
    code = """
        import inspect, pickle, traceback
        for function in (os.waitpid, os.kill, os.killpg):
            print(function, inspect.signature(function), function.__doc__)
            assert pickle.loads(pickle.dumps(function)) is function
            for arguments in ((), ("1", 0), (2**70, 0), (2**22 + 1, 0), (2**22 + 1, 2**40), (1, 2, 3)):
                try:
                    function(*arguments)
                except Exception as error:
                    print(repr(error))
            try:
                function(pid=1)
            except TypeError as error:
                print(error)
        print(sys.exit, inspect.signature(sys.exit), sys.exit.__doc__, pickle.dumps(sys.exit))
        print(inspect.getfullargspec(traceback.print_exc), pickle.dumps(traceback.print_exc))
    """
    outcome = probed.run_as_without_us(code)
    assert (outcome.status, outcome.stdout.count("Error(")) == (0, 18)


@pytest.mark.parametrize("handler", ["print('rang')", "1 / 0"])
def test_a_wait_runs_signal_handlers_and_other_threads_and_loses_no_child(probed, handler):
    code = f"""
        import subprocess, threading
        child = subprocess.Popen(["sh", "-c", "read line; kill -TERM $$"], stdin=subprocess.PIPE)
        rang = threading.Event()
        signal.signal(signal.SIGUSR1, lambda *_: (rang.set(), {handler}))
        def interrupt():
            while "do_wait" not in open(f"/proc/self/task/{{os.getpid()}}/wchan").read():
                time.sleep(0.01)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            rang.wait()
            child.stdin.close()
        threading.Thread(target=interrupt).start()
        try:
            print(os.waitpid(child.pid, 0)[1])
        except ZeroDivisionError:
            print("raised", os.waitpid(child.pid, 0)[1])
    """
    assert probed.run_as_without_us(code).stdout.split()[-1] == "15"


def test_a_pending_signal_handler_cannot_stop_a_kill(probed):
    code = """
        import _thread, functools, operator, subprocess
        signal.signal(signal.SIGINT, signal.default_int_handler)
        child = subprocess.Popen(["sleep", "60"])
        calls = [_thread.interrupt_main, functools.partial(os.kill, child.pid, signal.SIGKILL)]
        try:
            list(map(operator.methodcaller("__call__"), calls))
            time.sleep(1)
        except KeyboardInterrupt:
            print(child.wait())
    """
    assert probed.run_as_without_us(code).stdout == "-9\n"


def test_an_interrupt_at_any_line_of_ours_still_ends_a_failing_child(probed):
    code = """
        import itertools, multiprocessing
        def engine(line):
            lines = itertools.count()
            def trace(frame, event, _):
                if "rayvitals/" in frame.f_code.co_filename and event == "line" and next(lines) == line:
                    os.write(1, b"interrupted ")
                    raise SystemExit(9)
                return trace
            sys.settrace(trace)
            raise KeyError("weights")
        for line in range(40):
            process = multiprocessing.get_context("fork").Process(target=engine, args=[line])
            process.start()
            process.join()
            print(process.exitcode)
    """
    said = probed.run(code).stdout.splitlines()
    assert len(said) == 40
    assert (said[0], said[-1]) == ("interrupted 1", "1")
    assert set(said) == {"interrupted 1", "1"}


def test_the_notes_stay_capped_while_no_agent_reads_them(probed):
    code = """
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        for _ in range(20_000):
            os.kill(os.getpid(), signal.SIGHUP)
    """
    assert probed.run(code).status == 0
    sizes = [file.stat().st_size for file in probed.spool.glob("family-*")]
    assert len(sizes) == family.SEGMENTS
    assert all(0 <= size - family.SEGMENT_BYTES < 200 for size in sizes)


@pytest.mark.parametrize("inherited", ["nonsense", "12:node:relative", "12:node:/no/such/session"])
def test_a_python_with_a_stale_or_damaged_variable_runs_as_ever(probed, inherited):
    child = "import os; os.kill(os.getpid(), 15)"
    code = f"""
        import subprocess
        env = os.environ | {{"RAYVITALS_FAMILY": {inherited!r}}}
        print(subprocess.run([sys.executable, "-c", {child!r}], env=env).returncode)
    """
    assert probed.run_as_without_us(code).stdout == "-15\n"
