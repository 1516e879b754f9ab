"""What Ray's scheduler knows: nodes, requests, and the work that asks for resources or holds them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from rayvitals.causes import Label
from rayvitals.diagnosis.identifiers import digest
from rayvitals.facts import Owner

Resources = Mapping[str, float]

#: Ray offers a placed bundle's resources under new names, such as GPU_group_0_<the group's id>.
IN_GROUP = re.compile(r"(?P<name>.+?)_group_(?:\d+_)?(?P<group>[0-9a-f]{36})")
#: Every node has one of each of these, without listing it. Serve spreads replicas with them.
IMPLICIT = "node:__internal_implicit_resource_"


@dataclass(frozen=True, order=True)
class LabelRule:
    key: str
    values: tuple[str, ...]
    negated: bool = False

    def holds_for(self, labels: Mapping[str, str]) -> bool:
        return (labels.get(self.key) in self.values) != self.negated


@dataclass(frozen=True, order=True)
class Bundle:
    """What must be found on one node: a task's or an actor's needs, or one bundle of a placement group."""

    amounts: tuple[tuple[str, float], ...]
    #: A label selector and its fallbacks. A node must meet every rule of one of them.
    selectors: tuple[tuple[LabelRule, ...], ...] = ((),)

    def allows(self, labels: Mapping[str, str]) -> bool:
        return any(all(rule.holds_for(labels) for rule in rules) for rules in self.selectors)


class Strategy(IntEnum):
    """With Ray's numbers."""

    PACK = 0
    SPREAD = 1
    STRICT_PACK = 2
    STRICT_SPREAD = 3


@dataclass(frozen=True, kw_only=True)
class Request:
    """Ray Train replaces a group that waits with an equal one, so a group's id is no part of this."""

    #: Each distinct bundle, and how many of it.
    bundles: tuple[tuple[Bundle, int], ...]
    #: Only a placement group has a strategy and a job. Ray adds up all jobs' equal tasks and actors.
    strategy: Strategy | None = None
    job_id: str | None = None
    name: str = field(default="", compare=False)
    #: Where its other bundles are, if it has lost a node.
    placed_on: frozenset[str] = field(default=frozenset(), compare=False)
    #: The raylets say that no node could ever run it.
    infeasible: bool = False

    @property
    def key(self) -> str:
        return digest(
            self.bundles, self.strategy and self.strategy.name, self.job_id, self.infeasible, length=16
        )

    @property
    def is_group(self) -> bool:
        return self.strategy is not None


@dataclass(frozen=True, kw_only=True)
class RayNode:
    id: str
    ip: str
    total: Resources
    available: Resources
    labels: Mapping[str, str] = field(default_factory=dict)


class WorkKind(Label):
    TASK = "task"
    ACTOR = "actor"
    GROUP = "placement group"


@dataclass(frozen=True, kw_only=True)
class Work:
    kind: WorkKind
    name: str
    job: Owner
    #: When it began to wait, or to hold. Zero if Ray does not say.
    since: float = 0.0
    #: What it holds, with the node's id.
    holds: tuple[tuple[str, Resources], ...] = ()
    task_id: str = ""
    parent_task_id: str = ""
    #: A placement group that Tune made, and will remove when its trial ends.
    is_trial: bool = False


def amount(resources: Resources, name: str) -> float:
    return resources.get(name, 1.0 if name.startswith(IMPLICIT) else 0.0)
