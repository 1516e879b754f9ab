"""Input that once made a parser raise. A parser that raises loses the rest of what was read with it."""

import pytest

from rayvitals.sources.output.text import ending_facts
from rayvitals.sources.ray_logs.event_logs import event_facts
from tests.sources.ray_logs.ray_lines import T, failure_event, line, parsed, rulebook

NESTED = '{"asctime":"x","a":' + "[" * 100_000 + "\n"


@pytest.mark.parametrize(
    "bad",
    [NESTED, '{"asctime":1}\n', "[2026-99-99 99:99:99,999 I 1 1] a.cc:1: x\n", line("x", pid="9" * 5000)],
    ids=["nested", "undated", "no_such_date", "huge_pid"],
)
def test_a_bad_log_entry_costs_only_itself(bad):
    assert parsed(bad, line("good"))[-1].message == "good"


@pytest.mark.parametrize("bad", [NESTED, failure_event(1).replace(str(T), "nan")], ids=["nested", "nan"])
def test_a_bad_event_costs_only_itself(bad):
    assert [fact.pid for fact in event_facts((bad + failure_event(100)).encode())] == [100]


def test_a_banner_with_an_impossible_pid_leaves_the_last_output():
    text = line("*** SIGSEGV received at time=1 on cpu 1 ***", pid="9" * 5000, level="E") + "the end\n"
    last_output, *_ = ending_facts(text.encode(), {"time": T, "pid": 100}, rulebook())
    assert last_output.text.endswith("the end")
