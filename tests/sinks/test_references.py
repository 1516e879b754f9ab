"""The reference pages name everything that the sinks emit."""

from pathlib import Path

from rayvitals import journal
from rayvitals.events import RankChanged
from rayvitals.sinks.metrics import catalog
from rayvitals.sinks.otel.group_traces import GroupTraces
from rayvitals.sinks.otel.records import incident_attributes, worker_span
from tests.sinks.sample_events import one_of_each, report

DOCS = Path(__file__).parents[2] / "docs"


def unmentioned(page, names):
    text = (DOCS / page).read_text()
    return [name for name in names if f"`{name}`" not in text]


def test_every_metric_has_its_row():
    rows = [
        line for line in (DOCS / "metrics.md").read_text().splitlines() if line.startswith("| `rayvitals_")
    ]
    documented = {tuple(cell.strip().replace("`", "") for cell in row.split("|")[1:4]) for row in rows}
    assert documented == {(d.name, d.kind, ", ".join(d.labels)) for d in catalog.KEPT + catalog.DERIVED}


def test_every_span_and_attribute_is_listed():
    traces = GroupTraces()
    spans = [
        span for event in one_of_each() if isinstance(event, RankChanged) for span in traces.change(event, 0)
    ]
    spans += [*traces.unfinished(), *filter(None, map(worker_span, one_of_each()))]
    names = {span.name for span in spans} | set(incident_attributes(report().incident))
    names |= {
        name.replace("NCCL_DEBUG", "*").replace("total", "*") for span in spans for name in span.attributes
    }
    assert unmentioned("spans.md", names) == []


def test_every_journal_record_is_listed():
    assert unmentioned("journal.md", journal.KINDS) == []
