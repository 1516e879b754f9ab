"""Whether one host is to blame, or the image or job that all of them share."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rayvitals.causes import DEVICE_INIT_CAUSES, Cause, Role
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.notes import Note, NoteKind
from rayvitals.diagnosis.cluster.ranks import few
from rayvitals.incident import Incident

#: The chance of naming any host when all are alike.
FALSE_ALARM_RATE = 0.05
#: With thousands of attempts a trivial difference is significant too, so it must also be large.
RATE_FACTOR = 2
MIN_GATHERED = 3
GATHERED_SHARE = 0.8
DEVICE_INIT = "device initialisation"


def blame(incidents: Sequence[Incident], history: History) -> list[Note]:
    """`incidents` are not yet folded across nodes, so that each still has its own."""
    by_rate = compare_hosts(history.device_users.values())
    hosts = {node.host for node in history.nodes.values() if node.node_id}
    if len(hosts) == 1 and len({node.ip for node in history.nodes.values()}) == 1:
        return by_rate
    return by_rate + [note for what, note in _gatherings(incidents) if not (by_rate and what == DEVICE_INIT)]


def compare_hosts(attempts: Iterable[tuple[str, bool]]) -> list[Note]:
    """Each attempt is one process, with its host and whether it failed: retries in it are not independent."""
    tried, failed = Counter[str](), Counter[str]()
    for host, has_failed in attempts:
        tried[host] += 1
        failed[host] += has_failed
    if len(tried) < 2 or not failed.total():
        return []
    rates = {host: failed[host] / tried[host] for host in tried}
    all_tried, all_failed = tried.total(), failed.total()
    notes = []
    for host in sorted(rates, key=lambda host: (-rates[host], host)):
        others_tried, others_failed = all_tried - tried[host], all_failed - failed[host]
        if rates[host] < RATE_FACTOR * others_failed / others_tried:
            continue
        # Every host is tested, so each gets its share of the false alarms (Bonferroni).
        if fisher_tail(failed[host], tried[host], all_failed, all_tried) * len(tried) <= FALSE_ALARM_RATE:
            text = (
                f"Bad node: device initialisation failed in {failed[host]} of {tried[host]} processes on "
                f"{host}, against {others_failed} of {others_tried} on the other hosts. "
                f"Drain {host} and run `rayvitals doctor` on it."
            )
            notes.append(Note(NoteKind.BAD_NODE, text, (host,)))
    if not notes and min(rates.values()) * RATE_FACTOR >= max(rates.values()):
        text = (
            f"Every host fails alike: device initialisation failed in {all_failed} of {all_tried} processes "
            f"on {few(sorted(tried))}. Suspect the image or the job, not a node."
        )
        notes.append(Note(NoteKind.ALL_NODES_FAIL, text, tuple(sorted(tried))))
    return notes


def fisher_tail(failed: int, tried: int, all_failed: int, all_tried: int) -> float:
    """Fisher's exact test, one-sided: the chance that luck deals a host this many failures or more."""

    def log_choose(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    ways = log_choose(all_tried, tried)
    return math.fsum(
        math.exp(log_choose(all_failed, k) + log_choose(all_tried - all_failed, tried - k) - ways)
        for k in range(failed, min(tried, all_failed) + 1)
    )


def _gatherings(incidents: Iterable[Incident]) -> Iterator[tuple[str, Note]]:
    """Counts alone, for logs that do not say how often each node tried."""
    failures: dict[str, Counter[str | None]] = defaultdict(Counter)
    for incident in incidents:
        if incident.role is Role.ROOT and incident.cause not in (
            Cause.APPLICATION_ERROR,
            Cause.COLLECTIVE_STALLED,
            Cause.DEVICE_FORKED,
        ):
            what = DEVICE_INIT if incident.cause in DEVICE_INIT_CAUSES else str(incident.cause)
            failures[what][incident.host or incident.node] += incident.count
    for what, by_node in failures.items():
        [(node, count)], total = by_node.most_common(1), by_node.total()
        if node and count >= MIN_GATHERED and count >= GATHERED_SHARE * total:
            share = f"all {count}" if count == total else f"{count} of the {total}"
            text = (
                f"Failures gather on one node: {share} {what} failures are on {node}. If other nodes ran "
                f"the same work, drain {node} and run `rayvitals doctor` on it."
            )
            yield what, Note(NoteKind.FAILURES_GATHER, text, (node,))
