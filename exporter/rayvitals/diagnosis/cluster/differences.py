"""Compares nodes' versions and settings, for `explain` and `doctor` alike."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

Holder = TypeVar("Holder")


def releases(versions: Mapping[str, str]) -> dict[str, str]:
    """Drops build suffixes, since a head with torch 2.5+cpu agrees with a worker that has 2.5+cu124."""
    known = {library: version for library, version in versions.items() if version not in ("", "unknown")}
    return {library: version.partition("+")[0] for library, version in known.items()}


def differences(
    nodes: Mapping[Holder, Mapping[str, str]], may_lack: Callable[[str], bool] = lambda name: False
) -> Iterator[tuple[str, list[tuple[str | None, list[Holder]]]]]:
    """Each name whose value differs, with the nodes that hold each value, the rarest first.

    A node that lacks the name holds None, unless `may_lack` excuses it.
    """
    for name in sorted({name for values in nodes.values() for name in values}):
        holders: dict[str | None, list[Holder]] = defaultdict(list)
        for node, values in nodes.items():
            if name in values or not may_lack(name):
                holders[values.get(name)].append(node)
        if len(holders) > 1:
            yield name, sorted(holders.items(), key=lambda item: len(item[1]))
