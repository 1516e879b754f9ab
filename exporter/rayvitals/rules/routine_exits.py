"""Which routine exit it is, by the reason that Ray gives for ending a worker on purpose."""

from rayvitals.causes import Routine

#: Words in that reason. The first that fits wins.
REASONS = (
    ("it was idle", Routine.IDLE),
    ("ray.kill", Routine.RAY_KILL),
    ("all references to the actor were removed", Routine.OUT_OF_SCOPE),
    ("out of scope", Routine.OUT_OF_SCOPE),
    ("max_call", Routine.MAX_CALLS),
    ("exit_actor", Routine.EXIT_ACTOR),
    ("__ray_terminate__", Routine.EXIT_ACTOR),
    ("ray.cancel", Routine.CANCELLED),
    ("placement group", Routine.PLACEMENT_GROUP_REMOVED),
    ("owner has died", Routine.JOB_FINISHED),
    ("job has finished", Routine.JOB_FINISHED),
    ("job finished", Routine.JOB_FINISHED),
    ("exit code 0", Routine.EXIT_ACTOR),
)


def routine_of(reason: str) -> Routine | None:
    return next((routine for words, routine in REASONS if words in reason), None)
