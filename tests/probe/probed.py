"""Runs a script the way Ray starts a worker, so that the real .pth line arms the probe. No Ray runs."""

import json
import os
import re
import subprocess
import textwrap
from dataclasses import dataclass

from tests.harness.worker_script import worker_command, worker_script

NODE_ID = "ab" * 28
PRELUDE = "import ctypes, os, signal, sys, time\nlibc = ctypes.CDLL(None)\n"
CONNECT = "import ray._private.worker; ray._private.worker.connect(None)\n"
#: faulthandler's addresses and its list of extension modules, ours among them.
_VARYING = re.compile(r"0x[0-9a-f]+|\nExtension modules: .*\n")


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str


class Probed:
    def __init__(self, folder):
        self.session = folder / f"session_{os.getpid()}_{folder.name}"
        self.spool = self.session / "rayvitals" / "spool"
        self.script = worker_script(folder)
        self.session.mkdir()

    def module(self, path, code=""):
        file = self.script.parent / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(code))

    def fake_ray(self):
        self.module("ray/__init__.py")
        self.module(
            "ray/_private/worker.py", "import threading\nglobal_worker = None\ndef connect(node): ..."
        )

    def start(self, code, switch="1", before=(), **env):
        self.script.write_text(PRELUDE + textwrap.dedent(code))
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("RAYVITALS")}
        return subprocess.Popen(
            [*before, *worker_command(self.script, self.session, NODE_ID)],
            env=inherited | env | ({} if switch is None else {"RAYVITALS": switch}),
            cwd=self.script.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, code, send=(), **options):
        """The script prints a line when it is ready for each signal in `send`."""
        with self.start(code, **options) as process:
            try:
                said = ""
                for number in send:
                    said += process.stdout.readline()
                    process.send_signal(number)
                stdout, stderr = process.communicate(timeout=120)
            finally:
                process.kill()
        return Outcome(process.returncode, said + stdout, _VARYING.sub("", stderr))

    def run_as_without_us(self, code, **options):
        without = self.run(code, switch=None, **options)
        assert not self.records()
        assert self.run(code, **options) == without
        assert self.records("hello")
        return without

    def records(self, kind=None, folder=None):
        files = sorted((folder or self.spool).glob("*.jsonl"), key=lambda f: int(f.stem.rpartition("_")[2]))
        found = [json.loads(line) for file in files for line in file.read_text().splitlines() if line]
        return [record for record in found if kind in (None, record["kind"])]
