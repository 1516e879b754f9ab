"""A GCS whose replies are the fuzzer's input: one for each method, with a separator between them."""

from collections.abc import Iterator
from contextlib import suppress

from google.protobuf.message import DecodeError

from rayvitals.facts import Fact
from rayvitals.sources.gcs.messages import MESSAGES
from rayvitals.sources.gcs.rpc import GcsError
from rayvitals.sources.gcs.tables import Tables
from rayvitals.sources.gcs.waits import Waits

SEPARATOR = b"<next reply>"
GPU, JOB = [{"key": "GPU", "value": 1.0}], b"\1\0\0\0"
SELECTOR = [{"key": "zone", "value": "in(a,b)"}]
NODES = [{"id": b"n", "ip": "192.0.2.1", "total": GPU}]
GROUP = {"name": "g", "strategy": 3, "job_id": JOB, "bundles": [{"resources": GPU, "selector": SELECTOR}] * 2}
ACTOR = {"job_id": JOB, "node_id": b"n", "class_name": "Holder", "resources": GPU, "started_ms": 5}
ACTOR["assigned"] = [{"name": "GPU", "shares": [{"quantity": 1.0}]}]
TASK = {"id": b"t", "job_id": JOB, "info": {"name": "step", "resources": GPU}, "updates": {"node_id": b"n"}}
DEMANDS = [{"shape": GPU, "ready": 2}, {"shape": [{"key": "gpu", "value": 2.0}], "infeasible": 1}]
USAGE = {"nodes": NODES, "demands": {"items": DEMANDS}, "groups": {"items": [GROUP]}}
REPLIES = {
    "GetAllResourceUsage": MESSAGES["UsageReply"](usage=USAGE),
    "GetAllNodeInfo": MESSAGES["NodesReply"](items=[{"id": b"n", "labels": [{"key": "zone", "value": "a"}]}]),
    "GetAllPlacementGroup": MESSAGES["GroupsReply"](items=[GROUP | {"state": 1}]),
    "GetAllActorInfo": MESSAGES["ActorsReply"](items=[ACTOR]),
    "GetTaskEvents": MESSAGES["TasksReply"](items=[TASK]),
    "GetAllJobInfo": MESSAGES["JobsReply"](items=[{"id": JOB, "config": {"metadata": SELECTOR}}]),
    "InternalKVGet": MESSAGES["ValueReply"](value=b'{"time": 1, "autoscaler_report": {"pending_nodes": []}}'),
}
SEEDS = [SEPARATOR.join(reply.SerializeToString() for reply in REPLIES.values())]


def looks(data: bytes, now: float) -> Iterator[Fact]:
    """Two, since work is examined once it has waited. The source reports a reply that is no protobuf."""
    replies, waits = dict(zip(REPLIES, data.split(SEPARATOR), strict=False)), Waits(60, {})
    with suppress(GcsError, DecodeError):
        for time in (now - 100, now):
            tables = Tables(lambda method, _: replies.get(method.rpartition("/")[2], b""), "2.61.0", ["zone"])
            yield from waits.look(tables, time)
