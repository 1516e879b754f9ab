"""Notes a rank joining a group and passing through its setup phases."""

import os
import time
from collections.abc import Callable
from typing import Any

from rayvitals.probe import background, context, errors, records, spool, stacks
from rayvitals.probe.hooks import Call, Hook, Steps, attempt
from rayvitals.probe.records import Membership

RANK_VARIABLES = frozenset({"MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE"})
#: A late rank's stack is taken just before the others' wait counts as a stall.
BEFORE_STALL = 0.9
#: How often a model's wrapping is looked at within the time that makes a stall.
LOOKS_PER_STALL = 10
#: The modules from which torch calls a collective, or waits for one.
_WAITS_IN = ("torch.distributed", "torch.nn.parallel", "torch.cuda", "torch._ops", "torch_npu")

#: "expected" is a world that this rank has been told of and not called yet, "entered" the one that it is in.
_worlds: dict[str, Membership] = {}
_threads_in_setup: set[int] = set()
#: Looks whether the wait that `timed_until` follows is over.
_looks: list[Callable[[], None]] = []
#: The rank variables that the job's code has set in this process.
_assigned: set[str] = set()


def membership(address: str, rank: Any, size: Any, backend: Any, ranks: Any = None) -> Membership:
    return Membership(
        address=address,
        ranks=ranks,
        rank=int(rank),
        world_size=int(size),
        backend=backend_name(backend),
        job_id=context.job_id(),
    )


def backend_name(backend: Any) -> str:
    """Of a backend for each kind of device, such as "cpu:gloo,cuda:nccl", the accelerator's."""
    name = str(getattr(backend, "value", backend) or "unknown").lower()
    if "," not in name:
        return name
    return min(name.split(","), key=lambda pair: pair.strip().startswith("cpu:")).rpartition(":")[2].strip()


def world(backend: Any, init_method: str | None, size: int, rank: int, store: Any = None) -> Membership:
    """The default group that these arguments of `init_process_group` stand for."""
    url, _, query = (init_method or "env://").partition("?")
    given = dict(pair.partition("=")[::2] for pair in query.split("&"))
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    if store is not None:
        address = f"{store.host}:{store.port}" if hasattr(store, "port") else getattr(store, "path", "store")
    elif url == "env://":
        address = f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"
    else:
        address = url.removeprefix("tcp://")
    return membership(
        address,
        rank if rank >= 0 else given.get("rank") or os.environ["RANK"],
        size if size > 0 else given.get("world_size") or os.environ["WORLD_SIZE"],
        backend,
    )


def announce(expected: Membership) -> None:
    """A rank that has been told its place is a member, even if it never reaches the rendezvous."""
    if "entered" in _worlds:
        return
    earlier = arrive(expected)
    _worlds["expected"] = expected
    if earlier is None or vars(earlier) != vars(expected):
        spool.note(records.Joined(**vars(expected)))
        expect_next_phase(expected)


def announce_from_environment() -> None:
    if not os.environ.keys() >= RANK_VARIABLES or not ("RANK" in _assigned or attempt(_was_given_a_rank)):
        return
    if expected := attempt(world, None, None, -1, -1):
        announce(expected)


def _was_given_a_rank() -> bool:
    """By its runtime env. Kubeflow and torchrun set RANK for a whole node, and every worker inherits that."""
    with open(f"/proc/{os.environ['RAY_RAYLET_PID']}/environ", "rb") as raylets:
        return os.fsencode(f"RANK={os.environ['RANK']}") not in raylets.read().split(b"\0")


def arrive(actual: Membership) -> Membership | None:
    """Leaves the world that this rank was expected in, if it is another. Returns that one."""
    expected = _worlds.pop("expected", None)
    if expected is not None and (expected.address, expected.rank) != (actual.address, actual.rank):
        leave(expected)
    return expected


def enter(entered: Membership) -> None:
    _worlds["entered"] = entered


def leave(group: Membership) -> None:
    _look_now()
    background.cancel("late rank")
    if _worlds.get("entered") is group:
        del _worlds["entered"]
    spool.note(records.Left(**vars(group)))


def is_in_setup() -> bool:
    return bool(_threads_in_setup or _looks)


def timed(call: Call, group: Membership, phase: str, model_device: str | None = None) -> Steps:
    """Only the outermost call is timed: DDP and Ray's groups make groups of their own."""
    if call.thread in _threads_in_setup:
        yield
        return
    _begin(call, group, phase, model_device)
    _threads_in_setup.add(call.thread)
    yield
    _threads_in_setup.discard(call.thread)
    ended = records.SetupEnded(**vars(group), phase=phase, seconds=call.seconds, ok=call.error is None)
    if isinstance(call.error, Exception):
        errors.mark_seen(call.error, "setup")
        ended.error = errors.describe(call.error, call.frame)
    _end(call.thread, ended)
    if call.error is None and phase == "rendezvous":
        expect_next_phase(group)


def timed_until(call: Call, group: Membership, phase: str, succeeded: Callable[[], bool | None]) -> None:
    """Times a wait that follows the call, in code that runs in every step and so may not be wrapped.

    The probe's thread asks `succeeded` from time to time, until the answer is not None.
    """
    thread, began = call.thread, time.monotonic()

    def look() -> None:
        ok, seconds = succeeded(), time.monotonic() - began
        if ok is None:
            _looks[:] = [look]
            background.later("end of wait", min(0.02 + seconds / 20, 1.0), _look_now)
        else:
            _end(thread, records.SetupEnded(**vars(group), phase=phase, seconds=seconds, ok=ok))

    if thread not in _threads_in_setup:
        _begin(call, group, phase, None)
        look()


def _look_now() -> None:
    if _looks:
        _looks.pop()()


def _begin(call: Call, group: Membership, phase: str, model_device: str | None) -> None:
    _look_now()
    background.cancel("late rank")
    attempt(_flush_nccls_log)
    spool.note(
        records.SetupBegan(
            **vars(group),
            phase=phase,
            model_device=model_device,
            stack=stacks.format_stack(call.frame),
            settings=context.collective_settings(),
            versions=context.versions(),
        )
    )
    if phase == "model_wrap":
        _watch_for_work(call.thread, group, None)


def _end(thread: int, ended: records.SetupEnded) -> None:
    background.cancel(f"work of {thread}")
    attempt(_flush_nccls_log)
    spool.note(ended)


def _flush_nccls_log() -> None:
    """NCCL prints its timings to C's stdout and does not flush, and Ray unbuffers only Python's stream."""
    if os.environ.get("NCCL_DEBUG", "").upper() not in ("INFO", "TRACE"):
        return
    import ctypes

    libc = ctypes.CDLL(None)
    libc.fflush(ctypes.c_void_p.in_dll(libc, "stdout"))


def _watch_for_work(thread: int, group: Membership, last_place: object) -> None:
    """A constructor may fill a large model for minutes. Only a thread that stands still in torch waits."""

    def look() -> None:
        frame = stacks.current_frames()[thread]
        place = frame.f_lasti, list(stacks.outward(frame))
        may_wait = str(frame.f_globals.get("__name__")).startswith(_WAITS_IN)
        if not may_wait or last_place not in (None, place):
            spool.note(records.Joined(**vars(group), stack=stacks.format_stack(frame)))
        _watch_for_work(thread, group, place)

    background.later(f"work of {thread}", _stall_seconds() / LOOKS_PER_STALL, look)


def expect_next_phase(group: Membership) -> None:
    def note_stack() -> None:
        spool.note(records.Joined(**vars(group), stack=stacks.busy_threads()))

    background.later("late rank", _stall_seconds() * BEFORE_STALL, note_stack)


def _stall_seconds() -> float:
    from rayvitals.settings import read_settings

    return read_settings(os.environ).stall_seconds


def _is_rank_variable(_: object, environment: object, key: object, value: object) -> bool:
    return type(key) is str and key in RANK_VARIABLES and environment is os.environ


def _set_variable(call: Call) -> Steps:
    yield
    _assigned.add(call.arguments["key"])
    announce_from_environment()


ENVIRONMENT_HOOK = Hook("os", "_Environ.__setitem__", _set_variable, when=_is_rank_variable)
