"""Ray's real client against a stand-in dashboard, whose nodes fail in ways that real ones rarely will."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from rayvitals.causes import Cause
from tests.explain.journal_builder import SESSION, Journal

HEAD, KEPT, DEAD, BROKEN = (Journal(number) for number in (1, 2, 3, 4))
HEAD.incident("lost", Cause.COLLECTIVE_PEER_LOST, group="g", rank=0)
KEPT.incident("crash", Cause.COLLECTIVE_CRASH, group="g", rank=1)
HEAD.job("recorded", "succeeded", job_id="05000000")
IMPORT_ERROR = """Job entrypoint command failed with exit code 1, last available logs:
Traceback (most recent call last):
  File "train.py", line 1, in <module>
    import transformerz
ModuleNotFoundError: No module named 'transformerz'
"""
JOBS = [
    {"submission_id": "recorded", "job_id": "05000000", "status": "RUNNING", "start_time": 1000},
    {"submission_id": "typo", "status": "FAILED", "message": IMPORT_ERROR, "end_time": 4000},
    {"submission_id": "mute", "status": "FAILED", "message": "It failed.", "end_time": 3000},
    {"job_id": "06000000", "status": "SUCCEEDED", "end_time": 2000},
]


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        states = {HEAD: "ALIVE", KEPT: "DEAD", DEAD: "DEAD", BROKEN: "ALIVE"}
        nodes = [
            {"node_id": j.node.node_id, "node_ip": j.node.ip, "state": state} for j, state in states.items()
        ]
        results = {"nodes": {"result": nodes}, "jobs": {"result": self.server.jobs}}
        result = results.get(url.path.rpartition("/")[2], {"internal": ["rayvitals/journal.jsonl"]})
        body = json.dumps({"ray_version": "2.61.0", "data": {"result": result}}).encode()
        broken = dict(parse_qsl(url.query)).get("node_id") == BROKEN.node.node_id
        self.send_response(500 if broken else 200)
        self.end_headers()
        self.wfile.write(b"agent is down" if broken else bytes(HEAD) if url.path.endswith("file") else body)


@pytest.fixture
def dashboard():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.jobs = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def explained(dashboard, state_dir):
    # A process of its own, since Ray reads its authentication mode only once.
    env = os.environ | {"RAYVITALS_STATE_DIR": str(state_dir), "RAY_AUTH_MODE": "disabled"}
    address = f"http://127.0.0.1:{dashboard.server_port}"
    command = [sys.executable, "-m", "rayvitals", "explain", "--cluster", "--json", "--address", address]
    return json.loads(subprocess.check_output(command, env=env))


def test_a_job_that_no_journal_ends_is_taken_from_rays_list(dashboard, tmp_path):
    dashboard.jobs = JOBS
    jobs = {job["submission_id"] or job["job_id"]: job for job in explained(dashboard, tmp_path)["jobs"]}
    assert [(jobs[id]["status"], jobs[id]["cause"]) for id in ("recorded", "typo", "mute", "06000000")] == [
        ("succeeded", "none"),
        ("failed", "dependency_broken"),
        ("failed", "unknown"),
        ("unknown", "none"),
    ]


def test_dead_nodes_come_from_the_state_folder_and_the_rest_are_listed(dashboard, tmp_path):
    KEPT.write(tmp_path / SESSION)
    document = explained(dashboard, tmp_path)
    assert [(one["id"], one["caused_by"]) for one in document["incidents"]] == [
        ("crash", None),
        ("lost", "crash"),
    ]
    reasons = {node["node"]: node["reason"] for node in document["unread_nodes"]}
    assert list(reasons) == [DEAD.node.ip, BROKEN.node.ip]
    assert "dead" in reasons[DEAD.node.ip]
    assert "agent is down" in reasons[BROKEN.node.ip]
