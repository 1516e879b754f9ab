"""The real agent on a stand-in node whose disk, logs, clock, peers or own parts fail."""

import os
import random
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager

import pytest

from rayvitals.events import SourceChanged
from tests.harness.stand_in import StandInNode, append
from tests.harness.waiting import free_port, wait_for
from tests.sinks.otel.test_sink import Endpoint

RAISING = """
from rayvitals.{0} import {1}
def raising(*args):
    raise RuntimeError("injected")
{1}.{2} = raising
"""
#: Opening the state folder blocks, as on a dead NFS mount, until the session holds a file named `back`.
HANGING = """
import os, time
def hanging(*args, real=os.makedirs, **options):
    while not os.path.exists(os.environ["RAYVITALS_SESSION_DIR"] + "/back"):
        time.sleep(0.05)
    real(*args, **options)
os.makedirs = hanging
from rayvitals.sinks.journal import sink
sink.HUNG_SECONDS = 0.1
"""
STEPPING = """
import os, time
time.time = lambda real=time.time: real() + int(os.readlink(os.environ["RAYVITALS_SESSION_DIR"] + "/step"))
"""


@contextmanager
def small_disk(folder):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder]).returncode:
        pytest.skip("mounting a tmpfs needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def remount(folder, mode):
    """Without the present options, which name an owner that a user namespace does not know."""
    subprocess.run(["mount", "--options-mode=ignore", "-o", f"remount,{mode}", folder], check=True)


def test_a_full_disk_is_reported_and_loses_nothing(tmp_path):
    with small_disk(tmp_path), StandInNode(tmp_path) as node:
        node.start_agent()
        before = node.spawn()
        node.wait_for_metric("workers")
        assert not append(tmp_path / "filling", bytes(2**20))
        # No log of Ray's can say that these started: only the spare spool does.
        workers = [before, *(node.spawn() for _ in range(5))]
        for worker in workers:
            node.crash(worker)
        node.wait_for_metric("incidents_total", len(workers))
        node.wait_for_metric("source_state", source="journal", state="broken")
        (tmp_path / "filling").unlink()
        node.assert_accounts(workers)
        wait_for(
            lambda: b"native_crash" in node.checkpoint.read_bytes().partition(b"metrics")[0], "a new copy"
        )
        node.stop_agent(signal.SIGKILL)
        node.start_agent()
        node.assert_accounts(workers)


def test_a_read_only_disk_is_reported_and_loses_nothing(tmp_path):
    with small_disk(tmp_path), StandInNode(tmp_path) as node:
        node.crash(first := node.spawn())
        remount(tmp_path, "ro")
        node.start_agent()
        node.crash(second := node.spawn())
        node.wait_for_metric("incidents_total", 2)
        node.wait_for_metric("source_state", source="journal", state="broken")
        remount(tmp_path, "rw")
        node.assert_accounts([first, second])


def test_a_hung_state_folder_holds_up_nothing_even_across_a_kill(node, tmp_path):
    node.env["RAYVITALS_STATE_DIR"], node.prelude = str(tmp_path / "state"), HANGING
    node.start_agent()
    node.crash(worker := node.spawn())
    node.assert_accounts([worker])
    node.wait_for_metric("source_state", source="state_dir", state="broken")
    node.stop_agent(signal.SIGKILL)
    node.start_agent()
    (node.session_dir / "back").touch()
    node.assert_accounts([worker], folder=tmp_path / "state" / node.session_dir.name)


@pytest.mark.parametrize("fault", ["down", "slow", "refusing"])
def test_an_otlp_endpoint_that_returns_gets_each_worker_once(node, fault):
    with Endpoint() as endpoint:
        node.env["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"http://127.0.0.1:{endpoint.server_address[1]}/"
        node.env |= {
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "20" if fault == "slow" else "1",
        }
        endpoint.status = 503 if fault == "refusing" else 200
        if fault == "slow":
            endpoint.answers.clear()
        if fault != "down":
            endpoint.start()
        node.start_agent()
        node.crash(crashed := node.spawn())
        node.retire(retired := node.spawn())
        node.assert_accounts([crashed], [retired])
        if fault != "slow":
            node.wait_for_metric("source_state", source="otel_spans", state="broken")
        if fault == "down":
            endpoint.start()
        endpoint.status = 200
        endpoint.answers.set()
        wait_for(lambda: len(endpoint.spans) >= 4, "the spans")
        node.stop_agent(signal.SIGTERM)
        endpoint.shutdown()
    assert sorted(span.name for span in endpoint.spans) == ["ray.worker"] * 2 + ["ray.worker.start"] * 2


def test_stalled_scrapers_hold_up_nothing(node):
    port = free_port()
    node.env["RAYVITALS_PORT"] = str(port)
    node.start_agent(wait=False)
    node.spawn()
    wait_for(lambda: node.records(SourceChanged), "the agent")
    stalled = [socket.create_connection(("127.0.0.1", port)) for _ in range(40)]
    for connection in stalled:
        connection.sendall(b"GET /metr")
    node.crash(node.spawn())
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    wait_for(
        lambda: b'reason="native_crash"} 1.0' in opener.open(f"http://127.0.0.1:{port}/metrics").read(), "it"
    )
    for connection in stalled:
        connection.close()


def rotate(path):
    path.rename(f"{path}.1")
    path.touch()


@pytest.mark.parametrize("upset", [rotate, lambda path: os.truncate(path, 0), os.unlink])
def test_logs_that_are_rotated_truncated_or_deleted_lose_no_exit(node, upset):
    node.start_agent()
    crashed, retired = node.spawn(), node.spawn()
    node.wait_for_metric("worker_start_seconds_count", 2)
    for path in [path for path in node.logs.iterdir() if path.is_file()]:
        upset(path)
    node.crash(crashed)
    node.retire(retired)
    node.crash(later := node.spawn())
    node.assert_accounts([crashed, later], [retired])


def test_a_spool_folder_that_was_deleted_is_followed_when_it_returns(node):
    node.prelude = "from rayvitals.sources.spool import source; source.SWEEP_SECONDS = 0.2"
    node.start_agent()
    node.spools.rmdir()
    worker = node.spawn()
    node.note(worker, "named", dropped=7)
    node.wait_for_metric("dropped_total", 7, kind="spool_record")


def test_floods_binary_and_endless_lines_hide_no_crash(node):
    node.start_agent()
    noises = (b"step 1 loss 0.5\n" * 2_500_000, random.Random(0).randbytes(1 << 21), b"x" * (1 << 22))
    workers = [node.spawn() for _ in noises]
    node.wait_for_metric("workers", len(workers))
    node.agent.suspend()
    for worker, noise in zip(workers, noises, strict=True):
        append(worker.err, noise)
        append(worker.core_log, noise[: 1 << 21])
        node.crash(worker)
    node.agent.resume()
    node.assert_accounts(workers)
    assert node.metric("dropped_total", kind="output_bytes") > 0
    assert not node.metric("source_state", state="broken")


@pytest.mark.parametrize("step", [-400, 400])
def test_a_clock_step_ends_no_life_and_delays_no_verdict(node, step):
    link = node.session_dir / "step"
    link.symlink_to("0")
    node.prelude, node.clock = STEPPING, lambda: time.time() + int(os.readlink(link))
    node.start_agent()
    old = node.spawn()
    node.wait_for_metric("workers")
    (node.session_dir / "next").symlink_to(str(step))
    os.replace(node.session_dir / "next", link)
    new, _survivor = node.spawn(), node.spawn()
    node.crash(old)
    node.assert_accounts([old])
    node.stop_agent(signal.SIGKILL)
    node.start_agent()
    node.crash(new)
    node.assert_accounts([old, new])
    assert node.metric("workers") == 1


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("worker_output", ("sources.output.source", "WorkerOutput", "poll")),
        ("ray_logs", ("sources.ray_logs.source", "RayLogs", "poll")),
        ("probe", ("sources.spool.source", "Spools", "__init__")),
        ("oom_counters", ("sources.kernel.oom_counters", "OomCounters", "wait_seconds")),
        ("console", ("sinks.console", "Console", "handle")),
    ],
)
def test_a_part_that_raises_is_broken_and_the_others_still_find_the_cause(node, name, part):
    node.prelude = RAISING.format(*part)
    node.start_agent()
    node.crash(worker := node.spawn())
    node.assert_accounts([worker])
    node.wait_for_metric("source_state", source=name, state="broken")


def test_a_ray_without_our_hook_or_its_log_is_unavailable_not_broken(node):
    node.raylet_log.write_text("the log of a Ray that we do not know\n")
    node.raylet_log = node.logs / "elsewhere"
    node.start_agent()
    worker = node.spawn()
    node.note(worker, "hook_missing", text="ray._private.worker.connect")
    for source in ("probe", "ray_logs"):
        node.wait_for_metric("source_state", source=source, state="unavailable")
    node.crash(worker)
    node.assert_accounts([worker])


def test_without_inotify_and_pidfds_the_verdicts_are_the_same(node):
    node.prelude = (
        "import os; del os.pidfd_open\n"
        "from rayvitals.sources.files import folder_watch; folder_watch._watch = lambda folder: None"
    )
    for number in range(2000):
        (node.logs / f"runtime_env_setup-{number}.log").touch()
    node.start_agent()
    crashed, retired = node.spawn(), node.spawn()
    node.wait_for_metric("workers", 2)
    node.crash(crashed)
    node.retire(retired)
    node.retire(brief := node.spawn())
    node.assert_accounts([crashed], [retired, brief])


def test_with_few_descriptors_every_worker_is_still_watched(node):
    node.prelude = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (140, 140))"
    node.start_agent()
    workers = [node.spawn() for _ in range(150)]
    node.wait_for_metric("worker_start_seconds_count", len(workers))
    node.crash(workers[-1])
    node.retire(workers[0])
    node.assert_accounts(workers[-1:], workers[:1])


def test_a_death_whose_spool_a_cleaner_deleted_is_not_taken_for_a_sigkill(node):
    node.env |= {"RAYVITALS_DISABLE": "exit_status,kernel,devices"}
    node.start_agent()
    cleaned, intact = node.spawn("Cleaned"), node.spawn("Intact")
    node.wait_for_metric("workers", 2)
    for worker in (cleaned, intact):
        node.note(worker, "named", dropped=1)
    node.wait_for_metric("dropped_total", 2, kind="spool_record")
    cleaned.spool.unlink()
    for worker in (cleaned, intact):
        node.kill(worker)
    wait_for(lambda: len(node.incidents()) == 2, "both verdicts")
    assert {each.pid: each.cause for each in node.incidents()} == {
        cleaned.pid: "unknown",
        intact.pid: "killed",
    }
    node.wait_for_metric("dropped_total", kind="spool")
