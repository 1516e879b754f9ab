import resource
import shutil
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from rayvitals import journal
from rayvitals.events import Dropped, IncidentReported
from rayvitals.sinks.journal.rotation import Caps, JournalFiles
from rayvitals.sinks.journal.sink import BACKLOG_INCIDENTS, JournalSink
from rayvitals.system.private_files import Folder
from tests.harness.waiting import wait_for
from tests.sinks.sample_events import NODE, Clock, Heard, one_of_each, report, routine_exit

CURRENT = "journal-ab12.jsonl"
SMALL = Caps(file_bytes=16_000, rotated_files=2, archive_bytes=16_000)


def open_sink(folder, **options):
    return JournalSink(NODE, lambda: Folder.open(folder), "journal", **options)


def records(path):
    lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
    return [journal.decode(line) for line in lines if line.endswith(b"\n")]


def reports(folder):
    found = [record for path in sorted(folder.glob("*.jsonl")) for record in records(path)]
    return [record for record in found if isinstance(record, IncidentReported)]


def write(folder, events, **options):
    sink = open_sink(folder, **options)
    sink.handle(events)
    sink.close(30)
    return Heard(sink)


def test_events_come_back_in_order_after_the_node(tmp_path):
    events = [event for event in one_of_each() if not isinstance(event, Dropped)]
    write(tmp_path, events)
    assert records(tmp_path / CURRENT) == [NODE, *filter(journal.encode, events)]


def test_a_count_of_dropped_things_comes_back(tmp_path):
    dropped = Dropped(time=1.0, kind="spool", count=3)
    write(tmp_path, [dropped])
    assert records(tmp_path / CURRENT) == [NODE, dropped]


def test_a_journal_of_format_1_always_decodes():
    found = records(Path(__file__).parents[2] / "fixtures/journal-v1.jsonl")
    assert None not in found
    assert len({type(record) for record in found}) >= 12
    assert [r.incident.cause for r in found if isinstance(r, IncidentReported)] == ["native_crash"]


@pytest.mark.parametrize("whole", [b"", journal.encode(NODE)], ids=["header", "later"])
def test_a_torn_last_record_is_mended(tmp_path, whole):
    (tmp_path / CURRENT).write_bytes(whole + b'{"rayvitals":1,"ki' + b"\0" * 100_000)
    write(tmp_path, [report()])
    assert records(tmp_path / CURRENT) == [NODE, report()]


def test_churn_stays_under_the_cap_and_never_pushes_out_an_incident(tmp_path):
    for number in range(10):
        write(tmp_path, [report(f"i{number}"), *map(routine_exit, range(150))], caps=SMALL)
    assert sorted(each.incident.id for each in reports(tmp_path)) == [f"i{n}" for n in range(10)]
    files = list(tmp_path.iterdir())
    assert len(files) == 4
    assert all(records(path)[0] == NODE and path.stat().st_size <= 16_000 for path in files)


def test_past_the_cap_the_first_and_last_incidents_stay_and_the_rest_are_counted(tmp_path):
    dropped = sum(
        write(tmp_path, [report(f"i{turn}.{n}") for n in range(10)], caps=SMALL).dropped("journal_incidents")
        for turn in range(30)
    )
    kept = {each.incident.id for each in reports(tmp_path)}
    assert {"i0.0", "i29.9"} <= kept
    assert dropped == 300 - len(kept) > 0


def test_repeats_are_coalesced_and_the_final_count_is_written_unasked(tmp_path):
    sink = open_sink(tmp_path, clock=(clock := Clock()))
    sink.handle([report()])
    wait_for(lambda: reports(tmp_path), "the first report")
    for count in range(2, 1001):
        sink.handle([report(count=count)])
    clock.now += 60
    wait_for(lambda: reports(tmp_path)[-1].incident.count == 1000, "the final count")
    sink.close(30)
    assert [each.added for each in reports(tmp_path)] == [1, 999]


def test_a_deleted_folder_gives_one_message_and_loses_nothing_that_follows(tmp_path):
    folder = tmp_path / "logs"
    folder.mkdir()
    heard = Heard(sink := open_sink(folder))
    sink.handle([routine_exit()])
    wait_for(lambda: routine_exit() in records(folder / CURRENT), "the first record")
    shutil.rmtree(folder)
    sink.handle([report(), routine_exit()])
    wait_for(heard.broken, "the message")
    folder.mkdir()
    wait_for(lambda: len(records(folder / CURRENT)) == 3, "the retry")
    sink.close(30)
    assert records(folder / CURRENT) == [NODE, report(), routine_exit()]
    (message,) = heard.broken()
    assert str(folder) in message


def test_a_hung_folder_blocks_nothing_and_incidents_outlast_churn(tmp_path):
    entered, answers, clock = threading.Event(), threading.Event(), Clock()

    def hanging():
        entered.set()
        answers.wait()
        return Folder.open(tmp_path)

    heard = Heard(sink := JournalSink(NODE, hanging, "state_dir", clock=clock))
    sink.handle([routine_exit()])
    assert entered.wait(30)
    sink.handle([report(f"i{number}") for number in range(BACKLOG_INCIDENTS + 5)])
    sink.handle([routine_exit()] * 20_000)
    clock.now += 60
    assert "has not answered" in heard.broken()[0]
    sink.close(0)
    answers.set()
    sink.close(30)
    assert (len(reports(tmp_path)), heard.dropped("state_dir_incidents")) == (BACKLOG_INCIDENTS, 5)
    assert records(tmp_path / CURRENT).count(routine_exit()) + heard.dropped("state_dir_records") == 20_001


def test_a_write_that_runs_out_of_room_leaves_nothing_to_be_doubled(tmp_path):
    files, lines = JournalFiles(NODE, Caps(), print), journal.encode(report()) * 2000
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Folder.open(tmp_path) as folder:
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(lines) // 2, limits[1]))
        try:
            with pytest.raises(OSError):
                files.append(folder, lines, durably=False)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        files.append(folder, lines, durably=False)
    assert len(reports(tmp_path)) == 2000


def test_a_record_that_cannot_be_encoded_loses_only_itself(tmp_path):
    write(tmp_path, [report("bad", name="a\udc80"), report()])
    assert reports(tmp_path) == [report()]


def test_catching_up_writes_only_what_the_journal_lacks(tmp_path):
    first = report()
    later = replace(first, incident=replace(first.incident, count=2), first=False)
    exits = [routine_exit(number) for number in range(2)]
    write(tmp_path, [first, exits[0]])
    for offered in ([replace(exits[0], time=5.0), replace(first, added=0)], [*exits, later]):
        sink = JournalSink(NODE, lambda: Folder.open(tmp_path), "journal")
        sink.catch_up(offered)
        sink.close(30)
    assert records(tmp_path / CURRENT) == [NODE, first, exits[0], later, exits[1]]
