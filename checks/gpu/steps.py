"""The nine checks. Each returns what it found, or raises FailedError or SkippedError."""

import os
from dataclasses import dataclass

from checks.gpu.node import HANG_SECONDS, FailedError
from rayvitals.causes import Cause, Role
from rayvitals.events import DeviceInitFailed, DeviceInitTimed, RankChanged, RankState

FIRST_NCCL_WITH_TIMINGS = [2, 22]


class SkippedError(Exception):
    """Says why this machine cannot show it."""


@dataclass
class Machine:
    """What torch sees. With no GPU, the checks are rehearsed on the CPU and gloo."""

    torch: str
    count: int
    vendor: str | None = None
    nccl: list[int] | None = None

    @property
    def device(self):
        return "cuda" if self.count else "cpu"

    @property
    def out_of_memory(self):
        return Cause.DEVICE_OOM if self.count else Cause.HOST_ALLOC_FAILED

    def need_a_gpu(self):
        if not self.count:
            raise SkippedError("It needs a GPU.")


def expect(holds, otherwise):
    if not holds:
        raise FailedError(otherwise)


def start_group(node, backend, ordinals):
    store, size = str(node.session_dir / f"store-{os.urandom(4).hex()}"), len(ordinals)
    return [node.start("join", backend, store, rank, size, each) for rank, each in enumerate(ordinals)]


def run_on_all(ranks, scene, *arguments):
    for rank in ranks:
        rank.begin(scene, *arguments)
    return [rank.result() for rank in ranks]


def joined_group(node, backend, ordinals):
    ranks = start_group(node, backend, ordinals)
    for rank in ranks:
        rank.result()
    return ranks


def inventory(node, machine):
    machine.need_a_gpu()
    total = node.wait(lambda: node.metric("devices", vendor=machine.vendor), "any device", seconds=65)
    healthy = node.metric("devices", vendor=machine.vendor, state="healthy")
    faults = " ".join(each.summary for each in node.incidents() if each.pid is None)
    expect(healthy == total, f"Only {healthy:g} of {total:g} devices are healthy. {faults}")
    # It may list more, since CUDA_VISIBLE_DEVICES hides nothing from it.
    expect(total >= machine.count, f"The agent lists {total:g} devices, but torch sees {machine.count}.")
    return f"The agent lists {total:g} devices, all healthy."


def init(node, machine):
    machine.need_a_gpu()
    worker = node.start("open_device")
    took = worker.result()
    timed, *more = node.wait(lambda: node.events(DeviceInitTimed, worker), "the init")
    expect(timed.cause is None and not more, f"One good init was reported as {[timed, *more]}.")
    times = f"The init took {took:.2f} s, and the agent reports {timed.seconds:.2f} s."
    expect(abs(timed.seconds - took) < 0.25 + 0.2 * took, times)
    return times


def bad_ordinal(node, machine):
    machine.need_a_gpu()
    worker = node.start("ask_for_a_device_too_many")
    worker.error()
    incident = node.incident(Cause.DEVICE_NOT_VISIBLE)
    failures = sum(event.count for event in node.events(DeviceInitFailed, worker))
    successes = sum(event.cause is None for event in node.events(DeviceInitTimed, worker))
    expect((failures, successes) == (1, 0), f"It counted as {failures} failed and {successes} good inits.")
    return incident.summary


def out_of_memory(node, machine):
    worker = node.start("run_out_of_memory", machine.device)
    worker.error()
    incident = node.incident(machine.out_of_memory)
    expect(not node.events(DeviceInitFailed, worker), "It counted as a failed init.")
    return incident.summary


def illegal_access(node, machine):
    node.start("write_to_freed_memory", machine.device).error()
    return node.incident(Cause.DEVICE_KERNEL_FAULT if machine.count else Cause.NATIVE_CRASH).summary


def setup(node, machine):
    backend = "nccl" if machine.count else "gloo"
    ranks = joined_group(node, backend, range(min(machine.count, 2)) or [None, None])
    totals = run_on_all(ranks, "add_up", machine.device)
    expect(totals == [len(ranks)] * len(ranks), f"An all-reduce of ones gave {totals}.")

    def ended():
        return [each for each in node.events(RankChanged, ranks[0]) if each.state is RankState.OK]

    # gloo connects in `init_process_group`, so its barrier is no setup call.
    calls = 2 if machine.count else 1
    node.wait(lambda: len(ended()) == calls, f"{calls} setup calls")
    last = ended()[-1]
    expect(last.backend == backend, f"The backend is reported as {last.backend}.")
    expect(not node.workers_incidents(), f"A healthy group raised {node.workers_incidents()}.")
    said = f"A group of {len(ranks)} connected over {backend} in {last.seconds:.2f} s."
    if not machine.count or machine.nccl < FIRST_NCCL_WITH_TIMINGS:
        return f"{said} This backend prints no timings."
    expect("total" in last.timings, f"{said} NCCL's own timings were not put on that call.")
    return f"{said} NCCL's own total is {last.timings['total']:g} s."


def shared_device(node, machine):
    machine.need_a_gpu()
    ranks = start_group(node, "nccl", [0, 0])
    # In exclusive mode one rank fails at once, and the other waits for it.
    either = (Cause.COLLECTIVE_DUPLICATE_DEVICE, Cause.DEVICE_BUSY)
    found = node.wait(
        lambda: [i for i in node.workers_incidents() if i.cause in either], either[0], seconds=45
    )
    if found[0].cause is Cause.DEVICE_BUSY:
        raise SkippedError("The GPU admits only one process.")
    for rank in ranks:
        rank.error()
    return found[0].summary


def progress(node, machine):
    """Rank 1 does not come to an all-reduce. NCCL needs a GPU for each rank, so with fewer gloo stands in."""
    said = _count_alone(node) if machine.count == 1 else ""
    backend, device, ordinals = (
        ("nccl", "cuda", [0, 1]) if machine.count > 1 else ("gloo", "cpu", [None, None])
    )
    waiting, late = ranks = joined_group(node, backend, ordinals)
    run_on_all(ranks, "add_up", device, 3)
    waiting.begin("add_up", device)
    node.incident(Cause.COLLECTIVE_HANG, seconds=HANG_SECONDS + 25)
    roots = [each for each in node.workers_incidents() if each.role is Role.ROOT]
    expect([each.pid for each in roots] == [late.pid], f"Rank 1 was late, but the roots are {roots}.")
    late.begin("add_up", device)
    totals = [rank.result() for rank in ranks]
    expect(totals == [2, 2], f"An all-reduce of ones gave {totals}.")
    node.wait(lambda: all(each.recovered for each in node.workers_incidents()), "the end of the hang")
    return f"{said}Over {backend}: {roots[0].summary}"


def _count_alone(node):
    alone = joined_group(node, "nccl", [0])
    (before,) = run_on_all(alone, "calls_counted", "cuda")
    run_on_all(alone, "add_up", "cuda", 3)
    (after,) = run_on_all(alone, "calls_counted", "cuda")
    expect(after - before == 3, f"NCCL's counter went from {before} to {after} in three calls.")
    return "NCCL's counter advances. "


def child(node, machine):
    worker = node.start("run_an_engine", machine.device)
    worker.error()
    root = node.incident(machine.out_of_memory)
    expect(root.child is not None, f"The incident does not name the child: {root.summary}")

    def follows():
        return any(each.caused_by == root.id for each in node.workers_incidents())

    node.wait(follows, "the worker's error as a cascade of its child's")
    return root.summary


CHECKS = {
    "inventory": inventory,
    "init": init,
    "bad-ordinal": bad_ordinal,
    "out-of-memory": out_of_memory,
    "illegal-access": illegal_access,
    "setup": setup,
    "shared-device": shared_device,
    "progress": progress,
    "child": child,
}
