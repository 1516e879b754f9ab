"""Counts the files that were found and not read, so that one message tells of each kind."""

from collections import Counter, defaultdict

_EXAMPLES = 3


class PassedOver:
    def __init__(self) -> None:
        self.count = 0
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = defaultdict(list)
        self._last: dict[str, str] = {}

    def add(self, reason: str, path: str) -> None:
        self.count += 1
        # An archive names a folder again for each file in it.
        if self._last.get(reason) != path:
            self._last[reason] = path
            self._counts[reason] += 1
            if self._counts[reason] <= _EXAMPLES:
                self._examples[reason].append(path)

    def messages(self) -> list[str]:
        messages = []
        for reason, count in self._counts.items():
            more = f" and {count - _EXAMPLES:,} more" if count > _EXAMPLES else ""
            messages.append(f"Passed over as {reason}: {', '.join(self._examples[reason])}{more}.")
        return messages
