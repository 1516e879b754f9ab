from itertools import accumulate

from rayvitals.plugin.supervisor import next_pause


def test_an_agent_that_keeps_crashing_after_its_catch_up_is_restarted_ever_more_slowly():
    pauses = list(accumulate([6.0] * 10, next_pause, initial=0.0))
    assert pauses[1:] == [0.25, 0.5, 1, 2, 4, 8, 16, 32, 60, 60]


def test_an_agent_that_ran_for_long_is_restarted_at_once():
    assert next_pause(60.0, ran_seconds=3600) == 0.25
