"""Which of our sources work on this node, and what would enable the rest."""

import os
import site
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from rayvitals.causes import Cause, SourceState
from rayvitals.doctor.check import Check, Status
from rayvitals.doctor.resources import nearest_existing
from rayvitals.doctor.stacks import check_stacks
from rayvitals.facts import DeviceFault, SourceReport
from rayvitals.settings import Settings, switch
from rayvitals.settings.sources import SourceName
from rayvitals.sources.kernel.log import KernelLogSource
from rayvitals.sources.registry import REGISTRY, kernel_log_path
from rayvitals.sources.rule_files import load_rulebook

RECENT_SECONDS = 3600


def check_sources(env: Mapping[str, str], settings: Settings) -> Iterator[Check]:
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    if any(Path(folder, "rayvitals.pth").is_file() for folder in folders):
        yield Check("plugin", Status.OK, "rayvitals.pth is installed.")
    else:
        fix = "Install the package with pip into Ray's environment; PYTHONPATH and --target are not enough."
        yield Check("plugin", Status.WARNING, "rayvitals.pth is missing, so the plugin cannot start.", fix)
    yield _switched_on(env.get("RAYVITALS", "").strip())
    for problem in settings.problems:
        yield Check("settings", Status.WARNING, problem)
    if folder := settings.state_dir:
        nearest = nearest_existing(folder)
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            yield Check("settings", Status.WARNING, f"RAYVITALS_STATE_DIR={folder} cannot be written.")
    refusals = load_rulebook(settings.rule_paths)[1]
    yield from [Check("rules", Status.WARNING, refusal) for refusal in refusals] or [
        Check("rules", Status.OK, "Every rule file loads.")
    ]
    for name in sorted(settings.disabled):
        yield Check(name, Status.INFO, "It is switched off.", "Take it out of RAYVITALS_DISABLE.")
    for source in SourceName:
        if (ability := REGISTRY[source].ability) and source.switch not in settings.disabled:
            yield _optional(source.value, ability.works(), ability.what, ability.fix)
    if SourceName.STACKS not in settings.disabled:
        yield check_stacks(has_probe=SourceName.PROBE not in settings.disabled)
    if SourceName.KERNEL not in settings.disabled:
        yield from _kernel_log(kernel_log_path(env))


def _optional(name: str, works: bool, what: str, fix: str) -> Check:
    if works:
        return Check(name, Status.OK, f"{what} can be seen.")
    return Check(name, Status.INFO, f"{what} cannot be seen.", fix)


def _switched_on(value: str) -> Check:
    fix = "Set RAYVITALS=1 where `ray start` runs, or use `rayvitals run`."
    try:
        if switch(value or "0"):
            return Check("switch", Status.OK, "RAYVITALS is set.")
    except ValueError:
        return Check("switch", Status.WARNING, f"RAYVITALS={value!r} is not 0 or 1.", fix)
    return Check("switch", Status.WARNING, "RAYVITALS is not on in this environment.", fix)


def _kernel_log(path: str) -> Iterator[Check]:
    now = time.time()
    with closing(KernelLogSource({}, now - RECENT_SECONDS, path=path)) as source:
        facts = list(source.poll(now))
        while source.wait_seconds() == 0 and time.time() < now + 2:
            facts += source.poll(now)
    for fact in facts:
        if isinstance(fact, SourceReport):
            yield _optional("kernel", fact.state == SourceState.OK, "The kernel's records", fact.detail)
    # Only a warning: the device may have been reset since, and the device checks tell.
    serious = (f for f in facts if isinstance(f, DeviceFault) and f.cause == Cause.DEVICE_HARDWARE_FAULT)
    for summary, action in {fault.summary: fault.action for fault in serious}.items():
        yield Check("kernel", Status.WARNING, f"In the last hour: {summary}", action)
