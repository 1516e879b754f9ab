import copy
import json
import pickle

import pytest

from rayvitals.causes import Blame, Cause, Family, Kind, advice, meaning


@pytest.mark.parametrize("cause", Cause)
def test_a_row_is_whole_and_its_cause_is_still_a_plain_string(cause):
    assert type(cause.value) is str and cause.value == cause.name.lower()
    assert (str(cause), f"{cause}", json.dumps(cause)) == (cause.value, cause.value, f'"{cause.value}"')
    assert Cause(cause.value) is pickle.loads(pickle.dumps(cause)) is copy.deepcopy(cause) is cause
    assert (type(cause.family), type(cause.kind), type(cause.blame)) == (Family, Kind, Blame)
    assert meaning(cause.value).endswith(".") and advice(cause.value).endswith(".")


def test_precedence_follows_the_order_of_the_rows():
    assert sorted(Cause, key=lambda cause: cause.precedence, reverse=True) == list(Cause)
    assert len({cause.precedence for cause in Cause}) == len(Cause)
