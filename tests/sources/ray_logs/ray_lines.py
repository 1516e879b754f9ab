"""Lines in the formats that Ray 2.40 and 2.61 write, as short as they can be."""

import json
import time
from functools import cache

from rayvitals.sources.files.tail import Chunk
from rayvitals.sources.ray_logs.entries import entries
from rayvitals.sources.rule_files import load_rulebook

RAYLET_PID, NODE_ID, T = 10, "0b" * 28, 1_798_000_000
SIGTERM = "Worker exits unexpectedly. Worker exits with an exit code 1. The process receives a SIGTERM."
IDENTITY = (
    f"Raylet of id, {NODE_ID} started. Raylet consists of node_manager and object_manager. "
    "node_manager address: 192.0.2.1:0 object_manager address: 192.0.2.1:41447 hostname: node-a"
)
MEMORY_KILLS = {
    "2.61": "Killing 1 worker(s), kill details: Memory on the node was 7.70GB / 8.00GB (0.96)\n"
    "Selected to kill: (Task: job ID=01, task name=f, pid=100, actual memory used=5.04GB, worker ID=aa)\n"
    "Considered workers: (Task: job ID=01, task name=g, pid=101, actual memory used=0.04GB, worker ID=bb)\n"
    "Top 10 memory users:\nPID\tMEM(GB)\tCOMMAND\n100\t5.04\tray::f",
    "2.40": "Killing worker with task task_id=1\n\nMemory on the node (IP: 192.0.2.1) where the task "
    "(name=f, pid=100, memory used=5.04GB) was running was 7.70GB / 8.00GB (0.96), which exceeds\n"
    "Top 10 memory users:\nPID\tMEM(GB)\tCOMMAND\n100\t5.04\tray::f",
}


@cache
def rulebook():
    return load_rulebook()[0]


def worker_id(pid):
    return f"{pid:056x}"


def line(message, second=0, pid=RAYLET_PID, level="I", as_json=False, **ids):
    when = (
        time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(T + int(second)))
        + f",{round(second % 1 * 1000):03}"
    )
    if as_json:
        return (
            json.dumps(
                {
                    "asctime": when,
                    "levelname": level,
                    "message": message,
                    "filename": "file.cc",
                    "lineno": 1,
                    **ids,
                },
                separators=",:",
            )
            + "\n"
        )
    tags = "".join(f" {name}={value}" for name, value in ids.items())
    return f"[{when} {level} {pid} {pid}] {'(raylet) ' * (pid == RAYLET_PID)}file.cc:1: {message}{tags}\n"


def parsed(*lines):
    return entries(Chunk("".join(lines).encode(), T), live=False)


def goodbye(exit_type, detail, client="RayletIpcClient"):
    said = f"exit_type={exit_type}, exit_detail={detail}"
    return f"{client}::Disconnect, {said}, has creation_task_exception_pb_bytes=0"


def disconnect(graceful, number):
    return f"Disconnecting worker, graceful={graceful}, disconnect_type={number}"


def banner(signal, pid, second=0, as_json=False):
    said = (f"*** {signal} received at time={T} on cpu 1 ***", "PC: @     0x7fa52e985ad8  (unknown)  decode")
    return "".join(line(words, second, pid, "E", as_json) for words in said)


def event(label, message, second=0, **fields):
    record = {"custom_fields": fields, "label": label, "message": message, "timestamp": str(T + second)}
    return json.dumps(record) + "\n"


def failure_event(pid, detail="Worker unexpectedly exits with a connection error code 2.", second=0):
    message = f"A worker died. Worker PID: {pid} Worker exit type: SYSTEM_ERROR Worker exit detail: {detail}"
    return event("RAY_WORKER_FAILURE", message, second, worker_id=worker_id(pid), job_id="01000000")
