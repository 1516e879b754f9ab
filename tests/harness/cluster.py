"""The one way that tests start Ray: in a temp folder and a network namespace of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from rayvitals import journal
from rayvitals.events import IncidentReported, WorkerExited
from rayvitals.faults.catalogue import MARK
from rayvitals.faults.sandbox import private_environment
from rayvitals.settings import read_settings
from rayvitals.sources.processes.exit_status import exit_status_available
from tests.harness.network import private_network
from tests.harness.waiting import free_port, wait_for

ROOT = Path(__file__).resolve().parents[2]
NEWEST = Path(sys.executable).parent
OLDEST = ROOT / ".cache/oldest-ray/bin"
OLD_KERNEL = {"RAYVITALS_DISABLE": "exit_status,kernel"}


def exhaustive(*values, **options):
    """A test's parameters that CI has no time for."""
    return pytest.param(*values, marks=pytest.mark.exhaustive, **options)


def json_in(output):
    """The object in output that also holds other lines."""
    return json.JSONDecoder().raw_decode(output[output.index("{") :])[0]


class Cluster:
    """Entering makes the folder and the namespace, and starts nothing. Peers started inside share both."""

    def __init__(self, bin_dir=NEWEST, env=None):
        self.bin = bin_dir
        self.extra_env = env or {}
        self.address = None
        self.metrics_ports = []
        self._started = []

    def __enter__(self):
        self._held = ExitStack()
        # A shell starts background jobs with SIGINT ignored, and our drivers would inherit that.
        self._held.callback(
            signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
        )
        if not self._held.enter_context(private_network()):
            self._held.close()
            pytest.skip("Ray needs a network namespace, which needs Linux, and root or a user namespace")
        # Short, since Ray's socket paths must fit in 107 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix="rv", dir="/tmp"))
        self.temp_dir = self.folder / "ray"
        self.env = private_environment(self.folder) | {"RAY_AUTH_MODE": "disabled"} | self.extra_env
        self.env = {name: value for name, value in self.env.items() if value is not None}
        self.env["PATH"] = f"{self.bin}:{self.env['PATH']}"
        return self

    def __exit__(self, *_):
        self.kill_everything()
        if keep := os.environ.get("RAYVITALS_TEST_KEEP"):
            shutil.copytree(
                self.folder, Path(keep, self.folder.name), True, shutil.ignore_patterns("sockets", "pipes")
            )
        shutil.rmtree(self.folder, ignore_errors=True)
        self._held.close()

    def start(self, *arguments, env=None, prefix=(), ip="127.0.0.1", cpus=4, dashboard=False, wait=True):
        """`ray start`: the head at first, then further nodes. Returns the node's metrics port."""
        if self.address is None:
            self.address = f"{ip}:{free_port()}"
            role = ["--head", f"--port={self.address.split(':')[1]}", f"--include-dashboard={dashboard}"]
        else:
            role = [f"--address={self.address}"]
        port, nodes = free_port(), len(self.journals())
        command = [*prefix, self.bin / "ray", "start", *role, f"--node-ip-address={ip}", f"--num-cpus={cpus}"]
        command += [
            f"--metrics-export-port={port}",
            "--object-store-memory=100000000",
            "--disable-usage-stats",
        ]
        command += [
            f"--dashboard-agent-listen-port={free_port()}",
            "--min-worker-port=0",
            "--max-worker-port=0",
        ]
        self.start_output = self.run([*command, *arguments], env=env).stdout
        self.metrics_ports.append(port)
        if wait:
            wait_for(lambda: len(self.journals()) > nodes, "the node's agent")
        return port

    def popen(self, command, env=None, **options):
        """In the background, with both streams going to the file `.output`."""
        output = self.folder / f"output-{len(self._started)}.txt"
        with open(output, "w") as file:
            options = {"stdout": file, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL} | options
            process = subprocess.Popen(
                list(map(str, command)), env=self.env | (env or {}), cwd=self.folder, **options
            )
        process.output = output
        self._started.append(process)
        return process

    def run(self, command, env=None, check=True, timeout=200):
        process = self.popen(command, env)
        process.wait(timeout)
        output = process.output.read_text(errors="replace")
        assert not check or process.returncode == 0, (
            f"{command} exited with {process.returncode}:\n{output[-6000:]}"
        )
        return subprocess.CompletedProcess(command, process.returncode, output)

    def script(self, code):
        """The command that runs this code as a driver of the cluster, or else of a Ray of its own."""
        local = 'address="local", num_cpus=4, include_dashboard=False, object_store_memory=100_000_000'
        start = f"import ray\nray.init({f'address={self.address!r}' if self.address else local})\n"
        path = self.folder / f"job{len(list(self.folder.glob('job*.py')))}.py"
        path.write_text(start + textwrap.dedent(code))
        return [self.bin / "python", "-u", path]

    def drive(self, code, **options):
        return self.run(self.script(code), **options).stdout

    def play(self, names, timeout=280):
        """Runs scenarios, waits until their workers are judged, and returns what each told."""
        self.runner = self.popen([self.bin / "python", "-m", "rayvitals.faults.runner", self.address, *names])
        assert self.runner.wait(timeout) == 0, self.runner.output.read_text()[-4000:]
        lines = [line for line in self.runner.output.read_text().splitlines() if line.startswith(MARK)]
        told = [json_in(line) for line in lines[1:]]
        for scenario in told:
            self.exit_of(scenario["pid"])
        return {scenario["name"]: scenario for scenario in told}

    def rayvitals(self, *arguments, **options):
        return self.run([self.bin / "rayvitals", *arguments], **options)

    @property
    def session_dir(self):
        return (self.temp_dir / "session_latest").resolve()

    @property
    def knows_exit_statuses(self):
        return exit_status_available() and "exit_status" not in read_settings(self.env).disabled

    def journals(self):
        return sorted(self.folder.glob("*/session_2*/logs/rayvitals/journal-*.jsonl"))

    def records(self, kind):
        lines = [line for path in self.journals() for line in path.read_bytes().splitlines(keepends=True)]
        decoded = (journal.decode(line) for line in lines if line.endswith(b"\n") and line.strip())
        return [record for record in decoded if isinstance(record, kind)]

    def incidents(self, **fields):
        """As the agents wrote them: the latest state of each, before any linking across nodes."""
        latest = {record.incident.id: record.incident for record in self.records(IncidentReported)}
        return [
            i for i in latest.values() if all(getattr(i, name) == value for name, value in fields.items())
        ]

    def incident(self, timeout=30, **fields):
        return wait_for(lambda: self.incidents(**fields), f"an incident with {fields}", timeout)[0]

    def exit_of(self, pid):
        def exits():
            return [record for record in self.records(WorkerExited) if record.process.pid == pid]

        return wait_for(exits, f"the exit of {pid}")[0]

    def explain(self, *arguments):
        return json_in(self.rayvitals("explain", "--json", *(arguments or [self.session_dir])).stdout)

    def scrape(self, port=None, headers=None):
        request = urllib.request.Request(
            f"http://127.0.0.1:{port or self.metrics_ports[0]}/metrics", headers=headers or {}
        )
        with urllib.request.urlopen(request, timeout=10) as answer:
            return answer.read().decode()

    def metric(self, name, port=None, **labels):
        """The sum of the matching series, or None if there is none or nothing listens."""
        try:
            ours = "".join(line for line in self.scrape(port).splitlines(True) if line.startswith(name))
        except OSError:
            return None
        samples = (sample for family in text_string_to_metric_families(ours) for sample in family.samples)
        values = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
        return sum(values) if values else None

    def processes(self, *words):
        """Those that this cluster started, known by the temp folder that they inherited or name."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                line = " ".join(process.cmdline()) + "\n"
                ours = process.environ().get("RAY_TMPDIR", "").startswith(
                    str(self.folder)
                ) or process.cwd() == str(self.folder)
                if ours and process.status() != psutil.STATUS_ZOMBIE and all(word in line for word in words):
                    found.append(process)
        return found

    def agents(self):
        return self.processes("-m rayvitals.agent\n")

    def kill_everything(self):
        # Ray first, so that each agent sees its node end and clears up after itself.
        agents = self.agents()
        for _ in range(2):
            for process in set(self.processes()) - set(agents):
                with suppress(psutil.Error):
                    process.kill()
        for agent in agents:
            with suppress(psutil.Error):
                agent.resume()
        psutil.wait_procs(agents, timeout=8)
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        for process in self._started:
            process.wait()
