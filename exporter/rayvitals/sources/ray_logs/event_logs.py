"""Ray's event files, which are written even when its logs go to stderr."""

import math
import re
from collections.abc import Iterator

import msgspec

from rayvitals import facts
from rayvitals.facts import ExitType, Fact
from rayvitals.sources.ray_logs.entries import real_job

RAYLET, GCS = "event_RAYLET.log", "event_GCS.log"
_FAILURE = re.compile(
    rf"Worker PID: (\d{{1,10}}) Worker exit type: ({'|'.join(ExitType)}) Worker exit detail: (.*)", re.DOTALL
)
_EVICTION = re.compile(r"\bpid=(\d{1,10}),")


class _Event(msgspec.Struct):
    label: str
    message: str
    timestamp: float
    custom_fields: dict[str, object] = {}


def event_facts(data: bytes, now: float | None = None) -> Iterator[Fact]:
    """Events are dated in whole seconds. Read live, the file's own time (`now`) is finer."""
    for line in data.splitlines():
        try:
            event = msgspec.json.decode(line, type=_Event, strict=False)
        except (msgspec.MsgspecError, UnicodeError, RecursionError):
            continue
        if not math.isfinite(event.timestamp):
            continue
        time = min(event.timestamp + 1, now or event.timestamp + 1)
        given = {name: str(value) for name, value in event.custom_fields.items()}
        if event.label == "RAY_NODE_REMOVED" and "node_id" in given:
            text = event.message[:400]
            yield facts.NodeMarkedDead(
                time=time, source="ray_logs", node_id=given["node_id"], ip=given.get("ip", ""), text=text
            )
        elif event.label == "RAY_WORKER_FAILURE" and (said := _FAILURE.search(event.message)):
            yield facts.FailureEvent(
                time=time,
                source="ray_logs",
                pid=int(said[1]),
                worker_id=given.get("worker_id"),
                job_id=real_job(given.get("job_id")),
                exit_type=ExitType(said[2]),
                detail=said[3][:900],
            )
        elif event.label == "Out of Memory" and (said := _EVICTION.search(event.message)):
            detail = event.message[:1500]
            yield facts.FailureEvent(
                time=time,
                source="ray_logs",
                pid=int(said[1]),
                exit_type=ExitType.NODE_OUT_OF_MEMORY,
                detail=detail,
            )
