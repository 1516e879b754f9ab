import os
import stat

import pytest

from rayvitals.system.private_files import Folder
from tests.harness.privileges import is_real_root


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "outside").write_text("untouched")
    with Folder.open(tmp_path / "root") as opened:
        yield opened
    assert (tmp_path / "outside").read_text() == "untouched"


def test_new_entries_belong_to_the_parents_user_and_group_whatever_the_umask(folder):
    if is_real_root():
        os.chown(folder.path, 1234, 5678)
    umask = os.umask(0o077)
    try:
        with folder.child("ours", create=True) as child:
            os.close(child.open_file("file", os.O_WRONLY | os.O_CREAT))
            made = [folder.stat("ours"), child.stat("file")]
    finally:
        os.umask(umask)
    parent = folder.path.stat()
    assert [stat.S_IMODE(each.st_mode) for each in made] == [0o2770, 0o660]
    assert {(each.st_uid, each.st_gid) for each in made} == {(parent.st_uid, parent.st_gid)}


@pytest.mark.parametrize("plant", [os.symlink, os.link, lambda _, name: os.mkfifo(name)])
def test_what_was_planted_is_not_written(folder, plant):
    plant(folder.path.parent / "outside", folder.path / "file")
    with pytest.raises(OSError):
        folder.open_file("file", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)


def test_a_pipe_is_refused_rather_than_waited_on(folder):
    os.mkfifo(folder.path / "pipe")
    with pytest.raises(OSError, match="Not a regular file"):
        folder.open_file("pipe", os.O_RDONLY)


def test_a_linked_folder_is_not_entered(folder):
    (folder.path / "link").symlink_to(folder.path.parent)
    with pytest.raises(NotADirectoryError):
        folder.child("link", create=True)


@pytest.mark.parametrize("name", ["../outside", "..", "", "a\0b"])
def test_a_name_cannot_leave_the_folder(folder, name):
    with pytest.raises(OSError, match="plain file name"):
        folder.unlink(name)


def test_an_open_folder_stays_the_same_when_its_path_is_swapped(folder):
    (folder.path / "old").write_text("text")
    folder.path.rename(folder.path.with_name("moved"))
    folder.path.symlink_to(folder.path.parent)
    folder.rename("old", "new")
    os.close(folder.open_file("new", os.O_WRONLY | os.O_TRUNC))
    assert (folder.names(), folder.stat("new").st_size) == (["new"], 0)


def test_a_closed_folder_refuses(folder):
    folder.close()
    with pytest.raises(OSError, match="closed"):
        folder.names()
