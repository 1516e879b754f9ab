"""Makes a function that stands in for another, and that the job can hardly tell from it."""

import functools
import os
from collections.abc import Callable
from types import CodeType, FunctionType

#: `warnings` and `logging` skip the frames of a file so named, and so still point at the job's own line.
_FILE = os.path.join(os.path.dirname(__file__), "<a wrapper, hidden like importlib._bootstrap>")
_TAKES_ARGS, _TAKES_KWARGS = 0x04, 0x08
_SUSPENDS = 0x20 | 0x80 | 0x200
_ANYTHING = ("*args, **kwargs", "*args, **kwargs")

# `end` comes twice on each path, so that a signal handler that raises in one call cannot lose it.
_SOURCE = """
def make(original__, start__):
    def wrapper({parameters}):
        call__ = start__({arguments})
        try:
            if call__:
                call__.begin()
            result__ = original__({arguments})
            if call__:
                call__.end(result__)
            return result__
        except BaseException as error__:
            error__.__traceback__ = error__.__traceback__.tb_next or error__.__traceback__
            if call__:
                call__.end(None, error__)
            raise
        finally:
            if call__:
                call__.end(None, KeyboardInterrupt())
    return wrapper
"""


def can_wrap(original: object) -> bool:
    return isinstance(original, FunctionType) and not original.__code__.co_flags & _SUSPENDS


def wrap(original: FunctionType, start: Callable[..., object]) -> FunctionType:
    """`start` gets each call's arguments, and returns None or an object with `begin` and `end`.

    The wrapper is compiled with the original's own parameters, since `inspect.getfullargspec` and others
    read them from the code object. It leaves its frame out of tracebacks.
    """
    # Compiling is much of what we add to a worker's start, so Ray's private functions share one wrapper.
    is_private = original.__module__.startswith("ray._private.")
    made = _maker(*(_ANYTHING if is_private else _parameters(original.__code__)))(original, start)
    code = made.__code__.replace(co_name=original.__code__.co_name, co_filename=_FILE)
    wrapper = FunctionType(code, original.__globals__, None, None, made.__closure__)
    if not is_private:
        wrapper.__defaults__, wrapper.__kwdefaults__ = original.__defaults__, original.__kwdefaults__
    functools.update_wrapper(wrapper, original)
    return wrapper


@functools.cache
def _maker(parameters: str, arguments: str) -> Callable[..., FunctionType]:
    namespace: dict[str, Callable[..., FunctionType]] = {}
    # Not by `compile`, whose first call builds the classes of `ast` at nine times the cost of this.
    exec(_SOURCE.format(parameters=parameters, arguments=arguments), namespace)
    return namespace["make"]


def _parameters(code: CodeType) -> tuple[str, str]:
    """The function's parameter list, and the argument list that passes them all on."""
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    args = [f"*{next(names)}"] if code.co_flags & _TAKES_ARGS else []
    kwargs = [f"**{next(names)}"] if code.co_flags & _TAKES_KWARGS else []
    parameters = [*positional, *(args or (["*"] if keywords else [])), *keywords, *kwargs]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    arguments = [*positional, *args, *(f"{name}={name}" for name in keywords), *kwargs]
    return ", ".join(parameters), ", ".join(arguments)
