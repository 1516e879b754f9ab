"""Where the job's threads stand, as seen from the probe's thread."""

from types import FrameType
from typing import NamedTuple

from rayvitals.probe import stacks

MOST_THREADS = 64


class Position(NamedTuple):
    """It holds no frame, since a frame keeps its tensors alive."""

    thread: int
    #: Innermost first.
    places: tuple[stacks.Place, ...]
    module: str
    instruction: int

    @property
    def function(self) -> str:
        return self.places[0][2]


def positions(frames: dict[int, FrameType]) -> list[Position]:
    """Of the threads that run the job's code. One that runs a script or a task comes first."""
    found = []
    for thread, frame in list(frames.items())[-MOST_THREADS:]:
        places = tuple(stacks.outward(frame))
        at_work = stacks.runs_a_task(places)
        if at_work or any(map(stacks.is_own, places)):
            position = Position(thread, places, str(frame.f_globals.get("__name__")), frame.f_lasti)
            found.append((not at_work, position))
    return [position for _, position in sorted(found)]
