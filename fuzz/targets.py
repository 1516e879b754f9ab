"""Each parser, with text to start from. Nothing may raise: not it, nor what its facts then pass through."""

import json
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from fuzz import gcs_replies
from rayvitals import facts, journal
from rayvitals.diagnosis.node.state import State
from rayvitals.explain.exports import read_logs
from rayvitals.explain.session import SessionReplay
from rayvitals.incident import Incident
from rayvitals.sources.children.notes import FamilyNotes
from rayvitals.sources.console.reader import ConsoleReader
from rayvitals.sources.files.log_folder import OwnFile
from rayvitals.sources.files.tail import Chunk
from rayvitals.sources.kernel.tracefs import trace_facts
from rayvitals.sources.output.text import ending_facts, output_facts
from rayvitals.sources.progress import reading
from rayvitals.sources.progress.rank import Rank
from rayvitals.sources.ray_logs.core_log import core_facts
from rayvitals.sources.ray_logs.entries import entries
from rayvitals.sources.ray_logs.event_logs import event_facts
from rayvitals.sources.ray_logs.raylet_log import identity, raylet_facts
from rayvitals.sources.spool.records import spool_facts
from rayvitals.sources.stacks import py_spy
from rayvitals.sources.stacks.stack import Stack
from tests.diagnosis.node.story import NODE, PID, RAYLET, Story, T, began, ended, finished
from tests.explain.exports import formats
from tests.sources.ray_logs import ray_lines
from tests.sources.ray_logs.ray_lines import line, rulebook


def diagnose(found: Iterable[facts.Fact]) -> None:
    story, news = Story(PID), list(found)
    story.step(news, T)
    # A restarted agent must be able to read back both the facts and the state.
    for fact in news:
        msgspec.json.decode(msgspec.json.encode(fact), type=type(fact))
    msgspec.json.decode(msgspec.json.encode(story.diagnosis.state), type=State)
    for event in story.tell(ended(), wait=100).events:
        msgspec.json.encode(event)


def ray_log(data: bytes) -> None:
    found = entries(Chunk(data, T))
    identity(found)
    own = OwnFile("core.log", "worker", PID, f"w{PID}")
    diagnose([*raylet_facts(found, RAYLET), *core_facts(found, own, rulebook())])


def output(data: bytes) -> None:
    about = {"time": T, "pid": PID}
    diagnose([*output_facts(data, about, rulebook(), True), *ending_facts(data, about, rulebook())])


def session(data: bytes) -> None:
    replay = SessionReplay(rulebook(), "logs")
    for name in ("raylet.out", "python-core-worker-aa_100.log", "worker-aa-01-100.err", "event_RAYLET.log"):
        replay.read(f"logs/{name}", [data])
    replay.finish()


def console(data: bytes) -> None:
    reader = ConsoleReader(rulebook(), "console")
    reader.feed(data)
    reader.finish()


def export(data: bytes) -> None:
    def read_console(name: str, chunks: Iterable[bytes]) -> list[Incident]:
        reader = ConsoleReader(rulebook(), name)
        for chunk in chunks:
            reader.feed(chunk)
        return reader.finish()

    msgspec.json.encode(list(read_logs("export", iter([data]), read_console, lambda _: None)))


def progress(data: bytes) -> None:
    """Each line is a reading, and gets its right checksum. The source counts these errors as a drop."""
    rank, found = Rank(PID, "session", 120, is_visible=False), []
    for number, body in enumerate(data.split(b"\n")):
        now = T + 100 * number
        with suppress(msgspec.MsgspecError, ValueError, RecursionError):
            latest = reading.decode(b"%08x %b" % (zlib.crc32(body), body))
            for pause in rank.read(latest, now, 3.0):
                found.append(facts.RankPaused(time=now, source="progress", pid=PID, pause=pause, kept=True))
    diagnose([began(0, T - 2), finished(0, T - 1), *found])


def family(data: bytes) -> None:
    diagnose(FamilyNotes(NODE, {}, rulebook())._facts(data, PID, T))


def stack_dump(data: bytes) -> None:
    with suppress(msgspec.DecodeError):
        stack = Stack(PID, py_spy._threads(data))
        msgspec.json.encode([stack, stack.where, stack.text])


def journal_line(data: bytes) -> None:
    with suppress(journal.UnreadableRecord):
        journal.decode(data)


def record(kind: str, **fields: object) -> str:
    return json.dumps({"kind": kind, "time": T, **fields}) + "\n"


MESSAGES = [
    ray_lines.IDENTITY,
    ray_lines.disconnect("false", 0),
    ray_lines.goodbye("SYSTEM_ERROR", ray_lines.SIGTERM),
    *ray_lines.MEMORY_KILLS.values(),
    "Started worker process with pid 100",
    "Failed to create runtime env for job 01, error message: ERROR",
]
LOGS = [
    line(text, pid=PID, as_json=as_json, worker_id="aa") for text in MESSAGES for as_json in (False, True)
]
CRASH = ray_lines.banner("SIGABRT", PID) + 'Fatal Python error: Aborted\n  File "a.py", line 7 in step\n'
OUTPUT = [
    CRASH,
    f"terminate called after throwing an instance of 'std::bad_alloc'\n{CRASH}",
    ":job_id:01\n:actor_name:A\nNCCL INFO Init timings - rank 0 total 1.5 (kernels 0.25, topo 1)\n",
    '(f pid=100) Traceback (most recent call last):\n  File "a.py", line 1, in f\nMemoryError\n',
]
EVENTS = [
    ray_lines.failure_event(PID),
    ray_lines.event("RAY_NODE_REMOVED", "dead", node_id="0c", ip="192.0.2.2"),
]
ERROR = {"type": "OSError", "message": "bad", "text": "Too many open files", "where": "a.py:1 in f"}
MEMBERSHIP = {"address": "a:1", "ranks": [0, 1], "rank": 1, "world_size": 2, "phase": "model_wrap"}
RECORDS = [
    record("hello", component="driver", launched=1, last_words=True) + record("exit", code=3),
    record("signal", number=11, code=0, fatal=True, sender_pid=4) + record("libraries", text="1-ff a.so/"),
    record("error", error=ERROR, count=2)
    + record("device_init", error=ERROR, visible={"A": "1"}, assigned=["1"]),
    record("setup_began", **MEMBERSHIP, settings={"A": "b"})
    + record("setup_ended", **MEMBERSHIP, error=ERROR),
    record("member", **MEMBERSHIP, stack="a", versions={"torch": "2"})
    + record("left", **MEMBERSHIP)
    + record("stopping"),
]
TRACE = [
    "a-4 (4) [001] d. 5.2: signal_generate: sig=9 errno=0 code=0 comm=b pid=100 grp=1 res=0\n",
    "a-4 [001] d. 5.2: mark_victim: pid=100\n",
]
JOURNAL = (Path(__file__).parents[1] / "tests/fixtures/journal-v1.jsonl").read_text().splitlines()
LINES = formats.lines_of(OUTPUT[-1])
EXPORTS = [
    write(LINES) for kind in (formats.STORES, formats.TAILS, formats.STAMPED) for write in kind.values()
]
RAISED = {"output_type": "error", "ename": "OSError", "evalue": "bad", "traceback": ["Cell In[2], line 1"]}
NOTEBOOK = formats.notebook(formats.cell(1, formats.stream(OUTPUT[-1])), formats.cell(2, RAISED))
READING = {"since": T, "calls": [[5, 4], [1, 1]], "cpu": 1.0, "stack": "a.py:7 in step", "job_id": "01000000"}
READING["groups"] = [["0", "192.0.2.1:29500", None, 3, 0], ["1", "192.0.2.1:29500", [0, 2], 2, 0]]
READINGS = [
    "\n".join(json.dumps(READING | state | {"time": T + 100 * look}) for look in range(4))
    for state in ({"waits": [[1, "all_reduce", 2, True]]}, {"left": True}, {"io": 7})
]
CHILD = {"pid": 200, "process": "pt_data_worker"}
FAMILY = [
    record("child_ended", child=200, child_name="sh", number=9, reaped=True, by_main_thread=True),
    record("signal_sent", number=15, to=200) + record("child_ended", child=200, code=139),
    record("error", error=ERROR, **CHILD) + record("signal", number=11, code=1, fatal=True, **CHILD),
    record("setup_began", **MEMBERSHIP, **CHILD) + record("libraries", text="1-ff a.so/", **CHILD),
]
FRAMES = [{"filename": "/job/a.py", "line": 7, "name": "step"}]
THREAD = {"frames": FRAMES, "owns_gil": True, "active": True, "os_thread_id": 1, "thread_name": "MainThread"}

TARGETS = {
    "ray_log": (ray_log, [*LOGS, CRASH]),
    "events": (lambda data: diagnose(event_facts(data, T)), EVENTS),
    "output": (output, OUTPUT),
    "spool": (lambda data: diagnose(spool_facts(data, PID, T, rulebook())), RECORDS),
    "tracefs": (lambda data: diagnose(trace_facts(data.decode(errors="replace"), {PID}, T)), TRACE),
    "session": (session, ["".join(LOGS) + CRASH + "".join(EVENTS), *LOGS]),
    "console": (console, [*OUTPUT, *LOGS]),
    "journal": (journal_line, JOURNAL),
    "export": (export, EXPORTS),
    "notebook": (export, [NOTEBOOK]),
    "gcs": (lambda data: diagnose(gcs_replies.looks(data, T)), gcs_replies.SEEDS),
    "progress": (progress, READINGS),
    "family": (family, FAMILY),
    "py_spy": (stack_dump, [json.dumps([THREAD, THREAD | {"thread_name": None}])]),
}
