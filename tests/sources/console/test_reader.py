import json
import textwrap
from dataclasses import replace

import pytest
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
    "buried": lambda lines: NOISE + "\n".join(lines) + "\n" + NOISE,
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
    (incident,) = explain(f"{0:063}\n" * ((1 << 12) + shift) + lines + NOISE)
    assert (incident.cause, incident.pid, incident.summary) == (Cause.APPLICATION_ERROR, 7, "KeyError: 'a'")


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
    assert crash.summary == "Rank 3 crashed with SIGSEGV in ncclTopoCompute while DDP set up."
    assert crash.time == 1700000000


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
TIMEOUT = "Watchdog caught collective operation timeout\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TIMEOUT + "*** SIGABRT received at time=1700000000 ***", Cause.COLLECTIVE_TIMEOUT),
        (TIMEOUT + "*** SIGTERM received at time=1700000000 ***", Cause.COLLECTIVE_TIMEOUT),
        (TRACEBACK + "ValueError: bad\nKeyboardInterrupt", Cause.APPLICATION_ERROR),
        (PEER + "\n" + TRACEBACK + "ValueError: bad", Cause.APPLICATION_ERROR),
        (TRACEBACK + "EOFError\n" + DEATH, Cause.UNKNOWN),
        (PEER + "\n" + DEATH, Cause.UNKNOWN),
        ("PC: @ 0x7f00 (unknown) ncclTopoCompute()", Cause.COLLECTIVE_CRASH),
        ("Exception ignored in: <function A.__del__>\n" + TRACEBACK + "TypeError: none", None),
        ("RuntimeError: CUDA out of memory.\nJob 'a' succeeded", None),
        ("Driver (pid=5) is disconnected\nreceived SIGTERM. Existing local drain request = None", None),
        ("Unable to connect to GCS at 192.0.2.1:6379\nConnected to Ray cluster.", None),
        ("ray.exceptions.ActorDiedError: a\nThe actor is dead because it was killed by `ray.kill`.", None),
        (
            TRACEBACK.replace("in f", "in init_process_group") + "OSError: No route",
            Cause.COLLECTIVE_RENDEZVOUS_FAILED,
        ),
        ('File "/ray/dashboard/agent.py", line 9, in <module>\nImportError: grpc', Cause.AGENT_DIED),
        ("ray.exceptions.RayTaskError(KeyError): ray::f() (pid=1, ip=192.0.2.1)", Cause.APPLICATION_ERROR),
        ("PC: @ 0x0 (unknown)\n*** SIGTERM (@0x7f) received by PID 5 (TID 0x1)", Cause.TERMINATED),
        ("Extension modules: numpy._core, yaml._yaml (total: 2)\n" + DEATH, Cause.NATIVE_CRASH),
        ("*** SIGTERM received at time=1 ***\nregarding SIGTERM received, please ignore", None),
        ("regarding SIGTERM received, please ignore\n*** SIGTERM received at time=1 ***", None),
        (
            "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2025-01-01T10:00:05 DUE TO TIME LIMIT ***\n"
            "regarding SIGTERM received, please ignore",
            Cause.TERMINATED,
        ),
        (TRACEBACK + "return retry(on=torch.OutOfMemoryError)\nNameError: a", Cause.APPLICATION_ERROR),
        (TRACEBACK + "open(a): Too many open files", Cause.RESOURCE_LIMIT),
        ("has been waiting for `initialize clique` and may be stuck\nThread is unstuck!", None),
        (
            "Unable to open /dev/kfd read-write: Permission denied\nHSA_STATUS_ERROR_OUT_OF_RESOURCES",
            Cause.DEVICE_INIT_FAILED,
        ),
        (TRACEBACK, Cause.UNKNOWN),
        ("(Fit pid=11) Traceback (most recent call last):\nJob 'a' succeeded", None),
        ("ERROR: KeyError: 'a'", Cause.APPLICATION_ERROR),
        (
            f"{TRACEBACK}WorkerCrashedError: a\nDuring handling of the above\n{TRACEBACK}OSError: b",
            Cause.UNKNOWN,
        ),
        (f"{TRACEBACK}WorkerCrashedError: a\n{TRACEBACK}OSError: b", Cause.APPLICATION_ERROR),
        (f"{DEATH}\n{TRACEBACK}ray.exceptions.GetTimeoutError: Get timed out", Cause.UNKNOWN),
        ('File "gcs_utils.py", line 9, in f\ngrpc._channel._InactiveRpcError: <a>', Cause.GCS_UNREACHABLE),
        ("metric_exporter.cc:206: Export metrics to agent failed: IOError: 14: no connection", None),
        ("(Fit pid=11) Segmentation fault", Cause.NATIVE_CRASH),
        ("`KeyError: 'a'`", Cause.APPLICATION_ERROR),
        (
            "\n".join(f"NVRM: Xid (PCI:0000:{n}b:00): 45, caused by previous Xid 79" for n in (1, 2)),
            Cause.DEVICE_HARDWARE_FAULT,
        ),
        (f"retrying\n{TRACEBACK}OSError: a\nDuring handling of the above\n{TRACEBACK}KeyError: 1", None),
        (f"retrying\n{TRACEBACK}OSError: a\n{TRACEBACK}KeyError: 1", Cause.APPLICATION_ERROR),
        (TRACEBACK.replace("in f", "in __ray_terminate__") + "SystemExit: 0", None),
        ("@ 0x7f00 64 ncclFree()\nFatal Python error: Aborted", Cause.COLLECTIVE_CRASH),
        (
            "(raylet) *** SIGSEGV received at time=1 ***\n(raylet) @ 0x7f00 64 plasma::PlasmaStore::Create()",
            Cause.NODE_LOST,
        ),
        (
            "\n".join(f"\x1b[33m(raylet)\x1b[0m {'a ' * n}" for n in (20, 21, 22)) + "\nKeyError: 'a'",
            Cause.APPLICATION_ERROR,
        ),
        (TRACEBACK + "BadThing: no", Cause.APPLICATION_ERROR),
        (TRACEBACK + "socket.gaierror: [Errno -2] unknown", Cause.APPLICATION_ERROR),
        ("MeanAbsoluteError: 0.123", None),
        (
            'File "/torch/multiprocessing/reductions.py", line 9, in f\nOSError: No space left on device',
            Cause.SHM_EXHAUSTED,
        ),
        (
            'File "worker.py", line 9, in _worker_loop\nRuntimeError: CUDA error: initialization error',
            Cause.DEVICE_FORKED,
        ),
        (
            'Fatal Python error: Segmentation fault\nFile "c10d.py", line 9 in init_process_group',
            Cause.COLLECTIVE_CRASH,
        ),
        (textwrap.indent(TRACEBACK + "KeyError: 1", "<job 7> "), Cause.APPLICATION_ERROR),
        ('File "/ray/_private/runtime_env/pip.py", line 9, in run\nOSError: a', Cause.RUNTIME_ENV_FAILED),
        (
            "[n1:10:0:11] Caught signal 11 (Segmentation fault)\n 3  /lib/libnccl.so(+0x1200) [0x7f00]",
            Cause.COLLECTIVE_CRASH,
        ),
        (
            'Thread 1 "python" received signal SIGSEGV, Segmentation fault.\n#0  0x7f00 in ncclFree (a=1)',
            Cause.COLLECTIVE_CRASH,
        ),
        ("Exception ignored in: <function A.__del__>\n" + TRACEBACK, None),
        ("", None),
    ],
)
def test_a_line_is_judged_by_the_lines_around_it(text, cause):
    assert next((incident.cause for incident in explain(text)), None) is cause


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


CRASH = "(Fit pid=11) *** SIGSEGV received at time=1700000000 ***"
RAYS_TRACEBACK = TRACEBACK.replace("a.py", "/lib/site-packages/ray/util/placement_group.py")
DASHBOARD = TRACEBACK.replace("a.py", "/ray/dashboard/head.py") + "ImportError: a"
CANCELLED = "slurmstepd: error: *** STEP 1.0 ON n1 CANCELLED AT 2025-01-01T10:00:00 ***"
RANK_EXITED = "srun: error: n1: task 0: Exited with exit code 1"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"I think it is No space left on device.\n{DEATH}", Cause.UNKNOWN),
        (f"I did not see Too many open files anywhere.\n{DEATH}", Cause.UNKNOWN),
        (f"Could this be ObjectStoreFullError?\n{DEATH}", Cause.UNKNOWN),
        (f"Maybe it is a Fatal Python error: Segmentation fault.\n{DEATH}", Cause.UNKNOWN),
        (f"I read all {'the many ' * 5}logs, and did not see\nToo many open files.\n{DEATH}", Cause.UNKNOWN),
        (f"I also got No space left on device.\n{CRASH}", Cause.NATIVE_CRASH),
        (f"I also got No space left on device.\n{DEATH}", Cause.DISK_FULL),
        ("I get Too many open files, and I think it is a leak.", Cause.RESOURCE_LIMIT),
        ("I think this is the relevant error: Too many open files", Cause.RESOURCE_LIMIT),
        ("I do not see the reason:\nToo many open files", Cause.RESOURCE_LIMIT),
        (f"I do not see the reason in {'the many ' * 5}logs\n```\nToo many open files", Cause.RESOURCE_LIMIT),
        ("``` KeyError: 'a' ``` Could this be ObjectStoreFullError?", Cause.APPLICATION_ERROR),
        ("OSError: I think there is No space left on device", Cause.DISK_FULL),
        (f"# [tune] Too many open files\n{DEATH}", Cause.RESOURCE_LIMIT),
        (f"# [tune] Too many open files\n{CRASH}", Cause.NATIVE_CRASH),
        (f"# Too many open files?\n{DEATH}", Cause.UNKNOWN),
        (f"import ray\n# Too many open files\n{DEATH}", Cause.UNKNOWN),
        ("# Guards against Too many open files\nimport ray", None),
        ("# OSError: Too many open files\nAs the title says.", Cause.RESOURCE_LIMIT),
        ("dmesg | grep -i 'Memory cgroup out of memory'", None),
        ("dmesg | grep oom [1.0] python invoked oom-killer: gfp_mask=0xcc0", Cause.KERNEL_OOM_KILL),
        ("ulimit -n 65536  # or else Too many open files", None),
        ("except (ray.exceptions.NodeDiedError, KeyError) as error:", None),
        ("errors = (ObjectStoreFullError, OutOfDiskError)", None),
        (TRACEBACK + "ImportError: cannot import name 'OutOfDiskError'", Cause.APPLICATION_ERROR),
    ],
)
def test_what_surrounds_a_log_yields_to_it_and_guesses_are_no_evidence(text, cause):
    assert next((incident.cause for incident in explain(text)), None) is cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{RANK_EXITED}\n{CANCELLED}", Cause.UNKNOWN),
        (f"{CANCELLED}\n{RANK_EXITED}", Cause.TERMINATED),
        ("srun: error: Node failure on n1\n*** SIGTERM received at time=1 ***", Cause.NODE_LOST),
        (f"{DEATH}\n{RAYS_TRACEBACK}ValueError: the name is taken", Cause.UNKNOWN),
        (f"{RAYS_TRACEBACK}ValueError: the name is taken\n{DEATH}", Cause.APPLICATION_ERROR),
        (f"{DEATH}\n{TRACEBACK}ValueError: the name is taken", Cause.APPLICATION_ERROR),
        ("srun: error: n1: task 0: Killed\nsrun: Force Terminated StepId=1.0", Cause.KILLED),
        (DASHBOARD, Cause.DASHBOARD_DIED),
        (f"{DASHBOARD}\nStarted a local Ray instance.", None),
        ("Unable to connect to GCS at 192.0.2.1:6379\nGCS is ready.", None),
        ("Job 'a' failed\nRayTaskError(KeyError): ray::f() (pid=1, ip=192.0.2.1)", Cause.APPLICATION_ERROR),
        ("Job 'a' failed\nRayTaskError(OSError): ray::f() (pid=1, ip=192.0.2.1)", Cause.UNKNOWN),
        (f"{TRACEBACK}SystemExit\n{DEATH}", Cause.EXITED),
        (f"{TRACEBACK}SystemExit: no config\n{DEATH}", Cause.EXITED),
        (f"{TRACEBACK}SystemExit: 0\n{DEATH}", Cause.EXITED),
        (f"{TRACEBACK}SystemExit: 0", None),
        (f"{RAYS_TRACEBACK}SystemExit\n{DEATH}", Cause.UNKNOWN),
        (
            'File "runtime_env_agent.py", line 9, in GetOrCreateRuntimeEnv\nTypeError: a',
            Cause.RUNTIME_ENV_FAILED,
        ),
        (f"Failed to register worker\n{RAYS_TRACEBACK}TimeoutError: late", Cause.WORKER_START_FAILED),
        (TRACEBACK + "a\n^^\n" * 4 + "BadThing: no", Cause.APPLICATION_ERROR),
        (
            TRACEBACK + "ray.exceptions.RaySystemError: System error: Ray has not been",
            Cause.APPLICATION_ERROR,
        ),
    ],
)
def test_what_follows_a_failure_does_not_replace_it(text, cause):
    assert next((incident.cause for incident in explain(text)), None) is cause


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
def test_the_level_of_an_ascend_log_line_is_no_gutter(level, count):
    assert len(explain(f"[{level}] HCCL(12,python):2025-01-01-10:00:00.1 [op.cc:1] call trace")) == count


PRINTED = textwrap.indent(f"{TRACEBACK}ValueError: bad\n", "(Fit pid=22) ")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PRINTED, Cause.APPLICATION_ERROR),
        (f"{PRINTED}(Fit pid=22) step 2 loss 0.4", None),
        (f"{PRINTED}(Fit pid=22) step 2 loss 0.4\n{PRINTED}", Cause.APPLICATION_ERROR),
        (f"{PRINTED}(Fit pid=11) step 2 loss 0.4", Cause.APPLICATION_ERROR),
        (f"{PRINTED}(Fit pid=22) Epoch 1: 5%|# | 1/20", Cause.APPLICATION_ERROR),
        (f"{PRINTED}(Fit pid=22) step 2 loss 0.4\n{DEATH}", Cause.APPLICATION_ERROR),
        ("WARNING head.py:1 -- No Grafana: ClientError: refused", None),
        ("ERROR head.py:1 -- No Grafana: ClientError: refused", Cause.APPLICATION_ERROR),
        (
            f"it contains the error message from the dashboard\n{TRACEBACK}KeyError: 1\nStarted a local Ray",
            None,
        ),
        ("12 fit COMPLETED 0:0\n12.0 ray CANCELLED 0:15", None),
        ("12 fit CANCELLED+ 0:0\n12.0 ray CANCELLED 0:15", Cause.TERMINATED),
    ],
)
def test_an_error_that_the_job_outlives_is_no_failure(text, cause):
    assert next((incident.cause for incident in explain(text)), None) is cause
