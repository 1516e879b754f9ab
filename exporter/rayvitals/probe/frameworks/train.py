"""Ray Train: a worker is told its run or rank, and a training loop raises."""

import sys

from rayvitals.probe import errors, records, setups, spool
from rayvitals.probe.hooks import Call, Hook


def _setup_group(call: Call) -> None:
    given = call.arguments
    setups.announce(
        setups.world(given["backend"], given["init_method"], given["world_size"], given["world_rank"])
    )


def _note_workload(name: object) -> None:
    if name:
        spool.note(records.Workload(name=str(name)[:400]))


def _begin_run(call: Call) -> None:
    _note_workload(call.arguments["context"].get_experiment_name())


def _is_of_a_rank(_: object, *args: object, **kwargs: object) -> bool:
    """Tune opens a session too, for a trial that is a function."""
    return kwargs.get("world_rank") is not None


def _begin_older_run(call: Call) -> None:
    _note_workload(call.arguments["kwargs"].get("experiment_name"))


def _is_being_handled(_: object, *args: object, **kwargs: object) -> bool:
    """The constructor runs again wherever the error is unpickled."""
    handled = sys.exc_info()[1]
    return handled is not None and any(each is handled for each in (*args, *kwargs.values()))


def _loop_error(call: Call) -> None:
    errors.note(call.arguments["exc"], None)


HOOKS = (
    Hook("ray.train.torch.config", "_setup_torch_process_group", _setup_group),
    Hook("ray.train.v2._internal.execution.context", "set_train_context", _begin_run, optional=True),
    Hook("ray.train._internal.session", "init_session", _begin_older_run, when=_is_of_a_rank, optional=True),
    Hook(
        "ray.train.v2._internal.exceptions",
        "UserExceptionWithTraceback.__init__",
        _loop_error,
        when=_is_being_handled,
        optional=True,
    ),
)
