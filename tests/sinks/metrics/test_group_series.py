import msgspec

from rayvitals.sinks.metrics.group_series import MOST_SERIES, Group, GroupSeries
from tests.sinks.sample_events import T, rank, worker


def told(*events, groups=()):
    series = GroupSeries(groups)
    for event in events:
        series.change(event)
        series.trim(T)
    return series


def calls(series):
    return {key: value for key, (value,) in series.read(T)[3].values.items()}


def test_subgroups_never_push_out_a_world_that_is_idle_on_this_node():
    world = [rank(number, "ok", group="world") for number in range(8)]
    subgroups = [
        rank(0, state, group=f"{state}{number}", subgroup=True)
        for number in range(700)
        for state in ("ok", "joined")
    ]
    found = told(*world, *subgroups).read(T)
    assert sum(key[0] == "world" for key in found[1].values) == 8
    assert sum(len(each.values) for each in found) <= MOST_SERIES


def test_worlds_are_capped_too_and_give_way_to_a_subgroup_that_waits():
    worlds = [rank(0, "ok", group=f"world{number}") for number in range(400)]
    found = told(rank(0, "waiting", group="hung", subgroup=True), *worlds).read(T)
    assert [key[0] for key in found[2].values] == ["hung"]
    assert sum(len(each.values) for each in found) <= MOST_SERIES


def test_one_huge_group_stays_within_the_cap():
    found = told(*(rank(number, "waiting") for number in range(600))).read(T)
    assert sum(len(each.values) for each in found) <= MOST_SERIES


def test_the_count_starts_again_with_a_new_process_or_a_new_group_at_the_same_address():
    through = [rank(0, "waiting"), rank(0, "ok")]
    assert calls(told(*through, rank(0, "joined"), rank(0, "waiting"))) == {("g1", "0", "waiting"): 2}
    assert calls(told(*through, rank(0, "ended"), rank(0, "waiting"))) == {("g1", "0", "waiting"): 1}
    assert calls(told(*through, rank(0, "waiting", process=worker(9)))) == {("g1", "0", "waiting"): 1}


def test_the_count_outlives_a_restart_and_is_left_out_if_an_older_agent_saw_the_first_calls():
    saved = msgspec.to_builtins(list(told(rank(0, "ok")).groups.values()), str_keys=True)

    def resumed():
        return calls(told(rank(0, "waiting"), groups=msgspec.convert(saved, list[Group], str_keys=True)))

    assert resumed() == {("g1", "0", "waiting"): 2}
    del saved[0]["members"]["0"]["progress"]
    assert resumed() == {}
