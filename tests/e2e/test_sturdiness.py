"""Real Ray, with our agent or its surroundings failing while a job crashes its workers."""

import random
import socket
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from rayvitals.events import WorkerExited
from tests.harness.cluster import Cluster
from tests.harness.waiting import free_port, wait_for

ROUNDS = 5
JOB = f"""
import ctypes, os, pathlib, time

@ray.remote(max_retries=1)
def square(number):
    mark = pathlib.Path(FOLDER, f"crashed-{{number}}")
    if not mark.exists():
        mark.write_text(str(os.getpid()))
        ctypes.string_at(0)
    return number**2

FOLDER, squares = os.getcwd(), []
for number in range({ROUNDS}):
    while not os.path.exists(f"go-{{number}}"):
        time.sleep(0.02)
    squares.append(ray.get(square.remote(number)))
    pathlib.Path(f"done-{{number}}").touch()
print(f"squares: {{squares}}")
"""


def test_killing_and_freezing_the_agent_harms_no_job_and_loses_no_incident():
    chance, counters = random.Random(9), {}
    with Cluster() as cluster:
        cluster.start(cpus=2)
        wait_for(
            lambda: cluster.metric("rayvitals_up") and cluster.metric("ray_node_cpu_count"), "metrics", 60
        )

        def scraped(condition):
            """Every wait scrapes: Ray's own metrics must be there, and no counter of ours may fall."""
            lines = cluster.scrape().splitlines(keepends=True)
            assert any(line.startswith("ray_") for line in lines)
            ours = "".join(line for line in lines if line.startswith("rayvitals_") and "_total{" in line)
            samples = [sample for family in text_string_to_metric_families(ours) for sample in family.samples]
            now = {(sample.name, *sorted(sample.labels.items())): sample.value for sample in samples}
            assert [key for key, value in counters.items() if now.get(key, 0) < value] == []
            counters.update(now)
            return condition()

        def wait(condition, what):
            return wait_for(lambda: scraped(condition), what, 60)

        moments = {
            "before the crash": lambda number: True,
            "at the crash": lambda number: (cluster.folder / f"crashed-{number}").exists(),
            "at the verdict": lambda number: sum(i.count for i in cluster.incidents()) > number,
        }
        plan = [
            *(("kill", moment) for moment in moments),
            *(("suspend", moment) for moment in list(moments)[:2]),
        ]
        job, killed = cluster.popen(cluster.script(JOB)), set()
        for number, (harm, moment) in enumerate(chance.sample(plan, ROUNDS)):
            (agent,) = wait(
                lambda: cluster.metric("rayvitals_up") and set(cluster.agents()) - killed, "an agent"
            )
            (cluster.folder / f"go-{number}").touch()
            wait(lambda: moments[moment](number), moment)  # noqa: B023
            getattr(agent, harm)()
            wait((cluster.folder / f"done-{number}").exists, "the job to carry on")
            agent.resume() if harm == "suspend" else killed.add(agent)

        assert job.wait(60) == 0
        assert f"squares: {[number**2 for number in range(ROUNDS)]}" in job.output.read_text()
        pids = [int(mark.read_text()) for mark in cluster.folder.glob("crashed-*")]
        wait(lambda: cluster.metric("rayvitals_worker_exits_total", outcome="failed") == ROUNDS, "the exits")
        assert [cluster.exit_of(pid).cause for pid in pids] == ["native_crash"] * ROUNDS
        assert set(Counter(end.process.pid for end in cluster.records(WorkerExited)).values()) == {1}
        assert sum(incident.count for incident in cluster.incidents()) == ROUNDS
        assert cluster.metric("rayvitals_incidents_total") == ROUNDS


ROUGH_JOB = """
import ctypes, glob, os, random, sys

@ray.remote(max_retries=1)
def square(number):
    if not os.path.exists(f"crashed-{number}"):
        open(f"crashed-{number}", "w").close()
        session = os.path.join(os.environ["RAY_TMPDIR"], "ray/session_latest")
        if number == 0:
            os.write(1, b"step 1 loss 0.5\\n" * 1_000_000 + random.randbytes(1 << 20) + b"x" * (4 << 20))
        elif number == 1:
            os.truncate(f"{session}/logs/raylet.out", 0)
            for path in glob.glob(f"{session}/logs/*{os.getpid()}.*"):
                os.unlink(path)
        else:
            (spool,) = glob.glob(f"{session}/rayvitals/spool/*_{os.getpid()}_*")
            with open(spool, "a") as file:
                file.write('{"kind": "err')
        ctypes.string_at(0)
    return number**2

# One string, or the flood that Ray forwards can land between the parts.
print(f"squares: {[ray.get(square.remote(number)) for number in range(3)]}", file=sys.stderr)
"""
#: The state folder is a disk with no room at all.
FULL_DISK = 'mount -t tmpfs -o size=4k none state && echo >state/filling && exec "$@"'


def test_a_full_disk_a_dead_endpoint_a_stalled_scraper_and_rough_logs_harm_no_job():
    with Cluster() as cluster:
        (cluster.folder / "state").mkdir()
        # Ours, since one stalled scraper blocks Ray's own port with or without us.
        port = free_port()
        env = {"RAYVITALS_STATE_DIR": str(cluster.folder / "state"), "RAYVITALS_PORT": str(port)}
        env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{free_port()}"
        cluster.start(cpus=1, env=env, prefix=["unshare", "--mount", "sh", "-c", FULL_DISK, "sh"])
        wait_for(lambda: cluster.metric("rayvitals_up", port), "metrics", 60)
        with socket.create_connection(("127.0.0.1", port)) as stalled:
            stalled.sendall(b"GET /metr")
            assert "squares: [0, 1, 4]" in cluster.drive(ROUGH_JOB)
            wait_for(lambda: cluster.metric("rayvitals_incidents_total", port) == 3, "the crashes")
            for source in ("state_dir", "otel_logs"):
                broken = {"source": source, "state": "broken"}
                wait_for(lambda b=broken: cluster.metric("rayvitals_source_state", port, **b), source, 60)
            wait_for(lambda: cluster.metric("ray_node_cpu_count"), "Ray's own metrics", 60)
        wait_for(lambda: sum(incident.count for incident in cluster.incidents()) == 3, "the journal")
        assert {incident.cause for incident in cluster.incidents()} == {"native_crash"}
