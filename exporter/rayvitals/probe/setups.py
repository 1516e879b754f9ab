"""Notes a rank joining a group and passing through its setup phases."""

import _thread
import os
import time
from typing import Any

from rayvitals.probe import context, errors, spool, stacks
from rayvitals.probe.hooks import After, quietly
from rayvitals.probe.timer import Timer

#: `address`, `ranks` (None for the whole world), `rank`, `world_size` and `backend`.
Membership = dict[str, Any]

#: A late rank's stack is taken just before the others' wait counts as a stall.
BEFORE_STALL = 0.9

_threads_in_setup: set[int] = set()
_lateness: list[Timer] = []


def join(membership: Membership) -> None:
    spool.note("member", **membership, job_id=context.job_id())
    _expect_next_phase(membership)


def leave(membership: Membership) -> None:
    _stop_expecting()
    spool.note("left", **membership, job_id=context.job_id())


def begin(membership: Membership, phase: str, **details: Any) -> After | None:
    """Only the outermost call is timed: DDP and Ray's groups make groups of their own."""
    thread = _thread.get_ident()
    if thread in _threads_in_setup or not spool.active():
        return None
    _stop_expecting()
    fields = {**membership, "phase": phase, "job_id": context.job_id()}
    spool.note(
        "setup_began",
        **fields,
        **details,
        stack=stacks.format_stack(stacks.caller()),
        settings=context.collective_settings(),
        versions=context.versions(),
    )
    began = time.monotonic()
    _threads_in_setup.add(thread)

    def end(result: object, error: BaseException | None) -> None:
        _threads_in_setup.discard(thread)
        seconds = time.monotonic() - began
        # The backend may have been chosen during the call.
        outcome = {**fields, "backend": membership["backend"], "seconds": seconds, "ok": error is None}
        if isinstance(error, Exception):
            errors.mark_seen(error, "setup")
            outcome["error"] = quietly(errors.describe, error, stacks.caller())
        spool.note("setup_ended", **outcome)
        if error is None and phase == "rendezvous":
            _expect_next_phase(membership)

    return end


def _expect_next_phase(membership: Membership) -> None:
    from rayvitals.settings import read_settings

    def note_stack() -> None:
        spool.note("member", **membership, job_id=job_id, stack=stacks.busy_threads())

    _stop_expecting()
    job_id = context.job_id()
    _lateness.append(Timer(read_settings(os.environ).stall_seconds * BEFORE_STALL, note_stack))


def _stop_expecting() -> None:
    while _lateness:
        _lateness.pop().cancel()
