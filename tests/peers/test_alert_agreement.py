"""Decisions that both `explain` and the shipped PromQL make. Each case is put to both."""

import random

import pytest

from rayvitals.causes import Cause, Phase
from rayvitals.diagnosis.cluster.history import History
from rayvitals.diagnosis.cluster.notes import NoteKind
from rayvitals.doctor.check import NodeReport
from rayvitals.doctor.drift import check_drift
from rayvitals.events import RankState, VersionsChanged
from rayvitals.sinks.metrics.group_series import GroupSeries
from tests.explain.journal_builder import EPOCH, Journal, report_of
from tests.harness.paused_ranks import ALL, LATE_RANKS
from tests.peers.promtool_cases import T, born, check_in_promtool, inits, paused_ranks, series


def promql_names(names, query, label, found, folder):
    expected = [{"labels": f'{{{label}="{name}"}}', "value": 1} for name in names]
    check = {"expr": f"group by ({label}) ({query})", "eval_time": f"{T + 1}m", "exp_samples": expected}
    check_in_promtool({"interval": "1m", "input_series": found, "promql_expr_test": [check]}, folder)


def pod(host, failed, tried, session="s", cause=Cause.DEVICE_INIT_FAILED, reported=True):
    return host, failed, tried, session, cause, reported


def healthy(count, tried):
    return [pod(f"ok{number}", 0, tried) for number in range(count)]


BAD_NODES = {
    "5 of 15 trials, all on one node": ([pod("a", 5, 8), pod("b", 0, 7)], ["a"]),
    "5 of 15 trials, and all of that node's": ([pod("a", 5, 5), pod("b", 0, 10)], ["a"]),
    "4 of 8 against 0 of 8": ([pod("a", 4, 8), pod("b", 0, 8)], ["a"]),
    "3 of 8 against 0 of 8": ([pod("a", 3, 8), pod("b", 0, 8)], []),
    "4 of 8 against 1 of 8": ([pod("a", 4, 8), pod("b", 1, 8)], []),
    "two failures": ([pod("a", 2, 2), pod("b", 0, 50)], []),
    "peers that have hardly tried": ([pod("a", 50, 50), pod("b", 0, 2)], []),
    "every init fails": ([pod("a", 8, 8), pod("b", 8, 8)], []),
    "a sure but small difference": ([pod("a", 300, 500), pod("b", 200, 500)], []),
    "a sure but rare failure": ([pod("a", 40, 500), pod("b", 0, 500)], []),
    "two bad hosts": ([pod("a", 8, 8), pod("b", 7, 8), *healthy(6, 8)], ["a", "b"]),
    "a high rate between two hosts": ([pod("a", 4, 8), pod("b", 8, 80)], ["a"]),
    "the same rates among eleven": ([pod("a", 4, 8), *(pod(f"h{n}", n < 8, 8) for n in range(10))], []),
    "a host whose pods come and go": ([*[pod("a", 1, 1)] * 3, pod("b", 0, 9)], ["a"]),
    "one failure in each of three sessions": (
        [each for session in "xyz" for each in (pod("a", 1, 1, session), pod("b", 0, 3, session))],
        ["a"],
    ),
    "hosts that share no session": ([pod("a", 9, 9), pod("b", 0, 9, "other")], []),
    "a broken job that ran mostly on one host": (
        [pod("a", 20, 20), pod("b", 3, 3), pod("a", 0, 2, "good"), pod("b", 0, 60, "good")],
        [],
    ),
    "a fork after init": ([pod("a", 8, 8, cause=Cause.DEVICE_FORKED), pod("b", 0, 8)], []),
    "CPU workers that try CUDA and carry on": ([pod("a", 8, 8, reported=False), pod("b", 0, 8)], []),
}


def explain_names(pods):
    journals = [
        Journal(number, host=host, session=session).device_inits(
            ok=tried - failed, failed=int(failed), failure=cause, reported=reported
        )
        for number, (host, failed, tried, session, cause, reported) in enumerate(pods, 1)
    ]
    return [note.hosts[0] for note in report_of(*journals).notes if note.kind is NoteKind.BAD_NODE]


def alert_names(bad, pods, folder):
    found = []
    for number, (host, failed, tried, session, cause, reported) in enumerate(pods, 1):
        ip = f"192.0.2.{number}"
        found += series("node_info", born(1), ip, host=host, SessionName=session)
        made = inits(ip, tried - failed, int(failed), cause, SessionName=session)
        found += [each for each in made if reported or "last_incident" not in each["series"]]
    promql_names(bad, 'ALERTS{alertname="RayBadNode"}', "host", found, folder)


@pytest.mark.parametrize("name", BAD_NODES)
def test_the_bad_node(name, tmp_path):
    pods, bad = BAD_NODES[name]
    assert explain_names(pods) == bad
    alert_names(bad, pods, tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_the_bad_node_in_random_clusters(seed, tmp_path):
    chance = random.Random(seed)
    pods = []
    for host in "abcde"[: chance.randint(2, 5)]:
        rate = chance.choice([0, 0.1, 0.4, 0.8])
        for session in "xy":
            tried = chance.randint(1, 12)
            pods.append(pod(host, sum(chance.random() < rate for _ in range(tried)), tried, session))
    alert_names(explain_names(pods), pods, tmp_path)


MEET, WRAP = Phase.RENDEZVOUS, Phase.MODEL_WRAP
JOINS = [(RankState.JOINED, MEET)]
WAITS = [*JOINS, (RankState.WAITING, MEET)]
MET = [*WAITS, (RankState.OK, MEET)]
WRAPS = [*MET, (RankState.WAITING, WRAP)]
WRAPPED = [*WRAPS, (RankState.OK, WRAP)]
FAILS = [*WAITS, (RankState.FAILED, MEET)]
#: Each rank's steps, and the ranks that rank 0 waits for.
MISSING_RANKS = [
    pytest.param([WAITS, WAITS, JOINS], [2], id="one rank is late"),
    pytest.param([WAITS, JOINS, JOINS], [1, 2], id="two ranks are late"),
    pytest.param([WAITS, WAITS], [], id="every rank waits"),
    pytest.param([WRAPS, MET, WRAPS], [1], id="a rank does not wrap its model"),
    pytest.param([[*WRAPPED, (RankState.WAITING, WRAP)], WRAPPED], [1], id="a rank wraps one model of two"),
    pytest.param([WAITS, [*JOINS, (RankState.ENDED, MEET)]], [1], id="a rank ended before it came"),
    pytest.param([WAITS, FAILS, WAITS], [1], id="a rank dropped out"),
    pytest.param([WAITS, WRAPS, JOINS], [2], id="under NCCL a rank is a phase ahead"),
    pytest.param([WAITS, MET, JOINS], [2], id="under NCCL a rank came on time"),
    pytest.param([WAITS, FAILS, JOINS], [2], id="a rank gave up on the late one"),
    pytest.param([WAITS, WRAPS, MET, JOINS], [3], id="under NCCL one rank is ahead and another on its way"),
    pytest.param([WAITS, MET, MET], [], id="under NCCL every known rank came on time"),
    pytest.param([WAITS, [*MET, (RankState.ENDED, MEET)], JOINS], [2], id="under NCCL a rank came and ended"),
    pytest.param([WRAPS, FAILS, JOINS], [2], id="a rank gave up in the call before"),
    pytest.param([WAITS, [*WRAPS, (RankState.FAILED, WRAP)]], [], id="a rank failed in a later call"),
    pytest.param([[*MET, *WAITS], [*MET, *JOINS]], [1], id="a rank is late for the barrier"),
    pytest.param([[*FAILS, *WRAPS], WRAPPED, MET], [2], id="a rank had to try the rendezvous twice"),
]


def ranks_journal(ranks):
    journal = Journal(1)
    for rank, steps in enumerate(ranks):
        for at, (state, phase) in enumerate(steps):
            journal.rank(rank, state, at, phase=phase, world_size=len(ranks))
    return journal


@pytest.mark.parametrize(("ranks", "missing"), MISSING_RANKS)
def test_the_missing_rank_in_explain(ranks, missing):
    journal = ranks_journal(ranks).incident(
        "stall", Cause.COLLECTIVE_STALLED, 60, rank=0, phase=ranks[0][-1][1]
    )
    history = History()
    for event in journal.records[1:]:
        history.add(journal.node, event)
    absence = history.groups["g"].absence(journal.records[-1].incident)
    assert list(absence.ranks if absence else ()) == missing


def ranks_series(ranks):
    groups = GroupSeries()
    for event in ranks_journal(ranks).records[1:]:
        groups.change(event)
    found = []
    for metric in groups.read(EPOCH + 60):
        for key, (value,) in metric.values.items():
            labels = dict(zip(metric.definition.labels, key, strict=True))
            found += series(metric.definition.name.removeprefix("rayvitals_"), born(value), **labels)
    return found


@pytest.mark.parametrize(("ranks", "missing"), MISSING_RANKS)
def test_the_missing_rank_in_promql(ranks, missing, tmp_path):
    promql_names(missing, "rank:rayvitals_collective_missing:info", "rank", ranks_series(ranks), tmp_path)


@pytest.mark.parametrize(
    ("uncounted", "missing"),
    [("0123", [1, 2, 3]), ("0", [1, 2, 3]), ("1", [1, 3])],
    ids=["all", "waiter", "peer"],
)
def test_where_an_older_agent_counts_no_calls_every_member_that_is_not_waiting_is_named(
    uncounted, missing, tmp_path
):
    found = [
        each
        for each in ranks_series([WAITS, MET, MET, JOINS])
        if not (
            "setup_calls" in each["series"] and any(f'rank="{rank}"' in each["series"] for rank in uncounted)
        )
    ]
    promql_names(missing, "rank:rayvitals_collective_missing:info", "rank", found, tmp_path)


@pytest.mark.parametrize("per_node", [1, 2, 8])
@pytest.mark.parametrize("name", LATE_RANKS)
def test_the_late_rank_in_promql(name, per_node, tmp_path):
    """tests/diagnosis/cluster/test_hangs.py puts the same table to `explain`."""
    ranks, late = LATE_RANKS[name]
    alerts = f'label_replace(ALERTS{{alertname="RayCollectiveHung"}}, "rank", "{ALL}", "rank", "")'
    found = paused_ranks(ranks, per_node=per_node)
    promql_names([ALL] if late == ALL else late, alerts, "rank", found, tmp_path)


#: Each node's versions, and the libraries that differ.
VERSIONS = {
    "the same versions": ([{"torch": "2.5.1", "nccl": "2.21"}] * 2, []),
    "two drivers": ([{"driver": "550.1"}, {"driver": "535.2"}], ["driver"]),
    "a CPU build on the head": ([{"torch": "2.5.1+cpu"}, {"torch": "2.5.1+cu124"}, {"torch": "2.5.1"}], []),
    "two releases with one suffix": ([{"torch": "2.5.1+cu124"}, {"torch": "2.6.0+cu124"}], ["torch"]),
    "a node without a device": ([{"torch": "2.5.1"}, {"torch": "2.5.1", "driver": "550.1"}], []),
    "a version that is not known": ([{"nccl": "unknown"}, {"nccl": ""}, {"nccl": "2.21"}], []),
    "two libraries": (
        [{"nccl": "2.21", "torch": "2.5"}, {"nccl": "2.18", "torch": "2.4"}],
        ["nccl", "torch"],
    ),
}


@pytest.mark.parametrize("name", VERSIONS)
def test_version_drift(name, tmp_path):
    nodes, differing = VERSIONS[name]
    journals, reports, found = [], {}, []
    for number, versions in enumerate(nodes, 1):
        journals.append(journal := Journal(number))
        journal.records.append(VersionsChanged(time=EPOCH, versions=versions))
        reports[journal.node.host] = NodeReport(journal.node.host, (), versions)
        labels = {f"{library}_version": version for library, version in versions.items()}
        found += series("node_info", "1x90", journal.node.ip, host=journal.node.host, **labels)
    assert [note.text.split()[2] for note in report_of(*journals).notes] == differing
    assert [
        each.summary.split()[0] for each in check_drift(reports) if "differs" in each.summary
    ] == differing
    promql_names(differing, 'ALERTS{alertname="RayVersionDrift"}', "library", found, tmp_path)
