import os
import shutil

import pytest

from rayvitals.sources.files.tail import BLOCK, LONGEST_LINE, Tail
from rayvitals.system.private_files import Folder
from tests.harness.stand_in import append


@pytest.fixture
def read(tmp_path):
    """Each call is a new reader, which has only the cursors."""
    cursors = {}
    with Folder.open(tmp_path) as folder:
        yield lambda name="a.out", **how: list(Tail(folder, cursors).read(name, **how))


def text(chunks):
    return b"".join(chunk.data for chunk in chunks)


def test_a_line_is_passed_on_once_and_only_when_it_has_ended(tmp_path, read):
    append(tmp_path / "a.out", "one\ntw")
    assert [text(read()), text(read())] == [b"one\n", b""]
    append(tmp_path / "a.out", "o\nthr")
    assert [text(read()), text(read(to_the_end=True))] == [b"two\n", b"thr"]


@pytest.mark.parametrize(("name", "backup"), [("a.out", "a.out.{}"), ("a.log", "a.{}.log")])
def test_two_rotations_between_reads_lose_and_repeat_nothing(tmp_path, read, name, backup):
    def rotate_then_write(line):
        for number in (2, 1):
            if (older := tmp_path / backup.format(number)).exists():
                older.rename(tmp_path / backup.format(number + 1))
        (tmp_path / name).rename(tmp_path / backup.format(1))
        append(tmp_path / name, line)

    append(tmp_path / name, "zero\n")
    rotate_then_write("one\n")
    assert text(read(name)) == b"zero\none\n"
    append(tmp_path / name, "two\n")
    rotate_then_write("three\n")
    rotate_then_write("four\n")
    assert text(read(name)) == b"two\nthree\nfour\n"


def test_a_second_raylets_log_is_no_backup(tmp_path, read):
    append(tmp_path / "raylet.1.out", "theirs\n")
    append(tmp_path / "raylet.out", "ours\n")
    assert text(read("raylet.out")) == b"ours\n"


@pytest.mark.parametrize("new", [b"x\n", b"same one\n", b"longer than it was before\n"])
@pytest.mark.parametrize("cut", [lambda path: os.truncate(path, 0), os.unlink])
def test_a_file_that_was_cut_or_replaced_is_read_from_its_start(tmp_path, read, cut, new):
    append(tmp_path / "a.out", "old line\n")
    read()
    cut(tmp_path / "a.out")
    append(tmp_path / "a.out", new)
    assert text(read()) == new


def test_what_logrotate_copied_away_unread_is_read_from_the_copy(tmp_path, read):
    append(tmp_path / "a.out", "one\n")
    read()
    append(tmp_path / "a.out", "two\n")
    shutil.copy(tmp_path / "a.out", tmp_path / "a.out.1")
    (tmp_path / "a.out").write_text("three\n")
    assert text(read()) == b"two\nthree\n"
    (tmp_path / "a.out").write_text("four\n")
    assert text(read()) == b"four\n"


def test_a_missing_file_says_nothing(read):
    assert read() == []


def test_an_endless_line_comes_in_bounded_parts(tmp_path, read):
    append(tmp_path / "a.out", b"x" * (3 * BLOCK + LONGEST_LINE))
    assert [len(chunk.data) for chunk in read()] == [BLOCK] * 3 + [LONGEST_LINE]


def test_an_entry_of_several_lines_is_not_split_between_blocks(tmp_path, read):
    append(tmp_path / "a.out", whole := b"[entry\nmore of it\nand its end\n" * (BLOCK // 10))
    chunks = read()
    assert len(chunks) > 1
    assert all(chunk.data.startswith(b"[") for chunk in chunks)
    assert text(chunks) == whole


def test_a_reader_that_is_far_behind_skips_and_says_so(tmp_path, read):
    append(tmp_path / "a.out", "old\n" * 100 + "new\n")
    assert [(chunk.skipped, chunk.data) for chunk in read(most=4)] == [(400, b"new\n")]
