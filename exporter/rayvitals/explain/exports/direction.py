"""Tells whether a log's newest line comes first."""

import re

_HEADING = "Traceback (most recent call last)"
_FRAME = re.compile(r'File "[^"]+", line \d')


class Direction:
    """Counts the signs of each order in consecutive lines of one source."""

    def __init__(self) -> None:
        self.later = self.earlier = 0
        #: Tracebacks whose first frame is just below their heading, and just above it.
        self.upright = self.upside_down = 0
        self._time: int | None = None
        self._last = ""

    def see(self, text: str, time: int | None) -> None:
        if time is not None:
            if self._time is not None:
                self.later += time > self._time
                self.earlier += time < self._time
            self._time = time
        # A record that holds a whole traceback says nothing of the order of the records.
        text = "" if "\n" in text else text[:2000]
        if _HEADING in self._last and _FRAME.search(text):
            self.upright += 1
        elif _HEADING in text and _FRAME.search(self._last):
            self.upside_down += 1
        self._last = text
