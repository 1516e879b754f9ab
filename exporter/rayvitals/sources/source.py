"""What the agent asks of a source."""

from collections.abc import Iterable, MutableMapping, Sequence
from typing import Protocol

from rayvitals.events import Event
from rayvitals.facts import Fact

#: How far each source has read. Saved together with the facts, so a restart neither skips nor repeats.
Cursors = MutableMapping[str, int]


class Source(Protocol):
    """No method may block. One that raises marks the source as broken, and is tried again later."""

    name: str
    #: Its descriptor wakes the loop at once, where other news waits to be read in a batch.
    is_urgent: bool = False

    def fileno(self) -> int | None:
        """A descriptor that turns readable when `poll` has something to say."""
        return None

    def has_news(self) -> bool:
        """Asked when its descriptor is readable. With False it has emptied that, and the loop sleeps on."""
        return True

    def wait_seconds(self) -> float | None:
        """How soon to poll even so. With None it waits for the loop's next tick, two seconds at most."""
        return None

    def poll(self, now: float) -> Iterable[Fact]:
        """What is new. Called at every tick of the loop, so it is cheap when nothing is.

        The first call, and any change of state, yields a SourceReport.
        """

    def notice(self, fact: Fact) -> None:
        """Told of every source's facts."""
        return

    def process_ended(self, pid: int) -> None:
        """Its verdict is near, so anything more about it should come with the next poll."""
        return

    def forget(self, pid: int) -> None:
        """It has been judged."""
        return

    def learn(self, concluded: Sequence[Event]) -> None:
        """Told what diagnosis concluded."""
        return

    def close(self) -> None:
        """Releases whatever it holds."""
        return
