"""Stand-ins for Ray and torch here are only names to hook. tests/peers and tests/e2e have the real ones."""

import copy
import importlib.util
import sys

import pytest

from rayvitals.probe.frameworks import HOOKED
from rayvitals.probe.importlib_bootstrap import _PatchingLoader
from tests.harness.waiting import wait_for

RAY_ERRORS = """
    class RayError(Exception): pass
    class RayTaskError(RayError):
        def __init__(self, function_name, traceback_str, cause): pass
"""
RUN_TASK = """
    from ray.exceptions import RayError, RayTaskError
    def run(task, *args):
        try:
            task(*args)
        except BaseException as error:
            RayTaskError("task", "", error)
    def fail(error):
        raise error
"""
CUDA = """
    _initialized, works = False, False
    def is_available(): return works
    def _lazy_init():
        global _initialized
        if not works:
            raise RuntimeError("CUDA unknown error")
        _initialized = True
"""


@pytest.mark.parametrize("body", ["1 / 0", "yield; 1 / 0"], ids=["before", "after"])
def test_a_hook_that_raises_is_reported_once_and_changes_neither_result_nor_error(probed, body):
    probed.module(
        "library.py", "def function(value, *, fail=None):\n    if fail: raise fail\n    return value"
    )
    code = f"""
        from rayvitals.probe import hooks, importlib_bootstrap
        def observer(call): {body}
        table = [hooks.Hook("library", "function", observer)]
        importlib_bootstrap.after_import("library", lambda module: hooks.replacements(table, module))
        from library import function
        print(function(7), function(8))
        try:
            function(7, fail=(theirs := KeyError()))
        except KeyError as error:
            print(error is theirs, error.__context__)
    """
    assert probed.run(code).stdout == "7 8\nTrue None\n"
    (failed,) = probed.records("hook_failed")
    assert (failed["text"], "ZeroDivisionError" in failed["reason"]) == ("library.function", True)


def test_each_table_hooks_exactly_the_modules_that_are_listed_for_it():
    for framework, modules in HOOKED.items():
        table = importlib.import_module(f"rayvitals.probe.frameworks.{framework}").HOOKS
        assert {hook.module for hook in table} == set(modules)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="a traceback shows the wrapper")
def test_signatures_warnings_and_tracebacks_are_as_without_us(probed):
    probed.module("torch/__init__.py")
    probed.module(
        "torch/nn/parallel/distributed.py",
        """
        import logging, warnings
        warnings.warn("imported", stacklevel=2)
        class DistributedDataParallel:
            def __init__(self, module, /, device_ids=None, *more, dim: int = 0, **options):
                warnings.warn("made", stacklevel=2)
                1 / dim
        """,
    )
    code = """
        import inspect, traceback
        from torch.nn.parallel.distributed import DistributedDataParallel as DDP
        print(inspect.getfullargspec(DDP.__init__), inspect.signature(DDP), inspect.getsource(DDP.__init__))
        print(DDP.__init__.__defaults__, DDP.__init__.__kwdefaults__, DDP.__init__.__code__.co_argcount)
        for call in (lambda: DDP(1, dim=0), lambda: DDP(), lambda: os.environ.__setitem__("RANK", 1)):
            try:
                call()
            except Exception:
                traceback.print_exc()
    """
    outcome = probed.run_as_without_us(code)
    assert "device_ids" in outcome.stdout
    assert [line.partition(":")[0] for line in outcome.stderr.splitlines() if "UserWarning" in line] == [
        str(probed.script)
    ] * 2


def test_the_spec_of_a_watched_module_can_be_copied():
    loader = _PatchingLoader(importlib.util.find_spec("json"), [])
    assert copy.copy(loader).get_filename() == loader.get_filename()


def test_a_patched_module_keeps_its_own_loader_and_its_import_errors(probed):
    probed.module("torch/__init__.py")
    probed.module("torch/cuda.py", CUDA)
    probed.module("torch/distributed/distributed_c10d.py", "raise ImportError('not built')")
    code = """
        import torch.cuda
        print(type(torch.cuda.__loader__), type(torch.cuda.__spec__.loader))
        for name in ("torch.distributed.distributed_c10d", "torch.nn.parallel.distributed"):
            try:
                __import__(name)
            except ImportError as error:
                print(repr(error))
    """
    assert "not built" in probed.run_as_without_us(code).stdout


def test_a_ray_and_a_torch_that_lack_what_we_hook_run_on_and_are_reported(probed):
    modules = ("ray.exceptions", "ray._private.worker", "torch.cuda", "torch.distributed.distributed_c10d")
    for name in modules:
        probed.module(f"{name.partition('.')[0]}/__init__.py")
        probed.module(f"{name.replace('.', '/')}.py")
    assert probed.run_as_without_us(f"import {', '.join(modules)}").status == 0
    missing = {note["text"].rpartition(".")[2] for note in probed.records("hook_missing")}
    groups = {"init_process_group", "new_group", "barrier", "destroy_process_group"}
    assert missing == {"__init__", "connect", "disconnect", "_lazy_init", "is_available", *groups}


def test_a_function_whose_arguments_have_changed_still_works(probed):
    probed.module("torch/__init__.py")
    probed.module("torch/distributed/distributed_c10d.py", "def init_process_group(*, plan): return plan")
    code = "from torch.distributed.distributed_c10d import *; print(init_process_group(plan=1))"
    assert probed.run_as_without_us(code).stdout == "1\n"
    assert probed.records("hook_failed")[0]["text"].endswith("init_process_group")


def test_what_we_wrap_is_pickled_by_name_and_loads_without_us(probed):
    code = """
        import pickle
        from ray import cloudpickle
        import ray.exceptions, ray._private.worker
        wrapped = [os._exit, signal.signal, type(os.environ).__setitem__, ray._private.worker.connect]
        wrapped += [ray.exceptions.RayTaskError, ray.exceptions.RayTaskError.__init__]
        assert all(pickle.loads(pickle.dumps(each)) is each for each in wrapped)
        sys.stdout.write(cloudpickle.dumps(lambda: wrapped).hex())
    """
    outcome = probed.run(code)
    assert outcome.status == 0, outcome.stderr
    assert b"rayvitals" not in bytes.fromhex(outcome.stdout)


@pytest.fixture
def tasks(probed):
    probed.module("ray/__init__.py")
    probed.module("ray/exceptions.py", RAY_ERRORS)
    probed.module("job.py", RUN_TASK)
    return lambda code: probed.run_as_without_us(f"from job import *\n{code}")


def test_a_flood_of_failing_tasks_is_a_few_records_with_an_exact_count(probed, tasks):
    tasks("for row in range(3000): run(fail, ValueError(f'bad row {hash(str(row)):x}'))")
    errors = probed.records("error")
    assert sum(note.get("count", 1) for note in errors) == 3000
    assert len(errors) < 300
    assert errors[0]["error"]["where"].endswith("job.py:9 in fail")


def test_what_only_relays_a_failure_or_stops_a_task_is_no_error(probed, tasks):
    tasks("for error in (RayError(), StopIteration(), KeyboardInterrupt(), SystemExit(1)): run(fail, error)")
    assert not probed.records("error")


def test_an_error_that_cannot_be_printed_or_that_causes_itself_does_no_harm(probed, tasks):
    code = (
        "class Odd(Exception):\n    def __str__(self): raise TypeError\n"
        "loop = ValueError('\\udc80'); loop.__cause__ = loop\n"
        "run(fail, Odd()); run(fail, loop)"
    )
    assert tasks(code).status == 0
    assert "ValueError" in {note["error"]["type"] for note in probed.records("error")}


def test_the_probe_keeps_no_error_alive(tasks):
    code = (
        "import gc, weakref\nclass Own(Exception): pass\n"
        "error = Own(); alive = weakref.ref(error); run(fail, error); del error; gc.collect(); print(alive())"
    )
    assert tasks(code).stdout == "None\n"


def test_device_init_is_timed_when_caught_and_never_started_by_us(probed):
    probed.module("torch/__init__.py")
    probed.module("torch/cuda.py", CUDA)
    code = """
        import torch.cuda
        try:
            torch.cuda._lazy_init()
        except RuntimeError:
            torch.cuda.works = True
        print(torch.cuda.is_available(), torch.cuda._initialized)
        for _ in range(100):
            torch.cuda._lazy_init()
    """
    assert probed.run_as_without_us(code, CUDA_VISIBLE_DEVICES="2").stdout == "True False\n"
    failed, worked = probed.records("device_init")
    assert (failed["error"]["message"], worked["error"]) == ("CUDA unknown error", None)
    assert failed["visible"] == {"CUDA_VISIBLE_DEVICES": "2"}


def test_a_rank_that_never_arrives_is_a_member_and_shows_where_it_is(probed):
    probed.module("job.py", "import sys\ndef load_data():\n    sys.stdin.read()")
    code = """
        import job, threading
        os.environ.update(MASTER_ADDR="192.0.2.1", MASTER_PORT="1", RANK="3", WORLD_SIZE="4")
        print(len(threading.enumerate()))
        job.load_data()
    """
    with probed.start(code, RAYVITALS_STALL_SECONDS="0.3") as process:
        wait_for(lambda: len(probed.records("member")) == 2, "the late rank's stack")
        assert process.communicate()[0] == "1\n"
    joined, late = probed.records("member")
    assert (joined["rank"], joined["world_size"]) == (3, 4)
    assert "in load_data" in late["stack"].splitlines()[0]


def test_rays_private_functions_keep_their_signatures_and_refuse_what_they_refused(probed):
    code = """
        import inspect
        from ray._private import node, worker
        for function in (worker.connect, worker.disconnect, node.Node.kill_all_processes):
            print(*inspect.signature(function).parameters)
            try:
                function(no_such_argument=1)
            except TypeError as error:
                print(error)
    """
    assert probed.run_as_without_us(code).stdout.count("no_such_argument") == 3
    assert not probed.records("hook_failed")
