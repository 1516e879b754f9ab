from dataclasses import FrozenInstanceError, dataclass

import pytest

from rayvitals import events, facts

KINDS = [(facts.RecordsDropped, {"source": "probe"}), (events.Dropped, {})]


@pytest.mark.parametrize(("kind", "extra"), KINDS)
def test_a_kind_is_a_frozen_value(kind, extra):
    one, other = (kind(time=1.0, kind="lines", count=count, **extra) for count in (1, 2))
    assert one != other
    with pytest.raises(FrozenInstanceError):
        one.count = 2


@pytest.mark.parametrize(("kind", "extra"), KINDS)
def test_a_user_can_subclass_a_kind_as_a_dataclass(kind, extra):
    @dataclass(frozen=True, kw_only=True)
    class Mine(kind):
        note: str

    assert Mine(time=1.0, kind="lines", count=1, note="mine", **extra).note == "mine"
