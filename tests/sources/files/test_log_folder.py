"""The folder's watch and index, with inotify and by looking, as on macOS and Windows."""

import os
import time
from pathlib import Path

import pytest

from rayvitals.sources.files.folder_watch import FolderWatch
from rayvitals.sources.files.log_folder import UNCLAIMED_SECONDS, LogFolder, OwnFile, own_file
from rayvitals.system.private_files import Folder
from tests.harness.stand_in import append
from tests.harness.waiting import wait_for
from tests.sinks.sample_events import Clock

BOTH_WAYS = pytest.mark.parametrize("use_inotify", [True, False], ids=["inotify", "looking"])
OUTPUT = "worker-ab-01000000-7.err"


@pytest.mark.parametrize(
    ("name", "kind"),
    [(OUTPUT, "err"), ("worker-ab-7.out", "out"), ("python-core-driver-ab_7.log", "driver")],
)
def test_a_files_name_tells_its_process(name, kind):
    assert own_file(name) == OwnFile(name, kind, 7, "ab")
    assert own_file(f"{name}.1") is None


@BOTH_WAYS
def test_old_new_written_and_renamed_files_are_each_told_once(tmp_path, use_inotify):
    for name in ("old", "unwanted"):
        (tmp_path / name).touch()
    watch = FolderWatch(Folder.open(tmp_path), lambda name: name != "unwanted", use_inotify)
    assert watch.changed() == {"old"}
    (tmp_path / "new").touch()
    assert wait_for(watch.changed, "a new file") == {"new"}
    append(tmp_path / "old", "more")
    assert wait_for(watch.changed, "a write") == {"old"}
    (tmp_path / "new").rename(tmp_path / "moved")
    assert wait_for(watch.changed, "a rename") == {"moved"}
    assert watch.changed() == set()
    watch.close()


def test_when_the_kernel_loses_count_the_folder_is_listed(tmp_path):
    watch = FolderWatch(Folder.open(tmp_path))
    watch.changed()
    with open(tmp_path / "a", "wb", 0) as first, open(tmp_path / "b", "wb", 0) as second:
        for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 1):
            os.pwrite(first.fileno(), b"x", 0)
            os.pwrite(second.fileno(), b"x", 0)
    (tmp_path / "unheard").touch()
    wait_for(lambda: "unheard" in watch.changed(), "the listing")
    watch.close()


@BOTH_WAYS
def test_files_that_a_listing_passed_over_are_found_once_they_are_claimed(tmp_path, use_inotify):
    (tmp_path / OUTPUT).touch()
    logs = LogFolder(Folder.open(tmp_path), use_inotify)
    inbox = logs.inbox()
    logs.refresh()
    assert (inbox, logs.files_of(7)) == (set(), [])
    logs.claim(7, time.time() - 60)
    wait_for(lambda: logs.refresh() or inbox, "its file")
    assert (inbox, logs.files_of(7)) == ({OUTPUT}, [own_file(OUTPUT)])
    logs.watch.close()


def test_files_that_nobody_claims_are_forgotten(tmp_path):
    logs = LogFolder(Folder.open(tmp_path), clock=(clock := Clock()))
    logs.refresh()
    logs.claim(7, time.time())
    for name in (OUTPUT, "worker-cd-8.out"):
        (tmp_path / name).touch()
    logs.refresh()
    assert logs.files_of(8)
    for _ in range(2):
        clock.now += UNCLAIMED_SECONDS + 1
        logs.refresh()
    assert (logs.files_of(7), logs.files_of(8)) == ([own_file(OUTPUT)], [])
    logs.watch.close()
