"""Times a framework's lazy device initialisation. Never starts one."""

import sys
from typing import Any

from rayvitals.probe import context, errors, records, spool, stacks
from rayvitals.probe.hooks import Call, Steps, attempt

#: torch tries again at every call, and a job that catches the error may call it at every step.
FAILURES_NOTED = 20

_failures = 0
_initialising = False
_answered: set[str] = set()


def is_first_init(module: dict[str, Any], *args: object, **kwargs: object) -> bool:
    """The function is called all through training, and by itself while it initialises."""
    return not (module.get("_initialized") or _initialising)


def time_init(call: Call) -> Steps:
    global _failures, _initialising
    if _initialising:
        return
    _initialising = True
    yield
    _initialising = False
    if call.error is None:
        spool.note(_record(call))
    elif isinstance(call.error, Exception):
        errors.mark_seen(call.error, "device_init")
        _failures += 1
        if _failures <= FAILURES_NOTED:
            spool.note(_record(call, errors.describe(call.error, call.frame)))


def is_first_question(module: dict[str, Any], *args: object, **kwargs: object) -> bool:
    """torch asks for a device itself, whether or not the job wants one, and that does not count."""
    if module.get("__name__") in _answered:
        return False
    caller = sys._getframe(2).f_back
    return caller is None or not str(caller.f_globals.get("__name__")).startswith("torch")


def note_answer(call: Call) -> Steps:
    """A worker that Ray gave a device, and torch denies one, falls back to the CPU without an error."""
    yield
    _answered.add(call.hook.module)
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


def _record(call: Call, error: records.Raised | None = None) -> records.DeviceInit:
    return records.DeviceInit(
        seconds=call.seconds,
        vendor=_vendor(call),
        error=error,
        job_id=context.job_id(),
        visible=context.visible_devices(),
        assigned=context.assigned_devices(),
        versions=context.versions(),
    )
