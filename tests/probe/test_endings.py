"""A process ends exactly as it does without us, and leaves its last words."""

import os
import pickle
import subprocess
import textwrap
from pathlib import Path
from signal import SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGKILL, SIGPIPE, SIGSEGV, SIGTERM, SIGUSR1

import pytest

from tests.probe.probed import CONNECT

WAIT = "\nprint('ready'); time.sleep(60)"
#: The test closes standard input after its last signal, which has been handled once that is read.
SURVIVE = "\nprint('ready'); sys.stdin.read(); print('survived')"
CRASH = "ctypes.string_at(0)"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("library") / "handlers.so"
    source = Path(__file__).with_name("handlers.c")
    subprocess.run(["cc", "-w", "-shared", "-fPIC", "-o", built, source], check=True)
    return f"library = ctypes.CDLL('{built}')\n"


@pytest.mark.parametrize(
    ("code", "call", "status"),
    [
        ("os._exit(3)", "os._exit", 3),
        ("sys.exit(4)", "exit", 4),
        ("libc.exit(261)", "exit", 5),
        ("", "exit", 0),
    ],
)
def test_each_way_to_exit_leaves_its_code(probed, code, call, status):
    assert probed.run_as_without_us(code).status == status
    assert [(note["call"], note["code"]) for note in probed.records("exit")] == [(call, status)]


def test_an_exit_before_ray_is_imported_is_the_jobs_own(probed):
    probed.module("job.py", "import os\ndef leave():\n    os._exit(0)")
    probed.run("import job; job.leave()")
    (note,) = probed.records("exit")
    assert not note.get("by_ray")
    assert note["stack"].splitlines()[0].endswith("job.py:3 in leave")


def test_an_exit_by_rays_code_is_marked_so(probed):
    probed.module("ray/__init__.py")
    probed.module("ray/util.py", "import os\nos._exit(0)")
    probed.run("import ray.util")
    assert probed.records("exit")[0]["by_ray"]


def test_an_exit_from_a_deep_stack_with_odd_file_names_is_a_whole_record(probed):
    code = r"""
        source = "def dive(depth): dive(depth - 1) if depth else os._exit(status=9)"
        for name in ("caf\u00e9" * 200, '\"\n\udc80'):
            exec(compile(source, name, "exec"), space := {"os": os, "dive": None})
            if name.startswith("caf"): inner = space["dive"]
        space["os"] = type("", (), {"_exit": lambda status: inner(100)})
        space["dive"](3)
    """
    assert probed.run_as_without_us(code).status == 9
    assert probed.records("exit")[0]["stack"].startswith("caf\u00e9")


@pytest.mark.parametrize("forked", [False, True])
def test_a_pending_signal_handler_cannot_stop_os_exit(probed, forked):
    code = f"""
        import _thread, functools
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if {forked} and (child := os.fork()):
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        calls = [_thread.interrupt_main, functools.partial(os._exit, 7)]
        list(map(__import__("operator").methodcaller("__call__"), calls))
    """
    assert probed.run_as_without_us(code).status == 7


def test_os_exit_is_still_a_built_in_that_refuses_what_it_refused(probed):
    code = """
        import inspect, _signal
        for function in (os._exit, _signal.signal):
            print(function, inspect.signature(function), function.__doc__)
        for status in ("3", 2**40, None):
            try:
                os._exit(status)
            except Exception as error:
                print(repr(error))
    """
    assert probed.run_as_without_us(code).stdout.count("Error(") == 3
    assert [note["call"] for note in probed.records("exit")] == ["exit"]


def test_an_exit_function_kept_in_a_class_is_not_bound_to_its_instances(probed):
    assert probed.run_as_without_us("class Job: leave = os._exit\nJob().leave(3)").status == 3


@pytest.mark.parametrize("number", [SIGTERM, SIGHUP, SIGUSR1, SIGSEGV])
def test_a_signal_that_ends_it_names_its_sender(probed, number):
    outcome = probed.run_as_without_us(WAIT, send=[number], RAYVITALS_WATCH_SIGNALS="hup, SIGUSR1")
    assert outcome.status == -number
    (note,) = probed.records("signal")
    assert (note["number"], note["sender_pid"], note["fatal"]) == (number, os.getpid(), True)
    assert note["sender_name"] == Path("/proc/self/comm").read_text().strip()


def test_ctrl_c_still_raises_keyboard_interrupt(probed):
    code = "try:\n    print('ready'); time.sleep(60)\nexcept KeyboardInterrupt:\n    print('interrupted')"
    assert "interrupted" in probed.run_as_without_us(code, send=[SIGINT]).stdout
    (note,) = probed.records("signal")
    assert (note["sender_pid"], note.get("fatal")) == (os.getpid(), None)


def test_only_a_sigkill_leaves_no_last_words(probed):
    assert probed.run(WAIT, send=[SIGKILL]).status == -SIGKILL
    assert [(note["kind"], note["last_words"]) for note in probed.records()] == [("hello", True)]


def test_a_broken_pipe_is_not_left_to_look_like_a_sigkill(probed):
    code = "signal.signal(signal.SIGPIPE, signal.SIG_DFL); r, w = os.pipe(); os.close(r); os.write(w, b'x')"
    assert probed.run_as_without_us(code).status == -SIGPIPE
    assert probed.records("unwatched")


@pytest.mark.parametrize(
    "code",
    [
        "os.execv('/bin/sh', ['sh', '-c', 'exit 3'])",
        "os.execlp('sh', 'sh', '-c', 'exit 3')",
        "os.execve(os.open('/bin/sh', os.O_RDONLY), argv=['sh', '-c', 'exit $CODE'], env={'CODE': '3'})",
    ],
)
def test_the_end_of_a_program_that_took_over_is_not_left_to_look_like_a_sigkill(probed, code):
    assert probed.run_as_without_us(code).status == 3
    assert [note["kind"] for note in probed.records()] == ["hello", "unwatched"]


def test_a_childs_exec_says_nothing_of_its_parent(probed):
    probed.run_as_without_us("os.spawnv(os.P_WAIT, '/bin/sh', ['sh', '-c', ''])")
    assert not probed.records("unwatched")


def test_exec_is_still_a_built_in_that_refuses_what_it_refused(probed):
    code = """
        import inspect
        for function in (os.execv, os.execve):
            print(function, inspect.signature(function), function.__doc__, function in os.supports_fd)
        for arguments in ([], ["/absent", ["absent"]], ["/bin/sh", []]):
            try:
                os.execv(*arguments)
            except Exception as error:
                print(repr(error))
    """
    assert probed.run_as_without_us(code).stdout.count("Error(") == 3


@pytest.mark.parametrize(("code", "number"), [(CRASH, SIGSEGV), ("os.abort()", SIGABRT)])
@pytest.mark.parametrize("faulthandler", ["", "1"])
def test_a_crash_leaves_its_signal_and_the_libraries(probed, code, number, faulthandler):
    outcome = probed.run_as_without_us(code, PYTHONFAULTHANDLER=faulthandler)
    assert (outcome.status, "Fatal Python error" in outcome.stderr) == (-number, bool(faulthandler))
    (note,) = probed.records("signal")
    assert (note["number"], note["fatal"], note.get("sender_pid")) == (number, True, None)
    assert "libc" in probed.records("libraries")[0]["text"]


def test_a_driver_whose_crashes_we_cannot_see_promises_no_last_words(probed):
    probed.module("ray/__init__.py")
    code = f"""
        import faulthandler, ray
        from rayvitals.probe import endings, spool
        faulthandler.enable()
        print(endings.attach(spool.open_for({str(probed.session)!r}, "node"), True))
    """
    assert probed.run(code, switch=None).stdout == "False\n"


def test_nohup_protects_it_and_the_programs_it_starts(probed):
    code = SURVIVE + "\nos.execvp('sh', ['sh', '-c', 'kill -HUP $$; echo so did the shell'])"
    outcome = probed.run_as_without_us(code, send=[SIGHUP], before=["nohup"])
    assert (outcome.status, outcome.stdout) == (0, "ready\nsurvived\nso did the shell\n")


def test_a_signal_that_it_comes_to_ignore_stays_ignored(probed):
    code = "signal.signal(signal.SIGTERM, signal.SIG_IGN)" + SURVIVE
    assert "survived" in probed.run_as_without_us(code, send=[SIGTERM]).stdout


def test_its_own_handler_runs_once_for_each_signal_however_often_it_is_set(probed):
    code = """
        print(signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT))
        for _ in range(50):
            signal.signal(signal.SIGTERM, lambda number, frame: print("handled"))
        os.kill(os.getpid(), signal.SIGTERM)
        os.kill(os.getpid(), signal.SIGTERM)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)
    """
    outcome = probed.run_as_without_us(code)
    assert (outcome.status, outcome.stdout.count("handled")) == (-SIGTERM, 2)
    assert [note.get("fatal") for note in probed.records("signal")] == [None, None, True]


def test_a_bad_call_of_signal_fails_as_it_always_did(probed):
    code = """
        for number, handler in ((9, print), (999, print), (15, None)):
            try:
                signal.signal(number, handler)
            except Exception as error:
                print(repr(error))
    """
    assert probed.run_as_without_us(code).stdout.count("Error") == 3


def test_asyncios_handler_runs(probed):
    code = """
        import asyncio
        async def main():
            stop = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
            print("ready")
            await stop.wait()
        asyncio.run(main())
    """
    assert probed.run_as_without_us(code, send=[SIGTERM]).status == 0
    assert probed.records("signal")[0]["sender_pid"] == os.getpid()


@pytest.mark.parametrize("own_handler", [False, True])
def test_a_chaining_faulthandler_dumps_once(probed, own_handler):
    code = f"""
        import faulthandler
        if {own_handler}:
            signal.signal(signal.SIGTERM, lambda *_: print("handled"))
        faulthandler.register(signal.SIGTERM, chain=True)
        if os.environ.get("RAYVITALS"):
            sys.modules["rayvitals.probe.endings"].give_way_to_job()
        os.kill(os.getpid(), signal.SIGTERM)
    """
    outcome = probed.run_as_without_us(code)
    assert (outcome.status, outcome.stderr.count("most recent call first")) == (
        0 if own_handler else -SIGTERM,
        1,
    )


@pytest.mark.parametrize("style", [0, 1, 2], ids=["chains", "chains_without_info", "restores_and_raises"])
@pytest.mark.parametrize(
    "earlier", ["signal.SIG_DFL", "lambda *_: print('python')"], ids=["default", "python"]
)
def test_a_librarys_handler_runs_once_between_two_of_ours(probed, library, style, earlier):
    code = (
        f"{library}signal.signal(signal.SIGTERM, {earlier}); library.install(15, {style})\n"
        "if os.environ.get('RAYVITALS'): sys.modules['rayvitals.probe.endings'].give_way_to_job()"
    )
    assert probed.run_as_without_us(code + SURVIVE, send=[SIGTERM]).stdout.count("library") == 1
    assert probed.records("signal")[0]["sender_pid"] == os.getpid()


@pytest.mark.parametrize("number", [SIGUSR1, SIGHUP, SIGTERM, SIGALRM])
@pytest.mark.parametrize(("use", "survives"), [("take_if_free({})", True), ("install({}, 3)", False)])
def test_a_library_finds_the_default_action_wherever_it_would_without_us(
    probed, library, number, use, survives
):
    probed.fake_ray()
    outcome = probed.run_as_without_us(
        f"{CONNECT}{library}library.{use.format(number)}{SURVIVE}", send=[number]
    )
    assert (outcome.status, outcome.stdout.count("library")) == (0 if survives else -number, 1)


def test_once_ray_has_connected_no_default_action_is_replaced(probed):
    probed.fake_ray()
    code = """
        for handler in (print, signal.SIG_DFL):
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGSEGV):
                signal.signal(number, handler)
            caught = next(line for line in open("/proc/self/status") if line.startswith("SigCgt"))
            # Above 31 are the C library's own signals, which it takes when the first thread starts.
            print(int(caught.split()[1], 16) & 0x7FFFFFFF)
    """
    assert probed.run_as_without_us(CONNECT + textwrap.dedent(code)).stdout.endswith("\n0\n")
    assert len(probed.records("unwatched")) == 1


def test_a_signal_that_the_job_handles_names_its_sender(probed):
    probed.fake_ray()
    probed.run_as_without_us(
        f"{CONNECT}signal.signal(signal.SIGUSR1, lambda *_: None){SURVIVE}", send=[SIGUSR1]
    )
    assert probed.records("signal")[0]["sender_pid"] == os.getpid()


def test_no_sender_is_made_up_once_a_library_has_put_us_back_without_siginfo(probed, library):
    assert probed.run_as_without_us(f"{library}library.borrow(15){WAIT}", send=[SIGTERM]).status == -SIGTERM
    (note,) = probed.records("signal")
    assert note.keys() == {"kind", "v", "time", "number", "fatal"}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_its_children_end_as_ever_and_keep_out_of_its_spool(probed, method):
    code = f"""
        import multiprocessing
        def child(how, started):
            started.send(None)
            exec(how)
        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            for how in ("os._exit(3)", {CRASH!r}, "time.sleep(60)"):
                ours, theirs = context.Pipe()
                process = context.Process(target=child, args=(how, theirs))
                process.start()
                ours.recv()
                if "sleep" in how:
                    process.terminate()
                process.join()
                print(process.exitcode)
    """
    assert probed.run_as_without_us(code).stdout.split() == ["3", "-11", "-15"]
    assert [note["kind"] for note in probed.records()] == ["hello", "exit"]


def test_without_the_c_handler_it_promises_no_last_words_and_leaves_os_exit_alone(probed):
    code = f"""
        sys.modules["rayvitals.probe._last_words"] = None
        from rayvitals.plugin import boot
        os.environ["RAYVITALS"] = "1"
        boot.start()
        signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
        {WAIT.strip()}
    """
    assert probed.run(code, switch=None, send=[SIGTERM]).status == 7
    assert [(note["kind"], note["last_words"]) for note in probed.records()] == [("hello", False)]


def test_an_exit_that_a_driver_imported_by_name_is_noted_in_the_worker(probed):
    assert probed.run(f"import pickle; pickle.loads({pickle.dumps(os._exit)!r})(3)").status == 3
    assert [record["code"] for record in probed.records("exit")] == [3]
