import json
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from rayvitals.causes import Cause, Certainty, Phase, Role
from rayvitals.explain.report import Report
from rayvitals.explain.terminal import render
from rayvitals.sources.console.reader import ConsoleReader
from rayvitals.sources.rule_files import load_rulebook

RULEBOOK, _ = load_rulebook()
DEATH = (
    "(raylet) A worker died or was killed while executing a task by an unexpected system error. Worker IP "
    "address: 192.0.2.2 Worker PID: 22 There are some potential root causes. (1) The process is "
    "killed by SIGKILL "
    "by OOM killer due to high memory usage. (2) ray stop --force is called. (3) The worker is crashed "
    "unexpectedly due to SIGSEGV or other unexpected errors."
)
PEER = "(Fit pid=11) RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.2]:40"
FAULT = "(Fit pid=22, ip=192.0.2.2) RuntimeError: CUDA error: an illegal memory access was encountered"
LOG = ["(Fit pid=11) step 1", PEER, FAULT, DEATH]
NOISE = "(Fit pid=11) step 1 loss 0.5\n" * 12_000
WAITING = "(Fit pid=11) WARNING: still waiting\n" * 12_000
FORMS = {
    "plain": "\n".join,
    "crlf": "\r\n".join,
    "flattened": " ".join,
    "escaped": lambda lines: repr("\n".join(lines)),
    "colours": lambda lines: "\n".join("\x1b[36m" + line.replace(") ", ")\x1b[0m ", 1) for line in lines),
    "broken colours": lambda lines: "\n".join(
        "\ufffd[2m[36m" + line.replace(") ", ")[0m ", 1) for line in lines
    ),
    "ci": lambda lines: "\n".join(f"2025-01-01T10:00:00.1234567Z {line}" for line in lines),
    "json": lambda lines: "\n".join(json.dumps({"log": line + "\n", "stream": "stderr"}) for line in lines),
    "wrapped": lambda lines: "\n".join(
        line[at : at + 70] for line in lines for at in range(0, len(line), 70)
    ),
    "word-wrapped": lambda lines: "\n".join(textwrap.fill(line, 72) for line in lines),
    "airflow": lambda lines: "\n".join(
        f"[2025-01-01, 10:00:00 UTC] {{a.py:1}} INFO - {line}" for line in lines
    ),
    "progress bar": lambda lines: "\n".join(f" 45%|##  | 9/20 [00:04<00:05, 2it/s]{line}" for line in lines),
    "report": lambda lines: "\n".join(["Is it out of memory?", "```", *lines, "```", "except MemoryError:"]),
    "buried": lambda lines: NOISE + "\n".join(lines) + "\n" + WAITING,
}


def explain(text, piece=1 << 20):
    reader, data = ConsoleReader(RULEBOOK, "console"), text.encode()
    for at in range(0, len(data), piece):
        reader.feed(data[at : at + piece])
    return reader.finish()


@pytest.mark.parametrize("form", FORMS)
def test_the_root_is_found_in_every_form_of_a_log(form):
    root, *others = explain(FORMS[form](LOG))
    assert (root.cause, root.pid, root.node) == (Cause.DEVICE_KERNEL_FAULT, 22, "192.0.2.2")
    assert (Cause.COLLECTIVE_PEER_LOST, 11) in [(other.cause, other.pid) for other in others]
    assert {(other.role, other.caused_by) for other in others} == {(Role.CASCADE, root.id)}


@pytest.mark.parametrize("form", FORMS)
def test_rays_guesses_are_no_evidence(form):
    assert [incident.cause for incident in explain(FORMS[form]([DEATH]))] == [Cause.UNKNOWN]


def test_splits_do_not_change_the_answer():
    text = FORMS["buried"](LOG)
    assert explain(text, piece=4099) == explain(text)


@pytest.mark.parametrize("shift", range(-5, 2))
def test_a_traceback_across_two_blocks_keeps_its_process(shift):
    lines = "ray::load() (pid=7, ip=192.0.2.1)\n" + '  File "a.py", line 1, in f\n' * 8 + "KeyError: 'a'\n"
    (incident,) = explain(f"{0:063}\n" * ((1 << 12) + shift) + lines + WAITING)
    assert (incident.cause, incident.pid, incident.summary) == (Cause.APPLICATION_ERROR, 7, "KeyError: 'a'")


def test_an_error_is_found_anywhere_in_a_long_line_of_a_long_log():
    start = f"{0:063}\n" * (1 << 11)
    for offset in range(4470, 4510, 5):
        (incident,) = explain(f"{start}{'x' * offset} No space left on device {'y' * 9000}")
        assert incident.cause is Cause.DISK_FULL


def test_a_crash_has_its_rank_frame_phase_and_time():
    worker = "(Fit pid=22, ip=192.0.2.2) "
    lines = [
        "(Trainer pid=5) - (node_id=ab, ip=192.0.2.2, pid=22) world_rank=3, local_rank=0",
        worker + "Wrapping provided model in DistributedDataParallel.",
        worker + "*** SIGSEGV received at time=1700000000 on cpu 1 ***",
        "(Fit pid=11) PC: @ 0x7f01 (unknown) other()",
        worker + "PC: @ 0x7f00 (unknown) ncclTopoCompute()",
        DEATH,
    ]
    (crash,) = explain("\n".join(lines))
    assert (crash.cause, crash.signal, crash.phase) == (Cause.COLLECTIVE_CRASH, "SIGSEGV", Phase.MODEL_WRAP)
    when = "during the model's wrapping (DDP or FSDP)"
    assert crash.summary == f"Rank 3 crashed with SIGSEGV in ncclTopoCompute, {when}."
    assert crash.time == 1700000000


@pytest.mark.parametrize(
    "lines",
    [
        ["Started distributed worker processes: ['22 (192.0.2.2)']", "(Fit pid=22) MemoryError"],
        ["(Fit pid=11) ray::f() (pid=11, ip=192.0.2.2)", "(Fit pid=22) MemoryError"],
        [
            "ActorDiedError: The actor died unexpectedly before finishing this task.",
            "pid: 22",
            "ip: 192.0.2.2",
        ],
    ],
    ids=["listed by Train", "on the driver's node like another worker", "named under an actor's error"],
)
def test_a_worker_is_placed_by_other_lines(lines):
    (incident,) = explain("\n".join(lines))
    assert (incident.pid, incident.node) == (22, "192.0.2.2")


def test_an_error_that_a_wrap_has_split_is_found_among_longer_lines():
    text = f"{'A long line. ' * 30}\nThe checkpoint of step 100 was not written: No space left\non device"
    assert explain(text)[0].cause is Cause.DISK_FULL


def test_a_file_of_the_raylet_ends_with_its_sigterm():
    reader = ConsoleReader(RULEBOOK, "logs/raylet.out")
    reader.feed(b"Raylet received SIGTERM")
    assert (reader.finish(), explain("Raylet received SIGTERM")[0].cause) == ([], Cause.TERMINATED)


def test_repeats_across_the_cluster_are_counted():
    (incident,) = explain(f"{FAULT}\n{FAULT} [repeated 7x across cluster]")
    assert incident.count == 8


def test_the_windows_log_monitor_is_inferred_to_send_the_interrupt():
    root = explain(
        "Stop signal received (e.g. via SIGINT/Ctrl+C)\nThe log monitor on node a failed with the "
        "following error:\n"
        "SystemError: <built-in function kill> returned a result with an error set"
    )[0]
    assert (root.cause, root.certainty, root.sender.name) == (
        Cause.INTERRUPTED,
        Certainty.INFERRED,
        "log_monitor",
    )


TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in f\n'
CASES = {
    f"{path.stem}: {name}": case
    for path in sorted((Path(__file__).parents[2] / "cases").glob("*.yaml"))
    for name, case in yaml.safe_load(path.read_text(encoding="utf-8")).items()
}


@pytest.mark.parametrize("name", CASES)
def test_a_case_gets_its_cause(name):
    assert Report(incidents=tuple(explain(CASES[name]["log"]))).cause == CASES[name]["cause"]


PIECES = [
    *LOG,
    TRACEBACK,
    "\n",
    " ",
    '{"log":',
    "}",
    "[rank1]:",
    "9999-99-99 99:99:99",
    "0001-01-01T00:00:00+99:00",
]
PIECES += [
    "*** SIGSEGV received at time=1 ***",
    "PC: @",
    "(pid=None) ",
    "(raylet) ",
    "[2025-01-01 10:00:00,000 C 1 1] ",
]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=25))
def test_any_text_gives_linked_incidents_with_printable_evidence(pieces):
    incidents = explain("".join(pieces))
    ids = {incident.id for incident in incidents}
    assert len(ids) == len(incidents)
    assert all(incident.caused_by in ids | {None} for incident in incidents)
    assert not any("\x1b" in line.text for incident in incidents for line in incident.evidence)


def test_a_flattened_task_error_after_a_repeat_marker_keeps_its_process():
    lines = [DEATH, "(Fit pid=11) step [repeated 2x across cluster]", "ray::load() (pid=7, ip=192.0.2.1)"]
    root = explain(" ".join([*lines, 'File "a.py", line 1, in f', "KeyError: 'a'"]))[0]
    assert (root.cause, root.pid) == (Cause.APPLICATION_ERROR, 7)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("prefix", ["(Fit pid=22, ip=192.0.2.2)", "(raylet, ip=192.0.2.2)"])
def test_the_agents_line_is_that_cause_for_that_process_once(form, prefix):
    said = f"{prefix} rayvitals: killed: Worker 22 (Fit) was ended by SIGKILL from bash (pid 412)."
    (incident,) = explain(FORMS[form]([FAULT, said, DEATH]))
    assert (incident.cause, incident.pid, incident.node, incident.count) == (Cause.KILLED, 22, "192.0.2.2", 1)
    assert incident.summary.startswith("Worker 22 (Fit) was ended")


def test_the_agents_line_alone_is_enough_even_if_the_job_succeeds():
    (incident,) = explain("rayvitals: exited: Rank 3 (pid 22) ended itself.\nJob 'a' succeeded")
    assert (incident.cause, incident.pid, incident.rank) == (Cause.EXITED, 22, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TRACEBACK + "assert a\nAssertionError", Cause.APPLICATION_ERROR),
        (TRACEBACK + "run()\nsubprocess.TimeoutExpired: late", Cause.APPLICATION_ERROR),
        ("Exception ignored in: <function A.__del__>\n" + TRACEBACK + "TypeError: none", None),
        ("(pid=7) Too many open files\n(pid=7) giving up", Cause.RESOURCE_LIMIT),
        ("(raylet) Too many open files in open()\n(raylet) giving up", Cause.RESOURCE_LIMIT),
    ],
)
def test_a_short_log_may_be_flattened_too(text, cause):
    assert next((incident.cause for incident in explain(text.replace("\n", " "))), None) is cause


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("certainty", Certainty)
def test_the_summary_that_run_prints_is_read_back(count, certainty):
    told = replace(explain(FAULT)[0], count=count, certainty=certainty, rank=3, host="b", device="0")
    summary = render(Report(incidents=(told,)), brief=True)
    (read,) = explain(summary)
    assert replace(read, id=told.id, device="0", evidence=told.evidence, advice=told.advice) == told


def test_the_agents_line_and_the_summary_are_one_failure():
    said = "Worker 22 (Fit) was ended by SIGKILL."
    (incident,) = explain(f"rayvitals: killed: {said}\nrayvitals: killed: {said} [worker Fit, pid 22]")
    assert (incident.pid, incident.count) == (22, 1)


def test_a_summary_of_what_the_job_got_past_is_no_failure():
    assert explain("rayvitals: disk_full (recovered): No space left on device") == []


CANCELLED = "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2025-01-01T10:00:05 ***"
BAD_ALLOC = "[2025-01-01 10:00:{:02},292 E 7 7] logging.cc:120: Unhandled exception: what(): std::bad_alloc"


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([CANCELLED, BAD_ALLOC.format(6)], Cause.TERMINATED),
        ([BAD_ALLOC.format(1), CANCELLED], Cause.HOST_ALLOC_FAILED),
        ([CANCELLED, BAD_ALLOC.format(1)], Cause.HOST_ALLOC_FAILED),
        ([CANCELLED.replace("JOB 1", "STEP 1.0"), BAD_ALLOC.format(6)], Cause.HOST_ALLOC_FAILED),
        (
            [CANCELLED, "slurmstepd: error: Detected 1 oom_kill event in StepId=1.batch."],
            Cause.KERNEL_OOM_KILL,
        ),
    ],
)
def test_what_breaks_as_slurm_tears_a_job_down_is_not_the_root(lines, cause):
    assert explain("\n".join(lines))[0].cause is cause


def test_the_sigterms_of_a_cancelled_job_follow_from_slurms_line():
    root, worker = explain(f"(Fit pid=22) *** SIGTERM received at time=1735725604 on cpu 0 ***\n{CANCELLED}")
    assert (root.summary, root.pid) == ("The job was cancelled.", None)
    assert (worker.pid, worker.caused_by) == (22, root.id)


@pytest.mark.parametrize(
    "text",
    [
        "".join(
            f"WARNING 01-01 10:00:00 [a.py:1] {line}\n"
            for line in f"{TRACEBACK}ImportError: no x".split("\n")
        ),
        TRACEBACK + '  File "xla_bridge.py", line 4, in discover_pjrt_plugins\n'
        "RuntimeError: operation cuInit(0) failed: CUDA_ERROR_NO_DEVICE",
    ],
)
def test_a_traceback_that_a_library_only_warns_of_is_no_failure(text):
    assert explain(text) == []


@pytest.mark.parametrize(("level", "count"), [("ERROR", 1), ("INFO", 0)])
def test_the_level_of_an_ascend_log_line_is_no_prefix(level, count):
    assert len(explain(f"[{level}] HCCL(12,python):2025-01-01-10:00:00.1 [op.cc:1] call trace")) == count
