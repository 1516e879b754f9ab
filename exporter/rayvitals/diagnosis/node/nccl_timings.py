"""Finds the setup call that NCCL's line of timings belongs to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rayvitals.facts import Fact, NcclTimed, SetupEnded

#: NCCL prints hundredths of a second.
ROUNDING_SECONDS = 0.01


def dated_within_their_calls(news: Sequence[Fact]) -> Iterator[Fact]:
    """Output is dated by its file's last change, so whatever the job prints next dates the line too late."""
    for fact in news:
        call = _call_of(fact, news) if isinstance(fact, NcclTimed) else None
        yield replace(fact, time=call.time - min(call.seconds / 2, ROUNDING_SECONDS)) if call else fact


def _call_of(line: NcclTimed, news: Sequence[Fact]) -> SetupEnded | None:
    """The first call that was over by then, and that took long enough."""
    least = line.timings.get("total", 0.0) - ROUNDING_SECONDS
    ends = (each for each in news if isinstance(each, SetupEnded) and each.pid == line.pid)
    return next((each for each in ends if each.time <= line.time and each.seconds >= least), None)
