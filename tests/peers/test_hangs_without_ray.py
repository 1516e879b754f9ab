"""Further ways to wait, in real gloo ranks with real agents. tests/e2e/test_hangs.py has Ray."""

import signal
import time

import pytest

from rayvitals.causes import Cause, Certainty
from rayvitals.events import PauseKept, RankChanged
from tests.harness import hang_scenes
from tests.harness.ranks import Ranks
from tests.harness.waiting import wait_for

pytestmark = pytest.mark.exhaustive

THRESHOLD = 8
#: Each scene's ranks, its environment, and what is then said of its last rank.
HANGS = {
    "sleeps_while_others_wait_on_a_handle": ("aa", {}, "does not come to all_reduce"),
    "sleeps_after_uneven_sends": ("aab", {}, "does not come to all_reduce"),
    "sleeps_before_a_send": ("ab", {}, "does not come to a send or receive"),
    "sleeps_before_a_second_world": ("ab", {}, "does not come to broadcast"),
    "sleeps_before_the_backward_pass": ("ab", {"TORCH_FR_BUFFER_SIZE": "0"}, "does not come to a collective"),
}
HEALTHY = "uploads_in_a_child"


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    with Ranks(tmp_path_factory.mktemp("hangs"), THRESHOLD) as started:
        started.start(HEALTHY, "ab")
        for scene, (places, env, _) in HANGS.items():
            started.start(scene, places, **env)
        for scene in (HEALTHY, *HANGS):
            started.began(scene)
        yield started


@pytest.mark.parametrize("scene", HANGS)
def test_the_late_rank_is_named(ranks, scene):
    places, _, words = HANGS[scene]
    root = wait_for(lambda: ranks.explained(scene), "the hang", 60)[0]
    assert (root.cause, root.rank, root.pid) == (
        Cause.COLLECTIVE_HANG,
        len(places) - 1,
        ranks.pids(scene)[-1],
    )
    assert words in root.summary
    assert root.where.endswith(" in wait_for_a_file")
    assert root.certainty is (Certainty.INFERRED if "uneven" in scene else Certainty.OBSERVED)


def test_a_rank_whose_child_uploads_is_working(ranks):
    wait_for(lambda: time.time() > ranks.began(HEALTHY) + 3 * THRESHOLD, "a false alarm's time", 60)
    late = [
        each.pause for each in ranks.nodes[1].records(PauseKept) if each.process.pid in ranks.pids(HEALTHY)
    ]
    assert (any(pause.overdue for pause in late), late[-1].activity) == (False, "working")
    assert ranks.explained(HEALTHY) == []


def test_a_restarted_agent_neither_repeats_nor_forgets_a_hang(ranks):
    node, scene = ranks.nodes[0], "sleeps_while_others_wait_on_a_handle"
    known = wait_for(node.incidents, "the node's own incidents", 60)
    node.stop_agent(signal.SIGKILL)
    node.start_agent()
    node.wait_for_metric("collective_calls", state="idle")
    ranks.go_on(scene)
    wait_for(lambda: all(each.recovered for each in node.incidents()), "the recovery")
    assert [each.id for each in node.incidents()] == [each.id for each in known]
    assert node.metric("incidents_total", cause="collective_hang", role="root") == 1


def test_ranks_may_be_children_of_a_worker(tmp_path):
    with Ranks(tmp_path, THRESHOLD) as ranks:
        ranks.start("sleeps", "ab", IN_CHILDREN="1")
        ranks.began("sleeps")
        wait_for(lambda: len(ranks.explained("sleeps")) == 4, "the hang and its cascades", 60)
        root, *cascades = ranks.explained("sleeps")
        pids = [pid for pid, _ in hang_scenes.ranks(tmp_path / "sleeps", 4)]
        assert (root.rank, root.pid, root.child.pid) == (3, ranks.pids("sleeps")[1], pids[3])
        assert sorted((each.rank, each.child.pid) for each in cascades) == [*enumerate(pids[:3])]
        assert {record.group for record in ranks.nodes[0].records(RankChanged)} == {root.group}
        ranks.nodes[0].wait_for_metric("collective_calls", 8, state="blocked")
        assert [each.rank for each in wait_for(ranks.nodes[1].incidents, "the node's own incidents")] == [
            3,
            2,
        ]
