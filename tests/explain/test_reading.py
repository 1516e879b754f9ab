import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile

import pytest
import zstandard

from rayvitals.causes import Cause
from rayvitals.explain import archives, read_report
from rayvitals.explain.follow import Follower
from rayvitals.settings import Settings
from tests.explain.journal_builder import SESSION, Journal

CRASH = bytes(Journal(1).incident("a", Cause.NATIVE_CRASH, pid=7, signal="SIGSEGV"))
OOM = "café\n(train pid=7) torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"


def tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(*contents):
        paths = [tmp_path / f"input{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        return read_report(list(map(str, paths)), Settings())

    return read


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        zstandard.compress,
        lambda data: b"P*M\x18\4\0\0\0size" + zstandard.compress(data[:50]) + zstandard.compress(data[50:]),
        lambda data: zstandard.compress(gzip.decompress(tar({"a/b.zst": zstandard.compress(data)}))),
        lambda data: tar({"a/b.gz": gzip.compress(data)}),
        lambda data: zipped({"empty": b"", "b.tgz": tar({"c": data})}),
        lambda data: tar({"inner.zip": zipped({"c": data})}),
        lambda data: bytes(5000) + data,
        lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
        lambda data: data.decode().encode("utf-8-sig"),
    ],
)
def test_a_journal_is_known_by_its_content_however_it_is_packed(read, pack):
    report = read(pack(CRASH))
    assert (report.cause, report.problems) == ("native_crash", ())


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp850"]
)
def test_a_console_is_read_in_any_encoding(read, encoding):
    assert read(OOM.replace("\n", "\r\n").encode(encoding)).cause == "device_oom"


def test_a_very_short_log_is_not_taken_for_utf_16(read):
    assert read(b"`KeyError: 'a'`\n").cause == "application_error"


ACCENTED = "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB for José on GPU 0\n"
NOISE = {
    "colours": "\x1b[36m(A pid=1)\x1b[0m ok\n",
    "bars": "45%|████▌     | 9/20 ━━━╭──╮\r",
    "ascii bars": " 45%|#####     | 9/20 [00:04<00:05]" + "\b" * 40 + "\n",
    "rules": "=" * 79 + "\n",
    "base64": "aGVsbG8gV29ybGQhIFRoaXMgaXMgYSBUZXN0Lg+/QUJDREVG\n",
    "hole": "ok\n" * 20 + "\0" * 3000,
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("noise", NOISE.values(), ids=NOISE)
def test_a_start_that_is_not_prose_does_not_change_how_the_rest_is_read(read, noise, encoding):
    report = read((noise * 400 + "\n" + ACCENTED).encode(encoding))
    assert "José" in report.incidents[0].evidence[0].text


def test_accents_are_kept_in_cp1252_and_after_megabytes_of_ascii(read):
    for content in (ACCENTED.encode("cp1252"), b"step done\n" * 300_000 + ACCENTED.encode()):
        assert "José" in read(content).incidents[0].evidence[0].text


@pytest.mark.parametrize("start", ["错误 内存不足\n".encode("gbk"), b"\x96\x88\x81 cut\n"])
def test_bytes_of_no_known_encoding_hide_no_failure(read, start):
    assert read(start * 3 + OOM.encode()).cause == "device_oom"


def test_the_newest_state_wins_in_either_order(read):
    old = bytes(Journal(1).incident("a", Cause.COLLECTIVE_STALLED, 1))
    new = bytes(Journal(1).incident("a", Cause.COLLECTIVE_STALLED, 2, recovered=True))
    for report in (read(old, new), read(new, old)):
        assert [incident.recovered for incident in report.incidents] == [True]


def test_a_torn_line_loses_only_itself(read):
    node, incident = CRASH.splitlines(keepends=True)
    report = read(node + b"x" * 9_000_000 + b"\n" + incident[:40] + incident)
    assert (report.cause, report.readable) == ("native_crash", True)
    assert "skipped 2 unreadable lines" in report.problems[0]


def test_a_cut_off_archive_gives_what_came_before_the_cut(read):
    report = read(tar({"a": CRASH, "b": random.Random(1).randbytes(400_000)})[:-100_000])
    assert (report.cause, report.readable) == ("native_crash", True)
    cut_off, binary = report.problems
    assert "cut off" in cut_off
    assert "binary" in binary


@pytest.mark.parametrize(
    ("content", "message", "readable"),
    [
        (b"", "empty", True),
        (zipped({}), "no logs", True),
        (random.Random(1).randbytes(50_000), "binary", False),
        (bytes(50_000), "binary", False),
        (b"\x1f\x8b" + b"junk" * 9, "corrupt", False),
        (zipped({"a": CRASH})[:-30], "corrupt", False),
        (CRASH.replace(b'"rayvitals":1', b'"rayvitals":99'), "upgrade", False),
        (b"[\n" + CRASH.replace(b",", b",\n").replace(b"{", b"{\n"), "reformatted", False),
        (tar({"a": tar({"b": tar({"c": tar({"d": CRASH})})})}), "nested", False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_clear_message(read, content, message, readable):
    report = read(content)
    [problem] = report.problems
    assert message in problem
    assert report.readable is readable


@pytest.mark.parametrize("compress", [bz2.compress, zstandard.compress])
def test_an_archive_past_the_limit_is_stopped(read, monkeypatch, compress):
    monkeypatch.setattr(archives, "RATIO_APPLIES_FROM", 1 << 20)
    report = read(compress(CRASH + b" " * (4 << 20)))
    assert not report.readable
    assert "limit" in report.problems[0]


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("MAX_MEMBERS", tar({str(number): b"ok\n" for number in range(101)})),
        ("MAX_EXPANDED", zipped({"a": b"ok\n" * 100})),
        ("MAX_PIPED_ZIP", tar({"inner.zip": zipped({"a": CRASH})})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_limit_gets_one_message(read, monkeypatch, limit, content):
    monkeypatch.setattr(archives, limit, 100)
    report = read(content)
    [problem] = report.problems
    assert "limit" in problem
    assert not report.readable


def test_a_cut_off_zstd_file_says_so(read):
    noise = random.Random(1).randbytes(400_000).hex("\n", 40)
    report = read(zstandard.compress((OOM + noise).encode())[:-1000])
    [problem] = report.problems
    assert (report.cause, "cut off" in problem) == ("device_oom", True)


def test_a_zip_of_too_many_files_is_refused_before_any_is_read(read, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 50)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 100)
    report = read(zipped({str(number): OOM for number in range(101)}))
    assert (report.files_read, report.readable) == (0, False)
    assert "more than 100 files" in report.problems[0]


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return str(folder)


def test_nothing_in_a_folder_or_an_archive_is_skipped_in_silence(read, tmp_path):
    files = {f"core.{pid}": random.Random(pid).randbytes(5000) for pid in range(5)}
    files |= {".git/a": OOM.encode(), ".git/b": OOM.encode(), "a.log.zst": zstandard.compress(CRASH)}
    folder = write(tmp_path / "logs", files)
    for report in (read_report([folder], Settings()), read(zipped(files))):
        binary, code = sorted(report.problems)
        assert (report.cause, report.readable, len(report.incidents)) == ("native_crash", True, 1)
        assert binary.endswith("/core.2 and 2 more.")
        assert code.count("/.git/") == 1
    (tmp_path / "logs" / "gone.log").symlink_to("nowhere")
    assert any("gone.log" in problem for problem in read_report([folder], Settings()).problems)


def test_of_a_sessions_files_only_those_that_are_not_rays_are_mentioned(tmp_path):
    names = ["logs/debug_state.txt", "logs/train.log", "runtime_resources/a.py", "ports_by_node.json"]
    folder = write(tmp_path / SESSION, dict.fromkeys(names, OOM.encode()))
    [problem] = read_report([folder], Settings()).problems
    assert problem.endswith(f"): {folder}/logs/train.log.")


@pytest.mark.parametrize("folder", [f"{SESSION}/logs/rayvitals", "logs/rayvitals", "rayvitals", SESSION])
def test_our_own_reports_are_not_read_as_consoles(tmp_path, folder):
    files = {f"{folder}/incident-0123456789abcdef.txt{end}": OOM.encode() for end in ("", ".tmp")}
    report = read_report([write(tmp_path, files)], Settings())
    assert report.incidents == ()
    assert "rayvitals wrote" in report.problems[0]
    report = read_report([write(tmp_path, {f"{folder}/journal-1.jsonl": bytes(Journal(1))})], Settings())
    assert (report.incidents, report.problems) == ((), ())


def test_a_session_with_a_journal_is_answered_from_it(read, tmp_path):
    files = {
        f"{SESSION}/logs/rayvitals/journal-1.jsonl": bytes(Journal(1)),
        f"{SESSION}/logs/job-driver-1.log": OOM.encode(),
        f"{SESSION}/ports_by_node.json": b"{}",
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    (tmp_path / "session_latest").symlink_to(SESSION)
    for report in (read_report([str(tmp_path)], Settings()), read(tar(files))):
        assert (report.cause, report.nodes_read) == ("none", 1)


def test_a_console_does_not_double_the_journals_incident(read):
    assert [incident.id for incident in read(CRASH, OOM.encode()).incidents] == ["a"]


def test_following_waits_for_a_journal_and_survives_rotation(tmp_path):
    follower = Follower(lambda: [str(tmp_path / "state")])
    assert follower.poll() == []
    path = Journal(1).incident("a", Cause.KILLED).write(tmp_path / "state" / SESSION)
    assert [incident.id for incident in follower.poll()] == ["a"]
    line = bytes(Journal(1).incident("b", Cause.KILLED)).splitlines(keepends=True)[1]
    with path.open("ab", buffering=0) as file:
        file.write(line[:30])
        assert follower.poll() == []
        file.write(line[30:])
    path.rename(path.with_suffix(".1.jsonl"))
    Journal(1).incident("a", Cause.KILLED).incident("c", Cause.KILLED).write(path.parent)
    assert sorted(incident.id for incident in follower.poll()) == ["b", "c"]


def test_failures_that_gather_on_one_node_are_noted_for_a_console(read):
    error = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
    report = read("".join(f"(train pid={pid}, ip=192.0.2.9) {error}\n" for pid in (7, 8, 9)).encode())
    assert [(note.kind, note.hosts) for note in report.notes] == [("failures_gather", ("192.0.2.9",))]
