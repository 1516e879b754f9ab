"""What the agent asks of a sink."""

from collections.abc import Sequence
from typing import Protocol

from rayvitals.events import Event


class Sink(Protocol):
    """No method may wait on a disk, a network or a reader, except `close`."""

    name: str

    def handle(self, events: Sequence[Event]) -> None:
        """Takes the events of one tick of the loop."""

    def feedback(self) -> Sequence[Event]:
        """Dropped and SourceChanged events about the sink itself, each given once."""
        return ()

    def is_settled(self) -> bool:
        """False while it holds events that a restarted agent would have to give it again."""
        return True

    def flush(self) -> None:
        """Starts sending everything now, since the node may be about to go."""
        return

    def close(self, timeout: float) -> None:
        """Delivers what it can within the timeout."""
        return
