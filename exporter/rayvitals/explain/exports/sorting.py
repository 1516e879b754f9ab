"""Puts an export's records back as each source printed them."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from rayvitals.explain.exports.direction import Direction
from rayvitals.explain.exports.records import Record, nanoseconds
from rayvitals.incident import Incident

MAX_SOURCES = 10_000
_CHUNK = 1 << 17
#: Finding an incident's line takes one more pass over its source.
_MOST_DATED = 5


class SortedRecords:
    """SQLite sorts in a few megabytes of memory, and beyond that in a temporary file without a name."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE records (source, time, entry, text)")
        self._sources: dict[str, Direction] = {}
        self._zoned = True

    def close(self) -> None:
        self._database.close()

    def add(self, records: Iterable[Record]) -> None:
        self._database.executemany("INSERT INTO records VALUES (?, ?, ?, ?)", self._rows(records))
        self._database.execute("CREATE INDEX by_source ON records (source)")

    def logs(self, newest_first: bool) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Each source and its text."""
        all_signs = self._sources.values()
        falling = newest_first or sum(signs.earlier - signs.later for signs in all_signs) > 0
        for source, signs in self._sources.items():
            # Many lines share a millisecond. Some stores turn those around too, and a traceback shows it.
            backwards = signs.upside_down > signs.upright if signs.upside_down != signs.upright else falling
            yield source, self._text(source, "DESC" if backwards or newest_first else "ASC")

    def dated(self, source: str, incidents: list[Incident]) -> list[Incident]:
        """Gives the store's time to incidents whose own line has none, or one without a zone."""
        return [self._dated(source, each) for each in incidents[:_MOST_DATED]] + incidents[_MOST_DATED:]

    def _dated(self, source: str, incident: Incident) -> Incident:
        if (incident.time is not None and incident.zone_known) or not incident.evidence or not self._zoned:
            return incident
        query = "SELECT min(time), max(time) FROM records WHERE source = ? AND time AND instr(text, ?)"
        words = incident.evidence[0].text.strip(".")[:100].encode(errors="replace")
        first, last = self._database.execute(query, (source, words)).fetchone()
        # Where the same words stand more than a minute apart, it is not known which of them was meant.
        if not first or last - first >= 60e9:
            return incident
        return replace(incident, time=first / 1e9, last_time=None, zone_known=True)

    def _rows(self, records: Iterable[Record]) -> Iterator[tuple[str, int, int, bytes]]:
        source, stamp, time, entry = "", "", 0, 0
        unreadable = overflowed = started = False
        for record in records:
            parsed = None
            if record.stamp and record.stamp != stamp:
                stamp, parsed = record.stamp, nanoseconds(record.stamp)
                if parsed:
                    time, self._zoned = parsed[0], self._zoned and parsed[1]
                elif not unreadable:
                    unreadable = True
                    self._report(
                        f"times such as {stamp[:40]!r} are ambiguous, so the lines may have been read in the "
                        "wrong order. Export them in ISO 8601, or oldest first."
                    )
            # The lines of one record stay together and in order.
            entry += record.source is not None or not started
            if record.source is not None:
                source, started = record.source.encode(errors="replace").decode(), True
            if source not in self._sources and len(self._sources) >= MAX_SOURCES:
                source = ""
                if not overflowed:
                    overflowed = True
                    self._report(f"it has more than {MAX_SOURCES:,} sources, so the rest were read as one.")
            if source not in self._sources:
                self._sources[source] = Direction()
            goes_on = started and record.source is None
            self._sources[source].see("" if goes_on else record.text, time or None)
            yield source, time, entry, record.text.encode(errors="replace")

    def _text(self, source: str, ties: str) -> Iterator[bytes]:
        query = f"SELECT text FROM records WHERE source = ? ORDER BY time, entry {ties}, rowid"
        chunk = bytearray()
        for (text,) in self._database.execute(query, (source,)):
            chunk += text + b"\n"
            if len(chunk) >= _CHUNK:
                yield bytes(chunk)
                chunk.clear()
        yield bytes(chunk)
