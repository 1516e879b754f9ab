"""A session folder that no agent watched, run through the agent's own readers and diagnosis."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from rayvitals import facts, journal
from rayvitals.causes import Cause, Certainty, Component, Family
from rayvitals.diagnosis.node.engine import Diagnosis
from rayvitals.diagnosis.node.state import Moment
from rayvitals.events import Event, IncidentReported
from rayvitals.explain.session_layout import AGENT_CONSOLE, DASHBOARD_CONSOLE
from rayvitals.facts import Fact, ProcessFact
from rayvitals.incident import Incident
from rayvitals.node import Node
from rayvitals.rules.matching import Rulebook
from rayvitals.settings.sources import SourceName
from rayvitals.sources.console.reader import ConsoleReader
from rayvitals.sources.files.log_folder import RAYLET_LOG, OwnFile, own_file
from rayvitals.sources.files.tail import LONGEST_LINE, Chunk
from rayvitals.sources.output.text import ENDING_BYTES, ending_facts, output_facts
from rayvitals.sources.ray_logs import core_log, event_logs, raylet_log
from rayvitals.sources.ray_logs.entries import Entry, entries, last_words

_BACKUP = re.compile(r"\.\d+$|\.\d+(?=\.log$)")
#: Copying a folder loses its files' times, and events are dated in another zone than logs.
_UNDATED = 0.0
_NEVER_DATED = 1.0
_OUTPUT_FACTS = 16
_ENTRY_STARTS = (b"\n[", b"\n{")
_SESSION = re.compile(r"session_\d")
#: In a saved session, these are the only signs that a raylet ended.
_RAYLET_ENDINGS = (facts.NodeStopping, facts.RayletGaveUp, facts.Crashed, facts.OutputMatched)
_TRACEBACK = b"Traceback (most recent call last):"
_ACTOR_DIED = b"Exception raised in creation task"
#: CUDA adds three lines of hints below an exception.
_LINES_AFTER_FRAMES = 5
_SETUP_CAUSES = (Cause.COLLECTIVE_RENDEZVOUS_FAILED, Cause.COLLECTIVE_BACKEND_MISMATCH)


class SessionReplay:
    def __init__(self, rulebook: Rulebook, folder: str) -> None:
        name = PurePosixPath(folder).name
        self._unnamed = Node(session=name if _SESSION.match(name) else "", node_id="", ip="", host="")
        self._rulebook = rulebook
        #: The incidents of each console in the session, with its path.
        self._consoles: list[tuple[str, list[Incident]]] = []
        self._has_driver_console = self._has_workers = False
        self._failed_starts: list[Incident] = []
        self._facts: list[Fact] = []
        #: Which raylet's file announced each pid, and the node that each such file is of.
        self._raylet_of: dict[int, str] = {}
        self._node_of: dict[str, Node] = {}
        self._raylet_facts: dict[str, list[Fact]] = {}

    def read(self, relative_path: str, chunks: Iterable[bytes]) -> bool:
        """False, with nothing read, if it is not a file that the agent reads."""
        base = PurePosixPath(relative_path).name
        name, parts = _BACKUP.sub("", base), _whole_entries(chunks)
        own = own_file(name)
        if own and own.kind in ("out", "err"):
            ending = self._read_output(own, parts, is_backup=name != base)
            self._has_workers = True
            if own.kind == "err" and name == base:
                self._failed_starts += self._failed_start(own, relative_path, ending)
        elif own:
            for part in parts:
                self._facts += core_log.core_facts(_entries(part), own, self._rulebook)
        elif name in (event_logs.RAYLET, event_logs.GCS):
            for fact in (fact for part in parts for fact in event_logs.event_facts(part)):
                self._facts.append(replace(fact, time=_UNDATED) if isinstance(fact, ProcessFact) else fact)
        elif RAYLET_LOG.fullmatch(name):
            for found in filter(None, map(_entries, parts)):
                self._read_raylet(name, found)
        else:
            return False
        return True

    def add_consoles(self, relative_path: str, consoles: list[list[Incident]]) -> None:
        self._has_driver_console |= "job-driver-" in relative_path
        self._consoles += ((relative_path, incidents) for incidents in consoles)

    def consoles(self) -> Iterator[list[Incident]]:
        raylets = self._raylet_facts.values()
        was_stopped = any(isinstance(fact, facts.NodeStopping) for found in raylets for fact in found)
        for path, incidents in self._consoles:
            # Jobs run without the dashboard, and agents take a raylet that is slow to stop for one that died.
            outlived = (self._has_workers and DASHBOARD_CONSOLE.fullmatch(path)) or (
                was_stopped and AGENT_CONSOLE.fullmatch(path) and all(map(_is_of_a_lost_node, incidents))
            )
            yield [replace(each, recovered=True) for each in incidents] if outlived else incidents
        # A driver's console says what became of the job, which a worker's last words only suggest.
        if not self._has_driver_console:
            yield self._failed_starts

    def finish(self) -> list[journal.Record]:
        self._raylet_facts = self._raylet_facts or {"": []}
        first = min(self._raylet_facts, key=len)
        about: dict[str, list[Fact]] = {name: list(found) for name, found in self._raylet_facts.items()}
        for fact in self._facts:
            pid = fact.pid if isinstance(fact, ProcessFact) else None
            about[self._raylet_of.get(pid or 0, first)].append(fact)
        records: list[journal.Record] = []
        for name, found in about.items():
            node = self._node_of.get(name, self._unnamed)
            diagnosis = Diagnosis(node, stall_seconds=float("inf"))
            dated = _dated(_judgeable(found))
            end = max((fact.time for fact in dated), default=0.0)
            records += [node, *map(_without_made_up_date, diagnosis.step(dated, Moment(end, end), last=True))]
        return records

    def _read_output(self, file: OwnFile, parts: Iterable[bytes], is_backup: bool) -> bytes:
        """Returns the end of the output."""
        about: dict[str, object] = {"time": _UNDATED, "pid": file.pid, "worker_id": file.worker_id}
        found: list[Fact] = []
        ending = b""
        for part in filter(None, parts):
            ending = (ending + part[-ENDING_BYTES:])[-ENDING_BYTES:]
            found += output_facts(part, about, self._rulebook, file.kind == "err")
            del found[_OUTPUT_FACTS:-_OUTPUT_FACTS]
        if file.kind == "err" and not is_backup:
            found += ending_facts(ending, about, self._rulebook)
        self._facts += found
        return ending

    def _failed_start(self, file: OwnFile, path: str, ending: bytes) -> list[Incident]:
        """An actor whose constructor raised, or a worker that last said it got no device or no group.

        The second may have caught the error and lived, but it can have done no work.
        """
        died = _ACTOR_DIED in ending
        start = ending.rfind(_ACTOR_DIED if died else _TRACEBACK)
        unindented = (line for line in ending[start:].splitlines()[1:] if line[:1].strip())
        if start < 0 or (not died and len(list(unindented)) > _LINES_AFTER_FRAMES):
            return []
        reader = ConsoleReader(self._rulebook, path)
        reader.feed(ending[start:])
        return [
            replace(
                each,
                certainty=each.certainty if died else Certainty.INFERRED,
                session=self._unnamed.session or None,
                component=Component.WORKER,
                pid=file.pid,
                worker_id=file.worker_id,
            )
            for each in reader.finish()[:1]
            if died or each.cause.family is Family.DEVICE_INIT or each.cause in _SETUP_CAUSES
        ]

    def _read_raylet(self, name: str, found: list[Entry]) -> None:
        known = self._raylet_facts.setdefault(name, [])
        pid = next((entry.pid for entry in found if entry.pid), 0)
        if said := raylet_log.identity(found):
            self._node_of[name] = replace(self._unnamed, node_id=said[0], ip=said[1], host=said[2] or said[1])
        # With every part, since the one that holds its start may have been rotated away.
        known.append(_started(found[0].time, pid, Component.RAYLET))
        new = [*raylet_log.raylet_facts(found, pid), *last_words(found, pid, self._rulebook)]
        self._raylet_of |= {
            fact.pid: name for fact in new if isinstance(fact, facts.ProcessStarted) and fact.pid
        }
        known += new
        known += (
            facts.ProcessEnded(time=fact.time + 0.001, source=SourceName.RAY_LOGS, pid=pid, seen=False)
            for fact in new
            if isinstance(fact, _RAYLET_ENDINGS)
        )


def _is_of_a_lost_node(incident: Incident) -> bool:
    return incident.cause in (Cause.NODE_LOST, Cause.GCS_UNREACHABLE)


def _whole_entries(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Holds back each chunk's last entry, which may go on in the next chunk."""
    data = b""
    for chunk in chunks:
        data += chunk
        cut = max(data.rfind(start, -LONGEST_LINE) for start in _ENTRY_STARTS) + 1
        if not data.startswith((b"[", b"{")):
            cut = cut or data.rfind(b"\n") + 1
        if len(data) - cut >= LONGEST_LINE:
            cut = data.rfind(b"\n", -LONGEST_LINE) + 1 or len(data)
        yield data[:cut]
        data = data[cut:]
    yield data


def _entries(data: bytes) -> list[Entry]:
    return entries(Chunk(data, 0.0), live=False)


def _started(time: float, pid: int, component: Component, worker_id: str | None = None) -> Fact:
    source = SourceName.PROCESSES
    return facts.ProcessStarted(time=time, source=source, pid=pid, component=component, worker_id=worker_id)


def _without_made_up_date(event: Event) -> Event:
    """Where no log has a date, the one that stood in for it is not shown."""
    if isinstance(event, IncidentReported) and event.incident.time == _NEVER_DATED:
        return replace(event, incident=replace(event.incident, time=None, last_time=None))
    return event


def _judgeable(found: list[Fact]) -> list[Fact]:
    """Only the raylet knows whether a worker's SIGTERM was its own, and its account may be missing."""
    announced = {fact.pid for fact in found if isinstance(fact, facts.ProcessStarted | facts.FailureEvent)}
    accounted = {fact.worker_id for fact in found if isinstance(fact, facts.Disconnected | facts.Dismissed)}

    def is_open(fact: Fact) -> bool:
        if not isinstance(fact, facts.SaidGoodbye) or "receives a SIGTERM" not in fact.detail:
            return False
        return fact.pid not in announced and fact.worker_id not in accounted

    return [fact for fact in found if not is_open(fact)]


def _dated(found: list[Fact]) -> list[Fact]:
    """Dates output and events to their process's last log entry, and starts those that no log announces."""
    latest: dict[object, float] = {}
    for fact in sorted(found, key=lambda fact: fact.time):
        if isinstance(fact, ProcessFact) and fact.time != _UNDATED:
            latest[fact.worker_id or fact.pid] = fact.time
    started = {fact.pid for fact in found if isinstance(fact, facts.ProcessStarted)}
    # Their core log or the raylet's would tell of a crash too.
    logged = started | {fact.pid for fact in found if isinstance(fact, facts.Registered)}
    fallback = max(latest.values(), default=_NEVER_DATED)
    dated: list[Fact] = []
    for fact in found:
        if isinstance(fact, ProcessFact):
            time = fact.time or latest.get(fact.worker_id) or latest.get(fact.pid) or fallback
            fact = replace(fact, time=time)
            if fact.pid is not None and fact.pid not in started:
                started.add(fact.pid)
                dated.append(_started(time, fact.pid, Component.WORKER, fact.worker_id))
            # A banner in its output that no log bears out may be of a program that it ran.
            if isinstance(fact, facts.Crashed) and (
                fact.source == SourceName.RAY_LOGS or fact.pid not in logged
            ):
                dated.append(facts.ProcessEnded(time=time, source=fact.source, pid=fact.pid, seen=False))
        dated.append(fact)
    return dated
