"""`--job` and `--since`: what the user wrote, and what to say if it fits nothing."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from rayvitals.diagnosis.cluster.scope import named, only_jobs, only_since
from rayvitals.explain.report import Report
from rayvitals.sinks.report.phrases import plural

MAX_NAMED = 30
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_TERM = re.compile(r"(\d+(?:\.\d+)?)([smhdw])")


class ExplainError(Exception):
    """There is no answer to give. The message says why."""


class UnknownJob(ExplainError):
    def __init__(self, message: str, known: Sequence[str] = ()) -> None:
        super().__init__(message)
        #: The ids of the jobs in the input, newest first.
        self.known = tuple(known)


def start_of(since: str | timedelta | None) -> float | None:
    """The time at which a span such as '1h30m' began, if it ends now."""
    if since is None:
        return None
    if isinstance(since, timedelta):
        return time.time() - since.total_seconds()
    if not since or _TERM.sub("", since):
        raise ExplainError(f"--since takes a length of time such as 90s, 15m, 1h or 2d, not {since!r}.")
    return time.time() - sum(float(number) * UNIT_SECONDS[unit] for number, unit in _TERM.findall(since))


def narrow(report: Report, job: str | None, start: float | None) -> Report:
    if job is not None:
        jobs = named(report.jobs, job)
        if not jobs:
            raise _unknown(report, job)
        report = only_jobs(report, jobs)
    if start is None:
        return report
    recent = only_since(report, start)
    if job is not None and not recent.jobs:
        # A job's outcome is what was asked for, and a failed job must not read as healthy.
        raise ExplainError(f"job {job} ended before the time that --since covers. Leave --since out.")
    problems = list(report.problems)
    if older := len(report.incidents) - len(recent.incidents):
        problems.append(f"--since left out {plural(older, 'older incident')}.")
    if undated := sum(each.time is None for each in recent.incidents):
        problems.append(f"--since kept {plural(undated, 'incident')} with no known time.")
    return replace(recent, problems=tuple(problems))


def _unknown(report: Report, job: str) -> UnknownJob:
    known = list(dict.fromkeys(each.id for each in report.jobs))
    message = f"there is no job {job!r} in this input. "
    if known:
        more = f" and {len(known) - MAX_NAMED:,} more" if len(known) > MAX_NAMED else ""
        message += f"Its jobs are, newest first: {', '.join(known[:MAX_NAMED])}{more}."
    else:
        message += "It names no jobs."
    if report.unread_nodes:
        message += f" {plural(len(report.unread_nodes), 'node')} could not be read."
    return UnknownJob(" ".join((message, *report.problems)), known)
