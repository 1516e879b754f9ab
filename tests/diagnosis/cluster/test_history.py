from dataclasses import replace

import pytest

from rayvitals.causes import Cause
from tests.explain.journal_builder import Journal, report_of


@pytest.mark.parametrize("order", [1, -1])
def test_an_amendment_holds_though_it_is_dated_before_the_report(order):
    journal = Journal(1).incident("a", Cause.UNKNOWN, 10)
    first = journal.records.pop()
    corrected = replace(first.incident, cause=Cause.KERNEL_OOM_KILL)
    amendment = replace(first, time=first.time - 1, incident=corrected, added=0, first=False)
    journal.records += [first, amendment][::order]
    assert report_of(journal).cause == "kernel_oom_kill"
