"""Series and a runner for `promtool test rules`.

Samples are a minute apart, and promtool's clock starts at zero.
"""

import math
import subprocess

import yaml

from rayvitals.causes import Component
from rayvitals.events import PauseChanged, Process
from rayvitals.node import Node
from rayvitals.sinks.metrics.sink import Metrics
from tests.harness.boards import RULES
from tests.harness.paused_ranks import JOB, SESSION
from tests.harness.prometheus import program

A, B, C = "192.0.2.1", "192.0.2.2", "192.0.2.3"
HOSTS = {A: "node-a", B: "node-b", C: "node-c"}
ON_A = {"SessionName": "s", "ip": A, "host": "node-a"}
#: The minute at which things go wrong.
T = 60


def series(name, values, ip=A, **labels):
    labels = {"SessionName": "s", "ip": ip, "instance": f"{ip}:1", **labels}
    return foreign(f"rayvitals_{name}", values, **labels)


def foreign(name, values, **labels):
    matchers = ",".join(f'{key}="{value}"' for key, value in labels.items())
    return [{"series": f"{name}{{{matchers}}}", "values": values}]


def born(value, minute=T, lasts=30):
    return f"_x{minute} {value}x{lasts} stale"


def node(ip=A, values="1x120", **labels):
    return series("node_info", values, ip, **{"host": HOSTS[ip], **labels})


def incident(cause, ip=A, role="root", minute=T, lasts=30, **labels):
    timestamp = born(minute * 60, minute, lasts)
    return series("last_incident_timestamp_seconds", timestamp, ip, cause=cause, role=role, **labels)


def job_incident(cause, job="train-a", ip=A, name="i1", minute=T, lasts=10, later=0, count=1, **labels):
    """One incident's own series. An agent that exports it also exports `incident(cause)`."""
    usual = {"role": "root", "state": "failure", "team": "a", "node_id": "ab12", "job_id": "02000000"}
    labels = {**usual, "incident": name, "cause": cause, "ray_job": job, **labels}
    found = series("incident_timestamp_seconds", born(minute * 60 + later, minute, lasts), ip, **labels)
    if count > 1:
        found += series("incident_repeats", born(count - 1, minute, lasts), ip, incident=name)
    return found


def inits(ip, ok=0, failed=0, cause="device_init_failed", minute=T, lasts=30, **labels):
    found = series("device_init_seconds_count", born(ok, minute, lasts), ip, outcome="ok", **labels)
    if failed:
        count = born(failed, minute, lasts)
        found += series("device_init_failures_total", count, ip, cause=cause, device="0", **labels)
        found += incident(cause, ip, minute=minute, lasts=lasts, **labels)
    return found


def paused_ranks(ranks, lasts=30, per_node=1):
    """What real metrics sinks export for these ranks. They paused at T - 2."""
    places = range(math.ceil(len(ranks) / per_node))
    nodes = [Metrics(Node(SESSION, f"n{place}", f"192.0.2.{place + 1}", "")) for place in places]
    for rank, paused in enumerate(ranks):
        process = Process(
            life_id=f"life{rank}", pid=rank + 1, component=Component.WORKER, started=0, job_id=JOB
        )
        if paused:
            pause = paused.pause(rank, len(ranks), since=(T - 2) * 60)
            nodes[rank // per_node].handle([PauseChanged(time=T * 60, process=process, pause=pause)])
    found = []
    for metrics in nodes:
        for sample in (each for family in metrics.collect() for each in family.samples):
            if sample.name.startswith("rayvitals_collective_"):
                name = sample.name.removeprefix("rayvitals_")
                found += series(name, born(sample.value, lasts=lasts), **sample.labels)
    return found


def check_in_promtool(test, folder):
    path = folder / "case.yml"
    path.write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]}))
    done = subprocess.run([program("promtool"), "test", "rules", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
