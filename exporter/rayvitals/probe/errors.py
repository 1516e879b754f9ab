"""Exceptions that end a task, an actor's constructor, a Train loop or a driver."""

import sys
import time
import traceback
from collections.abc import Callable
from types import FrameType

from rayvitals.probe import background, context, records, spool, stacks
from rayvitals.probe.hooks import attempt

TEXT_HEAD, TEXT_TAIL = 2500, 4500
#: Beyond so many errors a second, repeats are counted for a moment and then written as one record.
RECORDS_A_SECOND = 20
FLUSH_SECONDS = 0.1
REMEMBERED = 256
#: How a task is told to stop, or a generator says that it is done.
NOT_FAILURES = (StopIteration, StopAsyncIteration)
#: Ray's other errors only relay a failure, which is reported where it happened.
RAYS_OWN_FAILURES = (
    "ObjectStoreFullError",
    "OutOfDiskError",
    "GetTimeoutError",
    "RaySystemError",
    "UserCodeException",
)
#: The outermost frame of a script, and of `python -m`.
PROGRAM_TOPS = ("<module>", "_run_module_as_main")
#: Each is shown an error before it is noted.
watchers: list[Callable[[BaseException], None]] = []
#: Each may know the failure behind a driver's last error, where that error does not carry it.
explainers: list[Callable[[BaseException], records.Error | None]] = []
_NO_DIGITS = str.maketrans("", "", "0123456789")


def note_uncaught() -> None:
    """At a driver's exit. At a prompt, the last error is just something that was mistyped."""
    error = getattr(sys, "last_value", None)
    if error is None or context.is_interactive() or not _reached_the_top(error):
        return
    if isinstance(error, KeyboardInterrupt):
        spool.note(records.Interrupted())
    else:
        for watcher in watchers:
            watcher(error)
        behind = next(filter(None, (attempt(explain, error) for explain in explainers)), None)
        spool.note(behind or _record(error, None, _repeats.hook_that_saw(chain(error))))


def note_in_child(error: BaseException, at_exit: bool) -> None:
    """The error that ends a worker's child. A failed setup has been noted by its own hook."""
    ended_it = not at_exit or (_reached_the_top(error) and not context.is_interactive())
    during = _repeats.hook_that_saw(chain(error))
    if spool.is_a_childs() and isinstance(error, Exception) and ended_it and during != "setup":
        spool.note(_record(error, None, during))


def _reached_the_top(error: BaseException) -> bool:
    """pytest and debuggers also leave the errors that they catch in `sys.last_value`."""
    outermost = error.__traceback__.tb_frame if error.__traceback__ else None
    return outermost is not None and outermost.f_back is None and outermost.f_code.co_name in PROGRAM_TOPS


def chain(error: BaseException) -> list[BaseException]:
    """The error, then what it was raised from or during. Serve hides the job's error behind its own."""
    links = [error]
    while len(links) < 10:
        last = links[-1]
        hidden = last.__suppress_context__ and stacks.users_place(stacks.raised_from(last)) is not None
        earlier = last.__cause__ or (None if hidden else last.__context__)
        if earlier is None:
            break
        links.append(earlier)
    return links


def describe(error: BaseException, callers: FrameType | None = None) -> records.Raised:
    """`callers` is the frame that the error is about to reach, if it is still on its way up."""
    text = "".join(attempt(traceback.format_exception, error) or ())
    if len(text) > TEXT_HEAD + TEXT_TAIL:
        text = f"{text[:TEXT_HEAD]}\n...\n{text[-TEXT_TAIL:]}"
    links = chain(error)
    origin, where = _origin(links, callers)
    if _relays(origin):
        # The worker's traceback is in its message, and says more than the line that called `ray.get`.
        where = _workers_place(str(attempt(str, origin) or "")) or where
        origin = _unwrapped(origin)
    return records.Raised(
        type=type(origin).__name__,
        message=_message(origin),
        text=text,
        where=where,
        relayed=any(map(_relays, links)),
    )


def _workers_place(text: str) -> str | None:
    return stacks.users_place(stacks.printed_places(text))


def _unwrapped(error: BaseException) -> BaseException:
    """What the task itself raised."""
    for _ in range(10):
        if not isinstance(cause := vars(error).get("cause"), BaseException):
            break
        error = cause
    return error


def _record(error: BaseException, name: str | None, during: str | None) -> records.Error:
    return records.Error(
        error=describe(error),
        name=name,
        job_id=context.job_id(),
        during=during,
        visible=context.visible_devices(),
        assigned=context.assigned_devices(),
    )


def _message(error: BaseException) -> str:
    return str(attempt(str, error) or "")[:400]


def _origin(links: list[BaseException], callers: FrameType | None = None) -> tuple[BaseException, str | None]:
    """The outermost error that passed through the job's code: Train and Tune wrap it in their own."""
    for link in links:
        if where := stacks.users_place([*stacks.raised_from(link), *stacks.outward(callers)]):
            return link, where
    return links[0], None


def _relays(error: BaseException) -> bool:
    kinds = type(error).__mro__
    from_ray = any(kind.__module__.startswith(("ray.exceptions", "ray.train", "ray.tune")) for kind in kinds)
    return from_ray and type(error).__name__ not in RAYS_OWN_FAILURES


class _Repeats:
    """Describes an error once, and in a flood writes only how often it came again."""

    def __init__(self) -> None:
        self.records: dict[object, records.Error] = {}
        self.unwritten: dict[object, int] = {}
        self.second = self.errors_this_second = 0
        #: The last error that another hook saw on its way up, and which hook.
        self.seen_by: tuple[type, str, str] | None = None

    def add(self, error: BaseException, name: str | None) -> None:
        links = chain(error)
        origin, where = _origin(links)
        if not isinstance(origin, Exception) or isinstance(origin, NOT_FAILURES) or any(map(_relays, links)):
            return
        for watcher in watchers:
            watcher(origin)
        during = self.hook_that_saw(links)
        if during == "setup":
            return
        site = (type(origin), where, name, context.job_id())
        key: object = (site, _message(origin).translate(_NO_DIGITS))
        flood = self._is_flood()
        if key not in self.records and flood and site in self.records:
            key = site
        if key in self.records and flood:
            if not self.unwritten:
                background.later("repeated errors", FLUSH_SECONDS, self.flush)
            self.unwritten[key] = self.unwritten.get(key, 0) + 1
            return
        if key not in self.records:
            if len(self.records) > REMEMBERED:
                self.flush()
                self.records.clear()
            self.records[key] = self.records[site] = _record(error, name, during)
        spool.note(self.records[key])

    def hook_that_saw(self, links: list[BaseException]) -> str | None:
        seen = self.seen_by
        if seen is not None and any(type(link) is seen[0] and _message(link) == seen[1] for link in links):
            return seen[2]
        return None

    def _is_flood(self) -> bool:
        second = int(time.monotonic())
        if second != self.second:
            self.second, self.errors_this_second = second, 0
        self.errors_this_second += 1
        return self.errors_this_second > RECORDS_A_SECOND

    def flush(self) -> None:
        while self.unwritten:
            key, count = self.unwritten.popitem()
            spool.note(records.Error(**vars(self.records[key]), count=count))


_repeats = _Repeats()
note, flush = _repeats.add, _repeats.flush


def mark_seen(error: BaseException, hook: str) -> None:
    """Keeps no reference, since an exception holds its frames' tensors alive."""
    _repeats.seen_by = (type(error), _message(error), hook)
