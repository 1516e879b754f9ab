"""Asks every node's agent through a task that needs no CPU, so that a full cluster still runs it."""

import logging
import os
import threading
from concurrent import futures
from dataclasses import replace
from typing import Any

import msgspec
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rayvitals.sources.stacks.snapshot import Snapshot
from rayvitals.stacks import asking
from rayvitals.stacks.report import StacksError, UnreadNode
from rayvitals.system import layout

#: For a worker to start on a node that is hard at work.
START_SECONDS = 30


def ask_cluster(address: str | None, seconds: float) -> tuple[list[Snapshot], list[UnreadNode]]:
    _join(address or os.environ.get("RAY_ADDRESS") or "auto", seconds)
    try:
        ray.cloudpickle.register_pickle_by_value(asking)
        own_job = ray.get_runtime_context().get_job_id()
        alive = sorted((node for node in ray.nodes() if node["Alive"]), key=lambda n: n["NodeManagerAddress"])
        tasks = [_start(node["NodeID"], seconds) for node in alive]
        patience = 2 * seconds + START_SECONDS
        late = set(ray.wait(tasks, num_returns=len(tasks), timeout=patience)[1])
        snapshots, unread = [], []
        for node, task in zip(alive, tasks, strict=True):
            ip, node_id = node["NodeManagerAddress"], node["NodeID"]
            if task in late:
                unread.append(UnreadNode(ip, node_id, f"Ray ran no task there within {patience:g} s"))
                continue
            try:
                snapshot = msgspec.json.decode(ray.get(task, timeout=START_SECONDS), type=Snapshot)
            except (ray.exceptions.RayError, msgspec.DecodeError) as error:
                reason = " ".join(str(getattr(error, "cause", None) or error).split())[:300]
                unread.append(UnreadNode(ip, node_id, reason))
                continue
            others = tuple(each for each in snapshot.samples if each.target.job_id != own_job)
            snapshots.append(replace(snapshot, ip=ip, node_id=node_id, samples=others))
        return snapshots, unread
    finally:
        ray.shutdown()


def _join(address: str, seconds: float) -> None:
    if address == "local":
        raise StacksError("the address 'local' would start a new Ray; give a running one's --address.")
    if address.startswith(("http://", "https://")):
        raise StacksError(
            f"{address} is a dashboard, and this command joins Ray as a driver. On a node, give "
            "`--address auto`. From elsewhere, run `ray job submit -- rayvitals stacks --cluster`."
        )
    # Ray lets this variable overrule "auto".
    os.environ.pop("RAY_ADDRESS", None)
    joined: futures.Future[object] = futures.Future()

    def join() -> None:
        try:
            joined.set_result(ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR))
        except Exception as error:  # Each release of Ray raises types of its own.
            joined.set_exception(error)

    # Ray retries a dead address for minutes.
    threading.Thread(target=join, daemon=True).start()
    if not futures.wait([joined], seconds + START_SECONDS).done:
        raise StacksError(f"no Ray answered at {address!r} within {seconds + START_SECONDS:g} s.")
    if error := joined.exception():
        raise StacksError(f"could not join a running Ray at {address!r}: {error}") from error


def _start(node_id: str, seconds: float) -> Any:
    on_node = NodeAffinitySchedulingStrategy(node_id, soft=False)
    task = ray.remote(asking.ask_on_node).options(num_cpus=0, max_retries=0, scheduling_strategy=on_node)
    return task.remote(f"{layout.WORK}/{layout.PIPES}", seconds)
