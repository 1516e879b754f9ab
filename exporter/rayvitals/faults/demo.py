"""Runs a few scenarios on a private local Ray, and shows Ray's account of each beside ours."""

import importlib.util
import json
import secrets
import shutil
import subprocess
import sys
import tempfile
import textwrap
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import psutil
from prometheus_client.parser import text_string_to_metric_families

from rayvitals.explain import read_report
from rayvitals.faults.catalogue import MARK, SCENARIOS, rays_gist
from rayvitals.faults.sandbox import private_environment
from rayvitals.faults.waiting import wait_for
from rayvitals.incident import Incident
from rayvitals.masking import printable
from rayvitals.settings import Settings

SHOWN_SCENARIOS = ("segfault", "sigkill_busy", "sigterm_busy", "os_exit", "device_init", "ray_kill")
HANG_SECONDS = 3
WITH_TORCH = {
    "group": "A healthy two-rank gloo group, with DDP",
    "hang": f"Its rank 1 waits for a batch that never comes (RAYVITALS_HANG_SECONDS={HANG_SECONDS})",
}
SHOWN_METRICS = ("worker_spawns", "workers", "worker_exits", "incidents_total", "signals", "device_init_f")
SETUP_SECONDS = "rayvitals_collective_setup_seconds_"


def run_demo() -> None:
    names = [name for name in SHOWN_SCENARIOS if sys.platform != "win32" or not name.startswith("sig")]
    if importlib.util.find_spec("torch"):
        names += WITH_TORCH
    print("Starting a local Ray with RAYVITALS=1. Nothing leaves this machine.", flush=True)
    # Short, since Ray's socket paths must fit in about 100 bytes.
    parent = "/tmp" if sys.platform != "win32" else None
    scratch = tempfile.TemporaryDirectory(prefix="rv", dir=parent, ignore_cleanup_errors=True)
    with scratch as folder, closing(_PrivateRay(Path(folder).resolve(), names)) as ray:
        _tour(ray, names)
    print("To watch your own job: rayvitals run -- python train.py")


class _PrivateRay:
    def __init__(self, folder: Path, names: list[str]) -> None:
        self._folder, self._token = folder, secrets.token_hex(16)
        env = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self._token,
            "RAYVITALS_HANG_SECONDS": str(HANG_SECONDS),
        }
        with open(folder / "driver.log", "w") as errors:
            self._driver = subprocess.Popen(
                [sys.executable, "-m", "rayvitals.faults.runner", "local", *names],
                env=private_environment(folder) | env,
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                errors="replace",
            )

    def next_outcome(self) -> Any:
        for line in self._driver.stdout or ():
            if line.startswith(MARK):
                return json.loads(line.removeprefix(MARK))
        ending = (self._folder / "driver.log").read_text(errors="replace")[-1500:]
        raise ChildProcessError("Ray stopped early:\n" + "\n".join(map(printable, ending.splitlines())))

    def incident_of(self, pid: int) -> Incident | None:
        found = read_report([str(self._folder / "ray" / "session_latest")], Settings()).incidents
        return next((each for each in found if each.pid == pid), None)

    def scrape(self, port: int, containing: str = "") -> dict[str, float]:
        """Our series, without zeros, buckets and Ray's two labels."""
        headers = {"Authorization": f"Bearer {self._token}"}
        request = Request(f"http://127.0.0.1:{port}/metrics", headers=headers)
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=5) as page:
                ours = [line for line in page.read().decode().splitlines() if line.startswith("rayvitals_")]
        except OSError:
            return {}
        series = {}
        for family in text_string_to_metric_families("\n".join(line for line in ours if containing in line)):
            for name, labels, value, *_ in family.samples:
                shown = ",".join(f'{k}="{v}"' for k, v in labels.items() if k not in ("SessionName", "ip"))
                if value and not name.endswith("_bucket"):
                    series[f"{name}{{{shown}}}" if shown else name] = value
        return series

    def close(self) -> None:
        started: list[psutil.Process] = []
        with suppress(psutil.Error):
            started = psutil.Process(self._driver.pid).children(recursive=True)
        if sys.exc_info()[1] is not None:
            self._driver.terminate()
        try:
            self._driver.communicate("", timeout=10)
        except subprocess.TimeoutExpired:
            self._driver.kill()
        for straggler in psutil.wait_procs(started, timeout=6)[1]:
            with suppress(psutil.Error):
                straggler.kill()


def _tour(ray: _PrivateRay, names: list[str]) -> None:
    port = ray.next_outcome()["metrics_port"]
    for number, name in enumerate(names, 1):
        title = SCENARIOS[name].title if name in SCENARIOS else WITH_TORCH[name]
        print(f"\n[{number}/{len(names)}] {title}", flush=True)
        _show(ray, port, ray.next_outcome())
    print("\nOn Ray's own metrics port (without zeros, buckets, and Ray's two labels):")
    for series, value in ray.scrape(port).items():
        if series.removeprefix("rayvitals_").startswith(SHOWN_METRICS):
            print(f"  {series} {value:.4g}")
    print("\nStopping Ray.", flush=True)


def _show(ray: _PrivateRay, port: int, outcome: dict[str, Any]) -> None:
    if outcome["name"] == "group":
        # Each of two ranks times two steps.
        wait_for(lambda: sum(ray.scrape(port, f"{SETUP_SECONDS}count").values()) == 4, "the setup times", 0.2)
        for series, value in ray.scrape(port, SETUP_SECONDS).items():
            print(f"  {series} {value:.4g}")
    elif outcome["name"] == "ray_kill":
        wait_for(lambda: ray.scrape(port, 'reason="ray_kill"'), "the exit", 0.2)
        found = ray.incident_of(outcome["pid"])
        _say("rayvitals", found.cause if found else "a routine exit (ray_kill), so no incident.")
    else:
        incident = wait_for(lambda: ray.incident_of(outcome["pid"]), "a verdict", 0.2)
        _say("Ray", textwrap.shorten(rays_gist(outcome["ray_said"]), 300, placeholder=" ..."))
        _say("rayvitals", f"{incident.cause}: {incident.summary}")


def _say(who: str, text: str) -> None:
    width, label = min(shutil.get_terminal_size().columns, 110), f"  {who + ':':<11}"
    print(textwrap.fill(printable(text), width, initial_indent=label, subsequent_indent=" " * 13), flush=True)
