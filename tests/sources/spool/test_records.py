import json
import signal
import sys

import pytest

from rayvitals import facts
from rayvitals.causes import Cause, SourceState
from rayvitals.sources.spool.records import spool_facts
from tests.probe.probed import Probed
from tests.sources.ray_logs.ray_lines import T, rulebook

GOOD = b'\n{"kind":"exit","time":1,"code":3}\n'


def told(data):
    return list(spool_facts(data, 100, T, rulebook()))


def record(kind, **fields):
    return told(json.dumps({"kind": kind, "time": T, **fields}).encode())


def test_what_the_real_probe_writes_as_it_crashes_is_read_whole(tmp_path):
    probed = Probed(tmp_path)
    probed.run("ctypes.string_at(0)")
    (file,) = probed.spool.iterdir()
    _, armed, fault, libraries = told(file.read_bytes())
    assert (armed.last_words, fault.signal, fault.fatal, fault.by_kernel) == (True, "SIGSEGV", True, True)
    assert any(name.startswith("libc") for _, _, name in libraries.ranges)


@pytest.mark.skipif(sys.version_info[:2] not in ((3, 11), (3, 12)), reason="C cannot print a Python stack")
def test_the_jobs_line_of_a_crash_is_known_without_its_output(tmp_path):
    probed = Probed(tmp_path)
    (tmp_path / "job.py").write_text("import ctypes\ndef decode():\n    ctypes.CDLL(None).strlen(0)")
    probed.run(f"sys.path.append({str(tmp_path)!r}); import job; job.decode()")
    (file,) = probed.spool.iterdir()
    assert told(file.read_bytes())[-1].python_line == "job.py:3 in decode"


def test_the_jobs_line_of_an_exit_is_read_from_either_version():
    stack = "/env/site-packages/ray/util.py:9 in leave\n/job/train.py:3 in step\n"
    (old,), (new,) = record("exit", where="/job/train.py:3 in step"), record("exit", v=2, stack=stack)
    assert old.where == new.where == "/job/train.py:3 in step"


def test_a_later_releases_records_are_read_as_far_as_they_are_known():
    assert [fact.code for fact in record("exit", v=99, code=3, new_field=1)] == [3]
    dropped, report = record("new_kind", v=99)
    assert (dropped.count, report.state) == (1, SourceState.UNAVAILABLE)


@pytest.mark.parametrize(
    ("code", "by_kernel"), [(0, False), (-6, False), (0x10001, False), (128, True), (None, False)]
)
def test_a_signal_is_the_kernels_only_where_its_code_says_so(code, by_kernel):
    (fact,) = record("signal", number=int(signal.SIGINT), code=code)
    assert fact.by_kernel is by_kernel


def test_an_error_is_read_by_the_rules_and_masked():
    text = "OSError: [Errno 28] No space left on device: '/data/x'"
    (fact,) = record("error", error={"type": "OSError", "message": "password=hunter2hunter2", "text": text})
    assert (fact.error.finding.cause, "hunter2" in fact.error.message) == (Cause.DISK_FULL, False)


def test_a_missing_hook_makes_the_source_unavailable():
    (report,) = record("hook_missing", text="torch.cuda._lazy_init")
    assert (report.state, "_lazy_init" in report.detail) == (SourceState.UNAVAILABLE, True)


def test_what_the_probe_dropped_is_counted():
    assert [fact.count for fact in record("losses", dropped=7)] == [7]


def test_a_record_speaks_only_for_the_process_whose_file_it_is_in():
    assert [fact.pid for fact in record("exit", pid=1)] == [100]
    assert [type(fact) for fact in record("hello", component="raylet")] == [facts.ProbeArmed]


@pytest.mark.parametrize(
    "bad",
    [
        b'{"kind":"exit","ti',
        b"\xff\x00",
        b'{"kind":"exit","time":-1}',
        b'{"kind":"error","time":1,"count":0}',
        b'{"kind":"named","time":1,"name":"' + b"x" * 5000 + b'"}',
        b'{"kind":"named","time":1,"name":"\\ud800"}',
        b'{"x":' + b"[" * 100_000,
    ],
    ids=["torn", "binary", "before_time", "no_count", "huge", "surrogate", "nested"],
)
def test_a_bad_record_is_counted_and_costs_only_itself(bad):
    dropped, exit = told(bad + GOOD)
    assert (dropped.count, exit.code) == (1, 3)


@pytest.mark.parametrize(
    ("file", "statement", "quoted"),
    [
        ("/job/etl.py", 'raise RuntimeError(f"bad row: {row}")', True),
        ("/job/etl.py", 'raise RuntimeError("bad row: " + row)', True),
        ("/job/etl.py", 'raise RuntimeError(f"No space left on device {disk}")', False),
        ("/job/etl.py", "torch.save(model, path)", False),
        ("/env/site-packages/lib/io.py", 'raise RuntimeError(f"bad row: {reason}")', False),
    ],
)
def test_words_that_the_jobs_own_raise_takes_from_a_value_are_marked_as_quoted(file, statement, quoted):
    message = "bad row: No space left on device"
    frame = f'  File "{file}", line 3, in f\n    {statement}'
    text = f"Traceback (most recent call last):\n{frame}\nRuntimeError: {message}\n"
    (fact,) = record("error", v=3, error={"type": "RuntimeError", "message": message, "text": text})
    assert (fact.error.finding.cause, fact.error.finding.quoted) == (Cause.DISK_FULL, quoted)
