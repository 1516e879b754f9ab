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

from rayvitals.causes import Routine
from rayvitals.faults import injections
from rayvitals.faults.catalogue import MARK, SCENARIOS, Scenario
from rayvitals.faults.waiting import PATIENCE, wait_for


class Runner:
    def __init__(self, scratch: Path) -> None:
        self.pid: int | None = None
        self.ray_said = ""
        self._scratch = scratch
        self._victim = ray.remote(num_cpus=0)(injections.Victim)
        self._kept: list[Any] = []

    def play(self, scenario: Scenario) -> None:
        if isinstance(scenario.expected, Routine):
            self._end_routinely(scenario.expected, scenario.inject)
        elif scenario.inject:
            self._record_error(self._actor().do.remote(scenario.inject))
        elif scenario.signal:
            self._send(signal.Signals[scenario.signal], busy=scenario.name.endswith("_busy"))
        else:
            self._fail_constructor()

    def form_group(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        joining = [self._actor().do.remote(injections.join_group, rank, 2, port) for rank in range(2)]
        ray.get(joining, timeout=PATIENCE)

    def hang_group(self) -> None:
        """The group that was just formed. Its last rank is the late one, so `pid` is that rank's."""
        ranks = self._kept[-2:]
        self.pid = ray.get(ranks[-1].pid.remote())
        try:
            ray.get([each.do.remote(injections.train_until_a_rank_is_stuck) for each in ranks], timeout=3)
        except ray.exceptions.GetTimeoutError as error:
            self.ray_said = f"Nothing, unless ray.get has a timeout: {str(error).splitlines()[0]}"

    def _send(self, number: int, busy: bool) -> None:
        if busy:
            running = self._busy(self._actor())
            psutil.Process(self.pid).send_signal(number)
            self._record_error(running)
        else:
            # A job's unused worker is idle once its lease is back, which frees the task's CPU.
            free = ray.available_resources().get("CPU", 0)
            self.pid = ray.get(ray.remote(lambda: os.getpid()).remote())
            wait_for(lambda: ray.available_resources().get("CPU", 0) >= free, "the worker to be idle")
            psutil.Process(self.pid).send_signal(number)
            self._wait_until_gone()

    def _fail_constructor(self) -> None:
        started = self._scratch / "constructor"

        class Misconfigured(injections.Victim):
            def __init__(self) -> None:
                started.write_text(str(os.getpid()))
                raise ValueError("no such dataset")

        actor = ray.remote(num_cpus=0)(Misconfigured).remote()
        self._record_error(actor.pid.remote())
        self.pid = int(started.read_text())

    def _end_routinely(self, reason: Routine, prelude: Callable[[], object] | None) -> None:
        match reason:
            case Routine.RAY_KILL:
                ray.kill(self._actor(prelude))
            case Routine.OUT_OF_SCOPE:
                self._actor()
                self._kept.pop()
            case Routine.MAX_CALLS:
                self.pid = ray.get(ray.remote(max_calls=1)(lambda: os.getpid()).remote())
            case Routine.EXIT_ACTOR | Routine.CRASH_AT_SHUTDOWN:
                self._record_error(self._actor(prelude).do.remote(lambda: ray.actor.exit_actor()))
            case Routine.CANCELLED:
                running = self._busy()
                ray.cancel(running, force=True)
                self._record_error(running)
            case Routine.PLACEMENT_GROUP_REMOVED:
                group = ray.util.placement_group([{"CPU": 1}])
                inside = ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(group)
                running = self._busy(self._actor(scheduling_strategy=inside, num_cpus=1))
                ray.util.remove_placement_group(group)
                self._record_error(running)
            case Routine.IDLE:
                # Ray keeps one idle worker for each CPU.
                count, room = int(ray.cluster_resources()["CPU"]) + 1, tempfile.mkdtemp(dir=self._scratch)
                meet = ray.remote(num_cpus=0)(injections.meet)
                pids = set(ray.get([meet.remote(room, count) for _ in range(count)], timeout=PATIENCE))
                self.pid = wait_for(lambda: pids - set(psutil.pids()), "an idle worker to end").pop()
            case Routine.JOB_FINISHED:
                self._kept.append(self._busy())
                return
        self._wait_until_gone()

    def _actor(self, prelude: Callable[[], object] | None = None, **options: Any) -> Any:
        actor = self._victim.options(**options).remote()
        self._kept.append(actor)
        self.pid = ray.get(actor.pid.remote(), timeout=PATIENCE)
        if prelude:
            ray.get(actor.do.remote(prelude))
        return actor

    def _busy(self, actor: Any = None) -> Any:
        """A call that is under way, in the actor or else in a task."""
        started = self._scratch / f"busy-{time.monotonic_ns()}"
        if actor is None:
            running = ray.remote(injections.stay_busy).remote(str(started))
        else:
            running = actor.do.remote(injections.stay_busy, str(started))
        self.pid = int(wait_for(lambda: started.read_text() if started.exists() else "", "a call to start"))
        return running

    def _wait_until_gone(self) -> None:
        wait_for(lambda: not psutil.pid_exists(self.pid or 0), "a worker to end")

    def _record_error(self, running: Any) -> None:
        try:
            ray.get(running, timeout=PATIENCE)
        except ray.exceptions.GetTimeoutError:
            raise
        except ray.exceptions.RayError as error:
            self.ray_said = str(error)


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
    _report(name="started", metrics_port=ray.nodes()[0]["MetricsExportPort"])
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(Path(scratch))
        for name in names:
            runner.pid, runner.ray_said = None, ""
            if name == "group":
                runner.form_group()
            elif name == "hang":
                runner.hang_group()
            else:
                runner.play(SCENARIOS[name])
            _report(name=name, pid=runner.pid, ray_said=runner.ray_said)
    if address == "local":
        sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
