"""A Ray driver that runs scenarios of the catalogue, and prints a line of JSON after each.

python -m rayvitals.faults.runner ADDRESS SCENARIO...
"""

import json
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import ray

from rayvitals.faults import injections
from rayvitals.faults.catalogue import MARK, SCENARIOS

PATIENCE = 60.0


class Runner:
    def __init__(self, scratch: Path) -> None:
        self.pid: int | None = None
        self.ray_said = ""
        self._scratch = scratch
        self._victim = ray.remote(num_cpus=0)(injections.Victim)
        self._kept: list[Any] = []

    def in_actor(self, inject: Callable[[], None]) -> None:
        self._record_error(self._actor().do.remote(inject))

    def signal_busy(self, name: str) -> None:
        running = self._busy(lambda started: self._actor().do.remote(injections.stay_busy, started))
        self._send(name)
        self._record_error(running)

    def signal_idle(self, name: str) -> None:
        # A job's unused worker is idle once its lease is back, which frees the task's CPU.
        free = self._free_cpus()
        self.pid = ray.get(ray.remote(lambda: os.getpid()).remote())
        _wait(lambda: self._free_cpus() >= free)
        self._send(name)
        self._wait_until_gone()

    def fail_constructor(self) -> None:
        started = self._scratch / "constructor"

        class Misconfigured(injections.Victim):
            def __init__(self) -> None:
                started.write_text(str(os.getpid()))
                raise ValueError("no such dataset")

        actor = ray.remote(num_cpus=0)(Misconfigured).remote()
        self._record_error(actor.pid.remote())
        self.pid = int(started.read_text())

    def kill_actor(self, first: Callable[[], object] = int) -> None:
        actor = self._actor()
        ray.get(actor.do.remote(first))
        ray.kill(actor)
        self._wait_until_gone()

    def drop_actor(self) -> None:
        self._actor()
        self._kept.pop()
        self._wait_until_gone()

    def reach_max_calls(self) -> None:
        self.pid = ray.get(ray.remote(max_calls=1)(lambda: os.getpid()).remote())
        self._wait_until_gone()

    def exit_actor(self, first: Callable[[], object] = int) -> None:
        actor = self._actor()
        ray.get(actor.do.remote(first))
        self._record_error(actor.do.remote(lambda: ray.actor.exit_actor()))

    def leave_one_too_many(self) -> None:
        """Ray keeps one idle worker for each CPU."""
        count, room = int(ray.cluster_resources()["CPU"]) + 1, tempfile.mkdtemp(dir=self._scratch)
        meet = ray.remote(num_cpus=0)(injections.meet)
        pids = ray.get([meet.remote(room, count) for _ in range(count)], timeout=PATIENCE)
        _wait(lambda: not all(map(psutil.pid_exists, pids)))
        self.pid = next(pid for pid in pids if not psutil.pid_exists(pid))

    def cancel_task(self) -> None:
        running = self._busy(ray.remote(injections.stay_busy).remote)
        ray.cancel(running, force=True)
        self._record_error(running)

    def remove_placement_group(self) -> None:
        group = ray.util.placement_group([{"CPU": 1}])
        inside = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(group)
        actor = self._actor(scheduling_strategy=inside, num_cpus=1)
        running = self._busy(lambda started: actor.do.remote(injections.stay_busy, started))
        ray.util.remove_placement_group(group)
        self._record_error(running)

    def leave_busy(self) -> None:
        self._kept.append(self._busy(ray.remote(injections.stay_busy).remote))

    def form_group(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        ranks = [self._actor(), self._actor()]
        ray.get(
            [actor.do.remote(injections.join_group, rank, 2, port) for rank, actor in enumerate(ranks)],
            timeout=PATIENCE,
        )

    def _actor(self, **options: Any) -> Any:
        self._kept.append(self._victim.options(**options).remote())
        self.pid = ray.get(self._kept[-1].pid.remote(), timeout=PATIENCE)
        return self._kept[-1]

    def _busy(self, submit: Callable[[str], Any]) -> Any:
        started = self._scratch / f"busy-{time.monotonic_ns()}"
        running = submit(str(started))
        _wait(lambda: started.exists() and started.read_text())
        self.pid = int(started.read_text())
        return running

    def _free_cpus(self) -> float:
        return float(ray.available_resources().get("CPU", 0))

    def _send(self, name: str) -> None:
        psutil.Process(self.pid).send_signal(getattr(signal, name))

    def _wait_until_gone(self) -> None:
        _wait(lambda: not psutil.pid_exists(self.pid or 0))

    def _record_error(self, running: Any) -> None:
        try:
            ray.get(running, timeout=PATIENCE)
        except ray.exceptions.GetTimeoutError:
            raise
        except ray.exceptions.RayError as error:
            self.ray_said = str(error)


def _wait(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"a worker did not respond within {PATIENCE:g} s")
        time.sleep(0.02)


def _report(**fields: object) -> None:
    # In one write, since Ray's own thread prints here too.
    sys.stdout.write(f"\n{MARK}{json.dumps(fields)}\n")
    sys.stdout.flush()


def main(address: str, *names: str) -> None:
    """With the address "local" it starts a Ray, and keeps it until its standard input ends."""
    own = {
        "num_cpus": 4,
        "include_dashboard": False,
        "object_store_memory": 100 << 20,
        "_node_ip_address": "127.0.0.1",
    }
    ray.init(address, log_to_driver=False, **(own if address == "local" else {}))
    _report(
        name="started",
        metrics_port=ray.nodes()[0]["MetricsExportPort"],
        ip=ray.nodes()[0]["NodeManagerAddress"],
    )
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(Path(scratch))
        for name in names:
            runner.pid, runner.ray_said = None, ""
            (Runner.form_group if name == "group" else SCENARIOS[name].play)(runner)
            _report(name=name, pid=runner.pid, ray_said=runner.ray_said)
    if address == "local":
        sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
