"""Observing other people's functions without changing what they do."""

import _thread
import functools
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from rayvitals.probe import background, records, spool
from rayvitals.probe.importlib_bootstrap import Replacement
from rayvitals.probe.wrapper import can_wrap, wrap

#: What an observer returns. One that is a generator yields once, and goes on when the call is over.
Steps = Iterator[None]


class Hook(NamedTuple):
    #: The module that defines the function.
    module: str
    #: The function's name there, or "Class.method".
    name: str
    #: Runs on the probe's thread, before the call. If it raises, the hook is reported as broken.
    observer: Callable[["Call"], Steps | None]
    #: Passes over calls cheaply, given the module's globals and the arguments. It runs on the job's
    #: thread, where nothing may be caught, so it must never raise.
    when: Callable[..., object] | None = None
    #: Some versions lack it, so that is not reported.
    optional: bool = False
    #: False for a hook that also works before this process has joined a cluster.
    needs_spool: bool = True
    #: For a call that cleans up. The observer runs when it is over, because a cancel that came while
    #: the job waited for our thread would skip the call.
    after_only: bool = False


class Call:
    """One call of a hooked function. `begin` and `end` run on the job's thread, and may be interrupted."""

    def __init__(self, hook: Hook, original: Any, args: Any, kwargs: Any, frame: FrameType | None) -> None:
        self.hook = hook
        #: The caller's frame and thread.
        self.frame, self.thread = frame, _thread.get_ident()
        #: These three are set once the call is over.
        self.result: Any = None
        self.error: BaseException | None = None
        self.seconds = 0.0
        self._original, self._args, self._kwargs = original, args, kwargs
        self._began = time.monotonic()
        self._steps: Steps | None = None
        self._failure: str | None = None
        self._over = self._finished = False

    @functools.cached_property
    def arguments(self) -> dict[str, Any]:
        """By the names of the function's parameters, with their defaults."""
        import inspect

        bound = inspect.signature(self._original).bind(*self._args, **self._kwargs)
        bound.apply_defaults()
        return bound.arguments

    def begin(self) -> None:
        if not self.hook.after_only:
            background.run(self._before)
        self._began = time.monotonic()

    def end(self, result: Any, error: BaseException | None = None) -> None:
        if self._finished:
            return
        if not self._over:
            self.seconds = time.monotonic() - self._began
            self.result, self.error, self._over = result, error, True
        # Even if our thread is stuck: without its end, a call that has begun would seem to hang.
        background.run(self._after, even_if_stuck=self._steps is not None)

    def _before(self) -> None:
        try:
            self._steps = self.hook.observer(self)
            if self._steps is not None:
                next(self._steps)
        except StopIteration:
            self._steps = None
        except Exception as error:
            self._steps, self._failure = None, repr(error)
        if self._steps is None and self._failure is None:
            self._finish()

    def _after(self) -> None:
        if self.hook.after_only and not self._finished:
            self._before()
        # If the function itself refused the call, the arguments were at fault and not the observer.
        failure = self._failure if self.error is None else None
        try:
            next(self._steps or iter(()), None)
        except Exception as error:
            failure = repr(error)
        if failure is not None:
            text = f"{self.hook.module}.{self.hook.name}"
            spool.note_once(text, records.HookFailed(text=text, reason=failure[:300]))
        self._finish()

    def _finish(self) -> None:
        """Lets go of the job's objects: an exception or a frame holds its tensors alive."""
        self._finished = True
        self._args = self._kwargs = self._steps = self._failure = self.frame = self.result = self.error = None
        vars(self).pop("arguments", None)


def replacements(hooks: Iterable[Hook], module: ModuleType) -> Iterator[Replacement]:
    """The wrappers for this module. They are never taken off: that breaks cloudpickle and torch.compile."""
    for hook in hooks:
        if hook.module != module.__name__:
            continue
        owner_name, _, name = hook.name.rpartition(".")
        owner = vars(module).get(owner_name) if owner_name else module
        original = getattr(owner, "__dict__", {}).get(name)
        is_static = isinstance(original, staticmethod)
        if isinstance(original, staticmethod):
            original = original.__func__
        if can_wrap(original) and original.__module__ == hook.module:
            wrapper: Any = _observed(hook, original, vars(module))
            yield owner, name, staticmethod(wrapper) if is_static else wrapper
        elif not hook.optional:
            text = f"{hook.module}.{hook.name}"
            spool.note_once(text, records.HookMissing(text=text))


def _observed(hook: Hook, original: Any, namespace: dict[str, Any]) -> object:
    when, needs_spool = hook.when, hook.needs_spool
    # Ray's own functions and a rank's variables mean nothing in a worker's child.
    in_children = hook.module.partition(".")[0] not in ("ray", "os")

    def start(*args: Any, **kwargs: Any) -> Call | None:
        if when is not None and not when(namespace, *args, **kwargs):
            return None
        if needs_spool and not (spool.active() or (in_children and spool.is_a_childs())):
            return None
        return Call(hook, original, args, kwargs, sys._getframe(1).f_back)

    return wrap(original, start)


def attempt(function: Callable[..., Any], /, *args: Any) -> Any:
    """The result, or None if it raises. Never call it on a thread of the job's."""
    try:
        return function(*args)
    except Exception:
        return None
