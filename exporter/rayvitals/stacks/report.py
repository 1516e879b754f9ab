"""Puts processes with equal stacks together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rayvitals.probe.stacks import Place, is_own
from rayvitals.sources.stacks.obstacles import remedy
from rayvitals.sources.stacks.snapshot import Sample, Snapshot
from rayvitals.sources.stacks.stack import Obstacle, Thread

WITHOUT_AGENT = "No agent answered, so ranks and submission ids are unknown. Start Ray with RAYVITALS=1."


class StacksError(Exception):
    """There is nothing to show. The message says why."""


@dataclass(frozen=True)
class UnreadNode:
    node: str
    node_id: str
    reason: str


class Member(NamedTuple):
    node: Snapshot
    sample: Sample


@dataclass(frozen=True)
class Group:
    members: tuple[Member, ...]

    @property
    def threads(self) -> tuple[Thread, ...]:
        return _shown(self.members[0].sample)

    @property
    def obstacle(self) -> Obstacle | None:
        return self.members[0].sample.stack.obstacle

    @property
    def where(self) -> str | None:
        return self.members[0].sample.stack.where

    @property
    def places(self) -> list[Place]:
        """Of the first thread: the job's own frames and then the others, each innermost first."""
        return sorted(self.threads[0].places, key=lambda place: not is_own(place)) if self.threads else []


@dataclass(frozen=True)
class Report:
    #: The rarest comes first.
    groups: tuple[Group, ...]
    unread_nodes: tuple[UnreadNode, ...]
    #: What kept stacks from being read, and how to allow them.
    problems: tuple[str, ...]


def make_report(
    nodes: Sequence[Snapshot], unread: Sequence[UnreadNode] = (), job: str | None = None
) -> Report:
    members = [Member(node, sample) for node in nodes for sample in node.samples]
    if job is not None:
        members = _of_job(members, job)
    alike = defaultdict(list)
    for member in sorted(members, key=_by_rank):
        alike[_likeness(member.sample)].append(member)
    groups = sorted((Group(tuple(each)) for each in alike.values()), key=_rarest_first)
    return Report(tuple(groups), tuple(unread), tuple(_problems(members)))


def _of_job(members: Sequence[Member], job: str) -> list[Member]:
    targets = [member.sample.target for member in members]
    # Some processes of a submitted job are known only by Ray's id of it.
    submissions = {each.job_id: each.submission_id for each in targets if each.job_id and each.submission_id}
    names = [each.submission_id or submissions.get(each.job_id or "", each.job_id) for each in targets]
    chosen = [
        each for each, name in zip(members, names, strict=True) if job in (name, each.sample.target.job_id)
    ]
    if not chosen:
        known = ", ".join(sorted(set(filter(None, names))))
        others = f" These jobs have some: {known}." if known else ""
        raise StacksError(f"job {job!r} has no process on the nodes that answered.{others}")
    return chosen


def _shown(sample: Sample) -> tuple[Thread, ...]:
    """Threads that stand at one place, as a pool's do, count as one."""
    threads = sample.stack.job_threads or sample.stack.threads[:1]
    return tuple({thread.places: thread for thread in threads}.values())


def _likeness(sample: Sample) -> object:
    if sample.stack.obstacle is not None:
        return sample.stack.obstacle, sample.target.name, sample.state, sample.kernel_wait
    return frozenset(thread.places for thread in _shown(sample))


def _by_rank(member: Member) -> tuple[object, ...]:
    target = member.sample.target
    return target.rank is None, target.rank or 0, member.node.host, target.pid


def _rarest_first(group: Group) -> tuple[object, ...]:
    """Among groups of one size, workers come first: a driver or a child is often the only one of its kind."""
    target = group.members[0].sample.target
    has_own_code = any(thread.has_own_code for thread in group.threads)
    return len(group.members), group.where is None, not has_own_code, target.kind != "worker"


def _problems(members: Iterable[Member]) -> Iterable[str]:
    hosts: dict[str, set[str]] = defaultdict(set)
    for node, sample in members:
        if not node.from_agent:
            hosts[WITHOUT_AGENT].add(node.host)
        if advice := remedy(sample.stack.obstacle, node.yama_scope):
            hosts[advice].add(node.host)
    for text, affected in hosts.items():
        more = f" and {len(affected) - 3} more" if len(affected) > 3 else ""
        yield f"{', '.join(sorted(affected)[:3])}{more}: {text}"
