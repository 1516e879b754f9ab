"""The kernel's report of an OOM kill, which comes in many records."""

import heapq
import mmap
import re

KILLED = re.compile(
    r"(?:(?:Memory cgroup out|Out) of memory[^:]*: )?Killed process (\d{1,9}) \(.*\) total-vm:"
)
USAGE = re.compile(r"memory: usage (\d{1,20})kB, limit (\d{1,20})kB")
TOTAL = re.compile(r"(\d{1,20}) pages RAM")
# pid, uid, tgid, total_vm, rss, then counters that differ between kernels, then the name.
TASK = re.compile(r"\[ *(\d+)\] +\d+ +\d+ +\d+ +(\d{1,20})(?: +-?\d+){3,6} (.+)")
BIGGEST = 5


class OomReport:
    def __init__(self) -> None:
        self._memory = ""
        self._biggest: list[tuple[int, str, str]] = []

    def feed(self, text: str) -> tuple[int, str] | None:
        """The victim's pid and what is known, if this record is the kill."""
        if killed := KILLED.match(text):
            biggest = ", ".join(f"{name} (pid {pid}) {_mib(size)}" for size, pid, name in self._biggest)
            parts = (text, self._memory, biggest and f"Biggest processes: {biggest}.")
            return int(killed[1]), "\n".join(filter(None, parts))
        if " invoked oom-killer: " in text:
            self._memory, self._biggest = "", []
        elif usage := USAGE.match(text):
            used, limit = (_mib(int(kib) * 1024) for kib in usage.groups())
            self._memory = f"The cgroup used {used} of its limit of {limit}."
        elif total := TOTAL.match(text):
            self._memory = f"The node has {_mib(int(total[1]) * mmap.PAGESIZE)} of memory."
        elif task := TASK.match(text):
            entry = (int(task[2]) * mmap.PAGESIZE, task[1], task[3])
            self._biggest = heapq.nlargest(BIGGEST, [*self._biggest, entry])
        return None


def _mib(size: int) -> str:
    return f"{size / 2**20:.0f} MiB"
