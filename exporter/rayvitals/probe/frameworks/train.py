"""Ray Train: a rank is told its place, and a training loop raises."""

import sys

from rayvitals.probe import errors, setups
from rayvitals.probe.hooks import Call, Hook


def _setup_group(call: Call) -> None:
    given = call.arguments
    setups.announce(
        setups.world(given["backend"], given["init_method"], given["world_size"], given["world_rank"])
    )


def _is_being_handled(_: object, *args: object, **kwargs: object) -> bool:
    """The constructor runs again wherever the error is unpickled."""
    handled = sys.exc_info()[1]
    return handled is not None and any(each is handled for each in (*args, *kwargs.values()))


def _loop_error(call: Call) -> None:
    errors.note(call.arguments["exc"], None)


HOOKS = (
    Hook("ray.train.torch.config", "_setup_torch_process_group", _setup_group),
    Hook(
        "ray.train.v2._internal.exceptions",
        "UserExceptionWithTraceback.__init__",
        _loop_error,
        when=_is_being_handled,
        optional=True,
    ),
)
