"""The checks on every node of a running Ray. They run as tasks, so no actor is left behind."""

import inspect
import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import msgspec
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rayvitals.doctor import node_tasks
from rayvitals.doctor.check import Check, NodeReport, Status
from rayvitals.doctor.drift import check_drift
from rayvitals.doctor.group import Group, Outcome, check_group
from rayvitals.doctor.node_tasks import installed, run_python, unused_port
from rayvitals.probe.context import VISIBLE_DEVICES

# Time for a worker to start and import torch; and to build a runtime env, as Ray allows by default.
START_SECONDS, RUNTIME_ENV_SECONDS = 60, 600
# Ray would hide every device from a task that reserves none.
KEEP_DEVICES = {f"RAY_EXPERIMENTAL_NOSET_{name}": "1" for name in VISIBLE_DEVICES}
WITHOUT_PROBE = (
    "Their exits and log rules still work; device init, collective setup, ranks and signal senders go unseen."
)
ADD_PACKAGE = "Add rayvitals to the runtime env's packages, or to the environment of its py_executable."
NO_MASTER = Outcome("rendezvous", error="its master did not start")

Key = TypeVar("Key")


def examine_cluster(
    address: str, runtime_env: dict[str, Any] | None, deadline: float
) -> tuple[list[NodeReport], list[Check]]:
    """Raises ConnectionError if there is no Ray at the address."""
    try:
        ray.init(address=address, runtime_env=runtime_env, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        raise ConnectionError(f"could not join a running Ray at {address!r}: {error}") from error
    try:
        ray.cloudpickle.register_pickle_by_value(node_tasks)
        return _Cluster(deadline, under_runtime_env=bool(runtime_env)).examine()
    finally:
        ray.shutdown()


class _Cluster:
    def __init__(self, deadline: float, under_runtime_env: bool) -> None:
        self._deadline, self._under_runtime_env = deadline, under_runtime_env
        alive = sorted((node for node in ray.nodes() if node["Alive"]), key=lambda n: n["NodeManagerAddress"])
        sharing = Counter(node["NodeManagerAddress"] for node in alive)
        self._nodes = {
            ip if sharing[ip := node["NodeManagerAddress"]] == 1 else f"{ip}/{node['NodeID'][:8]}": node
            for node in alive
        }

    def examine(self) -> tuple[list[NodeReport], list[Check]]:
        patience = RUNTIME_ENV_SECONDS if self._under_runtime_env else START_SECONDS
        asked = {name: self._start(name, installed, "rayvitals", "torch") for name in self._nodes}
        packages = _results(asked, patience)
        answering = {name: found for name, found in packages.items() if isinstance(found, list)}
        command = ["-m", "rayvitals", "doctor", "--json", "--timeout", str(self._deadline)]
        limit = START_SECONDS + 4 * self._deadline
        equipped = [name for name, found in answering.items() if "rayvitals" in found]
        doctors = {name: self._start(name, run_python, command, limit) for name in equipped}
        reports = {name: self._unexamined(name, found) for name, found in packages.items()}
        for name, result in _results(doctors, limit + START_SECONDS).items():
            reports[name] = self._examined(name, result)
        checks = list(check_drift(reports))
        with_torch = [name for name, found in answering.items() if "torch" in found]
        if left_out := [name for name in answering if name not in with_torch]:
            summary = f"Left out of the all-reduce for lack of torch: {', '.join(left_out)}."
            checks.append(Check("all_reduce", Status.WARNING, summary))
        checks += check_group(with_torch, self._trial)
        return [
            replace(report, ip=self._nodes[name]["NodeManagerAddress"], node_id=self._nodes[name]["NodeID"])
            for name, report in reports.items()
        ], checks

    def _unexamined(self, name: str, found: object) -> NodeReport:
        if isinstance(found, Exception):
            fix = "Run `rayvitals explain` on that node, and check the runtime env."
            check = Check("worker", Status.FAILED, f"No task could run here: {_brief(found)}", fix)
        elif self._under_runtime_env:
            summary = f"Workers under this runtime env lack rayvitals. {WITHOUT_PROBE}"
            check = Check("runtime_env", Status.WARNING, summary, ADD_PACKAGE)
        else:
            summary = "rayvitals is not installed here, so this node is neither checked nor watched."
            check = Check("plugin", Status.WARNING, summary, "Install it beside Ray, and restart the node.")
        return NodeReport(self._nodes[name]["NodeManagerHostname"], (check,))

    def _examined(self, name: str, result: Any) -> NodeReport:
        status, output, errors = (None, "", str(result)) if isinstance(result, Exception) else result
        try:
            return msgspec.convert(msgspec.json.decode(output)["nodes"][0], NodeReport)
        except (msgspec.DecodeError, LookupError, TypeError):
            ending = "did not finish" if status is None else f"ended with status {status}"
            summary = f"The checks {ending}. {_brief(errors)}"
            check = Check("doctor", Status.FAILED, summary, "Run `rayvitals doctor` on that node.")
            return NodeReport(self._nodes[name]["NodeManagerHostname"], (check,))

    def _trial(self, groups: Sequence[Group], backend: str) -> list[list[Outcome]]:
        asked = {group: self._start(group[0], unused_port) for group in groups}
        script, limit = inspect.getsource(node_tasks), START_SECONDS + self._deadline
        outcomes, ranks = {}, {}
        for group, port in _results(asked, START_SECONDS).items():
            master = self._nodes[group[0]]["NodeManagerAddress"]
            for rank, name in enumerate(group):
                if isinstance(port, int):
                    setup = json.dumps([backend, master, port, rank, len(group), self._deadline])
                    ranks[group, name] = self._start(name, run_python, ["-c", script, setup], limit)
                else:
                    outcomes[group, name] = NO_MASTER if rank else _outcome(port)
        outcomes |= {key: _outcome(result) for key, result in _results(ranks, limit + START_SECONDS).items()}
        return [[outcomes[group, name] for name in group] for group in groups]

    def _start(self, name: str, function: Callable[..., Any], *arguments: object) -> Any:
        task = ray.remote(function).options(
            num_cpus=0,
            max_retries=0,
            runtime_env={"env_vars": KEEP_DEVICES},
            scheduling_strategy=NodeAffinitySchedulingStrategy(self._nodes[name]["NodeID"], soft=False),
        )
        return task.remote(*arguments)


def _results(tasks: dict[Key, Any], patience: float) -> dict[Key, Any]:
    """Each task's result, or the exception that stands for it."""
    late = ray.wait(list(tasks.values()), num_returns=len(tasks), timeout=patience)[1] if tasks else []
    results: dict[Key, Any] = {}
    for key, task in tasks.items():
        if task in late:
            ray.cancel(task)
            results[key] = TimeoutError(f"Ray gave no answer in {patience:g} s")
            continue
        try:
            results[key] = ray.get(task, timeout=START_SECONDS)
        except ray.exceptions.RayError as error:
            results[key] = error
    return results


def _outcome(result: Any) -> Outcome:
    if isinstance(result, Exception):
        return Outcome("start", error=_brief(result))
    status, output, errors = result
    printed = dict(re.findall(r"^rayvitals (\w+) (.*?)\r?$", output, re.MULTILINE))
    ending = "no answer before the deadline" if status is None else f"exit status {status}. {_brief(errors)}"
    return Outcome(
        printed.get("step", "start"), printed.get("backend", ""), printed.get("error", ending).rstrip(". ")
    )


def _brief(error: object) -> str:
    return " ".join(str(error).split())[-400:]
