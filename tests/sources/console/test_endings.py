"""What comes before and after a failure does not change its cause, and the report is of use."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rayvitals.causes import Cause, Role
from rayvitals.diagnosis.cluster.scope import only_since
from rayvitals.explain.report import Report
from rayvitals.sinks.report.phrases import circumstances
from rayvitals.sources.console.reader import ConsoleReader
from tests.sources.console.test_reader import CASES, DEATH, RULEBOOK, TRACEBACK, explain

#: A bug report's title is one only on the first line.
FAILING = st.sampled_from(
    [case for case in CASES.values() if case["cause"] not in ("none", "unknown") and case["log"][0] != "#"]
)
ECHOES = st.sampled_from(
    [
        "Job finished",
        "Training complete.",
        "Script finished at 10:00",
        "Done!",
        "=" * 20,
        "All runs succeeded",
    ]
)
HARMLESS = st.sampled_from(
    [
        f"Exception ignored in: <function A.__del__>\n{TRACEBACK}TypeError: 'NoneType' is not callable\n",
        f"--- Logging error ---\n{TRACEBACK}ValueError: I/O operation on closed file.\n",
    ]
)
START = "2025-01-01 10:00:00,000\tINFO worker.py:1 -- Started a local Ray instance.\n"
UNCAUGHT = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    main()\n'
EARLIER_ENDS = st.sampled_from(
    [
        UNCAUGHT + "RuntimeError: CUDA error: uncorrectable ECC error encountered\n",
        UNCAUGHT + "KeyError: 'a'\n",
        "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2025-01-01T10:00:05 DUE TO TIME LIMIT ***\n",
        "INFO tune.py:1 -- Total run time: 9.1 seconds (9.0 seconds for the tuning loop).\n",
    ]
)
seeded = settings(derandomize=True, deadline=None, max_examples=80, database=None)


def cause(text):
    return Report(incidents=tuple(explain(text))).cause


@seeded
@given(FAILING, st.lists(ECHOES, min_size=1, max_size=6))
def test_a_closing_echo_changes_no_cause(case, echoes):
    assert cause(case["log"] + "\n".join(echoes)) == case["cause"]


@seeded
@given(FAILING, st.lists(HARMLESS, min_size=1, max_size=5))
def test_harmless_tracebacks_before_it_change_no_cause(case, tracebacks):
    assert cause("".join(tracebacks) + case["log"]) == case["cause"]


@seeded
@given(FAILING, st.lists(EARLIER_ENDS, min_size=1, max_size=3))
def test_earlier_runs_change_no_cause(case, ends):
    earlier = "".join(f"{START}(Fit pid=5) step 1 loss 0.5\n{end}" for end in ends)
    assert cause(earlier + START.replace("10:00", "11:00") + case["log"]) == case["cause"]


def test_the_end_is_read_after_many_harmless_tracebacks():
    harmless = 'Exception ignored in: <a>\nTraceback (most recent call last):\n  File "a.py", line 1, in f\n'
    filler = "a line of the job's output\n" * 500
    [incident] = explain(f"{harmless}TypeError: a\n{filler}" * 200 + UNCAUGHT + "KeyError: 'lr'")
    assert (incident.summary, incident.where) == ("KeyError: 'lr'", "train.py:9 in <module>")


def test_a_count_is_whole_or_is_said_to_be_short():
    def read(crashes, filler):
        reader = ConsoleReader(RULEBOOK, "console")
        for pid in range(100, 100 + crashes):
            reader.feed(f"(Fit pid={pid}) *** SIGSEGV received at time=1700000000 ***\n{filler}".encode())
        return sum(each.count for each in reader.finish()), reader.problems

    assert read(200, "") == (200, [])
    count, [problem] = read(200, "WARNING: waiting\n" * 1000)
    assert count < 200 and "counts are lower bounds" in problem


def test_one_failure_of_many_workers_is_one_incident():
    lines = [f"(Fit pid={pid}) torch.OutOfMemoryError: CUDA out of memory." for pid in range(20, 28)]
    [incident] = explain("\n".join([*lines, DEATH]))
    assert (incident.cause, incident.count) == (Cause.DEVICE_OOM, 8)


def test_what_happened_long_before_does_not_follow_from_the_end():
    root, lost = explain(CASES["endings: a job outlives a node and meets its time limit"]["log"])
    assert ("walltime" in root.advice, "--time" in root.advice) == (True, False)
    assert (lost.cause, lost.role, lost.recovered) == (Cause.NODE_LOST, Role.ROOT, True)


def test_an_exception_in_a_package_names_the_package():
    frame = '  File "/env/site-packages/vllm/config.py", line 40, in verify\n    raise ValueError(\n'
    [incident] = explain(f"{UNCAUGHT}{frame}ValueError: bad dtype")
    assert (incident.summary, incident.where) == ("ValueError: bad dtype", "train.py:9 in <module>")
    assert "The package vllm raised this, at config.py:40" in incident.advice
    assert "your code" not in incident.advice


def test_nccls_last_error_is_quoted():
    log = "ncclSystemError: System call failed.\nLast error:\nsocketFinalize: a reason that no rule knows"
    assert "Last error: socketFinalize: a reason" in explain(log)[0].evidence[-1].text


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("ValueError: No available memory for the cache blocks.", "gpu_memory_utilization"),
        ("RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.", "--mem-fraction"),
        ("Watchdog caught collective operation timeout: WorkNCCL(SeqNum=1, OpType=A)", "NCCL_SOCKET_IFNAME"),
        ("Watchdog caught collective operation timeout: WorkNCCL(SeqNum=19, OpType=A)", "did not report"),
        ("TERM_RUNLIMIT: job killed after reaching LSF run time limit.", "bsub -W"),
    ],
)
def test_the_advice_fits_the_case(line, advice):
    assert advice in explain(line)[0].advice


def test_where_is_the_node_at_fault():
    said = "Task failed because the node it was running on is dead or unavailable. Node IP: 192.0.2.9"
    assert explain(f"(Fit pid=22, ip=192.0.2.2) RuntimeError: {said}")[0].node == "192.0.2.9"


@pytest.mark.parametrize(
    ("stamp", "shown"),
    [
        ("2025-01-01 10:00:00,000", "2025-01-01T10:00:00.000"),
        ("2025-01-01T10:00:00+02:00", "2025-01-01T08:00:00.000Z"),
    ],
)
def test_only_a_time_with_a_zone_is_marked_as_utc(stamp, shown):
    assert circumstances(explain(f"{stamp} OSError: No space left on device")[0]) == shown


@pytest.mark.parametrize(("zone", "kept"), [("", 1), ("Z", 0)])
def test_since_keeps_a_time_that_is_recent_in_some_zone(zone, kept):
    [incident] = explain(f"2025-01-01T10:00:00{zone} OSError: No space left on device")
    assert len(only_since(Report(incidents=(incident,)), incident.time + 3600).incidents) == kept
