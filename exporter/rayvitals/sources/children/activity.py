"""What a worker that has lost a child is doing, as far as /proc shows it to anyone."""

import re
import time
from collections.abc import Iterable
from typing import NamedTuple

from rayvitals import facts
from rayvitals.facts import Waiting
from rayvitals.masking import printable
from rayvitals.settings.sources import SourceName
from rayvitals.sources.processes.tree import read_proc, read_stat

_SWITCHES = re.compile(rb"\nvoluntary_ctxt_switches:\s+(\d+)")
#: By words in the name of the kernel's function. Python 3.10 sleeps in select().
_WAITS = {b"nanosleep": Waiting.SLEEP, b"do_select": Waiting.SLEEP, b"ep_poll": Waiting.EVENTS}


class Sample(NamedTuple):
    steady: float
    cpu_seconds: float
    children_cpu_seconds: dict[int, float]
    #: How often its main thread has gone to sleep.
    switches: int


def sample(worker: int, children: Iterable[int]) -> Sample | None:
    stat, switches = read_stat(worker), _SWITCHES.search(read_proc(f"{worker}/status"))
    if stat is None or switches is None:
        return None
    used = {child.pid: child.cpu_seconds for child in map(read_stat, children) if child}
    return Sample(time.monotonic(), stat.cpu_seconds, used, int(switches[1]))


def between(worker: int, before: Sample, after: Sample, now: float) -> facts.WorkerObserved:
    seconds, earlier = after.steady - before.steady, before.children_cpu_seconds
    children = sum(used - earlier.get(pid, 0.0) for pid, used in after.children_cpu_seconds.items())
    waiting = _waiting(worker)
    return facts.WorkerObserved(
        time=now,
        source=SourceName.CHILDREN,
        pid=worker,
        seconds=seconds,
        call=_call(worker, waiting),
        cpu_share=(after.cpu_seconds - before.cpu_seconds) / seconds,
        children_cpu_share=children / seconds,
        waiting=waiting,
        woke=after.switches != before.switches,
    )


def _waiting(worker: int) -> Waiting:
    function = read_proc(f"{worker}/wchan")
    if function in (b"", b"0"):
        return Waiting.UNKNOWN
    return next((kind for words, kind in _WAITS.items() if words in function), Waiting.OTHER)


def _call(worker: int, waiting: Waiting) -> str | None:
    """Ray's title is `ray::task` or `ray::Actor.method` in a call, and else `ray::IDLE` or `ray::Actor`."""
    title = read_proc(f"{worker}/cmdline").partition(b"\0")[0].decode(errors="replace").strip()
    name = title.removeprefix("ray::").removesuffix("()")
    is_a_task = waiting not in (Waiting.EVENTS, Waiting.UNKNOWN) and not name.startswith("IDLE")
    return printable(name[:200]) if title.startswith("ray::") and ("." in name or is_a_task) else None
