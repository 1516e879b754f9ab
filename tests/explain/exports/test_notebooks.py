import pytest

from rayvitals.explain.exports import json_stream
from tests.explain.exports.formats import cell, notebook, stream

OOM = "CUDA out of memory. Tried to allocate 2.00 GiB"
TRAINING = stream("\x1b[36m(Fit pid=7)\x1b[0m step 1\n")


def error(name, message, file="/env/site-packages/ray/_private/worker.py"):
    traceback = [
        f"\x1b[0;31m{'-' * 75}\x1b[0m",
        f"\x1b[0;31m{name}\x1b[0m      Traceback (most recent call last)",
        f"File \x1b[0;32m{file}:3\x1b[0m, in fit()\n"
        "\x1b[1;32m      2\x1b[0m print('No space left on device')\n"
        "\x1b[0;32m----> 3\x1b[0m step()\n",
        f"\x1b[0;31m{name}\x1b[0m: {message}",
    ]
    return {"ename": name, "evalue": message, "output_type": "error", "traceback": traceback}


def standing(report):
    return [incident.cause for incident in report.incidents if not incident.recovered]


def test_code_prose_and_values_are_not_logs(explain):
    value = {"data": {"text/plain": [f"RuntimeError: {OOM}"]}, "output_type": "execute_result"}
    prose = {"cell_type": "markdown", "metadata": {}, "source": [f"RuntimeError: {OOM}"]}
    report = explain(notebook(prose, cell(1, TRAINING, value, source=f"# avoids RuntimeError: {OOM}")))
    assert (report.incidents, report.problems) == ((), ())


def test_a_traceback_is_read_without_the_code_that_it_quotes(explain):
    [incident] = explain(notebook(cell(4, error("KeyError", "'lr'")))).incidents
    assert (incident.cause, incident.evidence[-1].text) == ("application_error", "KeyError: 'lr'")
    assert incident.evidence[0].source.endswith("(In [4])")


FAILURE = error("OutOfMemoryError", OOM)


@pytest.mark.parametrize(
    ("cells", "causes"),
    [
        ([cell(2, FAILURE), cell(3, TRAINING)], []),
        ([cell(None, FAILURE), cell(None, TRAINING)], []),
        ([cell(None, FAILURE), cell(1, stream("ok"))], []),
        ([cell(2, error("NameError", "no x", "a.py")), cell(3)], []),
        ([cell(9, FAILURE), cell(3, TRAINING)], ["device_oom"]),
        ([cell(2, FAILURE), cell(3, stream("NVIDIA-SMI 550\n"))], ["device_oom"]),
        ([cell(3, TRAINING), cell(2, FAILURE)], ["device_oom"]),
    ],
    ids=["trained on", "no counts", "old kernel", "a typo", "ran last", "looked around", "began again"],
)
def test_a_failure_stands_unless_the_work_went_on_from_it(explain, cells, causes):
    report = explain(notebook(*cells))
    assert (standing(report), len(report.incidents)) == (causes, 1)


def test_a_cell_that_is_too_large_to_parse_at_once_is_one_cell(explain, monkeypatch):
    monkeypatch.setattr(json_stream, "WINDOW", 1000)
    picture = {"data": {"image/png": "A" * 3_000_000}, "output_type": "display_data"}
    long = stream("step\n" * 300_000 + f"RuntimeError: {OOM}\n")
    [incident] = explain(notebook(cell(None, TRAINING), cell(None, picture, long))).incidents
    assert (incident.cause, incident.evidence[0].source[-8:]) == ("device_oom", "(cell 2)")


def test_a_notebook_that_is_cut_off_or_has_no_outputs_says_so(explain):
    report = explain(notebook(cell(1, FAILURE), cell(2, stream("ok\n" * 99)))[:-400])
    assert (report.cause, "cut off" in report.problems[0]) == ("device_oom", True)
    assert "without its outputs" in explain(notebook(cell(None, source="fit()"))).problems[0]


WAIT = stream("(autoscaler +8s) Error: No available node types can fulfill resource request {'GPU': 1.0}.\n")
ALL_FAILED = stream("INFO : aggregate_fit: received 0 results and 4 failures\n")


def at(clock):
    return stream(f"2025-01-01 {clock},000\tINFO tune.py:1 -- Initializing.\n")


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([cell(2, WAIT)], "none"),
        ([cell(2, WAIT, error("KeyboardInterrupt", ""))], "unschedulable"),
        ([cell(9, at("10:00:00"), FAILURE), cell(3, at("11:00:00"), TRAINING)], "none"),
        ([cell(2, at("11:00:00"), FAILURE), cell(3, at("10:00:00"), TRAINING)], "device_oom"),
        ([cell(9, ALL_FAILED), cell(3, error("KeyError", "'a'"))], "application_error"),
        ([cell(2, stream("KeyError: 'a'\n")), cell(3, stream("ok"))], "none"),
    ],
    ids=["a wait ended", "a wait was stopped", "a new kernel", "an old kernel", "no reason", "only printed"],
)
def test_what_a_cell_went_on_from(explain, cells, cause):
    assert explain(notebook(*cells)).cause == cause
