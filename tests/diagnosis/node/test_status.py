import pytest

from rayvitals import facts
from tests.diagnosis.node.story import PID, Story, T, crashed


@pytest.mark.parametrize(("delay", "outcome"), [(5, "crash_at_shutdown"), (86_400, "native_crash")])
def test_a_stop_that_the_raylet_outlives_does_not_hide_a_later_crash(delay, outcome):
    stop = facts.NodeStopping(time=T, source="processes", on_purpose=True, text="ray stop")
    assert Story(PID).tell(stop, *crashed(time=T + delay)).outcomes == [outcome]
