"""What the raylet's log says. The wording is that of Ray 2.40 and later."""

import re
from collections.abc import Iterator

from rayvitals import facts
from rayvitals.causes import Cause, Component, Routine
from rayvitals.facts import ExitType, Fact
from rayvitals.sources.ray_logs.entries import SOURCE, Entry, Origin, real_job

_STARTED = re.compile(r"Started worker process with pid (\d{1,10})\b")
#: Ray 2.46 and 2.49 say "client", of drivers too. A driver's id is its job's, padded with f.
_DRIVER_ID_END = "f" * 48
_DISCONNECTED = re.compile(r"Disconnecting (?:worker|client), graceful=(\w+), disconnect_type=([0-4])\b")
_OWNER_GONE = re.compile(r"Killing leased worker because|The leased worker (\w*) ?is killed because")
_JOB_GONE = re.compile(r"Force exiting worker whose job has exited (\w+)")
_HUNG = re.compile(r"Some workers of the worker process\((\d{1,10})\) have not registered .*still alive")
_MEMORY = re.compile(r"Killing (?:\d+ worker\(s\)|worker with task)")
_VICTIM = re.compile(r"\bpid=(\d{1,10}), (?:actual )?memory used(?:=(\d{1,6}\.\d{1,6})GB)?")
_THRESHOLD = re.compile(
    r"MemoryMonitor initialized with usage threshold at (\d{1,18}) bytes.*?memory bytes: (\d{1,18})"
)
_EVICTED = re.compile(r"Worker evicted and process killed to reclaim memory\. worker pid: (\d{1,10})")
_RUNTIME_ENV = re.compile(r"Failed to create runtime env for job (\w+), error message: (.*)", re.DOTALL)
_AGENT = re.compile(r"The raylet exited immediately because .*?agent_name = (dashboard|runtime_env)_agent")
_IDENTITY = re.compile(
    r"Raylet of id, (\w+) started.*?node_manager address: \[?(\S+?)\]?:\d+ .*?(?:hostname: (\S+))?$"
)
_USAGE = re.compile(
    r"(?:Memory on the node|[Nn]ode memory usage|total memory usage).{0,600}?\d ?GB \([\d.]+\)", re.DOTALL
)
_BIGGEST = re.compile(r"Top \d+ memory users:\s*(?:.*\n?){1,7}")


def identity(found: list[Entry]) -> tuple[str, str, str | None, int | None] | None:
    """The node's id, address and host name, and the raylet's pid."""
    for entry in found:
        if said := _IDENTITY.match(entry.message):
            return said[1], said[2], said[3], entry.pid
    return None


def raylet_facts(found: list[Entry], raylet_pid: int | None) -> Iterator[Fact]:
    for entry in found:
        message, text = entry.message, entry.message[:300]
        when = Origin(time=entry.time, source=SOURCE)
        if said := _STARTED.match(message):
            yield facts.ProcessStarted(
                **when, pid=int(said[1]), worker_id=entry.id_of("worker"), component=Component.WORKER
            )
        elif said := _DISCONNECTED.match(message):
            if (entry.id_of("worker") or "").endswith(_DRIVER_ID_END):
                continue
            yield facts.Disconnected(
                **when,
                worker_id=entry.id_of("worker"),
                job_id=real_job(entry.id_of("job")),
                graceful=said[1] == "true",
                exit_type=list(ExitType)[int(said[2])],
            )
        elif said := _OWNER_GONE.match(message) or _JOB_GONE.match(message):
            worker_id = said[1] or entry.id_of("worker")
            yield facts.Dismissed(**when, worker_id=worker_id, routine=Routine.JOB_FINISHED, text=text)
        elif said := _HUNG.match(message):
            yield facts.Dismissed(**when, pid=int(said[1]), cause=Cause.WORKER_START_FAILED, text=text)
        elif _MEMORY.match(message):
            yield from _memory_kills(message, when)
        elif "MemoryMonitor" in text and (said := _THRESHOLD.search(text)):
            yield facts.MemoryThresholdSeen(**when, threshold=int(said[1]), total=int(said[2]))
        elif said := _EVICTED.match(message):
            yield facts.Dismissed(**when, pid=int(said[1]), cause=Cause.RAY_OOM_KILL, text=text)
        elif said := _RUNTIME_ENV.match(message):
            yield facts.RuntimeEnvFailed(**when, job_id=said[1], text=said[2][-4000:])
        elif said := _AGENT.match(message):
            agent = Component(f"{said[1]}_agent")
            yield facts.RayletGaveUp(**when, agent=agent, text=said[0])
        elif message.startswith("received SIGTERM"):
            draining = "drain request = None" not in message and "drain request" in message
            yield facts.NodeStopping(**when, on_purpose=draining, text=text)
            yield facts.SignalReceived(**when, pid=raylet_pid, signal="SIGTERM", hearsay=True)
        elif "graceful shutdown triggered" in message and "AUTOSCALER_DRAIN" in message:
            yield facts.NodeStopping(**when, on_purpose=True, text=text)


def _memory_kills(message: str, when: Origin) -> Iterator[Fact]:
    usage, biggest = _USAGE.search(message), _BIGGEST.search(message)
    parts = [" ".join(usage[0].split()) if usage else message[:400]]
    parts += [line[:100] for line in biggest[0].splitlines()] if biggest else []
    # Newer Ray goes on to list the workers that it considered and spared.
    chosen = message.partition("Selected to kill")[2] or message
    chosen = re.split(r"Considered workers|Top \d+ memory users", chosen)[0]
    text = "\n".join(parts)
    for pid, gibibytes in _VICTIM.findall(chosen):
        memory = int(float(gibibytes) * 2**30) if gibibytes else None
        yield facts.Dismissed(**when, pid=int(pid), cause=Cause.RAY_OOM_KILL, text=text, memory=memory)
