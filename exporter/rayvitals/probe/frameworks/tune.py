"""Ray Tune: a worker is told its trial, and the driver learns why a trial failed."""

from rayvitals.probe import errors, records, spool
from rayvitals.probe.hooks import Call, Hook

REMEMBERED = 64

#: In the driver, by trial. The latest comes last.
_failures: dict[str, records.Raised] = {}


def _begin_trial(call: Call) -> None:
    if call.arguments["self"]._trial_info:
        spool.note(records.Workload(name=call.arguments["self"].trial_name[:400]))


def _trial_failed(call: Call) -> None:
    trial, error = str(call.arguments["self"]), call.arguments["exc"]
    if error is not None:
        _failures.pop(trial, None)
        _failures[trial] = errors.describe(error)
        if len(_failures) > REMEMBERED:
            del _failures[next(iter(_failures))]


def _trial_behind(error: BaseException) -> records.Error | None:
    """`tune.run` ends with an error that lists the trials which failed, and not why."""
    if type(error).__name__ != "TuneError" or not isinstance(error.args[-1], list):
        return None
    failed = set(map(str, error.args[-1]))
    trial = next((trial for trial in reversed(_failures) if trial in failed), None)
    return None if trial is None else records.Error(error=_failures[trial], workload=trial[:400])


errors.explainers.append(_trial_behind)
HOOKS = (
    # Called before each trial's own code, also in an actor that is used again.
    Hook("ray.tune.trainable.trainable", "Trainable._open_logfiles", _begin_trial),
    Hook("ray.tune.experiment.trial", "Trial.handle_error", _trial_failed),
)
