"""Says what waits, what it asks for, and what is in its way."""

import difflib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from rayvitals.causes import PendingReason
from rayvitals.diagnosis.placement.fit import Obstacle
from rayvitals.diagnosis.placement.model import (
    IMPLICIT,
    IN_GROUP,
    Bundle,
    LabelRule,
    RayNode,
    Request,
    Resources,
    Work,
    amount,
)
from rayvitals.facts import Owner

#: Gives the name by which users know a job.
JobNames = Callable[[Owner], str]

LISTED = 5
ADVICE = {
    PendingReason.NO_SUCH_RESOURCE: "Check the resource's name, or add a node that has it. If a node should "
    "have it, check the --num-gpus and --resources that it was started with.",
    PendingReason.NO_SUCH_LABEL: "Check the labels that the work asks for, or add a node that has them.",
    PendingReason.NO_SUCH_ADDRESS: "Ask for an address by which Ray knows a node. With vLLM, set "
    "VLLM_HOST_IP on each node to that node's --node-ip-address.",
    PendingReason.TOO_BIG: "Ask for less in each task, actor or bundle, or add a bigger node. STRICT_PACK "
    "needs all bundles to fit on one node.",
    PendingReason.TOO_FEW_NODES: "Ask for fewer workers or bundles, or add nodes. Check with ray status that "
    "every node has joined.",
    PendingReason.FRAGMENTED: "Ask for smaller bundles, or end the work that holds a part of each node.",
    PendingReason.HELD: "End the work that holds the resources, wait for it, or add nodes.",
}


def summary(request: Request, waiter: Work | None, obstacle: Obstacle, job_name: JobNames) -> str:
    who = _work(waiter, job_name) if waiter else "a task or actor"
    why = _why(obstacle, request, job_name)
    return f"{who[0].upper()}{who[1:]} cannot be placed. It asks for {_request(request)}. {why}"


def evidence(obstacle: Obstacle, count: int, seconds: float, job_name: JobNames) -> list[str]:
    names = [name for name, _ in obstacle.bundle.amounts]
    waits = "1 such request has" if count == 1 else f"{count} such requests have"
    lines = [f"{waits} been in Ray's queue for at least {seconds:g} s."]
    lines += [f"In the way: {holder}." for holder in _holders(obstacle.holders, job_name)[:LISTED]]
    with_labels = obstacle.reason is PendingReason.NO_SUCH_LABEL
    for node in obstacle.nodes[:LISTED]:
        has = _resources({name: amount(node.total, name) for name in names})
        if obstacle.holders:
            has += f", and could give {_resources({name: amount(node.available, name) for name in names})}"
        labels = ", ".join(f"{key}={value}" for key, value in sorted(node.labels.items()))
        lines.append(f"Node {node.ip} has " + (f"the labels {labels}." if with_labels else f"{has}."))
    if len(obstacle.nodes) > LISTED:
        lines.append(f"There are {len(obstacle.nodes)} such nodes in all.")
    return lines


def _why(obstacle: Obstacle, request: Request, job_name: JobNames) -> str:
    nodes, name = obstacle.nodes, obstacle.resource or ""
    holders = _some(_holders(obstacle.holders, job_name), 2)
    allowed = "node" if obstacle.bundle.selectors == ((),) else "node with those labels"
    match obstacle.reason:
        case PendingReason.NO_SUCH_RESOURCE:
            return f"No node has the resource {_plain(name)}.{_near(name, nodes)}"
        case PendingReason.NO_SUCH_ADDRESS:
            known = _some(sorted({node.ip for node in nodes}), LISTED)
            return f"No node has the address {name.removeprefix('node:')}. Ray knows {known}."
        case PendingReason.NO_SUCH_LABEL if obstacle.proven:
            return "No node has those labels."
        case PendingReason.NO_SUCH_LABEL:
            return (
                "Ray rejects every node that has the resources, so the work probably asks for a node label."
            )
        case PendingReason.TOO_BIG if name:
            need = _quantity(name, dict(obstacle.bundle.amounts)[name])
            most = _quantity(name, max(amount(node.total, name) for node in nodes))
            return f"It needs {need} on one node, and no {allowed} has more than {most}."
        case PendingReason.TOO_BIG:
            return f"No single {allowed} has all of that."
        case PendingReason.TOO_FEW_NODES if name:
            total = sum(amount(node.total, name) for node in nodes)
            return f"The nodes that could run it have only {_quantity(name, total)} in all."
        case PendingReason.TOO_FEW_NODES:
            share = f"{obstacle.room} of {obstacle.wanted}"
            return f"Even when idle, the cluster has room for only {share} such bundles."
        case PendingReason.FRAGMENTED:
            pieces = "in pieces that are too small" if request.is_group else "not on one node"
            return f"Enough is free in all, but {pieces}. The rest is held by {holders}."
        case PendingReason.HELD:
            return f"The {_plain(name)} that it needs is held by {holders}."


def _near(name: str, nodes: Sequence[RayNode]) -> str:
    offered = {each.lower(): each for node in nodes for each in node.total if not IN_GROUP.fullmatch(each)}
    # CPU, GPU and TPU differ by one letter, and are no slips for each other.
    close = difflib.get_close_matches(name.lower(), sorted(offered), n=1, cutoff=0.8)
    return f" The closest that a node has is {offered[close[0]]}." if close else ""


def _request(request: Request) -> str:
    if request.strategy is None:
        return _bundle(request.bundles[0][0])
    parts = [
        f"{count} bundle{'s' if count > 1 else ''} of {_bundle(each)}" for each, count in request.bundles
    ]
    return f"{_some(parts, 3)} ({request.strategy.name})"


def _bundle(bundle: Bundle) -> str:
    text = _resources(dict(bundle.amounts))
    if any(IN_GROUP.fullmatch(name) for name, _ in bundle.amounts):
        text += " in its placement group"
    labels = " or ".join(", ".join(map(_rule, rules)) for rules in bundle.selectors if rules)
    return f"{text} on a node with {labels}" if labels else text


def _rule(rule: LabelRule) -> str:
    return f"{rule.key}{'!=' if rule.negated else '='}{'|'.join(rule.values)}"


def _resources(resources: Resources) -> str:
    # Ray adds `bundle` to work in a group, and names each resource there twice.
    plain = {_plain(name): value for name, value in resources.items() if not name.startswith(IMPLICIT)}
    return (
        _some([_quantity(*each) for each in plain.items() if each[0] != "bundle"], LISTED) or "no resources"
    )


def _quantity(name: str, value: float) -> str:
    name = _plain(name)
    return f"{value / 2**30:.4g} GiB of {name}" if name.endswith("memory") else f"{value:g} {name}"


def _plain(name: str) -> str:
    return found["name"] if (found := IN_GROUP.fullmatch(name)) else name


def _holders(holders: Iterable[Work], job_name: JobNames) -> list[str]:
    """The most numerous first. Only those that are shown cost a look-up of their job."""
    alike = Counter(Work(kind=each.kind, name=each.name, job=each.job) for each in holders)
    ranked = sorted(alike.items(), key=lambda item: (-item[1], item[0].name, item[0].job.job_id or ""))
    shown = [_work(work, job_name, count) for work, count in ranked[:LISTED]]
    return shown + ["other work"] * len(ranked[LISTED:])


def _work(work: Work, job_name: JobNames, count: int = 1) -> str:
    if count > 1:
        what = f"{count} {work.name} {work.kind}s" if work.name else f"{count} {work.kind}s"
    else:
        what = f"{work.kind} {work.name}" if work.name else f"a {work.kind}"
    return f"{what} of job {job_name(work.job)}"


def _some(items: Sequence[str], most: int) -> str:
    shown = [*items[:most], *([f"{len(items) - most} more"] if len(items) > most else [])]
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))
