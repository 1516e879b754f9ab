"""A Ray job that repeats one racy, ordinary pattern, and prints how often each outcome came.

python checks/racy_jobs.py ADDRESS PATTERN TIMES
"""

import concurrent.futures
import json
import multiprocessing
import os
import pathlib
import random
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections import Counter

import psutil
import ray

MARK = "outcomes: "
BATCH = 50


def pool(method):
    with multiprocessing.get_context(method).Pool(2) as workers:
        return sum(workers.map(abs, range(4)))


def executor(method):
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context(method)) as workers:
        return sum(workers.map(abs, range(4)))


def data_loader():
    import torch

    batches = iter(torch.utils.data.DataLoader(range(64), batch_size=2, num_workers=2))
    return int(next(batches).sum())


def subprocess_timeout():
    try:
        subprocess.run(["sleep", "60"], timeout=random.uniform(0, 0.003))
    except subprocess.TimeoutExpired:
        return "timed out"


def make_group():
    import torch.distributed as dist

    os.environ["RANK"] = "0"
    try:
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()


def hooked_calls():
    """Calls that the probe hooks, and that need no torch."""
    os.environ["WORLD_SIZE"] = "1"
    try:
        raise ValueError("theirs")
    except ValueError as error:
        ray.exceptions.RayTaskError("task", "", error, proctitle="task", pid=1, ip="127.0.0.1")


class Deadline(TimeoutError):
    pass


def alarm_in_hooks():
    rang = []

    def ring(*_):
        rang.append(True)
        raise Deadline

    signal.signal(signal.SIGALRM, ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 0.002))
        while not rang:
            hooked_calls()
    except Deadline:
        return "raised"
    return "swallowed"


IN_AN_ACTOR = {
    **{f"pool_{method}": (pool, method) for method in ("fork", "forkserver", "spawn")},
    **{f"executor_{method}": (executor, method) for method in ("fork", "forkserver", "spawn")},
    "data_loader": (data_loader,),
    "subprocess_timeout": (subprocess_timeout,),
    "alarm_in_hooks": (alarm_in_hooks,),
}


def came_from_the_fork(error):
    """A SIGTERM that a child handles just as `os.fork()` returns unwinds it into its parent's code.

    That is Python's own race, and it would kill the worker with or without us. Any other escape still does.
    """
    frames = traceback.extract_tb(error.__traceback__)
    return any(frame.line == "self.pid = os.fork()" for frame in frames)


@ray.remote
class Repeater:
    def repeat(self, times, function, *arguments):
        return [self._once(function, *arguments) for _ in range(times)]

    def _once(self, function, *arguments):
        """A child that inherits Ray's SIGTERM handler may ignore its pool's SIGTERM, so it is killed."""
        hung, worker = [], os.getpid()
        escape = pathlib.Path(f"escaped-{worker}")

        def kill_children():
            hung.append(True)
            for child in multiprocessing.active_children():
                psutil.Process(child.pid).kill()

        watchdog = threading.Timer(1 if "fork" in arguments else 60, kill_children)
        watchdog.start()
        try:
            outcome = repr(function(*arguments))
        except Exception as error:
            outcome = type(error).__name__
        except SystemExit as error:
            if os.getpid() == worker or not came_from_the_fork(error):
                raise
            escape.touch()
            os._exit(1)
        watchdog.cancel()
        if escape.exists():
            escape.unlink()
            return "escaped at the fork"
        return "hung" if hung else outcome

    def fail_for_ever(self):
        while True:
            hooked_calls()


def in_an_actor(pattern, times):
    actor = Repeater.remote()
    for start in range(0, times, BATCH):
        try:
            yield from ray.get(
                actor.repeat.remote(min(BATCH, times - start), *IN_AN_ACTOR[pattern]), timeout=600
            )
        except ray.exceptions.RayActorError:
            yield "died"
            actor = Repeater.remote()


@ray.remote(max_retries=0)
def until_cancelled(path, action):
    # Once beforehand, because a cancel in the middle of `import torch` breaks a worker even without us.
    action()
    with open(path, "w") as file:
        file.write(str(os.getpid()))
    while True:
        action()


def cancelled(times, action):
    path = os.path.abspath(f"started-{os.getpid()}")
    for _ in range(times):
        task = until_cancelled.remote(path, action)
        while not (os.path.exists(path) or ray.wait([task], timeout=0.001)[0]):
            pass
        time.sleep(random.uniform(0, 0.005))
        ray.cancel(task)
        try:
            ray.get(task, timeout=20)
        except ray.exceptions.GetTimeoutError:
            yield "went on"
            ray.cancel(task, force=True)
        except ray.exceptions.RayError as error:
            yield type(getattr(error, "cause", error)).__name__
        pathlib.Path(path).unlink(missing_ok=True)


def killed(times):
    for _ in range(times):
        actor = Repeater.remote()
        ray.get(actor.repeat.remote(1, hooked_calls))
        task = actor.fail_for_ever.remote()
        time.sleep(random.uniform(0, 0.02))
        ray.kill(actor)
        try:
            ray.get(task, timeout=60)
        except ray.exceptions.RayError as error:
            yield type(error).__name__


def outcomes(pattern, times):
    if pattern in IN_AN_ACTOR:
        return in_an_actor(pattern, times)
    if pattern == "kill_in_hooks":
        return killed(times)
    return cancelled(times, {"cancel_in_hooks": hooked_calls, "cancel_in_setup": make_group}[pattern])


if __name__ == "__main__":
    ray.init(address=sys.argv[1], log_to_driver=False)
    print(f"{MARK}{json.dumps(Counter(outcomes(sys.argv[2], int(sys.argv[3]))))}\n", end="")
