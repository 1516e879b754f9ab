"""The catalogue's faults in a worker's children and their healthy twins, and a Ray driver that plays them.

python -m rayvitals.faults.children ADDRESS FOLDER SCENARIO...

It prints a line of JSON after each, and keeps the workers until its standard input ends.
"""

import json
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rayvitals.causes import Cause
from rayvitals.faults import child_injections as do
from rayvitals.faults.catalogue import MARK
from rayvitals.faults.injections import Victim
from rayvitals.faults.waiting import PATIENCE, wait_for

RETURNS, NEVER_RETURNS, WORKER_DIES = "returned", "still running", "ActorDiedError"


@dataclass(frozen=True)
class ChildScenario:
    name: str
    inject: Callable[[Path], object]
    #: How the worker's call ends, with us or without: one of the three above, or its error's type.
    outcome: str
    #: Of the incident about the child. None for a healthy twin.
    expected: Cause | None = None
    signal: str | None = None
    #: Whether the driver sends the child that signal.
    from_outside: bool = False


def _crash(name: str, inject: Callable[..., object], outcome: str) -> ChildScenario:
    return ChildScenario(name, partial(inject, do.crashes), outcome, Cause.NATIVE_CRASH, "SIGSEGV")


def _sent(name: str, inject: Callable[..., object], outcome: str, signal: str = "SIGKILL") -> ChildScenario:
    cause = Cause.KILLED if signal == "SIGKILL" else Cause.TERMINATED
    return ChildScenario(name, partial(inject, do.awaits_a_signal), outcome, cause, signal, from_outside=True)


def _engine(name: str, method: str, fate: do.Fate, cause: Cause, signal: str | None = None) -> ChildScenario:
    return ChildScenario(name, partial(do.engine, method, fate), "EngineDeadError", cause, signal)


#: Those that take longest to show come first.
CHILD_SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        ChildScenario("works_on", partial(do.works_on, do.crashes), NEVER_RETURNS),
        ChildScenario("outlives_a_crash", partial(do.outlives, do.crashes), RETURNS),
        _sent("engine_killed_and_hangs", do.engine_then_hang, NEVER_RETURNS),
        _crash("pool_crashes_and_hangs", do.pool_then_hang, NEVER_RETURNS),
        ChildScenario("ends_its_children", do.ends_its_children, "CalledProcessError"),
        ChildScenario("pools", do.pools, "KeyError"),
        ChildScenario("data_loaders", do.data_loaders, RETURNS),
        ChildScenario("joins_a_group", do.joins_a_group, RETURNS),
        _crash("data_loader_crashes", do.data_loader, "RuntimeError"),
        _sent("data_loader_killed", do.data_loader, "RuntimeError"),
        *(
            scenario
            for method in ("fork", "spawn", "forkserver")
            for scenario in (
                _crash(f"{method}_engine_crashes", partial(do.engine, method), "EngineDeadError"),
                _sent(f"{method}_engine_killed", partial(do.engine, method), "EngineDeadError"),
                _engine(
                    f"{method}_engine_has_no_device", method, do.finds_no_device, Cause.DEVICE_INIT_FAILED
                ),
            )
        ),
        _sent("engine_terminated", partial(do.engine, "fork"), "EngineDeadError", "SIGTERM"),
        _sent("engine_killed_and_exits", do.engine_then_exit, WORKER_DIES),
        _engine("engine_raises", "fork", do.raises, Cause.APPLICATION_ERROR),
        _engine("engine_out_of_memory", "fork", do.outgrows_its_cgroup, Cause.KERNEL_OOM_KILL, "SIGKILL"),
        ChildScenario("command_crashes", do.command, "CalledProcessError", Cause.NATIVE_CRASH, "SIGSEGV"),
    )
}


def _play(ray: Any, scenario: ChildScenario, folder: Path) -> tuple[Any, Any, dict[str, object]]:
    folder.mkdir(exist_ok=True)
    # Named after its scenario, or alike failures of several would count as one.
    actor = ray.remote(num_cpus=0)(type(scenario.name, (Victim,), {})).remote()
    pid, call, child = ray.get(actor.pid.remote()), actor.do.remote(scenario.inject, folder), folder / "child"
    if scenario.expected or scenario.outcome == NEVER_RETURNS:
        wait_for(lambda: child.exists() and child.read_text(), "the child to start")
    if scenario.from_outside:
        os.kill(int(child.read_text()), signal.Signals[scenario.signal or ""])
    if scenario.outcome != NEVER_RETURNS:
        ray.wait([call], timeout=PATIENCE)
    return actor, call, {"pid": pid, "child": int(child.read_text()) if child.exists() else None}


def _outcome(ray: Any, call: Any) -> str:
    if not ray.wait([call], timeout=0.01)[0]:
        return NEVER_RETURNS
    try:
        ray.get(call)
    except ray.exceptions.RayError as error:
        return type(getattr(error, "cause", None) or error).__name__
    return RETURNS


def main(address: str, folder: str, *names: str) -> None:
    import ray

    ray.init(address, log_to_driver=False)
    played = {name: _play(ray, CHILD_SCENARIOS[name], Path(folder, name)) for name in names}
    for name, (_, call, told) in played.items():
        print(f"\n{MARK}{json.dumps(told | {'name': name, 'outcome': _outcome(ray, call)})}\n", end="")
    sys.stdout.flush()
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
