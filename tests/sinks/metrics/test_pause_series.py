from dataclasses import replace

from rayvitals.causes import Component
from rayvitals.events import PauseChanged, Process
from rayvitals.incident import Child
from rayvitals.node import Node
from rayvitals.rank_pause import Ending
from rayvitals.sinks.metrics.pause_series import MOST_PLACES
from rayvitals.sinks.metrics.sink import Metrics
from tests.harness.paused_ranks import SESSION, blocked, idle

NODE = Node(SESSION, "node", "192.0.2.1", "host")


def pauses(rank, paused, **more):
    process = Process(life_id=f"life{rank}", pid=rank, component=Component.WORKER, started=0, job_id="01")
    return replace(PauseChanged(time=200, process=process, pause=paused.pause(rank, 1000, since=70)), **more)


def samples(metrics, name):
    return [
        each for family in metrics.collect() for each in family.samples if each.name == f"rayvitals_{name}"
    ]


def blocked_ranks(metrics):
    found = samples(metrics, "collective_blocked_since_timestamp_seconds")
    return {each.labels["rank"]: each.value for each in found}


def test_a_blocked_rank_has_its_series_through_a_restart_and_until_it_goes_on():
    metrics, restarted, event = Metrics(NODE), Metrics(NODE), pauses(0, blocked(6, overdue=False))
    metrics.handle([event, pauses(1, idle(5, overdue=False))])
    restarted.restore(metrics.save())
    assert blocked_ranks(restarted) == {"0": 70}
    assert [each.labels["rank"] for each in samples(restarted, "collective_member")] == ["0", "1"]
    assert samples(restarted, "collective_calls") == []
    restarted.handle([replace(event, pause=replace(event.pause, ending=Ending.WENT_ON))])
    assert blocked_ranks(restarted) == {}


def test_each_child_of_a_worker_is_a_rank_of_its_own():
    metrics, worker = Metrics(NODE), pauses(0, blocked(6)).process
    metrics.handle(
        [pauses(rank, blocked(6), process=worker, child=Child(50 + rank, None)) for rank in (0, 1)]
    )
    assert blocked_ranks(metrics).keys() == {"0", "1"}


def test_at_the_cap_blocked_ranks_are_kept_and_the_rest_are_counted():
    metrics = Metrics(NODE)
    metrics.handle([*(pauses(rank, idle(5)) for rank in range(MOST_PLACES + 9)), pauses(999, blocked(6))])
    assert (len(samples(metrics, "collective_calls")), blocked_ranks(metrics)) == (MOST_PLACES, {"999": 70})
    assert [each.value for each in samples(metrics, "dropped_total")] == [10]


def test_a_long_path_keeps_its_file_name_and_is_made_safe():
    metrics = Metrics(NODE)
    metrics.handle([pauses(0, idle(5, stack="/deep" * 40 + '/`a"b`.py:7 in <module>'))])
    assert samples(metrics, "collective_calls")[0].labels["where"] == "_a_b_.py:7 in module"
