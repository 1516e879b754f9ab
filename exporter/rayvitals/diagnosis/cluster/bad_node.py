"""Whether one host is to blame, or the image or job that all of them share.

The alert RayBadNode repeats `compare_hosts` in PromQL, and is built with the thresholds here.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rayvitals.causes import Blame, Cause, Family, Kind, Role
from rayvitals.diagnosis.cluster.group import few
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.incident_graph import pids_of
from rayvitals.diagnosis.cluster.notes import Note, NoteKind
from rayvitals.incident import Incident

HOST_INIT_CAUSES = [each for each in Cause if each.family is Family.DEVICE_INIT and each.blame is Blame.HOST]
MIN_FAILURES = 3
MIN_PEER_INITS = 3
#: With thousands of inits even a trivial difference is beyond chance, so it must also be large.
MIN_RATE, RATE_FACTOR = 0.1, 2
#: The least likelihood ratio, for each host compared: the more hosts, the likelier that one is unlucky.
ODDS_PER_HOST = 15
GATHERED_SHARE = 0.8
DEVICE_INIT = "device initialisation"


class Inits(NamedTuple):
    """The device inits of one host in one session, and those of the session's other hosts."""

    tried: int
    failed: int
    peers_tried: int
    peers_failed: int


def blame(incidents: Sequence[Incident], history: History) -> list[Note]:
    """`incidents` must not be folded across nodes yet, so that each still names its own node."""
    by_rate = compare_hosts(_device_inits(history))
    hosts = {node.host for node in history.nodes.values() if node.node_id}
    if len(hosts) == 1 and len({node.ip for node in history.nodes.values()}) == 1:
        return by_rate
    gatherings = _gatherings(incidents, hosts)
    return by_rate + [note for what, note in gatherings if not (by_rate and what == DEVICE_INIT)]


def _device_inits(history: History) -> Iterator[tuple[str, str, bool]]:
    """A failure counts only if it was an incident: a CPU worker may try CUDA and carry on."""
    roots = {(by, each.cause) for each, by, _ in history.reported.values() if each.role is Role.ROOT}
    for node, causes in history.device_users.values():
        failed = any(cause in HOST_INIT_CAUSES and (node, cause) in roots for cause in causes)
        if failed or not causes:
            yield node.session, node.host, failed


def compare_hosts(inits: Iterable[tuple[str, str, bool]]) -> list[Note]:
    """Takes the session and host of each process that initialised a device, and whether it failed."""
    tried: dict[str, Counter[str]] = defaultdict(Counter)
    failed: dict[str, Counter[str]] = defaultdict(Counter)
    for session, host, has_failed in inits:
        tried[session][host] += 1
        failed[session][host] += has_failed
    by_host: dict[str, list[Inits]] = defaultdict(list)
    for session, hosts in tried.items():
        all_tried, all_failed = hosts.total(), failed[session].total()
        for host, count in hosts.items():
            if all_tried - count >= MIN_PEER_INITS:
                own = failed[session][host]
                by_host[host].append(Inits(count, own, all_tried - count, all_failed - own))
    notes = []
    for host, sessions in sorted(by_host.items()):
        if _stands_out(sessions, len(by_host)):
            total = Inits(*map(sum, zip(*sessions, strict=True)))
            text = (
                f"Bad node: {DEVICE_INIT} failed in {total.failed} of {total.tried} processes on "
                f"{host}, against {total.peers_failed} of {total.peers_tried} on the other hosts. "
                f"Drain {host} and run `rayvitals doctor` on it."
            )
            notes.append(Note(NoteKind.BAD_NODE, text, (host,)))
    return notes or _all_fail_alike(sum(tried.values(), Counter()), sum(failed.values(), Counter()))


def _stands_out(sessions: Sequence[Inits], hosts: int) -> bool:
    """A likelihood-ratio test (G-test) of the host's failure rate against its peers'."""
    tried, failed = sum(each.tried for each in sessions), sum(each.failed for each in sessions)
    rate = failed / tried
    # Each session's peers weigh as much as the host's work there, so one broken job blames no host.
    peer_rate = sum(each.tried * each.peers_failed / each.peers_tried for each in sessions) / tried
    peers = tried**2 / sum(each.tried**2 / each.peers_tried for each in sessions)
    if failed < MIN_FAILURES or rate < MIN_RATE or rate <= RATE_FACTOR * peer_rate:
        return False
    shared_rate = (tried * rate + peers * peer_rate) / (tried + peers)
    apart = _log_likelihood(tried, rate) + _log_likelihood(peers, peer_rate)
    return apart - _log_likelihood(tried + peers, shared_rate) > math.log(ODDS_PER_HOST * hosts)


def _log_likelihood(inits: float, rate: float) -> float:
    return inits * math.log(rate**rate * (1 - rate) ** (1 - rate))


def _all_fail_alike(tried: Counter[str], failed: Counter[str]) -> list[Note]:
    rates = [failed[host] / tried[host] for host in tried]
    if len(rates) < 2 or not failed.total() or max(rates) > RATE_FACTOR * min(rates):
        return []
    text = (
        f"Every host fails alike: {DEVICE_INIT} failed in {failed.total()} of {tried.total()} processes "
        f"on {few(sorted(tried))}. Suspect the image or the job, not a node."
    )
    return [Note(NoteKind.ALL_NODES_FAIL, text, tuple(sorted(tried)))]


def _gatherings(incidents: Sequence[Incident], hosts: set[str]) -> Iterator[tuple[str, Note]]:
    """Compares the numbers of failed processes alone, for logs that do not say how often each node tried."""
    failed: dict[str, dict[str | None, set[int | None]]] = defaultdict(lambda: defaultdict(set))
    suspect = set()
    for incident in incidents:
        cause = incident.cause
        # One `scancel` stops every process, and an error that was handled harmed nobody.
        is_fault = cause.blame not in (Blame.JOB, Blame.PEER) and cause.kind is not Kind.STOP
        if incident.role is Role.ROOT and is_fault and incident.alerts:
            what = DEVICE_INIT if cause.family is Family.DEVICE_INIT else str(cause)
            failed[what][incident.host or incident.node].update(pids_of(incident) or (None,))
            if cause.blame is Blame.HOST or (cause.after_device and cause.kind in (Kind.FAULT, Kind.CRASH)):
                suspect.add(what)
    for what, by_node in failed.items():
        counts = Counter({node: len(pids) for node, pids in by_node.items()})
        [(node, count)], total = counts.most_common(1), counts.total()
        if node and count >= MIN_FAILURES and count >= GATHERED_SHARE * total:
            share = f"all {count}" if count == total else f"{count} of the {total}"
            text = f"Failures gather on one node: {share} processes with {what} failures are on {node}."
            if what in suspect and (fine := sorted(hosts - by_node.keys())):
                text += (
                    f" There were none on {few(fine)}. If the same work ran there, drain {node} and run "
                    "`rayvitals doctor` on it."
                )
            else:
                text += " Compare what ran there with what ran on the other nodes."
            yield what, Note(NoteKind.FAILURES_GATHER, text, (node,))
