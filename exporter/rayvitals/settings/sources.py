"""The names of the sources. Apart from the other settings, since diagnosis may not import `os`."""

from enum import Enum


class SourceName(str, Enum):
    """Each source's label in metrics and evidence, and the word in RAYVITALS_DISABLE that turns it off."""

    switch: str | None

    def __new__(cls, value: str, switch: str | None = None) -> "SourceName":
        name = str.__new__(cls, value)
        name._value_, name.switch = value, switch
        return name

    def __str__(self) -> str:
        return str(self.value)

    PROBE = "probe", "probe"
    WORKER_OUTPUT = "worker_output", "worker_output"
    RAY_LOGS = "ray_logs", "ray_logs"
    EXIT_STATUS = "exit_status", "exit_status"
    KERNEL = "kernel", "kernel"
    TRACEFS = "tracefs", "kernel"
    DEVICES = "devices", "devices"
    STACKS = "stacks", "stacks"
    PROGRESS = "progress", "progress"
    MEMORY = "memory", "memory"
    GCS = "gcs", "gcs"
    CHILDREN = "children", "children"
    PROCESSES = "processes"
    OOM_COUNTERS = "oom_counters"
