"""The answer that every output format is made from. Its text is already masked."""

from dataclasses import dataclass

from rayvitals.diagnosis.cluster.notes import Note as Note
from rayvitals.diagnosis.cluster.verdict import Verdict

MAX_PROBLEMS = 20


class Problems:
    """What could not be read. `fatal` means that the user did not get what they asked for."""

    def __init__(self) -> None:
        self.fatal = self.rejected = False
        self.count = self._unlisted = 0
        self._messages: list[str] = []

    def add(self, message: str, *, fatal: bool = False) -> None:
        self.fatal |= fatal
        self.count += 1
        if len(self._messages) >= MAX_PROBLEMS and not fatal:
            self._unlisted += 1
        elif message not in self._messages:
            self._messages.append(message)

    def reject(self, message: str) -> None:
        """For binary or damaged input, which is fatal only if nothing else could be read."""
        self.rejected = True
        self.add(message)

    def messages(self) -> list[str]:
        return [*self._messages, *([f"and {self._unlisted} more problems"] if self._unlisted else [])]


@dataclass(frozen=True)
class UnreadNode:
    node: str
    node_id: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Report(Verdict):
    """A verdict, and how the reading of its inputs went."""

    files_read: int = 0
    unread_nodes: tuple[UnreadNode, ...] = ()
    #: What was skipped or could not be read, and why.
    problems: tuple[str, ...] = ()
    #: False if an input that was asked for could not be read.
    readable: bool = True
