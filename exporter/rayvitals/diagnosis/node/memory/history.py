"""What is remembered of the node's memory. The checkpoint stores these fields by name."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from rayvitals.diagnosis.node.memory.trace import KEPT_SECONDS, Trace
from rayvitals.memory import TreeMemory, Usage

MOST_TREES, MOST_WORKLOADS = 40, 16


@dataclass(frozen=True)
class Whose:
    #: The workload, the task, or the daemon's name.
    name: str
    job: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    #: Equal for processes that do the same work, such as the ranks of one run.
    workload_key: str = ""


@dataclass
class Holder:
    """One process tree, or all the trees of one workload."""

    whose: Whose
    #: As of the latest sample, the biggest first.
    trees: list[TreeMemory] = field(default_factory=list)
    private: Trace = field(default_factory=Trace)
    #: What it has read from files. It is kept for workloads only.
    read: Trace = field(default_factory=Trace)


@dataclass
class Shortage:
    """One time that memory ran out, however many processes it cost."""

    culprit: str | None
    first_kill: float
    last_kill: float
    incident_id: str = ""


@dataclass
class Notice:
    """What was last said of a node that is nearly full. Times are steady."""

    time: float
    share: float
    biggest: str | None
    last_full: float


@dataclass
class MemoryHistory:
    usage: Usage | None = None
    #: How far the usage was above the limit. It is negative, and does not jump when another limit takes over.
    excess: Trace = field(default_factory=Trace)
    shared: Trace = field(default_factory=Trace)
    #: What is neither shared nor in Ray's processes: other programs and the kernel.
    outside: Trace = field(default_factory=Trace)
    #: By life id, and by workload key.
    trees: dict[str, Holder] = field(default_factory=dict)
    workloads: dict[str, Holder] = field(default_factory=dict)

    #: When the growth was last found steady, while there is a forecast.
    forecast_at: float | None = None
    notice: Notice | None = None
    shortage: Shortage | None = None
    #: When the node last ran out. A peak before that is no proof that so much is safe.
    ran_out: float = 0.0

    def add(
        self, time: float, usage: Usage, private: int, trees: Iterable[tuple[str, Whose, TreeMemory]]
    ) -> None:
        """`private` is that of all Ray's processes, and `trees` are the biggest of them, in order."""
        if self.usage and self.usage.kind is not usage.kind:
            # A cgroup's usage and the host's cannot be compared.
            self.shared, self.outside = Trace(), Trace()
        self.usage = usage
        self.excess.add(time, -usage.room)
        self.shared.add(time, usage.shared)
        self.outside.add(time, max(usage.used - usage.shared - private, 0))
        by_workload = defaultdict(list)
        for life_id, whose, tree in trees:
            _update(self.trees, life_id, time, whose, [tree])
            by_workload[whose.workload_key].append((whose, tree))
        for key, members in by_workload.items():
            holder = _update(self.workloads, key, time, members[0][0], [tree for _, tree in members])
            holder.read.add(time, sum(tree.read for _, tree in members))
        _trim(self.trees, time, MOST_TREES)
        _trim(self.workloads, time, MOST_WORKLOADS)

    def add_victim(self, time: float, life_id: str, whose: Whose, pid: int, size: int) -> None:
        """What Ray measured as it killed the process, which may have grown since our last sample."""
        known = self.trees.get(life_id)
        if known is None or size > known.private.latest:
            tree = replace(known.trees[0], private=size) if known else TreeMemory(pid, size)
            _update(self.trees, life_id, max(time, known.private.updated) if known else time, whose, [tree])
            _trim(self.trees, self.excess.updated, MOST_TREES + 8)


def _update(
    holders: dict[str, Holder], key: str, time: float, whose: Whose, trees: list[TreeMemory]
) -> Holder:
    holder = holders.setdefault(key, Holder(whose))
    holder.whose, holder.trees = whose, trees
    holder.private.add(time, sum(tree.private for tree in trees))
    return holder


def _trim(holders: dict[str, Holder], now: float, most: int) -> None:
    """The dead are kept while there is room: one may be a kill's victim, or come back with the next batch."""

    def worth(key: str) -> tuple[float, int]:
        return holders[key].private.updated, holders[key].private.latest

    for index, key in enumerate(sorted(holders, key=worth, reverse=True)):
        if index >= most or now - holders[key].private.updated > KEPT_SECONDS:
            del holders[key]
