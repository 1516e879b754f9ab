"""Why a submitted job failed, where no driver shows it: from its exit code, and from what Ray says of it."""

from dataclasses import replace
from signal import Signals

from rayvitals.causes import Cause, Certainty, Component
from rayvitals.diagnosis.node import signals, symptoms
from rayvitals.diagnosis.node.state import Draft
from rayvitals.facts import JobReported
from rayvitals.incident import Evidence
from rayvitals.rules.crashes import CRASH_SIGNALS
from rayvitals.settings.sources import SourceName

#: Words in Ray's message for a job whose supervisor did not run. The first that fits wins.
NO_SUPERVISOR = (
    ("runtime_env setup failed", Cause.RUNTIME_ENV_FAILED, "its runtime env could not be built"),
    ("could not be scheduled", Cause.UNSCHEDULABLE, "its entrypoint could not be scheduled"),
    ("aren't available on the cluster", Cause.UNSCHEDULABLE, "its entrypoint's resources never came"),
    ("failed to start within", Cause.WORKER_START_FAILED, "its supervisor did not start in time"),
    ("supervisor actor died", Cause.UNKNOWN, "its supervisor died"),
)
#: What the shell and Python print with each exit code when there is nothing to run.
NOT_RUN = {127: "not found", 126: "Permission denied", 2: "can't open file", 1: ": No module named"}
CHECK_ENTRYPOINT = (
    "Check the entrypoint's spelling, and that its program and files are on the cluster or in the job's "
    "working_dir."
)
#: A shell reports a child that a signal ended as this plus the signal's number.
BY_SHELL = 128


def judge(ending: JobReported) -> Draft:
    job, code = f"Job {ending.owner.submission_id}", ending.exit_code
    failure = Draft(
        cause=Cause.EXITED,
        summary=f"{job} ended with exit code {code}.",
        evidence=(Evidence(SourceName.RAY_LOGS, "\n".join(ending.said)),),
        exit_code=code,
        component=Component.DRIVER,
        name=ending.entrypoint,
    )
    if code is None:
        return _without_supervisor(failure, job, ending.said)
    if signal := _signal_of(code):
        cause = Cause.NATIVE_CRASH if signal in CRASH_SIGNALS else signals.cause_of(signal)
        certainty = Certainty.OBSERVED if code < 0 else Certainty.INFERRED
        summary = f"{job} was ended by {signal}."
        return replace(failure, cause=cause, signal=signal, summary=summary, certainty=certainty)
    if ending.error is not None:
        raised = symptoms.from_error(ending.time, ending.error, "error", Cause.APPLICATION_ERROR)
        advice = raised.finding.advice if raised.finding else None
        summary = f"{job} {raised.summary}"
        return replace(failure, cause=raised.cause, summary=summary, where=raised.where, advice=advice)
    if line := next((line for line in ending.said[-2:] if code in NOT_RUN and NOT_RUN[code] in line), None):
        summary = f"{job} could not run its entrypoint: {line}"
        return replace(failure, cause=Cause.APPLICATION_ERROR, summary=summary, advice=CHECK_ENTRYPOINT)
    return replace(failure, advice=symptoms.READ_THE_OUTPUT)


def _without_supervisor(failure: Draft, job: str, said: tuple[str, ...]) -> Draft:
    known = ((cause, why) for words, cause, why in NO_SUPERVISOR if any(words in line for line in said))
    cause, why = next(known, (Cause.UNKNOWN, "Ray could not run it"))
    reason = f": {last_complaint(said)}" if cause is Cause.RUNTIME_ENV_FAILED else "."
    # The node where the supervisor died reports that death.
    is_cascade = why == NO_SUPERVISOR[-1][2]
    return replace(failure, cause=cause, summary=f"{job} failed, since {why}{reason}", is_cascade=is_cascade)


def last_complaint(lines: tuple[str, ...]) -> str:
    """Of an installer's output, the line that says why it failed."""
    return next((line for line in reversed(lines) if "ERROR" in line), lines[-1]).strip()[:300]


def _signal_of(code: int) -> str | None:
    number = -code if code < 0 else code - BY_SHELL
    return next((signal.name for signal in Signals if signal == number), None)
