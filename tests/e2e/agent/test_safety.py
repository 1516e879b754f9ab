"""What the real agent will not read, write or give away."""

import os
import signal
import stat
import urllib.request

import pytest

from rayvitals.events import WorkerExited
from tests.harness.privileges import is_real_root
from tests.harness.stand_in import append
from tests.harness.waiting import free_port, wait_for

SECRET = "CUDA error: uncorrectable ECC error encountered, says a private file\n"
NOBODY = 65534


def ours(node):
    folders = (node.session_dir / "rayvitals", node.logs / "rayvitals", node.spare)
    return [path for folder in folders for path in (folder, *folder.rglob("*"))]


def test_our_files_belong_to_rays_user_and_group_alone(node):
    if is_real_root():
        for folder in (node.session_dir, node.logs):
            os.chown(folder, NOBODY, NOBODY)
    node.prelude = "import os; os.umask(0)"
    node.start_agent()
    wait_for(lambda: node.records(object), "the journal")
    owner = node.session_dir.stat()
    assert len(ours(node)) >= 8
    for status in (path.stat() for path in ours(node)):
        assert (status.st_uid, status.st_gid, status.st_mode & stat.S_IRWXO) == (
            owner.st_uid,
            owner.st_gid,
            0,
        )


@pytest.mark.parametrize("planted", ["files", "folders"])
def test_planted_links_are_neither_read_nor_written(node, tmp_path, planted):
    private = tmp_path / "private"
    private.mkdir()
    (private / "file").write_text(SECRET)
    worker = node.spawn()
    work, journals = node.session_dir / "rayvitals", node.logs / "rayvitals"
    if planted == "files":
        journals.mkdir()
        links = [
            node.checkpoint,
            work / f"{node.checkpoint.name}.new",
            worker.out,
            worker.spool,
            node.logs / "raylet.err",
        ]
        links += [journals / f"journal-{node.id}.jsonl", journals / f"agent-{node.id}.log"]
        for link in links:
            link.unlink(missing_ok=True)
            link.symlink_to(private / "file")
    else:
        work.rename(tmp_path / "moved")
        for link in (work, journals, node.spare):
            link.symlink_to(private)
    node.start_agent()
    node.end(worker.pid, signal.SIGSEGV)
    node.wait_for_metric("worker_exits_total")
    node.stop_agent(signal.SIGTERM)
    if planted == "folders":
        node.spare.unlink()
    assert node.metric("incidents_total") == node.metric("incidents_total", cause="native_crash") == 1
    assert {path.name: path.read_text() for path in private.iterdir()} == {"file": SECRET}


def test_a_pipe_in_place_of_a_log_or_spool_blocks_nothing(node):
    worker = node.spawn()
    worker.out.unlink()
    for path in (worker.out, node.spools / f"{node.id}_{worker.pid}_1_0.jsonl"):
        os.mkfifo(path)
    node.start_agent()
    node.crash(worker)
    node.assert_accounts([worker])


def test_bad_spool_records_are_counted_and_break_nothing(node):
    node.start_agent()
    worker = node.spawn()
    bad = ['{"kind": "exit", "time": 1e999}', '{"kind": 5}', "[" * 50_000, '{"kind": "signal", "time": -1}']
    append(worker.spool, "\n".join(bad).encode() + b"\n\xff\xfe\n")
    append(node.spools / f"{node.id}_99999999999_1_0.jsonl", "{}\n")
    node.crash(worker)
    node.assert_accounts([worker])
    assert node.metric("dropped_total", kind="spool_record") == len(bad) + 1
    assert not node.metric("source_state", state="broken")


def test_the_port_serves_no_log_text(node):
    port = free_port()
    node.env["RAYVITALS_PORT"] = str(port)
    node.start_agent(wait=False)
    worker = node.spawn("PrivateActor")
    node.note(
        worker, "error", error={"type": "RuntimeError", "message": SECRET, "text": f"RuntimeError: {SECRET}"}
    )
    node.crash(worker)
    wait_for(lambda: node.records(WorkerExited), "the exit")
    assert "private file" in str(node.incidents())
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    served = wait_for(lambda: opener.open(f"http://127.0.0.1:{port}/metrics").read().decode(), "the metrics")
    assert 'outcome="failed"' in served
    assert not any(text in served for text in ("private file", "uncorrectable", worker.id))


def test_without_an_endpoint_or_a_port_no_socket_is_ever_used(node):
    used = node.session_dir / "sockets-used"
    is_use = "event.startswith('socket.') and event != 'socket.gethostname'"
    note = f"{is_use} and open({str(used)!r}, 'a').write(event)"
    node.prelude = f"import sys; sys.addaudithook(lambda event, _: {note})"
    node.start_agent()
    node.crash(worker := node.spawn())
    node.assert_accounts([worker])
    node.stop_agent(signal.SIGTERM)
    assert not used.exists()
