"""A node without Ray, watched by the real agent. `sleep` stands in for the raylet and the workers.

Their log lines and spool records have the forms that Ray 2.61 and the probe write.
"""

import hashlib
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from rayvitals import journal
from rayvitals.events import IncidentReported, WorkerExited
from rayvitals.node import Node
from rayvitals.plugin.bridge import Bridge
from rayvitals.system import layout
from tests.harness.waiting import wait_for

JOB = "01000000"
SLEEP = shutil.which("sleep")
#: The host's kernel log and devices are not this node's.
QUIET_HOST = {"RAYVITALS_DISABLE": "kernel,devices"}


@dataclass
class Worker:
    pid: int
    id: str
    core_log: Path
    out: Path
    err: Path
    spool: Path


class StandInNode:
    """`prelude` is Python that the agent runs first, to inject a fault."""

    def __init__(self, folder, env=None, prelude="", clock=time.time):
        self.id = hashlib.sha224(str(folder).encode() + os.urandom(8)).hexdigest()
        self.session_dir = Path(folder, "session_2026-01-01_00-00-00_000000_1")
        self.logs = self.session_dir / "logs"
        self.spools = self.session_dir / layout.WORK / layout.SPOOL
        self.spare = Path(layout.SHARED_MEMORY, layout.spare_spool_name(self.session_dir.name, self.id))
        self.raylet_log = self.logs / "raylet.out"
        self.checkpoint = self.session_dir / layout.WORK / f"state-{self.id}.jsonl"
        self.env, self.prelude, self.clock = QUIET_HOST | (env or {}), prelude, clock
        self.agent = None
        self.bridge = Bridge()
        #: Each counter that a snapshot showed lower than the one before it.
        self.dips = []
        self._counters = {}
        self._children = set()
        self._dying = deque()
        self._numbers = itertools.count()

    def __enter__(self):
        for folder in (self.logs / "events", self.session_dir / "sockets"):
            folder.mkdir(parents=True)
        self.raylet_pid = self.run("raylet")
        self.node = Node(
            self.session_dir.name, self.id, "127.0.0.1", "host", str(self.session_dir), None, self.raylet_pid
        )
        (self.logs / "raylet.err").touch()
        self.raylet_says(f"Setting node ID node_id={self.id}")
        return self

    def __exit__(self, *_):
        if self.agent is not None:
            self.stop_agent(signal.SIGKILL)
        for pid in self._children:
            os.kill(pid, signal.SIGKILL)
        for pid in self._children:
            os.waitpid(pid, 0)
        shutil.rmtree(self.spare, ignore_errors=True)

    def agent_env(self):
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith(("RAY", "OTEL_"))},
            "RAYVITALS_SESSION_DIR": str(self.session_dir),
            "RAYVITALS_NODE_ID": self.id,
            "RAYVITALS_NODE_IP": "127.0.0.1",
            "RAY_RAYLET_PID": str(self.raylet_pid),
            **self.env,
        }

    def start_agent(self, wait=True):
        run = f"{self.prelude}\nimport runpy\nrunpy.run_module('rayvitals.agent', run_name='__main__')"
        command = [sys.executable, *(["-c", run] if self.prelude else ["-m", "rayvitals.agent"])]
        self.agent = psutil.Popen(command, env=self.agent_env(), stdout=subprocess.PIPE)
        self._listener = threading.Thread(target=self._listen, args=[self.agent.stdout], daemon=True)
        self._listener.start()
        if wait:
            wait_for(lambda: self.metric("up") or self.agent.poll() is not None, "the agent", timeout=120)
            assert self.agent.poll() is None

    def stop_agent(self, how):
        with suppress(psutil.NoSuchProcess):
            self.agent.send_signal(how)
        self.agent.wait()
        self._listener.join()
        self.bridge.agent_ended()
        self.agent = None

    def spawn(self, name="Trainer"):
        return self.announce(self.run("ray::IDLE"), name)

    def announce(self, pid, name="Trainer"):
        """Writes what a worker with this pid would as it starts."""
        worker_id = hashlib.sha224(f"{self.id}{next(self._numbers)}".encode()).hexdigest()
        output = f"worker-{worker_id}-{JOB}-{pid}"
        worker = Worker(
            pid,
            worker_id,
            self.logs / f"python-core-worker-{worker_id}_{pid}.log",
            self.logs / f"{output}.out",
            self.logs / f"{output}.err",
            self.spools / f"{self.id}_{pid}_{time.time_ns() // 1000}_0.jsonl",
        )
        launched = self.clock()
        self.raylet_says(f"Started worker process with pid {pid} worker_id={worker_id}")
        with suppress(OSError):
            self.spools.mkdir(0o770, parents=True, exist_ok=True)
        self.note(
            worker, "hello", component="worker", last_words=True, launched=launched, worker_id=worker_id
        )
        connected = f"Initializing worker at address: 127.0.0.1:1 worker_id={worker_id} node_id={self.id}"
        append(worker.core_log, self.entry(pid, connected))
        self.note(worker, "connected", worker_id=worker_id, job_id=JOB)
        for stream in (worker.out, worker.err):
            append(stream, f":job_id:{JOB}\n:actor_name:{name}\n")
        return worker

    def retire(self, worker):
        """As Ray ends an idle worker."""
        self.say_goodbye(worker)
        self.end(worker.pid, signal.SIGKILL)

    def say_goodbye(self, worker):
        goodbye = "exit_type=INTENDED_SYSTEM_EXIT, exit_detail=Worker exits because it was idle"
        append(worker.core_log, self.entry(worker.pid, f"RayletIpcClient::Disconnect, {goodbye}"))
        self._disconnect(worker, "true", 1)

    def crash(self, worker):
        banner = f"*** SIGSEGV received at time={int(self.clock())} on cpu 0 ***"
        stack = 'Stack (most recent call first):\n  File "train.py", line 7 in step\n'
        entry = self.entry(worker.pid, banner, "E")
        append(worker.err, f"{banner}\n{entry}Fatal Python error: Segmentation fault\n\n{stack}")
        self.note(worker, "signal", number=int(signal.SIGSEGV), code=1, fatal=True)
        self.end(worker.pid, signal.SIGSEGV)
        self._disconnect(worker, "false", 0)

    def kill(self, worker):
        self.end(worker.pid, signal.SIGKILL)
        self._disconnect(worker, "false", 0)

    def end(self, pid, how):
        os.kill(pid, how)
        self._dying.append(pid)
        # Waiting for each would let a busy machine set the pace.
        while self._dying and os.waitpid(self._dying[0], os.WNOHANG)[0]:
            self._children.remove(self._dying.popleft())

    def note(self, worker, kind, **fields):
        """Like the probe, it turns to the spare folder if the disk takes nothing."""
        line = f"\n{json.dumps({'kind': kind, 'time': self.clock(), **fields})}\n"
        if not append(worker.spool, line):
            stem, _, segment = worker.spool.stem.rpartition("_")
            worker.spool = self.spare / f"{stem}_{int(segment) + 1}.jsonl"
            append(worker.spool, line)

    def raylet_says(self, message):
        append(self.raylet_log, self.entry(self.raylet_pid, message, program="(raylet) "))

    def entry(self, pid, message, level="I", program=""):
        now = self.clock()
        when = f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(now))},{int(now % 1 * 1000):03}"
        return f"[{when} {level} {pid} {pid}] {program}some_file.cc:1: {message}\n"

    def samples(self):
        return [sample for family in self.bridge.collect() for sample in family.samples]

    def metric(self, name, **labels):
        wanted = (f"rayvitals_{name}", labels.items())
        return sum(s.value for s in self.samples() if s.name == wanted[0] and wanted[1] <= s.labels.items())

    def wait_for_metric(self, name, least=1, timeout=30, **labels):
        wait_for(lambda: self.metric(name, **labels) >= least, f"{name} {labels} to reach {least}", timeout)

    def records(self, kind, folder=None):
        paths = Path(folder or self.logs / journal.FOLDER).glob("journal-*.jsonl")
        # The numbered files are older than the plain one.
        paths = sorted(paths, key=lambda path: int(path.suffixes[0][1:]) if path.suffixes[1:] else 2**60)
        lines = (
            line for path in paths for line in path.read_bytes().splitlines(True) if line.endswith(b"\n")
        )
        return [record for record in map(journal.decode, lines) if isinstance(record, kind)]

    def incidents(self, folder=None):
        return list({r.incident.id: r.incident for r in self.records(IncidentReported, folder)}.values())

    def assert_accounts(self, crashed=(), retired=(), folder=None):
        """These ends and no others are in the metrics and the journal, once each, and no counter fell."""
        expected = Counter({(worker.id, "native_crash"): 1 for worker in crashed})
        expected.update((worker.id, "idle") for worker in retired)
        self.wait_for_metric("worker_exits_total", len(expected))
        wait_for(lambda: len(self.records(WorkerExited, folder)) >= len(expected), "the exits in the journal")
        exits = self.records(WorkerExited, folder)
        assert Counter((e.process.worker_id, e.routine or e.cause) for e in exits) == expected
        wait_for(lambda: sum(i.count for i in self.incidents(folder)) >= len(crashed), "the incidents")
        assert sum(incident.count for incident in self.incidents(folder)) == len(crashed)
        assert self.metric("worker_exits_total") == len(expected)
        assert (
            self.metric("incidents_total")
            == self.metric("incidents_total", cause="native_crash")
            == len(crashed)
        )
        assert self.metric("worker_spawns_total") - self.metric("workers") == len(expected)
        assert self.dips == []

    def _disconnect(self, worker, graceful, kind):
        how = f"graceful={graceful}, disconnect_type={kind}, has_creation_task_exception=false"
        self.raylet_says(f"Disconnecting worker, {how} worker_id={worker.id} job_id={JOB}")

    def run(self, title):
        # In the session folder, so that a core dump lands there.
        child = subprocess.Popen([title, "1800"], executable=SLEEP, cwd=self.session_dir, env={})
        child.returncode = 0  # `end` reaps it.
        self._children.add(child.pid)
        return child.pid

    def _listen(self, lines):
        with lines:
            for line in lines:
                self.bridge.receive(line)
                counters = (s for s in self.samples() if s.name.endswith(("_total", "_count")))
                now = {(s.name, *s.labels.items()): s.value for s in counters}
                self.dips += [key for key, value in self._counters.items() if now.get(key, 0) < value]
                self._counters = now


def append(path, text):
    """Whether the disk took it. Ray carries on if not."""
    try:
        with open(path, "ab") as file:
            file.write(text if isinstance(text, bytes) else text.encode())
    except OSError:
        return False
    return True
