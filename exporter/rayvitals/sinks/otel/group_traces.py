"""This node's part of each group's trace. Ids derived from the group join the nodes."""

from dataclasses import dataclass, field

from rayvitals.causes import Cause, Phase
from rayvitals.diagnosis.identifiers import group_trace_id
from rayvitals.events import RankChanged, RankState
from rayvitals.sinks.otel.records import Span, job_attributes, process_attributes, valid_trace_id

#: How long the root span stays open for a model wrap that may never come.
WRAP_WAIT_SECONDS = 120.0
MOST_GROUPS = 512
_MOST_SENT = 4096
_MOST_WAITING = 256
_MOST_DETAILS = 32


@dataclass
class _Setup:
    start: float
    end: float
    attributes: dict[str, object]
    waiting: dict[int, RankChanged] = field(default_factory=dict)
    error: str | None = None
    has_rank_zero: bool = False
    wrapped: bool = False
    #: When the root is sent if nothing more happens. None while rank 0 is in a phase.
    deadline: float | None = None


class GroupTraces:
    """`now` is on any steady clock."""

    def __init__(self) -> None:
        self._setups: dict[str, _Setup] = {}
        self._sent: dict[str, None] = {}

    def change(self, event: RankChanged, now: float) -> list[Span]:
        if event.state is RankState.JOINED:
            return []
        if event.state is RankState.ENDED:
            return self._root(event.group) if event.rank == 0 else []
        start = event.time - (event.seconds or 0.0)
        setup = self._setups.pop(event.group, None) or _Setup(start, event.time, _group_attributes(event))
        self._setups[event.group] = setup
        setup.start, setup.end = min(setup.start, start), max(setup.end, event.time)
        spans = []
        if event.state is not RankState.WAITING:
            spans.append(_phase_span(event, setup.waiting.pop(event.rank, None)))
            setup.error = setup.error or spans[0].error
        elif len(setup.waiting) < _MOST_WAITING:
            setup.waiting[event.rank] = event
        if event.rank == 0:
            setup.has_rank_zero = True
            setup.attributes = _group_attributes(event)
            setup.deadline = None if event.state is RankState.WAITING else now + WRAP_WAIT_SECONDS
            setup.wrapped = event.state is RankState.OK and event.phase is Phase.MODEL_WRAP
        if (event.rank == 0 and event.state is RankState.FAILED) or (setup.wrapped and not setup.waiting):
            spans += self._root(event.group)
        if len(self._setups) > MOST_GROUPS:
            oldest = next(iter(self._setups))
            spans += self._root(oldest)
            del self._setups[oldest]
        return spans

    def due(self, now: float) -> list[Span]:
        ripe = [name for name, s in self._setups.items() if s.deadline is not None and now >= s.deadline]
        return [span for name in ripe for span in self._root(name)]

    def unfinished(self) -> list[Span]:
        """Every root that is still open."""
        return [span for name in self._setups for span in self._root(name)]

    def _root(self, group: str) -> list[Span]:
        setup = self._setups.get(group)
        if setup is None or not setup.has_rank_zero:
            return []
        setup.deadline = None
        if group in self._sent:
            return []
        self._sent[group] = None
        if len(self._sent) > _MOST_SENT:
            del self._sent[next(iter(self._sent))]
        root = Span(
            name="collective.setup",
            trace_id=group_trace_id(group),
            has_parent=False,
            start=setup.start,
            end=setup.end,
            attributes=setup.attributes,
            error=setup.error,
        )
        return [root]


def _group_attributes(event: RankChanged) -> dict[str, object]:
    return {
        "rayvitals.collective.group": event.group,
        "rayvitals.collective.world_size": event.world_size,
        "rayvitals.collective.backend": event.backend,
        **job_attributes(event.process),
    }


def _phase_span(event: RankChanged, entered: RankChanged | None) -> Span:
    if entered is None or (entered.process.life_id, entered.phase) != (event.process.life_id, event.phase):
        entered = event
    phase = event.phase or Phase.RENDEZVOUS
    failed = event.state is RankState.FAILED
    attributes = process_attributes(event.process) | _group_attributes(event)
    attributes["rayvitals.collective.rank"] = event.rank
    attributes["code.stacktrace"] = entered.stack if failed else None
    for prefix, details in (
        ("process.environment_variable", entered.settings),
        ("rayvitals.version", entered.versions),
        ("rayvitals.nccl.init_seconds", event.timings),
    ):
        attributes |= {f"{prefix}.{name}": value for name, value in list(details.items())[:_MOST_DETAILS]}
    return Span(
        name=f"collective.{phase}",
        trace_id=group_trace_id(event.group),
        key=f"{event.rank} {phase} {event.process.life_id} {event.time!r}",
        start=entered.time if event.seconds is None else event.time - event.seconds,
        end=event.time,
        attributes=attributes,
        error=(event.cause or Cause.UNKNOWN) if failed else None,
        link=valid_trace_id(event.process.life_id),
    )
