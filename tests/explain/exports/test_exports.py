"""A log gives the same answer however it was exported."""

import json
import random
import sqlite3
from pathlib import Path

import pytest
import yaml

from rayvitals.explain import exports
from rayvitals.explain.exports import json_stream, sorting
from tests.explain.exports.formats import (
    OTHER_POD,
    STAMPED,
    START,
    STORES,
    TAILS,
    cell,
    iso,
    lines_of,
    notebook,
    stream,
)

FORMATS = STORES | TAILS | STAMPED
FAILING = [
    case["log"]
    for path in sorted((Path(__file__).parents[2] / "cases").glob("*.yaml"))
    for case in yaml.safe_load(path.read_text(encoding="utf-8")).values()
    if case["cause"] != "none"
]
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
LOG = f'step 1, "warm"\nTraceback (most recent call last):\n  File "a.py", line 1, in f\n    fit()\n{OOM}\n'
STEPS = "".join(f"step {step}\n" for step in range(50))


def restored(text, size=1 << 20):
    """What each source printed, and the problems."""
    logs, problems, data = {}, [], text.encode()

    def read_console(name, chunks):
        logs[name] = b"".join(chunks).decode()
        return []

    chunks = (data[at : at + size] for at in range(0, len(data), size))
    list(exports.read_logs("export", chunks, read_console, problems.append))
    return list(logs.values()), problems


@pytest.mark.parametrize("name", FORMATS)
def test_no_export_format_changes_a_failing_logs_cause(explain, name):
    chance = random.Random(name)
    for log in chance.sample(FAILING, 25):
        lines = lines_of(log, step=chance.choice([1, 7, 1000]))
        if name not in STAMPED:
            lines = sorted(lines + lines_of(STEPS, OTHER_POD, step=3), key=lambda line: line[0])
        if name not in TAILS and chance.random() < 0.5:
            lines.reverse()
        report = explain(FORMATS[name](lines))
        plain = explain(log)
        assert (report.cause, len(report.problems)) == (plain.cause, len(plain.problems)), log


def test_a_notebook_does_not_change_a_failing_logs_cause(explain):
    for log in FAILING:
        assert explain(notebook(cell(1, stream(log)))).cause == explain(log).cause, log


@pytest.mark.parametrize("name", STORES | TAILS)
def test_interleaved_pods_come_apart_in_reads_of_any_size(monkeypatch, name):
    monkeypatch.setattr(json_stream, "WINDOW", 400)
    monkeypatch.setattr(exports, "HEAD", 1500)
    lines = sorted(lines_of(LOG) + lines_of(STEPS, OTHER_POD), key=lambda line: line[0])
    logs, problems = restored(FORMATS[name](lines), size=37)
    assert (sorted(logs), problems) == (sorted([LOG, STEPS]), [])


@pytest.mark.parametrize("ties", [1, -1], ids=["as printed", "turned around"])
def test_lines_of_one_millisecond_keep_their_order(ties):
    burst = [(START + 1000, pod, line) for _, pod, line in lines_of(LOG)]
    assert restored(STORES["datadog csv"](burst[::ties] + lines_of(STEPS)[::-1])) == ([STEPS + LOG], [])


@pytest.mark.parametrize("name", ["logcli", "cloudwatch csv", "gcp json"])
def test_a_record_of_several_lines_stays_upright(name):
    lines = [*lines_of(STEPS), (START + 1000, lines_of("")[0][1], LOG.rstrip())]
    assert restored(STORES[name](lines[::-1])) == ([STEPS + LOG], [])


@pytest.mark.parametrize(
    "log",
    [
        STEPS * 3000 + LOG,
        "".join(f"[2026-01-01 10:00:0{at},000 I 1 1] step\nloss 0.{at}\n" for at in range(5)),
    ],
    ids=["a traceback", "times"],
)
def test_text_with_the_newest_line_first_is_turned_around(log):
    assert restored("".join(log.splitlines(keepends=True)[::-1]), size=50_000) == ([log], [])


def test_stamped_text_is_sorted_if_it_is_newest_first():
    text = "".join(f"{iso(time)} {line}\n" for time, _, line in lines_of(LOG)[::-1])
    assert restored(text) == ([LOG], [])


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        "2026-01-02 10:00:00 it failed today\n2026-01-01 10:00:00 it worked yesterday\n",
        f'{{"time": "{iso(START)}", "message": "config"}}\n{LOG}',
        json.dumps({"status": {"conditions": [{"message": "a", "time": iso(START)}], "reason": "OOMKilled"}}),
        "date,loss,episode\n2026-01-01,0.5,1\n",
        "worker-1 crashed badly\n",
        "It ran for some time, log\nis below\n",
        "[" * 100_000,
    ],
    ids=range(8),
)
def test_other_text_is_left_as_it_is(text):
    assert restored(text) == ([text], [])


@pytest.mark.parametrize("name", ["loki response", "cloudwatch events", "gcp json", "datadog csv"])
def test_a_cut_off_export_says_so_and_gives_what_came_before(explain, name):
    whole = STORES[name](lines_of(LOG + STEPS.replace("step", "closing"), step=3))
    report = explain(whole[: whole.index("closing 40") + 3])
    [problem] = report.problems
    assert (report.cause, "cut off" in problem) == ("device_oom", True)


def test_a_torn_json_line_loses_nothing_else(explain):
    first, *rest = STORES["gcp lines"](lines_of(STEPS + LOG)).splitlines(keepends=True)
    assert explain(first[40:] + "".join(rest)).cause == "device_oom"


def test_a_programs_own_json_record_keeps_its_traceback(explain):
    record = {"timestamp": iso(START), "level": "ERROR", "message": "fit failed", "exc_info": LOG}
    entry = {"timestamp": iso(START), "jsonPayload": record}
    for each in (record, entry):
        assert explain(json.dumps([each], indent=2)).cause == "device_oom"


def test_times_that_could_be_either_of_two_days_are_named():
    logs, [problem] = restored("Date,Content\n01/02/2026 10:00,a\n02/01/2026 10:00,b\n")
    assert (logs, "'01/02/2026 10:00' are ambiguous" in problem) == (["a\nb\n"], True)


def test_an_incident_has_its_pod_and_the_stores_time(explain):
    [incident] = explain(STORES["gcp json"](lines_of(LOG, step=1000))).incidents
    assert incident.time == START / 1000 + 4
    assert incident.evidence[0].source.endswith("(fit-head-x7k2p)")


def test_each_limit_is_named(monkeypatch):
    monkeypatch.setattr(sorting, "MAX_SOURCES", 2)
    logs, [problem] = restored(STORES["gcp json"]([(START, f"pod-{at}", "a") for at in range(5)]))
    assert (logs, "more than 2 sources" in problem) == (["a\n", "a\n", "a\na\na\n"], True)
    monkeypatch.setattr(json_stream, "WINDOW", 400)
    monkeypatch.setattr(json_stream, "MAX_STRING", 1 << 20)
    _, [problem] = restored(STORES["gcp json"](lines_of("a\n" + "b" * (3 << 20))))
    assert "more than 1 MiB" in problem


def test_a_full_disk_is_named(monkeypatch):
    small = sqlite3.connect("")
    small.execute("PRAGMA max_page_count = 3")
    monkeypatch.setattr(sqlite3, "connect", lambda path: small)
    _, [problem] = restored(STORES["gcp json"](lines_of(STEPS * 50)))
    assert "disk is full" in problem


@pytest.mark.parametrize("form", ["```json\n{}\n```\n", "// the night's run\n{}"])
def test_a_fence_or_a_comment_around_json_changes_nothing(explain, form):
    report = explain(form.format(STORES["gcp json"](lines_of(LOG))))
    assert (report.cause, report.root.where, report.problems) == ("device_oom", "a.py:1 in f", ())
