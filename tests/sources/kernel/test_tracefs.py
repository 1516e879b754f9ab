import pytest

from rayvitals.sources.kernel.tracefs import trace_facts


def generated(sender="bash-413     (    412)", code=0, pid=100, result=0):
    event = f"sig=9 errno=0 code={code} comm=ray::A pid=7 pid={pid} grp=1 res={result}"
    return f"  {sender} [001] d..1.  50.250000: signal_generate: {event}\n"


@pytest.mark.parametrize(
    ("sender", "pid", "name"),
    [
        ("bash-413     (    412)", 412, "bash"),
        ("bash-413    ", 413, "bash"),
        ("my job-2-413     (-------)", 413, "my job-2"),
        ("<...>-413     (    412)", 412, None),
    ],
)
def test_a_sigkill_names_the_process_that_sent_it(sender, pid, name):
    (fact,) = trace_facts(generated(sender), {100}, epoch=1000)
    assert (fact.signal, fact.pid, fact.sender_pid, fact.sender_name, fact.time) == (
        "SIGKILL",
        100,
        pid,
        name,
        1050.25,
    )


def test_the_kernels_signal_is_not_blamed_on_whoever_was_running():
    (fact,) = trace_facts(generated(code=128), {100}, epoch=0)
    assert (fact.by_kernel, fact.sender_pid, fact.sender_name) == (True, None, None)


def test_signals_to_strangers_and_ignored_ones_are_left_out():
    assert list(trace_facts(generated(pid=7) + generated(result=1), {100}, epoch=0)) == []


def test_the_oom_victim_is_named():
    (fact,) = trace_facts(
        "  python-9 [000] ..... 5.0: mark_victim: pid=100 comm=ray::A total-vm=1kB\n", set(), 0
    )
    assert fact.victim_pid == 100
