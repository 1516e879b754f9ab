"""The sender of every signal, SIGKILL included, and each OOM victim. Needs a writable tracefs."""

import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rayvitals import facts
from rayvitals.causes import SourceState
from rayvitals.facts import Fact
from rayvitals.sources.kernel.log import shares_host_pids
from rayvitals.sources.source import Source
from rayvitals.sources.spool.records import signal_name

SIGNALS = ("HUP", "INT", "QUIT", "ILL", "ABRT", "BUS", "FPE", "KILL", "USR1", "USR2", "TERM")
_LINE = re.compile(
    r"^\s*(?P<name>.{0,16}?)-(?P<thread>\d+)\s+(?:\(\s*(?P<process>[\d-]+)\)\s+)?\[\d+\].*? "
    r"(?P<time>\d+\.\d+): "
    r"(?:signal_generate: sig=(?P<number>\d+) errno=\S+ code=(?P<code>-?\d+) "
    r"comm=.* pid=(?P<pid>\d+) grp=\d res=[02]"
    r"|mark_victim: pid=(?P<victim>\d+).*)$",
    re.MULTILINE,
)
UNAVAILABLE = "tracefs is not mounted and writable here, or pids are a container's; a SIGKILL has no sender"


def tracefs_root() -> str | None:
    with suppress(OSError):
        for line in Path("/proc/mounts").read_text().splitlines():
            _, path, kind, *_ = line.split()
            if kind == "tracefs" and os.access(f"{path}/instances", os.W_OK) and shares_host_pids():
                return path
    return None


class SignalTrace(Source):
    name = "tracefs"

    def __init__(self, node_id: str) -> None:
        self._pids: set[int] = set()
        self._pipe: int | None = None
        self._instance: Path | None = None
        self._reported = False
        if root := tracefs_root():
            # Named after the node, so that a restarted agent takes over the one it left.
            self._instance = Path(root, "instances", f"rayvitals-{node_id[:16]}")
            try:
                self._pipe = _start(self._instance)
            except OSError:
                self.close()

    def fileno(self) -> int | None:
        return self._pipe

    def notice(self, fact: Fact) -> None:
        if isinstance(fact, facts.ProcessStarted | facts.ChildStarted) and fact.pid is not None:
            self._pids.add(fact.pid)

    def forget(self, pid: int) -> None:
        self._pids.discard(pid)

    def poll(self, now: float) -> Iterator[Fact]:
        if not self._reported:
            self._reported = True
            state = SourceState.UNAVAILABLE if self._pipe is None else SourceState.OK
            detail = UNAVAILABLE if self._pipe is None else ""
            yield facts.SourceReport(time=now, source=self.name, state=state, detail=detail)
        with suppress(BlockingIOError):
            for _ in range(64 if self._pipe is not None else 0):
                text = os.read(self._pipe or 0, 1 << 16).decode(errors="replace")
                yield from trace_facts(text, self._pids, time.time() - time.monotonic())

    def close(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None
        if self._instance is not None:
            with suppress(OSError):
                self._instance.rmdir()


def trace_facts(text: str, pids: set[int], epoch: float) -> Iterator[Fact]:
    for line in _LINE.finditer(text):
        when = epoch + float(line["time"])
        if line["victim"]:
            victim = int(line["victim"])
            yield facts.OomKill(
                time=when,
                source="tracefs",
                victim_pid=victim,
                text=f"the kernel chose pid {victim} as its OOM victim",
            )
        elif int(line["pid"]) in pids:
            by_kernel = int(line["code"]) > 0
            sender = int(line["process"] if (line["process"] or "").isdigit() else line["thread"])
            yield facts.SignalReceived(
                time=when,
                source="tracefs",
                pid=int(line["pid"]),
                signal=signal_name(int(line["number"])),
                by_kernel=by_kernel,
                sender_pid=None if by_kernel else sender,
                sender_name=None if by_kernel or line["name"] == "<...>" else line["name"],
            )


def _start(instance: Path) -> int:
    instance.mkdir(exist_ok=True)
    wanted = " || ".join(f"sig == {int(getattr(signal, f'SIG{name}'))}" for name in SIGNALS)
    # Kernels lack some of these, and do without.
    optional = {
        "buffer_size_kb": "16",
        "buffer_percent": "0",
        "options/record-tgid": "1",
        "events/oom/mark_victim/enable": "1",
    }
    for name, value in optional.items():
        with suppress(OSError):
            (instance / name).write_text(value)
    if "[mono]" not in (instance / "trace_clock").read_text():
        (instance / "trace_clock").write_text("mono")
    # Only a SIGSEGV sent by a process: runtimes such as the JVM raise them all the time.
    (instance / "events/signal/signal_generate/filter").write_text(
        f"{wanted} || (sig == {int(signal.SIGSEGV)} && code == 0)"
    )
    (instance / "events/signal/signal_generate/enable").write_text("1")
    return os.open(instance / "trace_pipe", os.O_RDONLY | os.O_NONBLOCK)
