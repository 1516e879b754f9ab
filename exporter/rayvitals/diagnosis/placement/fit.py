"""Whether a request fits. Each test proves that it cannot, so a doubt raises nothing."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rayvitals.causes import PendingReason
from rayvitals.diagnosis.placement.model import (
    IN_GROUP,
    Bundle,
    RayNode,
    Request,
    Resources,
    Strategy,
    Work,
    WorkKind,
    amount,
)

#: Ray counts resources in units of 0.0001.
_SLACK = 1e-6


@dataclass(frozen=True, kw_only=True)
class Obstacle:
    reason: PendingReason
    #: The bundle that finds no place, and the resource that it lacks if there is a single one.
    bundle: Bundle
    resource: str | None = None
    #: How many such bundles are wanted, and how many there is room for.
    wanted: int = 1
    room: int = 0
    #: The nodes on which the bundle is allowed.
    nodes: Sequence[RayNode] = ()
    holders: Sequence[Work] = ()
    #: False if only Ray's own word shows that it cannot fit.
    proven: bool = True


def waits_for_its_group(request: Request, nodes: Sequence[RayNode]) -> bool:
    """Work for a placement group that has no place yet. The group is what gets reported."""
    names = (name for bundle, _ in request.bundles for name, _ in bundle.amounts)
    markers = [name for name in names if (found := IN_GROUP.fullmatch(name)) and found["name"] == "bundle"]
    return any(all(marker not in node.total for node in nodes) for marker in markers)


def never_fits(request: Request, nodes: Sequence[RayNode]) -> Obstacle | None:
    """Why the request would not fit even if the cluster were idle."""
    for bundle, _ in _bundles(request):
        for name, _ in bundle.amounts:
            if not any(amount(node.total, name) for node in nodes):
                is_address = name.startswith("node:")
                reason = PendingReason.NO_SUCH_ADDRESS if is_address else PendingReason.NO_SUCH_RESOURCE
                return Obstacle(reason=reason, bundle=bundle, resource=name, nodes=nodes)
        allowed = [node for node in nodes if bundle.allows(node.labels)]
        if not allowed:
            return Obstacle(reason=PendingReason.NO_SUCH_LABEL, bundle=bundle, nodes=nodes)
        if not any(_copies(bundle, node.total) for node in allowed):
            most = {name: max(amount(node.total, name) for node in allowed) for name, _ in bundle.amounts}
            short = next((name for name, need in bundle.amounts if most[name] + _SLACK < need), None)
            return Obstacle(reason=PendingReason.TOO_BIG, bundle=bundle, resource=short, nodes=allowed)
    idle = [replace(node, available=node.total) for node in nodes]
    if shortfall := _shortfall(request, idle):
        return replace(shortfall, reason=PendingReason.TOO_FEW_NODES)
    if request.infeasible:
        # Ray does not publish the labels that a NodeLabelSchedulingStrategy asks for.
        return Obstacle(
            reason=PendingReason.NO_SUCH_LABEL, bundle=request.bundles[0][0], nodes=nodes, proven=False
        )
    return None


def is_blocked(
    request: Request, waiters: Sequence[Work], nodes: Sequence[RayNode], holders: Iterable[Work]
) -> Obstacle | None:
    """Why it does not fit beside these holders. The waiters are of one job.

    None means that it only waits for its turn, or that we cannot name what is in the way.
    """
    lasting = [each for each in holders if not _is_ahead(each, request, waiters)]
    left = _without(nodes, lasting)
    shortfall = _shortfall(request, left)
    if shortfall is None:
        return None
    needs = _needs(request)
    scarce = {name for name in needs if _shortfall(_only(request, name), left)} or needs.keys()
    places = {node.id for node in shortfall.nodes}
    named = [
        each for each in lasting if any(node in places and scarce & held.keys() for node, held in each.holds)
    ]
    if not named:
        return None
    in_all = all(_sum(shortfall.nodes, name) + _SLACK >= need for name, need in needs.items())
    in_pieces = in_all and request.strategy is not Strategy.STRICT_SPREAD
    reason = PendingReason.FRAGMENTED if in_pieces else PendingReason.HELD
    return replace(shortfall, reason=reason, resource=min(scarce), holders=named)


def could_help(node: RayNode, request: Request) -> bool:
    return any(_copies(bundle, node.total) for bundle, _ in _bundles(request))


def _is_ahead(holder: Work, request: Request, waiters: Sequence[Work]) -> bool:
    """A job's own tasks and trials end one by one, however long each takes. That is a queue."""
    same_job = not waiters or holder.job == waiters[0].job
    if holder.kind is WorkKind.TASK:
        return same_job and all(holder.task_id != each.parent_task_id for each in waiters)
    return same_job and holder.is_trial and request.is_group


def _without(nodes: Sequence[RayNode], holders: Sequence[Work]) -> list[RayNode]:
    """The nodes as they would be if all other work ended."""
    used: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for node_id, resources in (held for holder in holders for held in holder.holds):
        for name, quantity in resources.items():
            used[node_id][name] += quantity

    def free(node: RayNode) -> Resources:
        # A task that waits in ray.get has lent its CPUs back.
        return {
            name: max(total - used[node.id][name], amount(node.available, name))
            for name, total in node.total.items()
        }

    return [replace(node, available=free(node)) for node in nodes]


def _shortfall(request: Request, nodes: Sequence[RayNode]) -> Obstacle | None:
    bundles, one_each = _bundles(request), request.strategy is Strategy.STRICT_SPREAD
    nodes = [node for node in nodes if not (one_each and node.id in request.placed_on)]
    usable: dict[str, RayNode] = {}
    for bundle, _ in bundles:
        allowed = [node for node in nodes if bundle.allows(node.labels) and _copies(bundle, node.total)]
        usable |= {node.id: node for node in allowed}
        # A bigger bundle takes the room of at least one of these.
        wanted = sum(count for other, count in bundles if _covers(other, bundle))
        room = sum(min(_copies(bundle, node.available), 1 if one_each else wanted) for node in allowed)
        if room < wanted:
            return Obstacle(reason=PendingReason.HELD, bundle=bundle, wanted=wanted, room=room, nodes=allowed)
    count, everywhere = sum(count for _, count in bundles), list(usable.values())
    whole = Obstacle(reason=PendingReason.HELD, bundle=bundles[0][0], wanted=count, nodes=everywhere)
    if one_each and len(everywhere) < count:
        return replace(whole, room=len(everywhere))
    short = (name for name, need in _needs(request).items() if _sum(everywhere, name) + _SLACK < need)
    return next((replace(whole, resource=name) for name in short), None)


def _bundles(request: Request) -> tuple[tuple[Bundle, int], ...]:
    """STRICT_PACK makes one bundle of them all."""
    if request.strategy is not Strategy.STRICT_PACK:
        return request.bundles
    rules = {rule for bundle, _ in request.bundles for rule in bundle.selectors[0]}
    return ((Bundle(tuple(sorted(_needs(request).items())), (tuple(sorted(rules)),)), 1),)


def _needs(request: Request) -> dict[str, float]:
    needs: defaultdict[str, float] = defaultdict(float)
    for bundle, count in request.bundles:
        for name, need in bundle.amounts:
            needs[name] += need * count
    return dict(needs)


def _only(request: Request, name: str) -> Request:
    """The request without its other resources."""
    bundles: Counter[Bundle] = Counter()
    for bundle, count in request.bundles:
        if amounts := tuple(each for each in bundle.amounts if each[0] == name):
            bundles[replace(bundle, amounts=amounts)] += count
    return replace(request, bundles=tuple(bundles.items()))


def _covers(bigger: Bundle, bundle: Bundle) -> bool:
    return bigger.selectors == bundle.selectors and _copies(bundle, dict(bigger.amounts)) > 0


def _copies(bundle: Bundle, resources: Resources) -> int:
    shares = (amount(resources, name) / need for name, need in bundle.amounts)
    return math.floor(min(shares, default=2**31) + _SLACK)


def _sum(nodes: Iterable[RayNode], name: str) -> float:
    return sum(amount(node.available, name) for node in nodes)
