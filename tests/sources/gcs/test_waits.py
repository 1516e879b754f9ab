from importlib.metadata import version

import pytest

from rayvitals.facts import WorkLeftQueue, WorkStuck
from rayvitals.sources.gcs.tables import Tables
from rayvitals.sources.gcs.waits import MOST_REPORTED, Waits
from tests.sources.gcs import stand_in
from tests.sources.gcs.stand_in import JOB_ID, NODE_ID, OTHER_JOB_ID

T, THRESHOLD = 1000, 120


class Watched(stand_in.Tables):
    def __init__(self):
        super().__init__()
        self.waits, self.now, self.facts = Waits(THRESHOLD, {}), T, []

    def until(self, end, each_time=lambda: None):
        while self.now <= end:
            each_time()
            self.facts += self.waits.look(Tables(self.answer, version("ray"), ["team"]), self.now)
            self.now += 5
        return self.facts


@pytest.fixture
def gcs():
    return Watched()


@pytest.fixture
def held(gcs):
    gcs.add_actor(T - 50, GPU=1)
    gcs.add_task("PENDING_NODE_ASSIGNMENT", T, GPU=1)
    gcs.wait(GPU=1)
    return gcs


def test_an_idle_cluster_costs_one_call_a_look(gcs):
    assert gcs.until(T + 600) == []
    assert gcs.asked == ["GetAllResourceUsage"] * 121


def test_work_is_reported_at_the_threshold_with_its_job(held):
    held.jobs[0]["config"] = {"metadata": {"job_submission_id": "train-a", "team": "a", "secret": "b"}}
    assert held.until(T + THRESHOLD - 1) == []
    assert set(held.asked) == {"GetAllResourceUsage"}
    (fact,) = held.until(T + THRESHOLD)
    assert (fact.since, fact.reason, fact.workload) == (T, "held", "step")
    assert (fact.owner.job_id, fact.owner.submission_id, fact.owner.labels) == (
        "01000000",
        "train-a",
        {"team": "a"},
    )


@pytest.mark.parametrize(("strategy", "amount"), [(67, 1), (0, float("nan")), (0, float("inf"))])
def test_a_group_that_cannot_be_understood_hides_no_other_work(held, strategy, amount):
    bundles = [{"unit_resources": {"CPU": amount, "GPU": 0}, "node_id": b"\xff" * 28}]
    held.groups = [{"strategy": strategy, "creator_job_id": OTHER_JOB_ID, "bundles": bundles}]
    assert [fact.workload for fact in held.until(T + THRESHOLD)] == ["step"]


@pytest.mark.parametrize("amount", [float("nan"), float("inf"), -float("inf"), 1e308])
def test_an_amount_that_ray_cannot_count_hides_no_other_work(held, amount):
    odd = {"resources_total": {"GPU": amount}, "resources_available": {"GPU": amount}}
    held.nodes.append({"node_id": b"o" * 28, **odd})
    held.add_actor(T - 1, GPU=amount)
    held.add_task("RUNNING", T - 1, OTHER_JOB_ID, GPU=amount)
    assert [(fact.workload, fact.reason) for fact in held.until(T + THRESHOLD)] == [("step", "held")]


def test_a_queue_that_shrinks_is_never_examined(held):
    assert held.until(T + 600, lambda: held.wait(T + 700 - held.now, GPU=1)) == []
    assert set(held.asked) == {"GetAllResourceUsage"}


def test_a_queue_that_is_refilled_as_it_moves_is_examined_once_a_threshold(held):
    assert held.until(T + 600, lambda: held.add_task("FINISHED", held.now - 1, GPU=1)) == []
    assert held.asked.count("GetAllPlacementGroup") == 5


def test_a_holder_that_started_just_after_the_wait_began_delays_the_report_by_that_much(held):
    held.actors[0]["start_time"] = (T + 5) * 1000
    assert [fact.time for fact in held.until(T + 2 * THRESHOLD)] == [T + THRESHOLD + 5]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"pending_launches": {"gpu": 1}}, {}),
        ({"pending_nodes": [["192.0.2.2", "gpu", "setting-up"]]}, {}),
        (None, {"pending_instance_requests": [{"count": 1}]}),
        (None, {"pending_instances": [{"instance_id": "i"}]}),
    ],
)
def test_nothing_is_reported_until_the_autoscaler_stops_adding_nodes(gcs, first, second):
    def report():
        gcs.first_autoscaler = {"time": gcs.now, "autoscaler_report": first}

    gcs.wait(kind="infeasible", TPU=1)
    gcs.autoscaling = second
    assert gcs.until(T + 600, report) == []
    # The first autoscaler's report stays behind when it dies.
    gcs.autoscaling = {}
    assert gcs.until(T + 1000)[0].reason == "no_such_resource"


@pytest.mark.parametrize("report", [{"time": float("nan")}, {"autoscaler_report": "busy"}, [1]])
def test_an_unreadable_report_of_the_autoscaler_hides_nothing(gcs, report):
    gcs.wait(kind="infeasible", TPU=1)
    gcs.first_autoscaler = report
    assert gcs.until(T + 600)[0].reason == "no_such_resource"


@pytest.mark.parametrize(("resources", "delay"), [({"GPU": 1}, 100), ({"CPU": 1}, 0)])
def test_the_clock_restarts_when_a_useful_node_joins(gcs, resources, delay):
    gcs.groups = [{"creator_job_id": JOB_ID, "bundles": [{"unit_resources": {"GPU": 1}}] * 3}]
    gcs.until(T + 99)
    gcs.nodes.append({"node_id": b"2", "resources_total": resources})
    assert gcs.until(T + 300)[0].time == T + THRESHOLD + delay


def test_a_group_that_is_removed_and_made_again_is_one_wait(gcs):
    def remake():
        group = {"placement_group_id": b"%d" % (gcs.now // 30), "bundles": [{"unit_resources": {"GPU": 2}}]}
        gcs.groups = [group | {"creator_job_id": JOB_ID}] if gcs.now % 30 else []

    assert [fact.reason for fact in gcs.until(T + THRESHOLD + 5, remake)] == ["too_big"]


@pytest.mark.parametrize(("module", "reasons"), [("ray.rllib.algorithms.ppo.ppo", []), ("mine", ["held"])])
def test_a_trial_that_is_slow_to_start_does_not_hold_up_the_next(gcs, module, reasons):
    bundle = {"unit_resources": {"GPU": 1}}
    gcs.groups = [{"creator_job_id": JOB_ID, "bundles": [bundle]}]
    gcs.placed = [{"creator_job_id": JOB_ID, "bundles": [bundle | {"node_id": NODE_ID}], "state": "CREATED"}]
    function = {"python_function_descriptor": {"module_name": module}}
    gcs.actors = [{"job_id": JOB_ID, "state": "PENDING_CREATION", "function_descriptor": function}]
    assert [fact.reason for fact in gcs.until(T + THRESHOLD)] == reasons


def test_each_job_that_asks_for_the_same_gets_its_own_report_in_its_own_time(gcs):
    gcs.wait(2, "infeasible", TPU=1)
    gcs.add_task("PENDING_NODE_ASSIGNMENT", T, TPU=1)
    gcs.add_task("PENDING_NODE_ASSIGNMENT", T + 100, OTHER_JOB_ID, TPU=1)
    assert {fact.owner.job_id for fact in gcs.until(T + THRESHOLD)} == {"01000000"}
    second = gcs.until(T + 100 + THRESHOLD)[-1]
    assert (second.owner.job_id, second.since, second.time) == ("02000000", T + 100, T + 100 + THRESHOLD)
    gcs.jobs[0]["end_time"] = gcs.now * 1000
    gcs.wait(1, "infeasible", TPU=1)
    left = gcs.until(gcs.now)[-1]
    assert "01000000" in left.key and left.with_its_job


def test_held_work_whose_job_is_just_ending_is_not_reported_again_as_nobodys(held):
    held.until(T + THRESHOLD)
    held.tasks = []
    assert [(fact.owner.job_id, fact.workload) for fact in held.until(T + 3 * THRESHOLD)] == [
        ("01000000", "step")
    ]


def test_a_task_that_ray_no_longer_lists_has_not_recovered(gcs):
    gcs.wait(kind="infeasible", TPU=1)
    gcs.add_task("PENDING_NODE_ASSIGNMENT", T, TPU=1)
    gcs.until(T + THRESHOLD)
    gcs.tasks = []
    assert [fact.owner.job_id for fact in gcs.until(T + 3 * THRESHOLD)] == ["01000000"]


@pytest.mark.parametrize(("job_ended", "with_its_job"), [(0, False), (T + 125, True), (T - 500, False)])
def test_work_that_leaves_the_queue_after_a_restart_of_the_agent(held, job_ended, with_its_job):
    (stuck,) = held.until(T + THRESHOLD)
    held.waits, held.demands = Waits(THRESHOLD, {stuck.key: stuck.since}), []
    held.jobs[0]["end_time"] = job_ended * 1000
    _, left = held.until(T + THRESHOLD + 10)
    assert isinstance(left, WorkLeftQueue) and (left.key, left.with_its_job) == (stuck.key, with_its_job)


def test_reports_are_capped(gcs):
    gcs.demands = [{"shape": {f"r{n}": 1}, "num_infeasible_requests_queued": 1} for n in range(100)]
    found = gcs.until(T + 2 * THRESHOLD)
    assert len({fact.key for fact in found if isinstance(fact, WorkStuck)}) == MOST_REPORTED
