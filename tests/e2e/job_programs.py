"""The programs that test_jobs.py submits, as `python job_programs.py NAME`. Each is an ordinary Ray job."""

import contextlib
import ctypes
import os
import signal
import sys
import threading
import time
import types
from pathlib import Path

import ray

#: On two nodes, this puts the work on the one that has no driver.
PLACED = {"num_cpus": 0, "resources": {"b": 0.01}}
task = ray.remote(**PLACED)


def allocate():
    raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 8 GiB")


def segfault():
    ctypes.string_at(0)


def first_time(name):
    with contextlib.suppress(FileExistsError):
        Path(os.environ["MARKS"], name).touch(exist_ok=False)
        return True
    return False


def only_the_driver_has():
    module = sys.modules["driver_only"] = types.ModuleType("driver_only")
    return module


def healthy():
    def flaky():
        if first_time("flaky"):
            allocate()

    ray.get(task(flaky).options(retry_exceptions=True).remote())
    with contextlib.suppress(RuntimeError):
        ray.get(task(allocate).remote())


def task_out_of_memory():
    with contextlib.suppress(ZeroDivisionError):
        ray.get(task(lambda: 1 / 0).remote())
    ray.get(task(allocate).remote())


def crash_loop():
    # With the other jobs' crashes, any more would be a crash loop of the node.
    ray.get(task(segfault).options(max_retries=1).remote())


def task_misses_module():
    module = only_the_driver_has()
    ray.get(task(lambda: module.__name__).remote())


def actor_misses_module():
    module = only_the_driver_has()

    class Reader:
        def read(self):
            return module.__name__

    reader = task(Reader).remote()
    ray.get(reader.read.remote())


def unpicklable_result():
    ray.get(task(lambda: threading.Lock()).remote())


def error_after_timeout():
    # A driver may import it without being a test. The oldest Ray's environment lacks it.
    with contextlib.suppress(ImportError):
        import pytest  # noqa: F401

    try:
        ray.get(task(lambda: time.sleep(60)).remote(), timeout=0.1)
    except ray.exceptions.GetTimeoutError:
        raise LookupError("no result in time")  # noqa: B904


def lost_object():
    class Keeper:
        def keep(self):
            return [ray.put(b"x" * 200_000)]

    keeper = task(Keeper).remote()
    (kept,) = ray.get(keeper.keep.remote())
    ray.kill(keeper)
    while True:
        ray.get(kept)
        time.sleep(0.1)


def driver_crash():
    segfault()


def bare_exit():
    sys.exit(3)


def ignores_sigterm():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("waiting")
    time.sleep(600)


def replaces_itself():
    os.execlp("cat", "cat")


def train():
    from ray.train import RunConfig, ScalingConfig
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    run = RunConfig(name="nightly", storage_path=os.environ["MARKS"])
    DataParallelTrainer(allocate, scaling_config=ScalingConfig(num_workers=1), run_config=run).fit()


def tune():
    from ray import tune

    def objective(config):
        if config["size"] > 1:
            allocate()

    tune.run(
        objective,
        config={"size": tune.grid_search([1, 2])},
        trial_name_creator=lambda trial: f"size-{trial.config['size']}",
        storage_path=os.environ["MARKS"],
        reuse_actors=True,
        max_concurrent_trials=1,
        verbose=0,
    )


def data():
    def parse(row):
        return {"id": row["label"]}

    ray.data.range(4, override_num_blocks=1).map(lambda row: row).take_all()
    ray.data.range(4, override_num_blocks=1).map(parse).take_all()


def serve_healthy():
    from ray import serve

    @serve.deployment(ray_actor_options={"num_cpus": 0}, graceful_shutdown_wait_loop_s=0.1)
    class Echo:
        def __call__(self): ...

    serve.start(proxy_location="Disabled")
    serve.run(Echo.options(num_replicas=2).bind(), name="echo", route_prefix=None)
    serve.run(Echo.bind(), name="echo", route_prefix=None).remote().result()
    serve.delete("echo")


def serve_constructor():
    from ray import serve

    @serve.deployment(ray_actor_options={"num_cpus": 0}, max_constructor_retry_count=1)
    class Model:
        def __init__(self):
            raise FileNotFoundError("weights.bin")

    try:
        serve.run(Model.bind(), name="broken", route_prefix=None)
    finally:
        serve.delete("broken")


def serve_unhealthy():
    """The job succeeds, and leaves its application running. Its replicas fail in three ways, in turn."""
    from ray import serve

    @serve.deployment(
        ray_actor_options={"num_cpus": 0},
        health_check_period_s=0.2,
        health_check_timeout_s=1,
        graceful_shutdown_wait_loop_s=0.1,
        graceful_shutdown_timeout_s=0.5,
    )
    class Ranker:
        def __init__(self):
            self.checks = 0
            self.fault = next(filter(first_time, ("crash", "hang", "raise", "raise again")), None)

        def check_health(self):
            self.checks += 1
            if self.checks < 4 or self.fault is None:
                return
            if self.fault == "crash":
                segfault()
            if self.fault == "hang":
                time.sleep(600)
            raise ConnectionError("the index is gone")

    serve.run(Ranker.bind(), name="search", route_prefix=None)


if __name__ == "__main__":
    ray.init()
    globals()[sys.argv[1]]()
