import pytest

from rayvitals.causes import Cause
from rayvitals.diagnosis.cluster.notes import NoteKind
from rayvitals.events import RankState
from tests.explain.journal_builder import Journal, report_of


def test_each_job_has_its_own_root():
    journal = Journal(1).incident("raised", Cause.APPLICATION_ERROR).incident("oom", Cause.DEVICE_OOM)
    journal.incident("crash", Cause.NATIVE_CRASH, job_id="02000000")
    jobs = {job.job_id: [incident.id for incident in job.incidents] for job in report_of(journal).jobs}
    assert jobs == {"01000000": ["oom", "raised"], "02000000": ["crash"]}


@pytest.mark.parametrize(
    ("first_group", "attempts"),
    [(RankState.OK, [{"g", "h"}]), (RankState.FAILED, [{"g"}, {"h"}]), (RankState.ENDED, [{"g"}, {"h"}])],
)
def test_a_subgroup_is_no_retry(first_group, attempts):
    journal = Journal(1).rank(0, RankState.WAITING).rank(0, first_group, 1)
    journal.rank(0, RankState.WAITING, 2, group="h").rank(0, RankState.ENDED, 3)
    report = report_of(journal.incident("oom", Cause.DEVICE_OOM, count=2, groups=("g", "h")))
    [job] = report.jobs
    assert sorted((attempt.groups for attempt in set(job.attempts.values())), key=sorted) == attempts
    assert [note.kind for note in report.notes] == [NoteKind.CRASH_LOOP] * (len(attempts) - 1)
