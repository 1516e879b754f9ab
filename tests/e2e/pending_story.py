"""A submitted job that asks for what two nodes cannot give, beside work that only waits for its turn.

test_pending.py starts the nodes, and another job that holds every `slot`.
"""

import json
import os
import time
from pathlib import Path

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import (
    In,
    NodeLabelSchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)


@ray.remote(num_cpus=0)
class Worker:
    def ready(self):
        pass


@ray.remote(num_cpus=0)
def task(seconds=0):
    time.sleep(seconds)


def named(name, **options):
    return task.options(name=name, **options).remote()


ray.init()
folder = Path(os.environ["STORY_FOLDER"])
halves = placement_group([{"piece": 1}] * 2, "STRICT_SPREAD", name="halves")
small = placement_group([{"inner": 1}], name="small")
inside = {"resources": {"inner": 1}, "scheduling_strategy": PlacementGroupSchedulingStrategy(small)}
first = Worker.options(**inside).remote()
ray.get([halves.ready(), first.ready.remote()])

began = time.time()
healthy = [task.options(name="slow", resources={"slow": 1}).remote(600) for _ in range(4)]
nowhere = placement_group([{"node:192.0.2.9": 0.001, "wide": 1}], name="nowhere")
by_strategy = NodeLabelSchedulingStrategy({"zone": In("b")})
never = [
    named("typo", resources={"Wide": 1}),
    named("by_strategy", resources={"wide": 0.5}, scheduling_strategy=by_strategy),
    named("in_nowhere", resources={"wide": 1}, scheduling_strategy=PlacementGroupSchedulingStrategy(nowhere)),
    placement_group([{"wide": 1}] * 3, "STRICT_PACK", name="big"),
    placement_group([{"wide": 1}] * 3, "STRICT_SPREAD", name="three"),
]
if not ray.__version__.startswith("2.40."):
    never.append(named("by_selector", resources={"wide": 1}, label_selector={"zone": "in(b,c)"}))
later = [named("whole", resources={"piece": 2}), named("second", **inside)]
never.append(Worker.options(resources={"slot": 1}).remote())
(folder / "began.json").write_text(json.dumps(began))

# A queue that is as long at every look, and moves.
lane = []
while not (folder / "let go").exists():
    lane += [task.options(name="quick", resources={"lane": 1}).remote(0.2) for _ in range(10 - len(lane))]
    lane = ray.wait(lane)[1]
remove_placement_group(halves)
ray.kill(first)
ray.get(later)
while not (folder / "give up").exists():
    time.sleep(0.1)
ray.get(never[0], timeout=0.1)
