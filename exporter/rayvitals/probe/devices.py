"""Times a framework's lazy device initialisation. Never starts one."""

import atexit
import sys
import time
from types import FrameType
from typing import Any

from rayvitals.probe import background, context, device_contexts, errors, lifetime, records, spool, stacks
from rayvitals.probe.hooks import Call, Steps, attempt

#: torch tries again at every call, and a job that catches the error may call it at every step.
FAILURES_NOTED = 20

#: How torch begins the message of a call into the device's runtime that failed.
RUNTIME_ERRORS = ("CUDA error", "CUDA driver error", "HIP error")

_failures = 0
_initialising = False
#: How long the first `is_available` of each module took. It is usually what starts the driver.
_answered: dict[str, float] = {}


def is_first_init(module: dict[str, Any], *args: object, **kwargs: object) -> bool:
    """The function is called all through training, and by itself while it initialises."""
    return not (module.get("_initialized") or _initialising)


def time_init(call: Call) -> Steps:
    global _initialising
    if _initialising:
        return
    _initialising = True
    yield
    _initialising = False
    if call.error is None:
        _Opening(call).look()
    elif isinstance(call.error, Exception):
        _note_failure(_record(call), call.error, call.frame)


def _note_failure(record: records.DeviceInit, error: BaseException, callers: FrameType | None) -> None:
    global _failures
    errors.mark_seen(error, "device_init")
    _failures += 1
    if _failures <= FAILURES_NOTED:
        failed = records.DeviceInit(**vars(record))
        failed.error = errors.describe(error, callers)
        spool.note(failed)


class _Opening:
    """torch's lazy init works even on a broken GPU. It is opened later, in C, as a context is made."""

    def __init__(self, call: Call) -> None:
        self._record = _record(call)
        self._record.seconds += _answered.get(call.hook.module, 0.0)
        self._thread, self._callers = call.thread, list(stacks.outward(call.frame))
        self._began = self._counted_until = time.monotonic()
        self._in_the_call = self._waiting = True
        errors.watchers.append(self._see_error)
        atexit.register(lifetime.run_at_exit, self.look)

    def look(self) -> None:
        if not self._waiting:
            return
        is_open, now = device_contexts.has_context(self._record.vendor), time.monotonic()
        # The job may do anything between the two steps, so only the call that set off the first is timed.
        if self._in_the_call:
            self._record.seconds += now - self._counted_until
            self._counted_until = now
            places = list(stacks.outward(stacks.current_frames().get(self._thread)))
            self._in_the_call = places[-len(self._callers) :] == self._callers
        if is_open is False:
            background.later("device context", min(0.02 + (now - self._began) / 20, 5.0), self.look)
        else:
            self._waiting = False
            spool.note(self._record)

    def _see_error(self, error: BaseException) -> None:
        self.look()
        if self._waiting and any(
            str(attempt(str, link)).startswith(RUNTIME_ERRORS) for link in errors.chain(error)
        ):
            _note_failure(self._record, error, None)


def is_first_question(module: dict[str, Any], *args: object, **kwargs: object) -> bool:
    """torch asks for a device itself, whether or not the job wants one, and that does not count."""
    if module.get("__name__") in _answered:
        return False
    caller = sys._getframe(2).f_back
    return caller is None or not str(caller.f_globals.get("__name__")).startswith("torch")


def note_answer(call: Call) -> Steps:
    """A worker that Ray gave a device, and torch denies one, falls back to the CPU without an error."""
    yield
    _answered[call.hook.module] = call.seconds
    # On an Ascend node CUDA is rightly unavailable, and the other way round.
    same_kind = bool(context.assigned_devices("NPU")) == (_vendor(call) == "ascend")
    if call.error is None and not call.result and context.assigned_devices() and same_kind:
        record = _record(call)
        record.fell_back, record.where = True, stacks.user_line(call.frame)
        spool.note(record)


def _vendor(call: Call) -> str:
    if call.hook.module.startswith("torch_npu"):
        return "ascend"
    return "amd" if attempt(lambda: sys.modules["torch"].version.hip) else "nvidia"


def _record(call: Call) -> records.DeviceInit:
    return records.DeviceInit(
        seconds=call.seconds,
        vendor=_vendor(call),
        error=None,
        job_id=context.job_id(),
        visible=context.visible_devices(),
        assigned=context.assigned_devices(),
        versions=context.versions(),
    )
