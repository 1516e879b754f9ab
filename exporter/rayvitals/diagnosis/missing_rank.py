"""Which ranks a group is waiting for. `missing_ranks` in dashboards/promql.j2 decides the same way.

Every rank makes the same setup calls in the same order, so the calls are matched by their number. That a rank
is not waiting says nothing: under NCCL, one that is on time returns from `init_process_group` at once.
"""

from collections.abc import Mapping
from typing import NamedTuple

from rayvitals.events import RankState


class Progress(NamedTuple):
    #: How many setup calls a rank has come through.
    completed: int = 0
    #: How its latest one stands.
    state: RankState = RankState.JOINED

    @property
    def is_held_up(self) -> bool:
        return self.state in (RankState.WAITING, RankState.FAILED)

    @property
    def begun(self) -> int:
        """A call that is tried again after it failed counts once."""
        return self.completed + 1 if self.is_held_up else self.completed


class Missing(NamedTuple):
    #: The number of the first call that the group has not come through.
    call: int
    #: The ranks that have not begun it.
    absent: list[int]
    #: If there are none, the ranks that failed in it. Otherwise those only gave up on the absent ones.
    dropped_out: list[int]


def find_missing(ranks: Mapping[int, Progress]) -> Missing:
    call = min((each.begun for each in ranks.values() if each.is_held_up), default=0)
    if absent := sorted(rank for rank, each in ranks.items() if each.begun < call):
        return Missing(call, absent, [])
    failed = (rank for rank, each in ranks.items() if each.state is RankState.FAILED and each.begun == call)
    return Missing(call, [], sorted(failed))
