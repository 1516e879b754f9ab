"""A million worker lives through the real loop, diagnosis, checkpoint, metrics and journal."""

import time

import psutil

from rayvitals import facts, journal
from rayvitals.agent.checkpoint import Checkpoint
from rayvitals.agent.loop import Loop
from rayvitals.causes import Component
from rayvitals.diagnosis.node.engine import Diagnosis
from rayvitals.diagnosis.node.state import Moment
from rayvitals.events import IncidentReported
from rayvitals.node import Node
from rayvitals.sinks.journal.sink import JournalSink
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.system.private_files import Folder
from tests.harness.waiting import wait_for

LIVES, A_TURN, CRASH_EVERY, PIDS = 1_000_000, 500, 100, 60_000
NODE = Node("session", "ab" * 28, "127.0.0.1", "host", raylet_pid=1)


def life(number, now):
    about = {"source": "ray_logs", "pid": 2 + number % PIDS, "worker_id": f"{number:056x}"}
    yield facts.ProcessStarted(**about, time=now - 0.9, component=Component.WORKER)
    yield facts.Registered(**about, time=now - 0.5, job_id=f"{number // 10_000:08x}")
    if number % CRASH_EVERY:
        idle = {
            "exit_type": facts.ExitType.INTENDED_SYSTEM_EXIT,
            "detail": "Worker exits because it was idle",
        }
        yield facts.SaidGoodbye(**about, **idle, time=now - 0.1)
        yield facts.ProcessEnded(**about, time=now, exit_code=0)
    else:
        yield facts.ProcessEnded(**about, time=now, signal="SIGSEGV")


def test_a_million_lives_are_each_counted_once_in_flat_memory(tmp_path):
    now, metrics, memory, began = 1.8e9, Metrics(NODE), [], time.process_time()
    sink = JournalSink(NODE, lambda: Folder.open(tmp_path), "journal")
    with Folder.open(tmp_path) as folder:
        checkpoint = Checkpoint(folder, NODE.node_id)
        loop = Loop(
            [], Diagnosis(NODE, 60), metrics, [sink], checkpoint, lambda _: None, lambda: Moment(now, now)
        )
        for first in range(0, LIVES, A_TURN):
            now += 1
            loop.tick([fact for number in range(first, first + A_TURN) for fact in life(number, now)])
            # This is far faster than a real node, and would overrun the journal's backlog.
            if first % (10 * A_TURN) == 0:
                sink.flush()
                wait_for(sink.is_settled, "the journal")
            if (first + A_TURN) % (LIVES // 10) == 0:
                memory.append(round(psutil.Process().memory_info().rss / 1e6))
        loop.tick(last=True)
        sink.close(30)
        checkpoint.close()

    def total(name):
        return sum(
            s.value for family in metrics.collect() for s in family.samples if s.name == f"rayvitals_{name}"
        )

    files = sorted(tmp_path.glob("journal-*"))
    journal_bytes = sum(path.stat().st_size for path in files)
    print(
        f"\n{time.process_time() - began:.0f} s; MB at each tenth: {memory}; "
        f"journal {journal_bytes / 2**20:.1f} MiB"
    )
    assert total("worker_spawns_total") == total("worker_exits_total") == LIVES
    assert total("workers") == 0
    # Only the latest incidents have series of their own. Nothing else may be given up.
    drops = (s for family in metrics.collect() for s in family.samples if s.name == "rayvitals_dropped_total")
    assert {each.labels["kind"] for each in drops} <= {"incident_series"}
    counts = {}
    for record in (journal.decode(line) for path in files for line in path.read_bytes().splitlines()):
        if isinstance(record, IncidentReported):
            counts[record.incident.id] = max(record.incident.count, counts.get(record.incident.id, 0))
    assert sum(counts.values()) == total("incidents_total") == LIVES // CRASH_EVERY
    assert memory[-1] < memory[1] + 8
    assert journal_bytes <= 20 * 2**20
    assert (tmp_path / f"state-{NODE.node_id}.jsonl").stat().st_size < 10 * 2**20
