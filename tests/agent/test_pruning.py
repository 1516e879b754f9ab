import os

from rayvitals.agent.pruning import prune
from rayvitals.settings import read_settings


def test_only_our_files_in_sessions_that_are_wholly_old_are_deleted(tmp_path):
    ages = {
        "session_old/journal-a.jsonl": 1,
        "session_old/journal-a.1.jsonl": 1,
        "session_annotated/journal-a.jsonl": 1,
        "session_annotated/notes.txt": 1,
        "session_mixed/journal-a.jsonl": 1,
        "session_mixed/journal-b.jsonl": 200,
        "session_ours/journal-a.jsonl": 1,
        "backup/journal-a.jsonl": 1,
    }
    for name, written in ages.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (written, written))
    prune(str(tmp_path), before=100, this_session="session_ours")
    assert [name for name in ages if not (tmp_path / name).exists()] == list(ages)[:3]
    assert not (tmp_path / "session_old").exists()


def test_nothing_is_deleted_unless_a_number_of_days_is_given():
    given = [{}, {"RAYVITALS_KEEP_DAYS": "0"}, {"RAYVITALS_KEEP_DAYS": "soon"}, {"RAYVITALS_KEEP_DAYS": "30"}]
    assert [read_settings(env).keep_days for env in given] == [None, None, None, 30]
