"""An idle agent, with OTLP on and scraped every 15 s, beside Ray's log monitor and process-exporter."""

import time
from statistics import fmean

import psutil

from benchmarks.measuring import compile_as_installed, cpu_seconds, program, ratios, spread
from tests.harness.cluster import Cluster
from tests.harness.otlp import OtlpReceiver
from tests.harness.waiting import free_port, wait_for

#: Together two minutes, since the agent does some things only once in that time.
SCRAPE_SECONDS, WINDOWS = 15, 8
#: By then the agent has loaded its client for the GCS, and has had its first look at each actor's stack.
SETTLE_SECONDS = 75
JOB = """
import ctypes
@ray.remote(max_retries=0)
def crash():
    ctypes.string_at(0)
ray.wait([crash.remote()])
@ray.remote
class Idle:
    pass
actors = [Idle.options(name=str(number), lifetime="detached").remote() for number in range(4)]
ray.get([actor.__ray_ready__.remote() for actor in actors])
"""


def cpu_with_helpers(process):
    """With the programs that it has run, such as py-spy. Linux gives their time in steps of 10 ms."""
    times = process.cpu_times()
    return cpu_seconds(process.pid) + times.children_user + times.children_system


def wake_ups(process):
    return sum(psutil.Process(each.id).num_ctx_switches().voluntary for each in process.threads())


def main():
    compile_as_installed()
    with Cluster() as cluster, OtlpReceiver(cluster.folder) as receiver:
        cluster.start(cpus=2, env={"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.http_endpoint})
        port, config = free_port(), cluster.folder / "exporter.yml"
        config.write_text("process_names: [{name: '{{.Comm}}', cmdline: [ray]}]")
        address = f"-web.listen-address=127.0.0.1:{port}"
        cluster.popen([program("prometheus-process-exporter"), f"-config.path={config}", address])
        cluster.drive(JOB)
        wait_for(lambda: receiver.spans() and receiver.logs() and receiver.metrics(), "every OTLP signal")
        wait_for(lambda: cluster.metric("rayvitals_workers") in (4, 5, 6), "the job's workers to end")
        watched = {
            "agent": cluster.agents()[0],
            "log monitor": cluster.processes("log_monitor.py")[0],
            "process-exporter": cluster.processes("prometheus-process-exporter")[0],
        }
        time.sleep(SETTLE_SECONDS)
        shares = {name: [] for name in watched}
        start, woken = time.monotonic(), {name: wake_ups(each) for name, each in watched.items()}
        for _ in range(WINDOWS):
            began, before = time.monotonic(), {name: cpu_with_helpers(each) for name, each in watched.items()}
            scrape = cluster.scrape()
            cluster.scrape(port)
            time.sleep(SCRAPE_SECONDS)
            for name, process in watched.items():
                shares[name].append(
                    100 * (cpu_with_helpers(process) - before[name]) / (time.monotonic() - began)
                )
        for name, process in watched.items():
            megabytes = sum(each.memory_info().rss for each in (process, *process.children())) / 1e6
            wakes = f"{(wake_ups(process) - woken[name]) / (time.monotonic() - start):.1f} wake-ups a second"
            print(f"{name}: {spread(shares[name], '% of a core', 3, fmean)}, {megabytes:.1f} MB, {wakes}")
        print(f"agent / log monitor: {spread(ratios(shares['agent'], shares['log monitor']), '', 3, fmean)}")
        series = [line for line in scrape.splitlines() if not line.startswith("#")]
        ours = sum(line.startswith("rayvitals_") for line in series)
        print(f"series: ours {ours}, Ray's {len(series) - ours}")


if __name__ == "__main__":
    main()
