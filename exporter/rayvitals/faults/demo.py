"""Runs a few scenarios on a private local Ray, and shows Ray's account of each beside ours."""

import importlib.util
import json
import secrets
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

from rayvitals.explain import read_report
from rayvitals.faults.catalogue import MARK, SCENARIOS, rays_gist
from rayvitals.faults.sandbox import private_environment
from rayvitals.incident import Incident
from rayvitals.masking import printable
from rayvitals.settings import Settings

SHOWN_SCENARIOS = ("segfault", "sigkill_busy", "sigterm_busy", "os_exit", "device_init", "ray_kill")
SHOWN_METRICS = ("worker_spawns", "workers", "worker_exits", "incidents_total", "signals", "device_init_f")
PATIENCE = 20.0

T = TypeVar("T")


class DemoFailed(Exception):
    pass


def run_demo() -> None:
    names = [name for name in SHOWN_SCENARIOS if sys.platform != "win32" or not name.startswith("sig")]
    if importlib.util.find_spec("torch"):
        names.append("group")
    print("Starting a local Ray with RAYVITALS=1. Nothing leaves this machine.", flush=True)
    with _private_ray(names) as (folder, token, outcomes):
        started = next(outcomes)
        session = str(folder / "ray" / "session_latest")
        for number, name in enumerate(names, 1):
            title = SCENARIOS[name].title if name in SCENARIOS else "A healthy two-rank gloo group, with DDP"
            print(f"\n[{number}/{len(names)}] {title}", flush=True)
            _show(name, next(outcomes), session, lambda: _scrape(started, token))
        print("\nOn Ray's own metrics port (without zeros, buckets, and Ray's two labels):")
        for line in _scrape(started, token):
            if line.removeprefix("rayvitals_").startswith(SHOWN_METRICS) and float(line.split()[-1]):
                print(f"  {line}")
        print("\nStopping Ray.", flush=True)
    print("To watch your own job: rayvitals run -- python train.py")


def _show(name: str, outcome: dict[str, Any], session: str, scrape: Callable[[], list[str]]) -> None:
    def incident() -> Incident | None:
        found = read_report([session], Settings()).incidents
        return next((each for each in found if each.pid == outcome["pid"]), None)

    def timings() -> list[str] | None:
        lines = [line for line in scrape() if line.startswith("rayvitals_collective_setup_seconds_")]
        both = sum(float(line.split()[-1]) for line in lines if "_count" in line) == 4
        return [line for line in lines if "_bucket" not in line] if both else None

    if name == "group":
        print("\n".join(f"  {line}" for line in _wait(timings, "the group's setup times")))
    elif name == "ray_kill":
        _wait(
            lambda: [line for line in scrape() if 'reason="ray_kill"' in line and float(line.split()[-1])],
            "the exit",
        )
        _say(
            "rayvitals",
            f"{found.cause}" if (found := incident()) else "a routine exit (ray_kill), so no incident.",
        )
    else:
        found = _wait(incident, "a verdict")
        _say("Ray", textwrap.shorten(rays_gist(outcome["ray_said"]), 300, placeholder=" ..."))
        _say("rayvitals", f"{found.cause}: {found.summary}")


def _say(who: str, text: str) -> None:
    width = min(shutil.get_terminal_size().columns, 110)
    print(
        textwrap.fill(
            printable(text), width, initial_indent=f"  {who + ':':<11}", subsequent_indent=" " * 13
        ),
        flush=True,
    )


def _scrape(started: dict[str, Any], token: str) -> list[str]:
    from prometheus_client.parser import text_string_to_metric_families

    url = f"http://127.0.0.1:{started['metrics_port']}/metrics"
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=5) as answer:
            ours = [line for line in answer.read().decode().splitlines(True) if line.startswith("rayvitals_")]
    except OSError:
        return []
    lines = []
    for sample in (
        sample for family in text_string_to_metric_families("".join(ours)) for sample in family.samples
    ):
        labels = ",".join(f'{k}="{v}"' for k, v in sample.labels.items() if k not in ("SessionName", "ip"))
        lines.append(f"{sample.name}{f'{{{labels}}}' if labels else ''} {sample.value:.4g}")
    return lines


def _wait(look: Callable[[], T | None], what: str) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        if time.monotonic() > deadline:
            raise DemoFailed(f"waited {PATIENCE:g} s for {what} in vain. `rayvitals doctor` may say why.")
        time.sleep(0.2)
    return found


@contextmanager
def _private_ray(names: list[str]) -> Iterator[tuple[Path, str, Iterator[dict[str, Any]]]]:
    # Short, since Ray's socket paths must fit in about 100 bytes.
    folder = Path(tempfile.mkdtemp(prefix="rv", dir="/tmp" if sys.platform != "win32" else None)).resolve()
    token = secrets.token_hex(16)
    env = private_environment(folder) | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
    with open(folder / "driver.log", "w") as errors:
        driver = subprocess.Popen(
            [sys.executable, "-m", "rayvitals.faults.runner", "local", *names],
            env=env,
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            errors="replace",
        )

    def outcomes() -> Iterator[dict[str, Any]]:
        yield from (json.loads(line[len(MARK) :]) for line in driver.stdout or () if line.startswith(MARK))
        ending = (folder / "driver.log").read_text(errors="replace")[-1500:]
        raise DemoFailed("Ray stopped early:\n" + "\n".join(map(printable, ending.splitlines())))

    try:
        yield folder, token, outcomes()
    finally:
        _stop(driver)
        shutil.rmtree(folder, ignore_errors=True)


def _stop(driver: subprocess.Popen[str]) -> None:
    started: list[psutil.Process] = []
    with suppress(psutil.Error):
        started = psutil.Process(driver.pid).children(recursive=True)
    if sys.exc_info()[1] is not None:
        driver.terminate()
    try:
        driver.communicate("", timeout=10)
    except subprocess.TimeoutExpired:
        driver.kill()
    for straggler in psutil.wait_procs(started, timeout=6)[1]:
        with suppress(psutil.Error):
            straggler.kill()
