"""The real agent on a stand-in node: killed, frozen, stopped, late or doubled."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import psutil
import pytest
from prometheus_client import CollectorRegistry

from rayvitals.events import WorkerExited, WorkerSpawned
from rayvitals.plugin.supervisor import ALREADY_WATCHED, Supervisor
from tests.harness.stand_in import append
from tests.harness.waiting import wait_for

#: Ends the agent as a SIGKILL would, just after the first call of a method that passes a test.
DIE_AFTER = """
import os
from rayvitals.{module} import {owner} as owner
def dying(*args, real=owner.{method}, **options):
    result = real(*args, **options)
    if {test}:
        os._exit(9)
    return result
owner.{method} = dying
"""
EXITED = "any(type(event).__name__ == 'WorkerExited' for event in args[1])"


def test_kills_at_seeded_moments_lose_and_double_nothing(node):
    chance = random.Random(9)
    # Small, so that kills also fall around new copies.
    node.prelude = "from rayvitals.agent import checkpoint; checkpoint.TICK_BYTES = 1"
    node.start_agent()
    live, crashed, retired = [node.spawn() for _ in range(10)], [], []
    for _ in range(6):
        node.wait_for_metric("up")
        heard = node.metric("worker_exits_total")
        for _ in range(chance.randrange(3, 12)):
            live.append(node.spawn(chance.choice("AB")))
            end, ended = chance.choice([(node.crash, crashed), (node.retire, retired)])
            ended.append(live.pop(chance.randrange(len(live))))
            end(ended[-1])
        node.wait_for_metric("worker_exits_total", heard + chance.randrange(3))
        node.stop_agent(signal.SIGKILL)
        node.start_agent(wait=False)
    node.assert_accounts(crashed, retired)
    assert len(node.records(WorkerSpawned)) == len(live + crashed + retired)


@pytest.mark.parametrize(
    ("module", "owner", "method", "test"),
    [
        ("diagnosis.node.engine", "Diagnosis", "step", EXITED.replace("args[1]", "result")),
        ("sinks.metrics.sink", "Metrics", "handle", EXITED),
        ("sinks.journal.rotation", "JournalFiles", "append", "b'worker_exited' in args[2]"),
        ("sources.spool.source", "Spools", "_delete", "True"),
    ],
    ids=["before the checkpoint", "before the journal", "after the journal", "after deleting a spool"],
)
def test_a_kill_at_each_step_of_a_verdict_loses_and_doubles_nothing(node, module, owner, method, test):
    node.prelude = DIE_AFTER.format(module=module, owner=owner, method=method, test=test)
    node.start_agent()
    node.crash(worker := node.spawn())
    assert node.agent.wait(30) == 9
    node.stop_agent(signal.SIGKILL)
    node.prelude = "from rayvitals.sources.spool import source; source.SWEEP_SECONDS = 0.2"
    node.start_agent()
    node.retire(later := node.spawn())
    node.assert_accounts([worker], [later])
    wait_for(lambda: not any(node.spools.iterdir()), "the spools to be deleted")


def test_a_frozen_agent_catches_up(node):
    node.start_agent()
    early = node.spawn()
    node.wait_for_metric("workers")
    node.agent.suspend()
    crashed, retired = [early, node.spawn()], [node.spawn()]
    for worker in crashed:
        node.crash(worker)
    node.retire(retired[0])
    node.agent.resume()
    node.assert_accounts(crashed, retired)


def test_a_late_agent_misses_nothing(node):
    node.crash(crashed := node.spawn())
    node.retire(retired := node.spawn())
    node.spawn()
    node.start_agent()
    node.assert_accounts([crashed], [retired])
    assert node.metric("workers") == 1


def test_an_agent_that_is_told_to_stop_leaves_the_rest_to_the_next(node):
    node.start_agent()
    workers = [node.spawn(), node.spawn()]
    workers[1].spool = node.spare / workers[1].spool.name.replace("_0.", "_1.")
    node.note(workers[1], "named", name="Spared")
    node.crash(workers[0])
    node.stop_agent(signal.SIGTERM)
    assert workers[1].spool.exists()
    node.crash(workers[1])
    node.start_agent()
    node.assert_accounts(workers)


def test_torn_last_records_are_passed_over(node):
    node.start_agent()
    first, second = node.spawn(), node.spawn()
    node.crash(first)
    node.assert_accounts([first])
    node.stop_agent(signal.SIGKILL)
    for path in (node.checkpoint, second.spool, *node.logs.glob("rayvitals/journal-*")):
        append(path, '{"kind": "exi')
    node.start_agent()
    node.crash(second)
    node.assert_accounts([first, second])
    assert node.metric("dropped_total", kind="spool_record") == 1


def test_a_checkpoint_of_rubbish_does_not_keep_the_agent_down(node):
    worker = node.spawn()
    node.checkpoint.write_text('{"state": {}, "metrics": 5, "cursors": {"raylet.out": 1}}\n')
    node.start_agent()
    node.crash(worker)
    node.assert_accounts([worker])


def test_a_second_agent_leaves_the_node_to_the_first(node):
    node.start_agent()
    command = [sys.executable, "-m", "rayvitals.agent"]
    second = subprocess.run(command, env=node.agent_env(), capture_output=True, timeout=60)
    assert (second.returncode, second.stdout) == (ALREADY_WATCHED, b"exit 75\n")
    assert node.spare.is_dir()


def test_the_supervisor_restarts_a_crashed_agent_and_ends_with_the_node(node, monkeypatch):
    for name, value in node.agent_env().items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(node.session_dir)
    monkeypatch.setenv("RAYVITALS_STATE_DIR", "state")
    (node.session_dir / "queue.py").write_text("raise SystemExit('a file of the user was imported')")
    flags = {"session_name": node.session_dir.name, "session_dir": str(node.session_dir)}
    supervisor = Supervisor(flags | {"node_id": node.id, "node_ip_address": "127.0.0.1"})
    registry = CollectorRegistry()
    supervisor.register(SimpleNamespace(REGISTRY=registry))
    thread = threading.Thread(target=supervisor.run, daemon=True)
    thread.start()

    def value(name):
        labels = {"SessionName": node.session_dir.name, "ip": "127.0.0.1"}
        return registry.get_sample_value(f"rayvitals_{name}", labels)

    try:
        wait_for(lambda: value("up"), "the agent")
        (agent,) = [child for child in psutil.Process().children() if "rayvitals.agent" in child.cmdline()]
        agent.send_signal(signal.SIGABRT)
        node.retire(node.spawn())
        wait_for(lambda: value("worker_spawns_total") and value("up"), "the next agent")
    finally:
        node.end(node.raylet_pid, signal.SIGKILL)
        thread.join(30)
    assert not thread.is_alive()
    assert not node.spare.exists()
    assert "Fatal Python error: Aborted" in (node.logs / f"rayvitals/agent-{node.id}.err").read_text()
    assert node.incidents(node.session_dir / "state" / node.session_dir.name)
    assert "node_lost" in [incident.cause for incident in node.incidents()]


@pytest.mark.parametrize("mishap", ["lost", "outdated", "unreadable"])
def test_without_a_usable_checkpoint_nothing_is_reported_twice(node, mishap):
    node.env |= {"RAYVITALS_DISABLE": "exit_status,kernel,devices"}
    node.start_agent()
    crashed, retired, meanwhile, later = workers = [node.spawn(f"Class{number}") for number in range(4)]
    node.wait_for_metric("workers", len(workers))
    early = node.checkpoint.read_bytes()
    node.crash(crashed)
    node.retire(retired)
    node.assert_accounts([crashed], [retired])
    wait_for(lambda: not crashed.spool.exists(), "its spool to be deleted")
    node.stop_agent(signal.SIGKILL)
    node.checkpoint.unlink()
    if mishap != "lost":
        node.checkpoint.write_bytes(early if mishap == "outdated" else b"rubbish\n")
        os.utime(node.checkpoint, (time.time() - 60,) * 2)
    node.crash(meanwhile)
    node.start_agent()
    node.crash(later)

    wait_for(lambda: len(node.records(WorkerExited)) >= len(workers), "the exits")
    assert sorted(each.process.pid for each in node.records(WorkerExited)) == sorted(w.pid for w in workers)
    wait_for(lambda: len(node.incidents()) >= 3, "the incidents")
    assert [(each.cause, each.count) for each in node.incidents()] == [("native_crash", 1)] * 3
    node.wait_for_metric("worker_exits_total", 2)
    assert (node.metric("workers"), node.metric("dropped_total", kind="checkpoint")) == (0, 1)


def test_a_checkpoint_that_a_cleaner_deletes_is_written_again(node):
    node.start_agent()
    node.checkpoint.unlink()
    node.spawn()
    wait_for(node.checkpoint.exists, "a new checkpoint")
