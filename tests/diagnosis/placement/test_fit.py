import itertools
import random
from collections import Counter
from dataclasses import replace

import pytest

from rayvitals.diagnosis.placement import fit, wording
from rayvitals.diagnosis.placement.model import (
    IMPLICIT,
    Bundle,
    LabelRule,
    RayNode,
    Request,
    Strategy,
    Work,
    WorkKind,
)
from rayvitals.facts import Owner

OURS, THEIRS = Owner(job_id="ours"), Owner(job_id="theirs")
WAITER = Work(kind=WorkKind.TASK, name="step", job=OURS, parent_task_id="parent")
GROUP = "a" * 36


def node(number, labels=None, free=None, **total):
    return RayNode(
        id=f"n{number}", ip=f"192.0.2.{number}", total=total, available=free or {}, labels=labels or {}
    )


def bundle(*rules, **amounts):
    return Bundle(tuple(sorted(amounts.items())), (rules,))


def task(*rules, **amounts):
    return Request(bundles=((bundle(*rules, **amounts), 1),))


def group(strategy, *bundles):
    return Request(bundles=tuple(Counter(bundles).items()), strategy=Strategy[strategy], job_id="ours")


def holder(kind, number, job=THEIRS, name="Holder", fields=None, **held):
    return Work(kind=WorkKind(kind), name=name, job=job, holds=((f"n{number}", held),), **fields or {})


def told(request, nodes, holders=()):
    obstacle = fit.never_fits(request, nodes) or fit.is_blocked(request, [WAITER], nodes, holders)
    return obstacle and (obstacle.reason, wording.summary(request, WAITER, obstacle, lambda job: job.job_id))


NODES = [node(1, {"zone": "a"}, CPU=8, GPU=4, memory=2**34), node(2, {"zone": "b"}, CPU=16, GPU=2)]
IN_B = LabelRule("zone", ("b",))


@pytest.mark.parametrize(
    ("request_", "reason", "words"),
    [
        (
            task(gpu=1),
            "no_such_resource",
            "No node has the resource gpu. The closest that a node has is GPU.",
        ),
        (task(TPU=1), "no_such_resource", "No node has the resource TPU."),
        (task(**{"node:10.0.0.1": 0.001}), "no_such_address", "Ray knows 192.0.2.1 and 192.0.2.2."),
        (
            task(LabelRule("zone", ("a", "b"), True), CPU=1),
            "no_such_label",
            "zone!=a|b. No node has those labels.",
        ),
        (task(IN_B, GPU=4), "too_big", "no node with those labels has more than 2 GPU."),
        (
            task(memory=2**35),
            "too_big",
            "32 GiB of memory on one node, and no node has more than 16 GiB of memory.",
        ),
        (task(CPU=16, GPU=4), "too_big", "No single node has all of that."),
        (group("STRICT_PACK", *[bundle(GPU=1)] * 5), "too_big", "no node has more than 4 GPU."),
        (group("PACK", *[bundle(GPU=1)] * 7), "too_few_nodes", "room for only 6 of 7 such bundles."),
        (group("PACK", *[bundle(GPU=3)] * 2), "too_few_nodes", "room for only 1 of 2 such bundles."),
        (
            group("STRICT_SPREAD", bundle(CPU=1), bundle(GPU=1), bundle(memory=1)),
            "too_few_nodes",
            "2 of 3 such bundles.",
        ),
        (
            group("SPREAD", bundle(CPU=16), bundle(CPU=5), bundle(CPU=4, GPU=1)),
            "too_few_nodes",
            "24 CPU in all.",
        ),
    ],
)
def test_what_would_not_fit_an_idle_cluster(request_, reason, words):
    found, summary = told(request_, NODES)
    assert found == reason and summary.endswith(words)


@pytest.mark.parametrize(
    "request_",
    [
        task(GPU=4),
        task(LabelRule("rack", ("a",), True), CPU=1),
        task(CPU=1, **{f"{IMPLICIT}app": 0.5}),
        Request(bundles=((replace(bundle(CPU=1), selectors=((LabelRule("zone", ("c",)),), (IN_B,))), 1),)),
        group("PACK", *[bundle(GPU=0.1)] * 60),
        group("SPREAD", *[bundle(GPU=1)] * 6),
        task(),
    ],
)
def test_what_fits_is_not_reported_though_nothing_is_free_if_no_holder_can_be_named(request_):
    assert told(request_, NODES) is None


def test_only_the_holders_of_what_is_short_are_named():
    holders = [*[holder("actor", 1, GPU=1)] * 4, holder("placement group", 2, name="", GPU=2)]
    reason, summary = told(task(CPU=1, GPU=1), NODES, [*holders, holder("actor", 1, name="Idle", CPU=1)])
    assert reason == "held"
    assert summary == (
        "Task step of job ours cannot be placed. It asks for 1 CPU and 1 GPU. "
        "The GPU that it needs is held by 4 Holder actors of job theirs "
        "and a placement group of job theirs."
    )


def test_enough_in_all_but_not_in_one_place_is_fragmentation():
    nodes = [node(1, GPU=4), node(2, GPU=4)]
    holders = [holder("actor", 1, GPU=1), holder("actor", 2, GPU=1)]
    assert told(task(GPU=4), nodes, holders)[0] == "fragmented"
    assert told(group("PACK", *[bundle(GPU=2)] * 3), nodes, holders)[0] == "fragmented"
    assert told(group("PACK", *[bundle(GPU=2)] * 4), nodes, holders)[0] == "held"
    assert told(task(GPU=3), nodes, holders) is None


@pytest.mark.parametrize(
    ("request_", "ahead", "is_stuck"),
    [
        (task(GPU=1), holder("task", 1, OURS, GPU=1), False),
        (task(GPU=1), holder("task", 1, THEIRS, GPU=1), True),
        (task(GPU=1), holder("task", 1, OURS, fields={"task_id": "parent"}, GPU=1), True),
        (task(GPU=1), holder("actor", 1, OURS, GPU=1), True),
        (group("PACK", bundle(GPU=1)), holder("placement group", 1, OURS, GPU=1), True),
        (
            group("PACK", bundle(GPU=1)),
            holder("placement group", 1, OURS, fields={"is_trial": True}, GPU=1),
            False,
        ),
        # Ray Data's tasks run outside the trials that wait for them.
        (task(GPU=1), holder("placement group", 1, OURS, fields={"is_trial": True}, GPU=1), True),
    ],
)
def test_a_jobs_own_tasks_and_trials_are_a_queue(request_, ahead, is_stuck):
    assert bool(told(request_, [node(1, GPU=1)], [ahead])) == is_stuck


def test_a_task_that_has_lent_its_cpu_back_holds_nothing():
    assert told(task(CPU=1), [node(1, free={"CPU": 1}, CPU=1)], [holder("task", 1, CPU=1)]) is None


def test_a_group_that_lost_a_node_cannot_spread_onto_those_that_it_has():
    lost = replace(group("STRICT_SPREAD", bundle(GPU=1)), placed_on=frozenset({"n1", "n2"}))
    assert told(lost, NODES)[0] == "too_few_nodes"


def test_work_in_a_group_waits_for_that_group_until_it_is_placed():
    names = {f"GPU_group_{GROUP}": 1, f"GPU_group_0_{GROUP}": 1, f"bundle_group_{GROUP}": 0.001}
    assert fit.waits_for_its_group(task(**names), NODES)
    placed = [node(1, **names | {f"bundle_group_{GROUP}": 1000})]
    assert not fit.waits_for_its_group(task(**names), placed)
    assert (
        "asks for 1 GPU in its placement group."
        in told(task(**names), placed, [holder("actor", 1, **names)])[1]
    )


def can_be_placed(strategy, bundles, free):
    for places in itertools.product(range(len(free)), repeat=len(bundles)):
        spread = len(set(places))
        if (strategy == "STRICT_PACK" and spread > 1) or (
            strategy == "STRICT_SPREAD" and spread < len(places)
        ):
            continue
        used = Counter()
        for place, each in zip(places, bundles, strict=True):
            used.update({(place, name): need for name, need in each.amounts})
        if all(need <= free[place][name] for (place, name), need in used.items()):
            return True
    return False


def test_against_a_search_of_every_placement():
    chance, stuck, named = random.Random(1), 0, 0
    for _ in range(1500):
        totals = [
            {"CPU": chance.randint(1, 6), "GPU": chance.randint(0, 4)} for _ in range(chance.randint(1, 3))
        ]
        held = [{name: chance.randint(0, most // 2) for name, most in each.items()} for each in totals]
        free = [
            {name: each[name] - taken[name] for name in each}
            for each, taken in zip(totals, held, strict=True)
        ]
        shapes = [
            bundle(CPU=chance.randint(1, 3), **{"GPU": 1} if chance.random() < 0.5 else {}) for _ in "ab"
        ]
        bundles, strategy = chance.choices(shapes, k=chance.randint(1, 4)), chance.choice(list(Strategy)).name
        nodes = [node(number, **each) for number, each in enumerate(totals)]
        holders = [holder("actor", number, **each) for number, each in enumerate(held)]
        found = told(group(strategy, *bundles), nodes, holders)
        if can_be_placed(strategy, bundles, free):
            assert not found
            continue
        stuck, named = stuck + 1, named + bool(found)
        if found and found[0] not in ("held", "fragmented"):
            assert not can_be_placed(strategy, bundles, totals)
    # A mix of shapes may fail to pack for a reason that none of the tests proves.
    assert stuck > 500 and named / stuck > 0.97
