from dataclasses import replace

from rayvitals.causes import Cause, PendingReason
from rayvitals.events import PendingChanged
from rayvitals.incident import Incident
from rayvitals.sinks.metrics.pending_series import MOST_SERIES
from rayvitals.sinks.metrics.sink import Metrics
from tests.sinks.metrics.test_sink import samples
from tests.sinks.sample_events import NODE, Clock, T


def stuck(number, job):
    about = {"submission_id": job, "workload": "a`b", "labels": {"team": "a", "reason": "mine"}}
    incident = Incident(id=f"i{number}", cause=Cause.UNSCHEDULABLE, summary="", advice="", **about)
    return PendingChanged(
        time=T, incident=incident, reason=PendingReason.HELD, since=T + number, waiting=True
    )


def listed(metrics):
    return {each.labels["incident"]: each.labels for each in samples(metrics) if "pending_since" in each.name}


def test_one_jobs_many_requests_do_not_hide_another_jobs_and_all_end_with_their_wait():
    metrics = Metrics(NODE, Clock(), Clock())
    changes = [*(stuck(number, "many") for number in range(40)), stuck(40, "one")]
    metrics.handle(changes)
    shown = listed(metrics)
    assert len(shown) == MOST_SERIES and "i0" in shown
    wanted = {"ray_job": "one", "reason": "held", "job_reason": "mine", "team": "a", "workload": "a_b"}
    assert wanted.items() <= shown["i40"].items()
    metrics.handle([replace(change, waiting=False) for change in changes])
    assert listed(metrics) == {}
