"""The sbatch script on a real Slurm: two nodes on this machine, in a private network. Needs root."""

import os
import socket
import subprocess

import pytest

from checks.programs import ROOT, slurm
from tests.harness.cluster import Cluster
from tests.harness.waiting import wait_for

CONFIG = """
ClusterName=check
SlurmctldHost={host}(127.0.0.2)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
PluginDir={plugins}
StateSaveLocation={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=one NodeHostname={host} NodeAddr=127.0.0.2 Port=7001
NodeName=two NodeHostname={host} NodeAddr=127.0.0.2 Port=7002
PartitionName=all Nodes=ALL Default=YES State=UP
"""
PRELUDE = """
import ctypes, sys, time, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

ray.init()
here = ray.get_runtime_context().get_node_id()
(other,) = (node["NodeID"] for node in ray.nodes() if node["NodeID"] != here)
elsewhere = ray.remote(max_retries=0, scheduling_strategy=NodeAffinitySchedulingStrategy(other, False))
ray.get(elsewhere(lambda: None).remote())
print("running", flush=True)
"""
JOURNALS = "rayvitals/1/journals"
WORKS_FOR_EVER = "ray.get(elsewhere(lambda: time.sleep(600)).remote())"


@pytest.fixture
def cluster():
    root = slurm()
    (plugins,) = root.glob("usr/lib/*/slurm-wlm")
    with Cluster(env={"RAYVITALS": None}) as cluster:
        # With 127.0.0.1 alone, the resolver tells Slurm that this machine has no IPv4.
        subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
        config = cluster.folder / "slurm.conf"
        host = socket.gethostname().partition(".")[0]
        config.write_text(CONFIG.format(host=host, plugins=plugins, folder=cluster.folder))
        cluster.env |= {
            "SLURM_CONF": str(config),
            "PATH": f"{root}/usr/bin{os.pathsep}{cluster.env['PATH']}",
            "LD_LIBRARY_PATH": f"{plugins}{os.pathsep}{plugins.parent}",
            "RAY_HEAD_HOST": "127.0.0.2",
            "RAY_START_OPTIONS": "--num-cpus=1 --object-store-memory=100000000 --node-ip-address=127.0.0.2",
        }
        controller, node, step = (
            next(root.glob(f"usr/sbin/{name}*")) for name in ("slurmctld", "slurmd", "slurmstepd")
        )
        daemons = [cluster.popen([controller, "-D", "-i"])]
        for name in ("one", "two"):
            (cluster.folder / name).mkdir()
            daemons.append(cluster.popen([node, "-D", "-N", name, "-d", step]))

        def idle():
            assert all(each.poll() is None for each in daemons), [each.output.read_text() for each in daemons]
            return cluster.run(["sinfo", "-h", "-o", "%D %t"], check=False).stdout == "2 idle\n"

        wait_for(idle, "both nodes to be idle")
        yield cluster


def submit(cluster, code):
    (cluster.folder / "job.py").write_text(PRELUDE + code)
    script = ROOT / "deploy/slurm/ray-job.sbatch"
    sbatch = cluster.popen(["sbatch", "--wait", "--nodes=2", script, "python", "job.py"])
    output = cluster.folder / "slurm-1.out"

    def running():
        return sbatch.poll() is not None or (output.exists() and "running" in output.read_text())

    wait_for(running, "the job's command to run", 120)


def ending(cluster):
    """The job's exit code, and the diagnosis that ends its output."""

    def record():
        text = cluster.run(["scontrol", "show", "job", "1"]).stdout
        return None if "=RUNNING" in text or "=COMPLETING" in text else text

    code = wait_for(record, "the job to end", 120).partition(" ExitCode=")[2].split(":")[0]
    output = (cluster.folder / "slurm-1.out").read_text()
    print(output)
    assert len(list(cluster.folder.glob(f"{JOURNALS}/session_*/journal-*.jsonl"))) == 2
    wait_for(lambda: not cluster.processes("raylet") and not cluster.agents(), "Ray to be gone", 5)
    return int(code), output.partition("\n--- rayvitals")[2]


def only_root(cluster):
    diagnosis = ending(cluster)[1]
    assert diagnosis.count("Root cause: terminated") == 1
    assert "Also" not in diagnosis and "Other incidents" not in diagnosis
    return diagnosis.partition("Root cause: terminated")[2].split("\n")[1].strip()


def test_a_healthy_job_ends_with_no_failure(cluster):
    submit(cluster, "")
    code, diagnosis = ending(cluster)
    assert code == 0
    assert "No failure" in diagnosis
    assert cluster.explain(JOURNALS)["incidents"] == []


def test_a_crash_on_the_second_node_is_named(cluster):
    submit(cluster, "ray.get(elsewhere(lambda: ctypes.string_at(0)).remote())")
    code, diagnosis = ending(cluster)
    assert code == 1
    assert "native_crash" in diagnosis
    verdict = cluster.explain(JOURNALS)
    assert (verdict["cause"], verdict["incidents"][0]["host"]) == ("native_crash", "two")


def test_a_cancelled_job_still_ends_with_the_diagnosis(cluster):
    submit(cluster, WORKS_FOR_EVER)
    cluster.run(["scancel", "1"])
    assert only_root(cluster) == "The job was cancelled."


def test_a_job_out_of_time_still_ends_with_the_diagnosis(cluster):
    submit(cluster, WORKS_FOR_EVER)
    cluster.run(["scontrol", "update", "JobId=1", "EndTime=now+2"])
    assert only_root(cluster) == "The job reached its time limit."
