"""Training loops that hang, and some that only seem to. Each runs in every rank of a gloo group.

A scene is held until its `go-on` file exists. Rank 0 writes `began` just before the step in which it is.
"""

import ctypes
import datetime
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

HEALTHY_STEPS = 3


class Scene:
    def __init__(self, folder, rank, size):
        import torch

        self.folder, self.rank, self.size = Path(folder), rank, size
        self.torch, self.dist = torch, torch.distributed
        self.is_last = rank == size - 1

    def join(self, url, seconds=600):
        self.dist.init_process_group("gloo", url, datetime.timedelta(seconds=seconds), self.size, self.rank)
        return self

    def play(self, name, start=None):
        """Once the file `start` exists, so that no rank is late merely because torch is slow to import."""
        (self.folder / f"rank-{self.rank}").write_text(
            f"{os.getpid()} {os.environ.get('RAYVITALS_NODE_NAME')}"
        )
        while start and not os.path.exists(start):
            time.sleep(0.1)
        getattr(self, name)()

    def step(self, group=None):
        self.dist.all_reduce(self.torch.ones(4), group=group)

    def warm_up(self):
        for _ in range(HEALTHY_STEPS):
            self.step()
        self.begin()

    def begin(self):
        if self.rank == 0:
            (self.folder / "began").write_text(str(time.time()))

    def is_held(self):
        return not (self.folder / "go-on").exists()

    def wait_for_a_file(self):
        while self.is_held():
            time.sleep(0.2)

    def late(self, hold_up):
        self.warm_up()
        if self.is_last:
            hold_up()
        self.step()
        self.step()

    def sleeps(self):
        self.late(self.wait_for_a_file)

    def deadlocks(self):
        def take_the_lock_twice():
            lock = threading.Lock()
            with lock:
                lock.acquire()

        self.late(take_the_lock_twice)

    def holds_the_gil(self):
        def call_into_c():
            ctypes.PyDLL(None).sleep(600)

        self.late(call_into_c)

    def is_stopped(self):
        def stop():
            os.kill(os.getpid(), signal.SIGSTOP)

        self.late(stop)

    def leaves_the_loop(self):
        self.warm_up()
        if not self.is_last:
            self.step()

    def skips_a_collective(self):
        """And so comes to the broadcast while the others are still in the all-reduce."""
        self.warm_up()
        if not self.is_last:
            self.step()
        self.dist.broadcast(self.torch.ones(4), 0)

    def is_late_for_the_first_collective(self):
        self.begin()
        if self.is_last:
            self.wait_for_a_file()
        self.dist.barrier()

    def sleeps_before_the_backward_pass(self):
        model = self.torch.nn.parallel.DistributedDataParallel(self.torch.nn.Linear(4, 4))
        for step in range(HEALTHY_STEPS + 1):
            loss = model(self.torch.ones(4)).sum()
            if step == HEALTHY_STEPS:
                self.begin()
                if self.is_last:
                    self.wait_for_a_file()
            loss.backward()

    def sleeps_while_others_wait_on_a_handle(self):
        self.warm_up()
        if self.is_last:
            self.wait_for_a_file()
        self.dist.all_reduce(self.torch.ones(4), async_op=True).wait()

    def sleeps_after_uneven_sends(self):
        """Its count is then higher than that of the ranks which wait for it."""
        for peer in [*range(self.size - 1)] * 4:
            if self.is_last:
                self.dist.send(self.torch.ones(1), peer)
            elif self.rank == peer:
                self.dist.recv(self.torch.ones(1), self.size - 1)
        self.sleeps()

    def sleeps_before_a_send(self):
        self.warm_up()
        if self.is_last:
            self.wait_for_a_file()
            self.dist.send(self.torch.ones(1), 0)
        else:
            self.dist.recv(self.torch.ones(1), self.size - 1)

    def sleeps_before_a_second_world(self):
        """RL frameworks make such a group, with a store of its own, to send weights to an engine."""
        c10d, store = self.dist.distributed_c10d, self.dist.FileStore(str(self.folder / "weights"), self.size)
        patience = datetime.timedelta(seconds=600)
        group, _ = c10d._new_process_group_helper(
            self.size, self.rank, [], "gloo", store, "weights", timeout=patience
        )
        c10d._world.pg_group_ranks[group] = {rank: rank for rank in range(self.size)}
        self.warm_up()
        if self.is_last:
            self.wait_for_a_file()
        self.dist.broadcast(self.torch.ones(4), self.size - 1, group)

    def sleeps_at_the_end_of_a_chain(self):
        """Each rank shares a subgroup with the next, and needs that one before it turns to the one before."""
        pairs = [self.dist.new_group([rank, rank + 1]) for rank in range(self.size - 1)]
        self.warm_up()
        if self.is_last:
            self.wait_for_a_file()
        for pair in reversed(pairs[max(self.rank - 1, 0) : self.rank + 1]):
            self.step(pair)
        self.step()

    def loses_the_link(self):
        """The test takes the link down once every rank is ready."""
        self.step()
        (self.folder / f"ready-{self.rank}").touch()
        self.wait_for_a_file()
        self.begin()
        self.step()

    def writes_a_checkpoint(self):
        def write():
            with open(self.folder / "checkpoint", "wb", buffering=0) as file:
                while self.is_held():
                    file.seek(0)
                    file.write(bytes(1 << 18))
                    time.sleep(0.2)

        self.late(write)

    def validates(self):
        def compute():
            while self.is_held():
                until = time.process_time() + 0.05
                while time.process_time() < until:
                    self.torch.ones(64, 64).sum()
                time.sleep(0.1)

        self.late(compute)

    def uploads_in_a_child(self):
        code = (
            "import os, sys, time\n"
            "while not os.path.exists(sys.argv[1]) and os.getppid() > 1:\n"
            "    open(os.devnull, 'wb').write(bytes(1 << 18))\n"
            "    time.sleep(0.2)"
        )
        self.late(lambda: subprocess.run([sys.executable, "-c", code, self.folder / "go-on"], check=True))

    def rests_between_phases(self):
        self.warm_up()
        self.wait_for_a_file()
        self.step()


def play(folder, name, rank, size):
    Scene(folder, rank, size).join(f"file://{folder}/store").play(name)


def play_in_children(folder, name, worker, workers):
    """Two ranks for each worker: a forked one and a new Python. They end when their worker does."""
    ranks = [(folder, name, 2 * worker + number, 2 * workers) for number in range(2)]
    multiprocessing.get_context("fork").Process(target=_play_as_a_child, args=ranks[0]).start()
    code = f"import hang_scenes; hang_scenes._play_as_a_child(*{ranks[1]!r})"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)


def _play_as_a_child(*scene):
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)
    play(*scene)


def ranks(folder, size):
    """Each rank's pid and host, or None until all have started."""
    with suppress(OSError, ValueError):
        told = (Path(folder, f"rank-{rank}").read_text().split() for rank in range(size))
        return [(int(pid), host) for pid, host in told]
    return None


def began(folder):
    """When the scene's hold-up began, or None."""
    with suppress(OSError, ValueError):
        return float(Path(folder, "began").read_text())
    return None
