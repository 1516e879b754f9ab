"""One all-reduce across the nodes and, if it fails, smaller groups until the node at fault is known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rayvitals.doctor.check import Check, Status

LINK_FIX = (
    "Open all TCP ports between the nodes, and set NCCL_SOCKET_IFNAME, HCCL_SOCKET_IFNAME or "
    "GLOO_SOCKET_IFNAME to the interface that joins them."
)


@dataclass(frozen=True)
class Outcome:
    """How far one rank came."""

    step: str
    backend: str = ""
    error: str = ""


Group = tuple[str, ...]
#: Runs groups side by side with a backend, and gives each rank's outcome. A group's first node is its master.
Trial = Callable[[Sequence[Group], str], list[list[Outcome]]]


def check_group(nodes: Sequence[str], trial: Trial) -> Iterator[Check]:
    best_backend = {}
    for node, ranks in zip(nodes, trial([(node,) for node in nodes], "best"), strict=True):
        if errors := _errors((node,), ranks):
            fix = "Check that node's devices, its torch and its *_SOCKET_IFNAME settings."
            yield _failed(f"{node} fails even in a group of its own. {errors}", fix)
        else:
            best_backend[node] = ranks[0].backend
    # Nodes with devices use their own library; one gloo group then takes in the others too.
    for backend in sorted(set(best_backend.values())):
        group = tuple(node for node, best in best_backend.items() if backend in ("gloo", best))
        if len(group) > 1 and (errors := _errors(group, trial([group], backend)[0])):
            yield from _narrow(group, errors, backend, trial)
        else:
            where = f"across {len(group)} nodes" if len(group) > 1 else f"on {group[0]} alone"
            yield Check("all_reduce", Status.OK, f"An all-reduce with {backend} works {where}.")


def _narrow(group: Group, whole: str, backend: str, trial: Trial) -> Iterator[Check]:
    def attempt(pairs: Sequence[Group]) -> list[tuple[Group, str]]:
        return [(pair, _errors(pair, got)) for pair, got in zip(pairs, trial(pairs, backend), strict=True)]

    if len(group) == 2:
        # Two nodes cannot outvote each other, but the other direction says more about their link.
        [(_, other_way)] = attempt([group[::-1]])
        link = f"{backend} fails between {group[0]} and {group[1]}, though each works alone."
        yield _failed(f"{link} {whole} With the master swapped: {other_way or 'It works.'}")
        return
    ring = list(pairwise((*group, group[0])))
    working = (pair for half in (ring[::2], ring[1::2]) for pair, errors in attempt(half) if not errors)
    if (good := next(working, None)) is None:
        yield _failed(f"{backend} fails between every pair tried, so no one node is at fault. {whole}")
        return
    pairs = [(good[0], node) for node in group if node not in good]
    suspects = [node for (_, node), errors in attempt(pairs) if errors]
    if not suspects:
        yield _failed(f"{backend} fails across all nodes, but in no pair tried. {whole}")
        return
    # A second partner tells a bad node from one bad link.
    for (_, node), errors in attempt([(good[1], node) for node in suspects]):
        if errors:
            summary = f"{node} fails with {backend}, while other nodes work together. {errors}"
            yield _failed(summary, f"Drain that node, or repair its network. {LINK_FIX}")
        else:
            yield _failed(f"{backend} fails between {good[0]} and {node}, though each works with {good[1]}.")


def _errors(group: Group, ranks: list[Outcome]) -> str:
    """Empty if the group worked."""
    stopped = [(node, rank) for node, rank in zip(group, ranks, strict=True) if rank.step != "done"]
    # The ranks that merely waited for one that never arrived add nothing.
    early = [(node, rank) for node, rank in stopped if rank.step in ("start", "import", "connect")]
    return " ".join(
        f"{node} could not reach {group[0]}: {rank.error}."
        if rank.step == "connect"
        else f"{node} stopped at the {rank.step}: {rank.error}."
        for node, rank in (early or stopped)[:3]
    )


def _failed(summary: str, fix: str = LINK_FIX) -> Check:
    return Check("all_reduce", Status.FAILED, summary, fix)
