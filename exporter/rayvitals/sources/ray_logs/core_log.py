"""What a worker's or driver's own core log says."""

import re
from collections.abc import Iterator

from rayvitals import facts
from rayvitals.causes import Component
from rayvitals.facts import ExitType, Fact
from rayvitals.rules.matching import Rulebook
from rayvitals.rules.precedence import strongest
from rayvitals.rules.routine_exits import routine_of
from rayvitals.sources.files.log_folder import OwnFile
from rayvitals.sources.ray_logs.entries import SOURCE, Entry, Origin, last_words

CONNECTED = "Initializing worker at address"
_GOODBYE = re.compile(
    rf"Raylet\w*Client::Disconnect, exit_type=({'|'.join(ExitType)}), "
    r"exit_detail=(.*?)(?:, has creation_task\w+=\d+)?$",
    re.DOTALL,
)


class _About(Origin):
    pid: int
    worker_id: str


def core_facts(found: list[Entry], file: OwnFile, rulebook: Rulebook) -> Iterator[Fact]:
    for entry in found:
        about = _About(time=entry.time, source=SOURCE, pid=file.pid, worker_id=file.worker_id)
        if entry.message.startswith(CONNECTED):
            if file.kind == "driver":
                # A driver's id starts with its job's.
                yield facts.ProcessStarted(**about, job_id=file.worker_id[:8], component=Component.DRIVER)
            yield facts.Registered(**about)
        elif said := _GOODBYE.match(entry.message):
            exit_type, detail = ExitType(said[1]), said[2]
            failed = exit_type in (ExitType.USER_ERROR, ExitType.SYSTEM_ERROR)
            finding = strongest(rulebook.scan(detail)) if failed else None
            yield facts.SaidGoodbye(**about, exit_type=exit_type, detail=_shorten(detail), finding=finding)
            if "receives a SIGTERM" in detail:
                yield facts.SignalReceived(**about, signal="SIGTERM", hearsay=True)
        elif entry.message.startswith("Force kill actor request") and (routine := routine_of(entry.message)):
            # It may be gone before it has said goodbye.
            yield facts.Dismissed(**about, routine=routine, text=entry.message[:300])
        elif entry.message.startswith("Failed to notify Raylet"):
            yield facts.CutOff(**about)
    yield from last_words(found, file.pid, rulebook)


def _shorten(detail: str) -> str:
    return detail if len(detail) < 900 else f"{detail[:300]} ... {detail[-600:]}"
