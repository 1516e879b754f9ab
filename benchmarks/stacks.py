"""`rayvitals stacks` on a node with 64 workers, and what the agent spends on them while they are silent."""

import time

from benchmarks.measuring import compile_as_installed, cpu_seconds, spread
from tests.harness.cluster import Cluster, json_in
from tests.harness.waiting import wait_for

WORKERS, ROUNDS, WATCH_SECONDS = 64, 5, 30
JOB = f"""
import time
@ray.remote(num_cpus=0)
class Rollout:
    def run(self):
        time.sleep(3600)
actors = []
for _ in range({WORKERS} // 4):
    actors += [Rollout.remote() for _ in range(4)]
    ray.get([actor.__ray_ready__.remote() for actor in actors])
calls = [actor.run.remote() for actor in actors]
print("all started")
ray.get(calls)
"""


def main():
    compile_as_installed()
    with Cluster() as cluster:
        cluster.start(cpus=1)
        driver = cluster.popen(cluster.script(JOB))
        wait_for(lambda: "all started" in driver.output.read_text(), "the workers", 300)
        began_waiting, seconds = time.monotonic(), []
        for _ in range(ROUNDS):
            began = time.monotonic()
            answer = json_in(cluster.rayvitals("stacks", "--json").stdout)
            seconds.append(time.monotonic() - began)
            assert len(answer["groups"][-1]["processes"]) == WORKERS and answer["groups"][-1]["where"]
        print(f"rayvitals stacks, {WORKERS} workers: {spread(seconds, ' s')}")

        # By then the agent has begun its longer looks, which cost the most.
        time.sleep(max(0, began_waiting + 80 - time.monotonic()))
        (agent,) = cluster.agents()

        def used():
            times = agent.cpu_times()
            return cpu_seconds(agent.pid) + times.children_user + times.children_system

        before = used()
        time.sleep(WATCH_SECONDS)
        share = 100 * (used() - before) / WATCH_SECONDS
        print(f"agent and py-spy, looking as often as they may: {share:.2f}% of a core")


if __name__ == "__main__":
    main()
