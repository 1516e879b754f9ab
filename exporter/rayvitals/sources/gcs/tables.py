"""One look at the GCS. A table is fetched only when it is first needed."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec

from rayvitals.diagnosis.placement.model import (
    Bundle,
    LabelRule,
    RayNode,
    Request,
    Strategy,
    Work,
    WorkKind,
)
from rayvitals.facts import Owner
from rayvitals.sources.gcs.messages import MESSAGES
from rayvitals.sources.gcs.rpc import GcsError

#: Sends a request to a method, and returns the reply.
Call = Callable[[str, bytes], bytes]

#: Work beyond these limits goes unnamed, and so is not held against a request.
MOST_HOLDERS, MOST_WAITERS, MOST_FINISHED = 10_000, 2_000, 200
#: The first autoscaler leaves its last report behind when it dies.
AUTOSCALER_REPORT_SECONDS = 300
TRIAL_MODULES = ("ray.tune.", "ray.rllib.")
SUPERVISOR = "_ray_internal_job_actor_"

# The numbers of Ray's enums.
_ACTOR_PENDING, _ACTOR_ALIVE, _ACTOR_RESTARTING = 1, 2, 3
_GROUP_PENDING, _GROUP_REMOVED = 0, 3
_PLAIN_TASK, _ACTOR_CALL = 0, 2
_IN, _NOT_IN = 1, 2


class _Launches(msgspec.Struct):
    pending_nodes: list[object] | None = None
    pending_launches: dict[str, int] | None = None


class _AutoscalerReport(msgspec.Struct):
    time: float = 0.0
    autoscaler_report: _Launches | None = None


class Tables:
    def __init__(self, call: Call, ray_version: str | None, job_labels: Sequence[str]) -> None:
        self._call = call
        self._job_labels = job_labels
        self._may_be_old = [*map(int, re.findall(r"\d+", ray_version or "")[:2])] < [2, 50]
        self._jobs: dict[str, Any] = {}
        self._usage = self._ask("NodeResourceInfoGcsService/GetAllResourceUsage", "UsageReply").usage

    @cached_property
    def requests(self) -> Counter[Request]:
        """All that waits for resources, and how many of each."""
        found: Counter[Request] = Counter()
        for demand in self._usage.demands.items:
            selectors = tuple(_rules(each) for each in demand.selectors) or ((),)
            bundles = ((Bundle(_amounts(demand.shape), selectors), 1),)
            if demand.infeasible:
                backlog = 0 if demand.ready else demand.backlog
                found[Request(bundles=bundles, infeasible=True)] += demand.infeasible + backlog
            if demand.ready:
                found[Request(bundles=bundles)] += demand.ready + demand.backlog
        # Whether a group fits cannot be told if a later Ray has given it a new strategy.
        known = (group for group in self._usage.groups.items if group.strategy in tuple(Strategy))
        requests = map(_group_request, known)
        found.update(request for request in requests if request.bundles)
        return found

    @cached_property
    def node_ids(self) -> set[str]:
        return {node.id.hex() for node in self._usage.nodes}

    @cached_property
    def nodes(self) -> list[RayNode]:
        """Those that take new work."""
        listed = self._ask("NodeInfoGcsService/GetAllNodeInfo", "NodesReply").items
        labels = {node.id: _mapping(node.labels) for node in listed}
        found = (
            RayNode(
                id=node.id.hex(),
                ip=node.ip,
                total=_resources(node.total),
                available=_resources(node.available),
                labels=labels.get(node.id, {}),
            )
            for node in self._usage.nodes
            if not node.draining
        )
        return sorted(found, key=lambda node: (node.ip, node.id))

    def is_adding_nodes(self, now: float) -> bool:
        """Each of Ray's two autoscalers has its own way to say so."""
        state = self._ask(
            "autoscaler.AutoscalerStateService/GetClusterStatus", "AutoscalingReply"
        ).autoscaling
        if state.requested or state.starting:
            return True
        key = MESSAGES["ValueRequest"](key=b"__autoscaling_status")
        text = self._ask("InternalKVGcsService/InternalKVGet", "ValueReply", key).value
        try:
            report = msgspec.json.decode(text or b"{}", type=_AutoscalerReport)
        except (ValueError, msgspec.MsgspecError, RecursionError):
            # It may stay there for good, and must not keep all stuck work from being reported.
            return False
        launches = report.autoscaler_report or _Launches()
        adding = launches.pending_nodes or any((launches.pending_launches or {}).values())
        return bool(adding) and now - report.time < AUTOSCALER_REPORT_SECONDS

    def waiters(self, request: Request) -> list[Work]:
        if request.is_group:
            return [Work(kind=WorkKind.GROUP, name=request.name, job=Owner(job_id=request.job_id))]
        bundle = request.bundles[0][0]

        def asks_for_it(entry: Any, default: tuple[tuple[str, float], ...] = ()) -> bool:
            amounts = _amounts(entry.resources)
            same = bundle.amounts in (amounts, tuple(sorted(amounts + default)))
            return same and _parsed_rules(entry.selector) in bundle.selectors

        # An actor that names no CPUs needs one to be placed, and then holds none.
        actors = [_actor(each) for each in self._waiting_actors if asks_for_it(each, (("CPU", 1.0),))]
        return actors + [_task(each) for each in self._waiting_tasks if asks_for_it(each.info)]

    @cached_property
    def holders(self) -> list[Work]:
        calls = (each for each in (*self._running, *self._finished) if each.info.type == _ACTOR_CALL)
        # Tune drives each trial through its actor's `train`. Before that, only the actor's module tells.
        tuning = {each.job_id for each in calls if each.info.name.endswith(".train")}
        actors = (*self._live_actors, *self._waiting_actors)
        tuning |= {each.job_id for each in actors if each.function.python.module.startswith(TRIAL_MODULES)}
        groups = [
            Work(
                kind=WorkKind.GROUP,
                name=each.name,
                job=Owner(job_id=each.job_id.hex()),
                since=each.placed_ms / 1e3,
                holds=tuple((part.node_id.hex(), _resources(part.resources)) for part in each.bundles),
                is_trial=each.job_id in tuning and not each.name,
            )
            for each in self._groups
            if each.state not in (_GROUP_PENDING, _GROUP_REMOVED)
        ]
        tasks = [_task(each) for each in self._running if each.info.type == _PLAIN_TASK]
        return [*groups, *map(_actor, self._live_actors), *tasks]

    def last_served(self, request: Request) -> float:
        """When a task like this last began or ended. Short tasks hold nothing for long enough to be seen."""
        if request.is_group:
            return 0.0
        amounts = request.bundles[0][0].amounts
        tasks = (each for each in (*self._running, *self._finished) if each.info.type == _PLAIN_TASK)
        return max(
            (_task(each).since for each in tasks if _amounts(each.info.resources) == amounts), default=0.0
        )

    def owner(self, job: Owner) -> Owner:
        """With the submission id and the labels that the job's metadata has."""
        entry = self._job(job.job_id)
        if entry is None:
            return job
        metadata = _mapping(entry.config.metadata)
        labels = {key: metadata[key] for key in self._job_labels if key in metadata}
        return replace(job, submission_id=metadata.get("job_submission_id"), labels=labels)

    def job_name(self, job: Owner) -> str:
        return self.owner(job).submission_id or job.job_id or ""

    def has_ended(self, job: Owner, since: float) -> bool:
        """Detached actors, such as Serve's, belong to a job that ended before they began to wait."""
        if job.submission_id:
            return all(each.name != SUPERVISOR + job.submission_id for each in self._live_actors)
        entry = self._job(job.job_id)
        return entry is not None and bool(entry.ended_ms / 1e3 >= since)

    @cached_property
    def _groups(self) -> Sequence[Any]:
        return list(self._ask("PlacementGroupInfoGcsService/GetAllPlacementGroup", "GroupsReply").items)

    @cached_property
    def _live_actors(self) -> Sequence[Any]:
        return self._actors(_ACTOR_ALIVE, MOST_HOLDERS)

    @cached_property
    def _waiting_actors(self) -> Sequence[Any]:
        return [*self._actors(_ACTOR_PENDING, MOST_WAITERS), *self._actors(_ACTOR_RESTARTING, MOST_WAITERS)]

    @cached_property
    def _waiting_tasks(self) -> Sequence[Any]:
        found = self._tasks("PENDING_NODE_ASSIGNMENT", MOST_WAITERS)
        return [each for each in found if each.info.type == _PLAIN_TASK]

    @cached_property
    def _running(self) -> Sequence[Any]:
        return self._tasks("RUNNING", MOST_HOLDERS)

    @cached_property
    def _finished(self) -> Sequence[Any]:
        """Ray gives the newest first."""
        return self._tasks("FINISHED", MOST_FINISHED)

    def _actors(self, state: int, limit: int) -> Sequence[Any]:
        request = MESSAGES["ActorsRequest"](of_dead_jobs=False, limit=limit, filter={"state": state})
        return list(self._ask("ActorInfoGcsService/GetAllActorInfo", "ActorsReply", request).items)

    def _tasks(self, state: str, limit: int) -> Sequence[Any]:
        def with_filter(value: bytes) -> list[Any]:
            request = MESSAGES["TasksRequest"](limit=limit, filter={"state": value})
            return list(self._ask("TaskInfoGcsService/GetTaskEvents", "TasksReply", request).items)

        # This field was a string before it was a message. An older Ray finds no task in such a state.
        found = with_filter(MESSAGES["StateIs"](state=state).SerializeToString())
        if found or not self._may_be_old:
            return found
        try:
            return with_filter(state.encode())
        except GcsError:
            return []

    def _job(self, job_id: str | None) -> Any:
        if job_id and job_id not in self._jobs:
            request = MESSAGES["JobsRequest"](id=job_id, skip_submission=True, skip_running_tasks=True)
            listed = self._ask("JobInfoGcsService/GetAllJobInfo", "JobsReply", request).items
            self._jobs[job_id] = next((each for each in listed if each.id.hex() == job_id), None)
        return self._jobs.get(job_id or "")

    def _ask(self, method: str, reply: str, request: Any = None) -> Any:
        sent = b"" if request is None else request.SerializeToString()
        answer = MESSAGES[reply].FromString(self._call(f"/ray.rpc.{method}", sent))
        if (status := getattr(answer, "status", None)) and status.code:
            raise GcsError(f"it answered {method} with: {status.message}")
        return answer


def _group_request(group: Any) -> Request:
    waiting = (each for each in group.bundles if not _is_placed(each))
    bundles = Counter(Bundle(_amounts(each.resources), (_parsed_rules(each.selector),)) for each in waiting)
    return Request(
        bundles=tuple(sorted(bundles.items())),
        strategy=Strategy(group.strategy),
        job_id=group.job_id.hex(),
        name=group.name,
        placed_on=frozenset(each.node_id.hex() for each in group.bundles if _is_placed(each)),
    )


def _is_placed(bundle: Any) -> bool:
    """Ray's empty id is all ones."""
    return bool(bundle.node_id.strip(b"\xff"))


def _actor(actor: Any) -> Work:
    held = _countable({each.name: sum(share.quantity for share in each.shares) for each in actor.assigned})
    # Ray counts a submitted job's supervisor, which holds the entrypoint's resources, under a job of its own.
    supervises = actor.name.removeprefix(SUPERVISOR) if actor.name.startswith(SUPERVISOR) else None
    return Work(
        kind=WorkKind.ACTOR,
        name=actor.class_name,
        job=Owner(submission_id=supervises) if supervises else Owner(job_id=actor.job_id.hex()),
        since=actor.started_ms / 1e3,
        holds=((actor.node_id.hex(), held),),
    )


def _task(task: Any) -> Work:
    return Work(
        kind=WorkKind.TASK,
        name=task.info.name,
        job=Owner(job_id=task.job_id.hex()),
        since=max((each.value for each in task.updates.times_ns), default=0) / 1e9,
        holds=((task.updates.node_id.hex(), _resources(task.info.resources)),),
        task_id=task.id.hex(),
        parent_task_id=task.info.parent_id.hex(),
    )


def _mapping(entries: Iterable[Any]) -> dict[str, Any]:
    return {entry.key: entry.value for entry in entries}


def _resources(entries: Iterable[Any]) -> dict[str, float]:
    return _countable(_mapping(entries))


def _countable(resources: dict[str, float]) -> dict[str, float]:
    """Ray counts ten-thousandths in 64 bits. This leaves out anything else, such as NaN."""
    return {name: value for name, value in resources.items() if 0 <= value * 10_000 < 2**63}


def _amounts(entries: Iterable[Any]) -> tuple[tuple[str, float], ...]:
    """Rounded as Ray's scheduler does, so that a task's needs equal the raylet's account of them."""
    amounts = ((name, int(value * 10_000 + 1e-6) / 10_000) for name, value in _resources(entries).items())
    return tuple(sorted(each for each in amounts if each[1] > 0))


def _rules(selector: Any) -> tuple[LabelRule, ...]:
    known = (rule for rule in selector.rules if rule.operator in (_IN, _NOT_IN))
    return tuple(sorted(LabelRule(r.key, tuple(sorted(r.values)), r.operator == _NOT_IN) for r in known))


def _parsed_rules(entries: Iterable[Any]) -> tuple[LabelRule, ...]:
    """From a selector as users write it: `a`, `!a`, `in(a,b)` or `!in(a,b)`."""
    rules = []
    for key, text in _mapping(entries).items():
        listed = re.fullmatch(r"!?in\((.*)\)", text)
        values = {each.strip() for each in listed[1].split(",")} if listed else {text.removeprefix("!")}
        rules.append(LabelRule(key, tuple(sorted(values)), text.startswith("!")))
    return tuple(sorted(rules))
