"""Whom `explain` names under a backend that connects lazily. tests/peers/test_alert_agreement.py has more."""

import pytest

from rayvitals.causes import Cause, Phase
from rayvitals.diagnosis.cluster.history import History
from rayvitals.events import RankState
from tests.explain.journal_builder import Journal

MEET, WRAP = Phase.RENDEZVOUS, Phase.MODEL_WRAP


class Ranks:
    """Four ranks. `nodes` says where each one is, and no two nodes' clocks agree."""

    def __init__(self, nodes=(1, 2, 3, 4), backend="nccl"):
        self.journals = {node: Journal(node, skew=node * 7000) for node in nodes}
        self.nodes, self.fields = nodes, {"world_size": 4, "backend": backend}

    def join(self, *ranks):
        for rank in ranks:
            self.journals[self.nodes[rank]].rank(rank, RankState.JOINED, **self.fields)
        return self

    def call(self, ranks, began, ended=None, phase=MEET, outcome=RankState.OK):
        for rank in ranks:
            journal = self.journals[self.nodes[rank]]
            journal.rank(rank, RankState.WAITING, began, phase=phase, **self.fields)
            if ended is not None:
                journal.rank(rank, outcome, ended, phase=phase, seconds=ended - began, **self.fields)
        return self

    def absence(self, rank=0, phase=MEET, at=70):
        history = History()
        for journal in self.journals.values():
            for event in journal.records[1:]:
                history.add(journal.node, event)
        own = self.journals[self.nodes[rank]].incident(
            "i", Cause.COLLECTIVE_STALLED, at, rank=rank, phase=phase
        )
        return history.groups["g"].absence(own.records.pop().incident)


@pytest.mark.parametrize("waiter", [(0, MEET), (1, WRAP)])
def test_ranks_that_wait_in_different_calls_name_the_same_rank(waiter):
    ranks = Ranks().join(3).call([0], 1).call([1, 2], 1, 2).call([1], 3, phase=WRAP)
    absence = ranks.absence(*waiter)
    assert absence.ranks == (3,)
    assert "did not reach rendezvous" in absence.sentence


def test_a_rank_that_timed_out_in_the_call_before_is_not_blamed():
    ranks = Ranks().join(3).call([0], 1, 90, outcome=RankState.FAILED).call([1, 2], 1, 2)
    assert ranks.call([1, 2], 3, 91, WRAP, RankState.FAILED).absence(1, WRAP, 91).ranks == (3,)


def test_a_call_that_one_rank_had_to_try_again_counts_once():
    ranks = Ranks().call([0], 0, 0.1, outcome=RankState.FAILED).call([0, 1, 2, 3], 1, 2)
    assert ranks.call([0, 1, 2], 3, phase=WRAP).absence(0, WRAP).ranks == (3,)


def one_late(ranks):
    return ranks.call([0], 1, 91).call([1, 2], 1, 1.1).call([3], 90.9, 91)


def test_afterwards_the_late_rank_is_the_one_that_was_long_on_its_way():
    absence = one_late(Ranks().join(0, 1, 2, 3)).absence()
    assert absence.ranks == (3,)
    assert "90 s late" in absence.sentence


@pytest.mark.parametrize("nodes", [(1, 1, 1, 1), (1, 1, 2, 2), (1, 2, 2, 2), (1, 2, 3, 1)], ids=str)
def test_afterwards_ranks_that_share_a_clock_show_which_was_late(nodes):
    assert one_late(Ranks(nodes)).absence().ranks == (3,)


def test_afterwards_no_rank_is_blamed_without_evidence():
    absence = one_late(Ranks()).absence()
    assert (absence.ranks, absence.sentence) == (
        (),
        "The records do not show which of ranks 1, 2, 3 came late.",
    )


def test_under_gloo_every_rank_whose_call_was_short_came_late():
    assert Ranks(backend="gloo").call([0], 1, 91).call([1, 2, 3], 90, 91).absence().ranks == (1, 2, 3)


def test_afterwards_rank_0_is_not_late_for_the_wrap_because_it_waited_in_the_rendezvous():
    ranks = one_late(Ranks()).call([1, 2], 2, 93, WRAP).call([0, 3], 92, 93, WRAP)
    assert ranks.absence(1, WRAP).ranks == (3,)
