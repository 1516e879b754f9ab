"""Ten thousand submitted jobs through the real diagnosis and metrics. With `-s` it prints its figures."""

from dataclasses import replace

import msgspec

from rayvitals import facts
from rayvitals.causes import Cause, Component, JobStatus, Phase
from rayvitals.sinks.metrics.sink import Metrics
from tests.diagnosis.node import story as told

JOBS, RANKS, SECONDS_EACH, FAIL_EVERY = 10_000, 8, 30, 10
ERRORS = (Cause.DEVICE_OOM, Cause.DISK_FULL, Cause.DEVICE_BUSY, None)


def job(number, now):
    """Its ranks form a group and wrap a model. In one job of ten a rank then crashes or raises."""
    driver, *ranks = (1000 + (number * (RANKS + 1) + each) % 60_000 for each in range(RANKS + 1))
    submitted = facts.Owner(submission_id=f"job-{number}", labels={"team": f"team-{number}"})
    owner, end = replace(submitted, job_id=f"{number:08x}"), now + 10
    yield facts.JobReported(source="probe", time=now, owner=submitted, status=JobStatus.RUNNING)
    for pid in (driver, *ranks):
        component = Component.DRIVER if pid == driver else Component.WORKER
        yield from told.started(pid, now, component, f"{number}-{pid}")
        yield told.probe(facts.Owned, pid, now + 1, owner=owner)
    for rank, pid in enumerate(ranks):
        place = {"pid": pid, "address": f"192.0.2.1:{number}", "world_size": RANKS}
        for time, phase in ((now + 2, Phase.RENDEZVOUS), (now + 4, Phase.MODEL_WRAP)):
            yield told.began(rank, time, phase, **place)
            yield told.finished(rank, time + 1, phase, **place)
    fails, kind = number % FAIL_EVERY == 0, number // FAIL_EVERY % (len(ERRORS) + 1)
    if fails and kind == len(ERRORS):
        yield from told.crashed(ranks.pop(), end - 2)
    elif fails:
        yield told.raised(ERRORS[kind], ranks[0], end - 2, where=f"job{number}.py:3 in train")
    yield told.probe(facts.WindingDown, driver, end)
    for pid in (driver, *ranks):
        yield told.goodbye(facts.ExitType.INTENDED_USER_EXIT, "", pid, end)
        yield from told.exits(int(fails and pid == driver), pid, end + 0.01)
    status = JobStatus.FAILED if fails else JobStatus.SUCCEEDED
    yield facts.JobReported(source="probe", time=end + 1, owner=submitted, status=status)


def test_series_and_state_stay_flat_over_ten_thousand_jobs():
    story, series, kilobytes, most = told.Story(), [], [], 0
    metrics = Metrics(told.NODE, lambda: story.now)

    def samples():
        return [sample for family in metrics.collect() for sample in family.samples]

    for number in range(1, JOBS + 1):
        news = job(number, told.T + number * SECONDS_EACH)
        story.tell(*(replace(f, job_id=f"{number:08x}") if getattr(f, "job_id", None) else f for f in news))
        metrics.handle(story.events)
        story.events.clear()
        if number % 7 == 0:
            most = max(most, len(samples()))
        if number % (JOBS // 10) == 0:
            series.append(len(samples()))
            kilobytes.append(len(msgspec.json.encode([story.diagnosis.state, metrics.save()])) // 1000)
            print(
                f"{number} jobs: {series[-1]} series (at most {most}), state {kilobytes[-1]} kB", flush=True
            )

    ended = [sample for sample in samples() if sample.name == "rayvitals_jobs_total"]
    assert sum(each.value for each in ended) == JOBS
    assert sum(each.value for each in ended if each.labels["status"] == "failed") == JOBS // FAIL_EVERY
    assert len(set(series[1:])) == 1
    assert most <= 300
    assert kilobytes[-1] < 1.1 * kilobytes[4]
