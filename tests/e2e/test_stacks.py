"""`rayvitals stacks`, and what `explain` says of a job that hangs outside any collective."""

import signal

import psutil
import pytest

from rayvitals.events import JobChanged, Standstill
from tests.harness.cluster import NEWEST, OLDEST, Cluster, exhaustive, json_in
from tests.harness.two_nodes import HEAD_IP, OTHER_IP, SecondHost
from tests.harness.waiting import wait_for

ROLLOUT = """
import ctypes, os, subprocess, sys, time
import ray

@ray.remote(num_cpus=1)
class Rollout:
    def run(self, rank):
        password = "hunter" + "2"
        os.environ.update(MASTER_ADDR="192.0.2.1", MASTER_PORT="1", WORLD_SIZE="4", RANK=str(rank))
        if rank == 0:
            subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        if rank == 3:
            ctypes.PyDLL(None).sleep(600)  # holds the GIL
        time.sleep(600)  # waits

ray.init()
actors = [Rollout.options(resources={node: 1}).remote() for node in sys.argv[1]]
ray.get([actor.run.remote(rank) for rank, actor in enumerate(actors)])  # gathers
"""

TRAIN = """
import time
from ray.train import ScalingConfig
from ray.train.torch import TorchTrainer
def loop():
    time.sleep(600)
TorchTrainer(loop, scaling_config=ScalingConfig(num_workers=2)).fit()
"""


def line(comment):
    number = next(number for number, text in enumerate(ROLLOUT.splitlines(), 1) if text.endswith(comment))
    return f"rollout.py:{number}"


def stacks(cluster, *arguments, **options):
    return json_in(cluster.rayvitals("stacks", "--json", *arguments, **options).stdout)


def at(answer, comment):
    groups = [group for group in answer["groups"] if f"{line(comment)} in" in (group["where"] or "")]
    return [process for group in groups for process in group["processes"]]


def standing(cluster, comment):
    return {each.process.pid for each in cluster.records(Standstill) if f"{line(comment)} in" in each.where}


@pytest.fixture(scope="class")
def full():
    """Two nodes, on which the job `nightly` holds every CPU."""
    with Cluster(env={"RAYVITALS_HANG_SECONDS": "4"}) as cluster:
        SecondHost(cluster).start_nodes(cpus=2)
        (cluster.folder / "rollout.py").write_text(ROLLOUT)
        cluster.job = [cluster.bin / "ray", "job"]
        cluster.api = {"RAY_ADDRESS": "http://127.0.0.1:8265"}
        submit = ["submit", "--no-wait", "--submission-id=nightly", "--", "python"]
        command = [*cluster.job, *submit, cluster.folder / "rollout.py", "aabb"]
        wait_for(lambda: not cluster.run(command, cluster.api, check=False).returncode, "the job API", 90)
        wait_for(lambda: len(standing(cluster, "waits") | standing(cluster, "GIL")) == 4, "the ranks", 120)
        yield cluster


class TestOnTwoNodes:
    def test_the_odd_rank_comes_first_on_a_cluster_with_no_free_cpu(self, full):
        stopped = psutil.Process(min(standing(full, "waits")))
        stopped.suspend()
        answer = stacks(full, "--cluster", "--job", "nightly")
        assert stopped.status() == psutil.STATUS_STOPPED
        stopped.resume()
        first, sizes = answer["groups"][0], [len(group["processes"]) for group in answer["groups"]]
        (odd,) = first["processes"]
        assert f"{line('GIL')} in " in first["stack"][0] and sizes == sorted(sizes)
        assert (odd["rank"], odd["node"], odd["host"], odd["holds_gil"]) == (3, OTHER_IP, "node-b", True)
        others = at(answer, "waits")
        assert [(each["rank"], each["node"]) for each in others] == [
            (0, HEAD_IP),
            (1, HEAD_IP),
            (2, OTHER_IP),
        ]
        assert [each["pid"] for each in others if each["state"] == "stopped"] == [stopped.pid]
        assert [each["kind"] for each in at(answer, "gathers")] == ["driver"]
        (child,) = [g["processes"][0] for g in answer["groups"] if g["stack"] == ["<string>:1 in <module>"]]
        assert (child["kind"], child["parent_pid"]) == ("child", others[0]["pid"])
        assert "hunter2" not in str(answer) and not answer["unread_nodes"] and not answer["problems"]

    def test_one_node_answers_for_itself_even_after_its_agent_was_killed(self, full):
        old = full.agents()
        for agent in old:
            agent.kill()
        wait_for(lambda: len(set(full.agents()) - set(old)) == 2, "new agents")
        wait_for(lambda: not stacks(full)["problems"], "an agent's answer")
        text = full.rayvitals("stacks").stdout
        assert f"2 processes at {full.folder}/{line('waits')} in " in text
        assert "rank 1, Rollout.run (worker), job nightly, sleeping" in text
        assert "node-b" not in text and "raylet" not in text and "dashboard" not in text

    def test_an_unknown_job_is_refused_with_the_known_ones(self, full):
        done = full.rayvitals("stacks", "--job", "weekly", check=False)
        assert done.returncode == 2 and "These jobs have some: nightly." in done.stdout

    def test_explain_says_where_the_job_stands_and_where_it_was_stopped(self, full):
        wait_for(lambda: standing(full, "gathers"), "the driver to be noted")
        said = f"on node-b had been at {line('GIL')} for "
        running = full.explain("--cluster", "--job", "nightly")
        assert (running["cause"], running["incidents"]) == ("none", [])
        assert said in running["notes"][0]["text"]
        full.run([*full.job, "stop", "nightly"], full.api)
        wait_for(lambda: "stopped" in [each.status for each in full.records(JobChanged)], "the job's end")
        (note,) = full.explain("--cluster", "--job", "nightly")["notes"]
        assert note["text"].startswith("Job nightly was stopped. Rank 3 ") and said in note["text"]

    @pytest.mark.exhaustive
    def test_an_interrupted_job_is_told_where_it_stood(self, full):
        # It holds every CPU, unless the test before this one has run.
        full.run([*full.job, "stop", "nightly"], full.api)
        earlier = standing(full, "waits")
        driver = full.popen([full.bin / "python", "rollout.py", "b"], {"RAY_ADDRESS": full.address})
        wait_for(lambda: standing(full, "waits") - earlier, "the worker to be noted", 60)
        driver.send_signal(signal.SIGINT)
        job = full.incident(cause="interrupted").job_id
        driver.wait(60)
        root = full.explain("--cluster", "--job", job)["incidents"][0]
        assert root["cause"] == "interrupted" and f"had been at {line('waits')} for " in root["summary"]
        assert line("waits") in root["where"] and line("waits") in root["advice"]


@pytest.mark.parametrize(
    ("bin_dir", "env", "problem"),
    [
        exhaustive(OLDEST, {}, None, id="oldest-ray"),
        exhaustive(NEWEST, {"RAYVITALS": None}, "No agent answered", id="no-plugin"),
    ],
)
def test_a_driver_that_starts_its_own_ray(bin_dir, env, problem):
    with Cluster(bin_dir, env) as cluster:
        start = 'ray.init(num_cpus=2, resources={"a": 2}, object_store_memory=100_000_000)'
        (cluster.folder / "rollout.py").write_text(ROLLOUT.replace("ray.init()", start))
        cluster.popen([cluster.bin / "python", "rollout.py", "aa"])

        def both_wait():
            done = cluster.rayvitals("stacks", "--json", check=False)
            return not done.returncode and len(at(json_in(done.stdout), "waits")) == 2

        wait_for(both_wait, "the workers", 90)
        for answer in (stacks(cluster), stacks(cluster, "--cluster")):
            processes = [process for group in answer["groups"] for process in group["processes"]]
            (driver,) = at(answer, "gathers")
            assert [each["job_id"] for each in at(answer, "waits")] == [driver["job_id"]] * 2
            assert sorted(each["kind"] for each in processes if each["kind"] != "worker") == [
                "child",
                "driver",
            ]
            assert [problem in each for each in answer["problems"]] == [True] * bool(problem)


@pytest.mark.exhaustive
def test_the_summary_of_a_terminated_train_run_says_where_its_ranks_stood():
    with Cluster(env={"RAYVITALS_HANG_SECONDS": "4"}) as cluster:
        run = cluster.popen([cluster.bin / "rayvitals", "run", "--", *cluster.script(TRAIN)])

        def noted():
            return {each.rank for each in cluster.records(Standstill) if each.where.endswith(":8 in loop")}

        wait_for(lambda: noted() == {0, 1}, "both ranks", 150)
        (ranks,) = [group for group in stacks(cluster)["groups"] if "job0.py:8" in (group["where"] or "")]
        assert [each["rank"] for each in ranks["processes"]] == [0, 1]
        run.terminate()
        run.wait(60)
        summary = " ".join(run.output.read_text().partition("rayvitals: terminated")[2].split())
        assert "had been at job0.py:8 for" in summary and "One other process was there too." in summary
