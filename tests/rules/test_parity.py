"""The same text gives the same cause to the live agent and to the reader of a console."""

import errno
import json
import os
import socket
import subprocess
import sys
import traceback

import pytest

from rayvitals.causes import Cause, Phase
from rayvitals.rules.tracebacks import classify_traceback
from rayvitals.sources.console.reader import ConsoleReader
from rayvitals.sources.output.text import ending_facts
from rayvitals.sources.spool.records import spool_facts
from tests.diagnosis.node.story import PID, Story, T, ended, missed
from tests.sources.ray_logs.ray_lines import rulebook

HEAD = 'Traceback (most recent call last):\n  File "job.py", line 3, in task\n    work()\n'


def live(text):
    """The cause of the incident when the probe records a task's traceback."""
    error = {"type": "Error", "message": "", "text": text, "where": "job.py:3 in task"}
    record = json.dumps({"kind": "error", "time": T, "error": error}).encode()
    (cause,) = Story(PID).tell(*spool_facts(record, PID, T, rulebook())).causes
    return cause


def console(text):
    reader = ConsoleReader(rulebook(), "console")
    reader.feed("".join(f"(task pid={PID}) {line}\n" for line in text.splitlines()).encode())
    return next((incident.cause for incident in reader.finish()), None)


@pytest.mark.parametrize("rule", rulebook().rules, ids=lambda rule: rule.id)
def test_a_rules_examples_give_one_cause(rule):
    # The agent sees exits and the deaths of Ray's workers for itself, and takes no exception's word for them.
    seen_directly = rule.relayed or rule.cause in (Cause.UNKNOWN, Cause.EXITED)
    for example in rule.examples:
        if rule.only_with:
            # Such a line needs a failure beside it, and must not replace an unrelated one.
            text = f"{HEAD}{example}\n{HEAD}KeyError: 'a'"
            assert live(text) is console(text) is Cause.APPLICATION_ERROR
        elif rule.waiting:
            assert live(HEAD + example) is console("\n".join(3 * [example])) is rule.cause
        elif seen_directly:
            assert (live(HEAD + example), console(HEAD + example)) == (Cause.APPLICATION_ERROR, rule.cause)
        else:
            assert live(HEAD + example) is console(HEAD + example) is rule.cause


def raise_(error):
    raise error


def called_from(file, function, error):
    """Raises the error under a frame that only a machine with the real fault would have."""
    names = {"error": error}
    exec(compile(f"def {function}(): raise error", file, "exec"), names)
    names[function]()


def while_handling(first, second):
    try:
        first()
    except Exception:
        second()


def wrapped(first, wrapper):
    try:
        first()
    except Exception as error:
        raise wrapper from error


def fill_the_disk():
    with open("/dev/full", "wb", buffering=0) as full:
        full.write(b"a")


def init_process_group():
    with socket.socket() as unused, socket.socket() as client:
        unused.bind(("127.0.0.1", 0))
        client.connect(unused.getsockname())


def child_dies_of(signal):
    subprocess.run([sys.executable, "-c", f"import os; os.kill(os.getpid(), {signal})"], check=True)


def os_error(number):
    return OSError(number, os.strerror(number))


PEER_LOST = "[gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.2]:40"
RAISED = {
    "a plain bug": (lambda: {}["a"], Cause.APPLICATION_ERROR),
    "a value that quotes a fault": (
        lambda: float("ticket 7: No space left on device"),
        Cause.APPLICATION_ERROR,
    ),
    "a key that quotes a fault": (lambda: {}["CUDA error: out of memory"], Cause.APPLICATION_ERROR),
    "the job's own complaint about a row": (
        lambda: raise_(ValueError("bad row 7: uncorrectable ECC error encountered")),
        Cause.APPLICATION_ERROR,
    ),
    "a library that passes a fault on as a ValueError": (
        lambda: called_from("/site-packages/a/io.py", "save", ValueError("save: No space left on device")),
        Cause.DISK_FULL,
    ),
    "a missing module": (lambda: __import__("no_such_module"), Cause.DEPENDENCY_BROKEN),
    "a missing name": (lambda: exec("from os import no_such_name"), Cause.DEPENDENCY_BROKEN),
    "a health check that raises": (
        lambda: called_from("/ray/serve/_private/replica.py", "check_health", OSError("no database")),
        Cause.HEALTH_CHECK_FAILED,
    ),
    "a refused allocation": (lambda: bytearray(1 << 60), Cause.HOST_ALLOC_FAILED),
    "a full disk": (fill_the_disk, Cause.DISK_FULL),
    "a full disk in a wrapper": (lambda: wrapped(fill_the_disk, ValueError("no save")), Cause.DISK_FULL),
    "a bug while handling a full disk": (
        lambda: while_handling(fill_the_disk, lambda: {}["a"]),
        Cause.DISK_FULL,
    ),
    "a lost peer while handling a bug": (
        lambda: while_handling(lambda: {}["a"], lambda: raise_(RuntimeError(PEER_LOST))),
        Cause.APPLICATION_ERROR,
    ),
    "a timeout that wraps an ordinary error": (
        lambda: wrapped(lambda: {}["a"], RuntimeError("Watchdog caught collective operation timeout")),
        Cause.COLLECTIVE_TIMEOUT,
    ),
    "a refused rendezvous": (init_process_group, Cause.COLLECTIVE_RENDEZVOUS_FAILED),
    "no route to the rendezvous": (
        lambda: called_from("c10d.py", "init_process_group", os_error(errno.EHOSTUNREACH)),
        Cause.COLLECTIVE_RENDEZVOUS_FAILED,
    ),
    "no route to anything else": (lambda: raise_(os_error(errno.EHOSTUNREACH)), Cause.APPLICATION_ERROR),
    "full shared memory": (
        lambda: called_from("/torch/multiprocessing/reductions.py", "reduce", os_error(errno.ENOSPC)),
        Cause.SHM_EXHAUSTED,
    ),
    "CUDA in a forked DataLoader worker": (
        lambda: called_from("worker.py", "_worker_loop", RuntimeError("CUDA error: initialization error")),
        Cause.DEVICE_FORKED,
    ),
    "a killed child": (lambda: child_dies_of(9), Cause.KILLED),
    "a crashed child": (lambda: child_dies_of(11), Cause.NATIVE_CRASH),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and Linux's signal numbers")
@pytest.mark.parametrize("name", RAISED)
def test_a_raised_exception_gives_one_cause(name):
    fail, cause = RAISED[name]
    with pytest.raises(Exception) as raised:
        fail()
    text = "".join(traceback.format_exception(raised.value))
    assert (live(text), console(text)) == (cause, cause)


@pytest.mark.parametrize(
    ("words", "cause"), [("Killed", Cause.KILLED), ("Segmentation fault", Cause.NATIVE_CRASH)]
)
def test_a_dead_dataloader_worker_gives_one_cause(words, cause):
    text = (
        f"{HEAD}RuntimeError: DataLoader worker (pid 7) is killed by signal: {words}.\n\n"
        "The above exception was the direct cause of the following exception:\n\n"
        f"{HEAD}RuntimeError: DataLoader worker (pid(s) 7) exited unexpectedly"
    )
    assert (live(text), console(text)) == (cause, cause)


def test_an_exception_that_quotes_the_death_of_another_worker_has_no_cause_of_its_own():
    death = "The actor is dead because its worker process has died."
    assert live(f"{HEAD}RuntimeError: {death}\nThe process receives a SIGTERM.") is Cause.APPLICATION_ERROR
    assert live(f"{HEAD}RuntimeError: {death}\nexit code: 137") is Cause.APPLICATION_ERROR


@pytest.mark.parametrize("exception", ["torch.distributed.DistBackendError: a", "TimeoutError"])
def test_the_phase_that_the_probe_saw_counts_like_a_frame(exception):
    finding = classify_traceback(HEAD + exception, rulebook(), Phase.RENDEZVOUS)
    assert finding.cause is Cause.COLLECTIVE_RENDEZVOUS_FAILED
    assert classify_traceback(HEAD + exception, rulebook(), Phase.MODEL_WRAP) is None


BANNER = "*** SIGSEGV received at time=1700000000 on cpu 1 ***\n"


@pytest.mark.parametrize(
    ("stack", "cause"),
    [
        ("PC: @ 0x7f00 (unknown) decode()", Cause.NATIVE_CRASH),
        ("PC: @ 0x7f00 (unknown) ncclTopoCompute()", Cause.COLLECTIVE_CRASH),
        ('File "/site-packages/c10d.py", line 9 in init_process_group', Cause.COLLECTIVE_CRASH),
        ('File "/site-packages/pynccl.py", line 9 in ncclCommInitRank', Cause.COLLECTIVE_CRASH),
    ],
)
def test_a_crash_report_gives_one_cause(stack, cause):
    printed = ending_facts((BANNER + stack).encode(), {"time": T, "pid": PID}, rulebook())
    story = Story(PID).tell(*printed, *missed(), ended(signal="SIGSEGV"), wait=10)
    assert (story.causes, console(BANNER + stack)) == ([cause], cause)
