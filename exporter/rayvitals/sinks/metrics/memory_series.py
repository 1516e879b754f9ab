"""The gauge that exists only while memory grows."""

from rayvitals.events import MemoryForecast
from rayvitals.sinks.metrics import catalog
from rayvitals.sinks.metrics.job_labels import own_labels, safe_job, safe_text
from rayvitals.sinks.metrics.series import Series

#: Each sample renews a forecast, so an older one was left by a source that has stopped.
EXPIRY_SECONDS = 120.0


def exhaustion_series(forecast: MemoryForecast | None, now: float) -> Series:
    series = Series(catalog.MEMORY_EXHAUSTION)
    if forecast and forecast.seconds is not None and (age := now - forecast.time) < EXPIRY_SECONDS:
        labels = {
            "grower": safe_text(forecast.grower),
            "ray_job": safe_job(forecast.job),
            "memory_limit": forecast.limit_kind.value,
        }
        series.put(own_labels(forecast.labels) | labels, round(max(forecast.seconds - max(age, 0), 0)))
    return series
