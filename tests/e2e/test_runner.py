import io
import json
from contextlib import redirect_stdout

from rayvitals.faults.catalogue import MARK


class SharedWithRay(io.StringIO):
    """Unbuffered output, on which Ray's own thread gets a word in after every write."""

    def write(self, text):
        return super().write(f"{text}(raylet) A worker died")


def test_a_scenarios_line_stays_whole_whatever_ray_prints_beside_it():
    from rayvitals.faults.runner import _report

    with redirect_stdout(SharedWithRay()) as output:
        _report(pid=1)
        _report(pid=2)
    told = [line.removeprefix(MARK) for line in output.getvalue().splitlines() if line.startswith(MARK)]
    assert list(map(json.loads, told)) == [{"pid": 1}, {"pid": 2}]
