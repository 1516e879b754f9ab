import pytest

from rayvitals.causes import Cause, Component
from rayvitals.incident import Incident
from rayvitals.settings.sources import SourceName
from rayvitals.sinks.report.phrases import evidence_heading, whereabouts


@pytest.mark.parametrize("source", SourceName)
def test_each_source_has_a_heading_in_words(source):
    # A journal that is read back holds the plain string.
    assert evidence_heading(source.value) == evidence_heading(source) != f"From {source}"


def test_a_log_goes_by_its_name():
    assert evidence_heading("slurm-42.out") == "From slurm-42.out"


def test_a_causes_advice_names_no_schedulers_command():
    """It is shown on every platform. A rule that has seen Slurm or Kubernetes gives its own."""
    commands = ("kubectl", "sacct", "scontrol")
    assert [cause for cause in Cause if any(each in cause.advice for each in commands)] == []


def test_work_that_cannot_be_placed_is_not_laid_at_the_heads_door():
    fields = {"cause": Cause.UNSCHEDULABLE, "component": Component.NODE, "host": "head"}
    assert whereabouts(Incident(id="a", summary="", advice="", **fields)) == "in the cluster's queue"
