"""One all-reduce across the nodes and, if it fails, smaller groups until the node at fault is known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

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
    alone = {node: ranks[0] for node, ranks in zip(nodes, trial([(n,) for n in nodes], "best"), strict=True)}
    working = [node for node in nodes if _passed([alone[node]])]
    for node in nodes:
        if node not in working:
            summary = f"{node} fails even in a group of its own. {_errors((node,), [alone[node]])}"
            yield _failed(summary, "Check that node's devices, its torch and its *_SOCKET_IFNAME settings.")
    # Nodes with devices use their own library; one gloo group then takes in the others too.
    for backend in sorted({alone[node].backend for node in working}):
        group = tuple(node for node in working if backend in ("gloo", alone[node].backend))
        ranks = trial([group], backend)[0] if len(group) > 1 else [alone[group[0]]]
        if _passed(ranks):
            where = f"across {len(group)} nodes" if len(group) > 1 else f"on {group[0]} alone"
            yield Check("all_reduce", Status.OK, f"An all-reduce with {backend} works {where}.")
        else:
            yield from _narrow(group, ranks, backend, trial)


def _narrow(group: Group, ranks: list[Outcome], backend: str, trial: Trial) -> Iterator[Check]:
    whole = _errors(group, ranks)
    if len(group) == 2:
        # Two nodes cannot outvote each other, but the other direction says more about their link.
        back = trial([group[::-1]], backend)[0]
        other_way = "It works." if _passed(back) else _errors(group[::-1], back)
        link = f"{backend} fails between {group[0]} and {group[1]}, though each works alone."
        yield _failed(f"{link} {whole} With the master swapped: {other_way}", LINK_FIX)
        return
    good = _working_pair(group, backend, trial)
    if good is None:
        yield _failed(
            f"{backend} fails between every pair tried, so no one node is at fault. {whole}", LINK_FIX
        )
        return
    pairs = [(good[0], node) for node in group if node not in good]
    suspects = [pair[1] for pair, got in zip(pairs, trial(pairs, backend), strict=True) if not _passed(got)]
    if not suspects:
        yield _failed(f"{backend} fails across all nodes, but in no pair tried. {whole}", LINK_FIX)
        return
    # A second partner tells a bad node from one bad link.
    pairs = [(good[1], node) for node in suspects]
    for pair, got in zip(pairs, trial(pairs, backend), strict=True):
        if _passed(got):
            link = f"{backend} fails between {good[0]} and {pair[1]}, though each works with {good[1]}."
            yield _failed(link, LINK_FIX)
        else:
            summary = f"{pair[1]} fails with {backend}, while other nodes work together. {_errors(pair, got)}"
            yield _failed(summary, f"Drain that node, or repair its network. {LINK_FIX}")


def _working_pair(group: Group, backend: str, trial: Trial) -> Group | None:
    ring = list(zip(group, (*group[1:], group[0]), strict=True))
    for pairs in (ring[::2], ring[1::2]):
        for pair, got in zip(pairs, trial(pairs, backend), strict=True):
            if _passed(got):
                return pair
    return None


def _errors(group: Group, ranks: list[Outcome]) -> str:
    stopped = [(node, rank) for node, rank in zip(group, ranks, strict=True) if rank.step != "done"]
    # The ranks that merely waited for one that never arrived add nothing.
    early = [(node, rank) for node, rank in stopped if rank.step in ("start", "import", "connect")]
    return " ".join(
        f"{node} could not reach {group[0]}: {rank.error}."
        if rank.step == "connect"
        else f"{node} stopped at the {rank.step}: {rank.error}."
        for node, rank in (early or stopped)[:3]
    )


def _passed(ranks: list[Outcome]) -> bool:
    return all(rank.step == "done" for rank in ranks)


def _failed(summary: str, fix: str) -> Check:
    return Check("all_reduce", Status.FAILED, summary, fix)
