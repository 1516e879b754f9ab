from rayvitals.events import MemoryForecast
from rayvitals.memory import LimitKind
from rayvitals.sinks.metrics.memory_series import EXPIRY_SECONDS
from rayvitals.sinks.metrics.sink import Metrics
from tests.sinks.sample_events import NODE, Clock, T


def gauge(metrics):
    found = (family for family in metrics.collect() if family.name == "rayvitals_memory_exhaustion_seconds")
    return [(sample.labels, sample.value) for family in found for sample in family.samples]


def forecast(seconds, **fields):
    return MemoryForecast(time=T, seconds=seconds, limit_kind=LimitKind.CGROUP, **fields)


def test_the_gauge_names_the_grower_counts_down_and_expires():
    metrics = Metrics(NODE, clock := Clock())
    metrics.handle([forecast(600.4, grower='Cache"\n', job="a", labels={"team": "ads", "grower": "x"})])
    clock.now += 10
    labels = {"grower": "Cache__", "ray_job": "a", "memory_limit": "cgroup", "team": "ads", "job_grower": "x"}
    assert gauge(metrics) == [(metrics.labels | labels, 590)]
    clock.now += EXPIRY_SECONDS
    assert gauge(metrics) == []


def test_it_exists_only_while_memory_grows():
    metrics = Metrics(NODE, Clock())
    assert gauge(metrics) == []
    metrics.handle([forecast(600), forecast(None)])
    assert gauge(metrics) == []
