"""Ray's event files, which are written even when its logs go to stderr."""

import math
import re
from collections.abc import Iterator

import msgspec

from rayvitals import facts
from rayvitals.facts import ExitType, Fact
from rayvitals.sources.ray_logs.entries import SOURCE, Origin, real_job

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
        when = Origin(time=min(event.timestamp + 1, now or math.inf), source=SOURCE)
        given = {name: str(value) for name, value in event.custom_fields.items()}
        if event.label == "RAY_NODE_REMOVED" and "node_id" in given:
            node_id, ip = given["node_id"], given.get("ip", "")
            yield facts.NodeMarkedDead(**when, node_id=node_id, ip=ip, text=event.message[:400])
        elif event.label == "RAY_WORKER_FAILURE" and (said := _FAILURE.search(event.message)):
            yield facts.FailureEvent(
                **when,
                pid=int(said[1]),
                worker_id=given.get("worker_id"),
                job_id=real_job(given.get("job_id")),
                exit_type=ExitType(said[2]),
                detail=said[3][:900],
            )
        elif event.label == "Out of Memory" and (said := _EVICTION.search(event.message)):
            exit_type, detail = ExitType.NODE_OUT_OF_MEMORY, event.message[:1500]
            yield facts.FailureEvent(**when, pid=int(said[1]), exit_type=exit_type, detail=detail)
