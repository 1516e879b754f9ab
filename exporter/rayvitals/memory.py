"""How a node's memory is divided. Sizes are in bytes."""

from dataclasses import dataclass

from rayvitals.causes import Label

#: From this share of its limit on, a node's memory counts as nearly full.
NEARLY_FULL = 0.9


class LimitKind(Label):
    RAY_THRESHOLD = "ray_threshold"
    CGROUP = "cgroup"
    HOST = "host"


@dataclass(frozen=True)
class Usage:
    """Measured against the limit that leaves the least room. The page cache does not count."""

    kind: LimitKind
    limit: int
    used: int
    #: The part of `used` that is in the object store, /dev/shm or another tmpfs.
    shared: int

    @property
    def room(self) -> int:
        return self.limit - self.used

    @property
    def share(self) -> float:
        return self.used / self.limit


@dataclass(frozen=True)
class TreeMemory:
    """One of Ray's processes, with all that it started."""

    pid: int
    private: int
    #: The shared memory that it has touched. Other processes may count the same pages.
    shared: int = 0
    children: int = 0
    #: How much it has read or mapped from files so far.
    read: int = 0
