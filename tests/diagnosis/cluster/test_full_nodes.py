from rayvitals.causes import Cause, Component
from rayvitals.events import MemoryFilled
from rayvitals.explain.terminal import render
from rayvitals.memory import LimitKind, Usage
from tests.explain.journal_builder import EPOCH, Journal, report_of


def filled(journal, at, nearly_full=True):
    usage = Usage(LimitKind.CGROUP, 10, 9, 0)
    told = {"summary": "Cache grew.", "table": "Cache: 9 GB"} if nearly_full else {}
    journal.records.append(MemoryFilled(time=EPOCH + at, nearly_full=nearly_full, usage=usage, **told))
    return journal


def test_a_journal_that_ends_with_full_memory_says_who_held_it():
    said = "Memory was nearly full at the last report from node-2. Cache grew."
    assert said in render(report_of(filled(Journal(2), 5)))


def test_the_loss_of_a_full_node_names_the_holder_and_keeps_its_cause():
    gone = filled(Journal(2), 5)
    head = Journal(1).incident(
        "lost", Cause.NODE_LOST, 30, component=Component.NODE, node_id=gone.node.node_id
    )
    [incident] = report_of(head, gone).incidents
    assert incident.summary == "It was node_lost. Its memory was nearly full. Cache grew."
    assert (incident.cause, incident.evidence[-1].text) == (Cause.NODE_LOST, "Cache: 9 GB")


def test_memory_that_was_freed_again_is_no_news_in_whichever_order_it_is_read():
    assert report_of(filled(Journal(2), 9, nearly_full=False), filled(Journal(2), 5)).notes == ()
