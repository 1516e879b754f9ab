"""`released/` holds what the first release's agent had written when it was killed on the stand-in node.

Of seven workers, two had crashed and two had retired, one of each after the copy. One waits in a rendezvous.
"""

import json
from pathlib import Path

import pytest

from rayvitals import journal
from rayvitals.agent.checkpoint import VERSION, Checkpoint
from rayvitals.agent.resume import resume
from rayvitals.diagnosis.node.state import Moment
from rayvitals.events import IncidentReported
from rayvitals.settings import Settings
from rayvitals.sinks.journal.sink import JournalSink
from rayvitals.sinks.metrics.sink import Metrics
from rayvitals.system.private_files import Folder

RELEASED = Path(__file__).parent / "released"
JOURNAL = (RELEASED / "journal.jsonl").read_bytes()
NODE = journal.decode(JOURNAL.splitlines()[0])


@pytest.fixture
def upgrade(tmp_path):
    def run(change=lambda copy: None):
        first, ticks = (RELEASED / "checkpoint.jsonl").read_text().split("\n", 1)
        change(copy := json.loads(first))
        (tmp_path / f"state-{NODE.node_id}.jsonl").write_text(f"{json.dumps(copy)}\n{ticks}")
        with Folder.open(tmp_path) as folder:
            checkpoint, metrics = Checkpoint(folder, NODE.node_id), Metrics(NODE)
            diagnosis, unwritten, losses = resume(
                NODE, Settings(), checkpoint, checkpoint.read_copy(), metrics
            )
            checkpoint.close()
        return diagnosis, unwritten, {loss.kind: loss.count for loss in losses}, metrics

    return run


def totals(metrics, *names):
    samples = [sample for family in metrics.collect() for sample in family.samples]
    return [sum(s.value for s in samples if s.name == f"rayvitals_{name}") for name in names]


def test_an_upgrade_keeps_the_counts_the_processes_and_the_waiting_rank(upgrade):
    diagnosis, _, losses, metrics = upgrade()
    assert losses == {}
    assert totals(metrics, "workers", "worker_exits_total", "incidents_total") == [3, 4, 2]
    assert sum(process.component == "worker" for process in diagnosis.state.processes.values()) == 3
    concluded = diagnosis.step([], Moment(2e9, diagnosis.next_due()))
    assert [(event.incident.cause, event.incident.rank) for event in concluded] == [("collective_stalled", 0)]


@pytest.mark.parametrize("unwritten_lines", [0, 3])
def test_an_upgrade_neither_doubles_nor_loses_a_record_of_the_journal(upgrade, tmp_path, unwritten_lines):
    def contents(lines):
        records = [journal.decode(line) for line in lines]
        counts = {r.incident.id: r.incident.count for r in records if isinstance(r, IncidentReported)}
        others = [r for r in records[1:] if not isinstance(r, IncidentReported)]
        return counts, sorted(
            (type(r).__name__, r.time, r.process.pid if "process" in vars(r) else 0) for r in others
        )

    path, lines = tmp_path / f"journal-{NODE.node_id}.jsonl", JOURNAL.splitlines(True)
    path.write_bytes(b"".join(lines[: len(lines) - unwritten_lines]))
    sink = JournalSink(NODE, lambda: Folder.open(tmp_path), "journal")
    sink.catch_up(upgrade()[1])
    sink.close(30)
    assert contents(path.read_bytes().splitlines()) == contents(lines)


def test_a_changed_histogram_loses_only_itself(upgrade):
    def drop_a_bucket(copy):
        del copy["metrics"]["series"]["rayvitals_worker_start_seconds"][0][1][0]

    _, _, losses, metrics = upgrade(drop_a_bucket)
    assert losses == {"checkpoint_metric": 1}
    assert totals(metrics, "workers", "incidents_total", "worker_start_seconds_count") == [3, 2, 0]


def test_unreadable_metrics_keep_the_state_and_the_number_of_workers(upgrade):
    diagnosis, _, losses, metrics = upgrade(lambda copy: copy.update(metrics=5))
    assert (losses, len(diagnosis.state.incidents)) == ({"checkpoint_metric": 1}, 2)
    assert totals(metrics, "workers") == [3]


@pytest.mark.parametrize("change", [{"version": VERSION + 1}, {"state": 5}])
def test_a_discarded_checkpoint_is_logged_and_counted(upgrade, caplog, change):
    diagnosis, _, losses, _ = upgrade(lambda copy: copy.update(change))
    assert (losses, diagnosis.state.processes) == ({"checkpoint": 1}, {})
    assert "discarding it" in caplog.text


def test_an_upgrade_keeps_unreported_errors_from_different_lines_apart(upgrade):
    sites = ["KeyError at a.py:1", "KeyError at b.py:2"]

    def raise_twice(copy):
        rank = next(process for process in copy["state"]["lives"].values() if process["seats"])
        error = {"time": rank["last_seen"], "channel": "error", "cause": "application_error"}
        rank["symptoms"] = [error | {"summary": f"raised {site}.", "site": site} for site in sites]
        copy["state"]["settle_due"][rank["pid"]] = 0.0

    incidents = upgrade(raise_twice)[0].state.incidents.values()
    errors = [
        each.summary.partition(" raised ")[2] for each in incidents if each.cause == "application_error"
    ]
    assert errors == [f"{site}." for site in sites]
